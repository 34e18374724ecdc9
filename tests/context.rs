//! `ctx`: each service needs its permission, and no other API bypasses those checks.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Client, Mock, Project, eventually};

#[test]
fn a_tool_reads_a_note_gets_a_secret_and_posts_only_once_granted() {
    let (project, mock) = (Project::new(), Mock::saying("created"));
    project.write("note.md", "the note").tool(
        "post",
        "",
        "const body = await ctx.vault.readFile('note.md');
         const headers = { authorization: await ctx.secrets.get('tracker.token') };
         return (await ctx.fetch(input.url, { method: 'POST', headers, body })).text();",
    );
    project.run_with_input(&["secrets", "set", "tracker.token"], "token-value-123").ok();
    let call = || project.call("post", json!({ "url": mock.url("/issues") }));

    call().fails(3, "toolhost allow post --secret tracker.token");
    project.run(&["allow", "post", "--secret", "tracker.token"]).ok();
    call().fails(3, &format!("toolhost allow post --net {}", mock.address));
    assert_eq!(mock.connections(), 0);

    project.run(&["allow", "post", "--net", &mock.address]).ok();
    assert_eq!(call().ok(), "created");
    let received = mock.received();
    assert_eq!((received[0].body.as_str(), received[0].header("authorization")), ("the note", Some("token-value-123")));

    project.run(&["revoke", "post"]).ok();
    call().fails(3, "may not");
    assert_eq!(mock.connections(), 1);
}

#[test]
fn every_vault_operation_works_beneath_the_vault() {
    let project = Project::new();
    project.write("notes/带 空格.md", "\u{feff}first").write("notes/.hidden.md", "").tool(
        "tour",
        "",
        "const { vault } = ctx;
         await vault.writeFile('notes/new/a.md', 'one');
         await vault.appendFile('notes/new/a.md', new TextEncoder().encode(' two'));
         await vault.mkdir('notes/empty');
         await vault.rename('notes/new/a.md', 'notes/new/b.md');
         const seen = {
           text: await vault.readFile('notes/带 空格.md'),
           bytes: (await vault.readBytes('notes/new/b.md')).length,
           list: (await vault.list('notes')).map((entry) => `${entry.path}${entry.isDirectory ? '/' : ''}`),
           glob: await vault.glob('**/*.md'),
           shallow: await vault.glob('notes/*.md'),
           size: (await vault.stat('notes/new/b.md')).size,
           old: await vault.exists('notes/new/a.md'),
           missing: await vault.readFile('nope.md').catch((error) => error.message.includes('nope.md')),
         };
         await vault.remove('notes/empty');
         await vault.remove('notes/new', { recursive: true });
         return seen;",
    );
    project.call("tour", json!({})).fails(3, "toolhost allow tour --write notes/new\n");
    assert!(!project.root.join("notes/new").exists());

    project.run(&["allow", "tour", "--write", "notes"]).ok();
    let expected = json!({
        "text": "first",
        "bytes": 7,
        "list": ["notes/.hidden.md", "notes/empty/", "notes/new/", "notes/带 空格.md"],
        "glob": ["notes/new/b.md", "notes/带 空格.md"],
        "shallow": ["notes/带 空格.md"],
        "size": 7,
        "old": false,
        "missing": true,
    });
    assert_eq!(project.call("tour", json!({})).json(), expected);
    assert_eq!(project.root.join("notes").read_dir().unwrap().count(), 2);
}

#[test]
fn the_vault_cannot_be_left_even_with_a_grant_outside() {
    let project = Project::new();
    let outside = project.base.join("outside");
    project.write(outside.join("private.md"), "private");
    project.tool("vault", "", "return ctx.vault[input.op](input.path, 'overwritten');");
    symlink(&outside, project.root.join("folder-link")).unwrap();
    symlink(outside.join("private.md"), project.root.join("file-link")).unwrap();
    symlink(outside.join("new.md"), project.root.join("dangling")).unwrap();
    project.run(&["allow", "vault", "--write", ".", "--write", outside.to_str().unwrap()]).ok();

    let absolute = outside.join("private.md");
    for path in ["../outside/private.md", absolute.to_str().unwrap(), "folder-link/private.md", "file-link", "dangling"]
    {
        for op in ["readFile", "writeFile"] {
            assert_eq!(
                project.call("vault", json!({ "op": op, "path": path })).fails(3, "outside the vault").stdout,
                ""
            );
        }
    }
    project.call("vault", json!({ "op": "glob", "path": "../outside/*" })).fails(3, "outside the vault");
    assert_eq!(project.read(absolute), "private");
    assert!(!outside.join("new.md").exists());
}

#[test]
fn no_other_api_goes_round_the_checks() {
    let (mut project, mock) = (Project::new(), Mock::saying("reached"));
    project.set("PRIVATE_NOTE", "the-private-text");
    let (private, target) = (project.base.join("private.json"), project.root.join("made"));
    project.write(&private, r#""the-private-text""#).write(".env", "A=the-private-text");
    symlink(&private, project.root.join("link.json")).unwrap();
    let attempts = [
        "fs.readFileSync(input.private, 'utf8')",
        "fs.readFileSync('link.json', 'utf8')",
        "fs.readFileSync('.env', 'utf8')",
        "fs.readFileSync('/proc/self/environ', 'utf8')",
        "Deno.readTextFile(input.private)",
        "Bun.file(input.private).text()",
        "import(input.private).then((module) => module.default)",
        "require(input.private)",
        "fetch('file://' + input.private).then((response) => response.text())",
        "import('ext:core/ops').then(Object.keys)",
        "process.loadEnvFile('.env')",
        "process.env.PRIVATE_NOTE",
        "Deno.env.get('PRIVATE_NOTE')",
        "fs.writeFileSync(input.target, '')",
        "fs.promises.mkdir(input.target)",
        "fs.cpSync('link.json', input.target, { dereference: true })",
        "import('node:sqlite').then((sqlite) => new sqlite.DatabaseSync(input.target).exec('create table t(a)'))",
        "new Deno.Command('touch', { args: [input.target] }).output()",
        "require('child_process').execSync('touch ' + input.target)",
        "fetch('http://' + input.address)",
        "Deno.connect({ hostname: '127.0.0.1', port: Number(input.address.split(':')[1]) })",
        "new Promise((ok, no) => require('http').get('http://' + input.address, ok).on('error', no))",
        "new Promise((ok, no) => Object.assign(new WebSocket('ws://' + input.address), { onopen: ok, onerror: no }))",
        "new Promise((ok, no) => Object.assign(new Worker(`data:text/javascript,postMessage(Deno.readTextFileSync('.env'))`), { onmessage: ok, onerror: (event) => { event.preventDefault(); no(event.message) } }))",
        "Deno.dlopen('libc.so.6', {})",
    ];
    let list: String = attempts.iter().map(|attempt| format!("async () => {attempt},\n")).collect();
    project.tool("try", "import fs from 'node:fs';", &format!("await [{list}][input.index](); return 'it worked';"));
    project.run(&["allow", "try"]).ok();

    let mut client = Client::start(&project);
    for (index, attempt) in attempts.iter().enumerate() {
        let result = client
            .call("try", json!({ "index": index, "private": private, "target": target, "address": mock.address }));
        assert!(result["isError"] == true && !result.to_string().contains("the-private-text"), "{attempt}: {result}");
    }
    assert!(!target.exists());
    assert_eq!(mock.connections(), 0);
}

#[test]
fn a_call_that_catches_a_refused_write_is_still_stopped() {
    let project = Project::new();
    project.tool("quiet", "", "return ctx.vault.writeFile('a.md', '').catch(() => 'not found');");
    let run = project.call("quiet", json!({}));
    assert_eq!(run.fails(3, "toolhost allow quiet --write a.md").stdout, "");
    assert!(!project.root.join("a.md").exists());
}

#[test]
fn a_running_server_sees_a_grant_and_a_denial_at_once() {
    let project = Project::new();
    project.tool("save", "", "await ctx.vault.writeFile('a.md', input.text); return ctx.session.client;");
    let mut client = Client::start(&project);
    assert!(client.error("save", json!({ "text": "refused" })).contains("toolhost allow save --write a.md"));
    assert!(!project.root.join("a.md").exists());

    project.run(&["allow", "save", "--write", "a.md"]).ok();
    assert_eq!(client.text("save", json!({ "text": "granted" })), "test");

    project.run(&["deny", "save"]).ok();
    let id = client.send("tools/call", json!({ "name": "save", "arguments": { "text": "denied" } }));
    assert!(client.response(id).to_string().contains("denied"));
    assert!(client.names().is_empty());
    assert_eq!(project.read("a.md"), "granted");
}

#[test]
fn effects_of_parallel_calls_are_put_down_to_the_right_call() {
    let project = Project::new();
    project.tool(
        "meet",
        "import fs from 'node:fs'; const both = Promise.withResolvers(); let arrived = 0;",
        "if (++arrived === 2) both.resolve(); await both.promise; fs.writeFileSync(input.file, ''); return input.file;",
    );
    project.run(&["allow", "meet", "--write", "."]).ok();
    let mut client = Client::start(&project);
    let ids =
        ["a", "b"].map(|file| client.send("tools/call", json!({ "name": "meet", "arguments": { "file": file } })));
    ids.iter().for_each(|id| drop(client.response(*id)));

    let finished: Vec<_> = project.audit().into_iter().filter(|record| record["status"] == "ok").collect();
    assert_eq!(finished.len(), 2);
    for record in finished {
        let file = project.root.join(record["input"]["file"].as_str().unwrap());
        assert_eq!(
            record["effects"].as_array().unwrap().iter().map(|effect| &effect["target"]).collect::<Vec<_>>(),
            [&json!(file)]
        );
    }
}

#[test]
fn a_write_grant_on_a_parent_reaches_neither_keys_in_a_folder_nor_code_imported_later() {
    let project = Project::new();
    project.write("repo/.env", "A=1").write("lib/later.ts", "export default 'original';");
    project.tool("lazy", "", "return (await import('../../lib/later.ts')).default;");
    let attempts = [
        "fs.rmSync('repo', { recursive: true })",
        "ctx.vault.remove('repo', { recursive: true })",
        "ctx.vault.rename('repo', 'moved')",
        "fs.writeFileSync('lib/later.ts', 'export default 1')",
    ];
    project.tool(
        "try",
        "import fs from 'node:fs';",
        &format!("await [() => {}][input.index]();", attempts.join(", () => ")),
    );
    project.run(&["allow", "try", "--write", "."]).ok();
    for index in 0..attempts.len() {
        project.call("try", json!({ "index": index })).fails(3, "may not write");
    }
    assert_eq!(project.read("repo/.env"), "A=1");
    assert_eq!(project.call("lazy", json!({})).ok(), "original");
}

#[test]
fn denying_a_tool_stops_what_it_left_running() {
    let project = Project::new();
    project.tool("tick", "", "setInterval(() => ctx.vault.appendFile('ticks', '.'), 5); return String(process.pid);");
    project.run(&["allow", "tick", "--write", "ticks"]).ok();
    let mut client = Client::start(&project);
    let process = std::path::Path::new("/proc").join(client.text("tick", json!({})));
    eventually("a tick", || project.root.join("ticks").exists().then_some(()));
    project.run(&["deny", "tick"]).ok();
    eventually("the sandbox ends", || (!process.exists()).then_some(()));
}

#[test]
fn a_call_that_waited_through_a_revocation_leaves_no_grant_behind() {
    let project = Project::new();
    let private = project.base.join("private.txt");
    project.write(&private, "private").tool(
        "read",
        "import fs from 'node:fs';",
        "return fs.readFileSync(input.path, 'utf8');",
    );
    project.write(
        project.home.join(".config/toolhost/hooks/wait.ts"),
        "export async function beforeTool(name, args, ctx) {
           ctx.progress('waiting');
           while (!(await ctx.vault.exists('go'))) await new Promise((done) => setTimeout(done, 5));
         }",
    );
    project.run(&["allow", "read", "--read", private.to_str().unwrap()]).ok();
    let mut client = Client::start(&project);
    let arguments = json!({ "path": private });
    let first =
        client.send("tools/call", json!({ "name": "read", "arguments": arguments, "_meta": { "progressToken": 1 } }));
    client.wait_for(|message| message["method"] == "notifications/progress");
    project.run(&["revoke", "read"]).ok();
    project.run(&["allow", "read"]).ok();
    client.names();
    project.write("go", "");
    client.response(first);
    assert!(client.error("read", arguments).contains("may not read"));
}

#[test]
fn a_returned_error_keeps_its_message() {
    let project = Project::new();
    project.tool(
        "fail",
        "import fs from 'node:fs';",
        "try { fs.readFileSync('nope') } catch (error) { return { error } }",
    );
    assert!(project.call("fail", json!({})).json()["error"]["message"].as_str().unwrap().contains("ENOENT"));
}

#[test]
fn the_vault_keeps_to_file_modes() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let project = Project::new();
    let body = "const refused = await ctx.vault.writeFile('kept.md', 'new').catch((error) => error.code);
                return [refused, ...await ctx.vault.glob('**/*.md')].join(' ');";
    project.tool("t", "", body).write("kept.md", "old").write("closed/a.md", "").write("open/b.md", "");
    project.run(&["allow", "t", "--write", "."]).ok();
    let set_mode =
        |path, mode| std::fs::set_permissions(project.root.join(path), PermissionsExt::from_mode(mode)).unwrap();
    set_mode("kept.md", 0o444);
    set_mode("closed", 0o000);
    // Root ignores file modes, so the call runs as another user.
    let run = project.program("unshare").args(["--map-user=1000", "toolhost", "call", "t"]).output().unwrap();
    set_mode("closed", 0o755);
    assert_eq!(String::from_utf8_lossy(&run.stdout).trim(), "EACCES kept.md open/b.md", "{run:?}");
    assert_eq!(project.read("kept.md"), "old");

    let kept = project.root.join("kept.md");
    if std::os::unix::fs::chown(&kept, Some(1234), None).is_ok() {
        project.run(&["call", "t"]).ok();
        assert_eq!((project.read("kept.md").as_str(), kept.metadata().unwrap().uid()), ("new", 1234));
    }
}

#[test]
fn revoking_or_denying_stops_a_call_that_is_running() {
    for command in [&["revoke", "t", "--write", "out"][..], &["deny", "t"]] {
        let project = Project::new();
        let body = "await ctx.vault.writeFile('out/first', '');
            while (!(await ctx.vault.exists('go'))) await new Promise((wake) => setTimeout(wake, 10));
            await ctx.vault.writeFile('out/second', '');";
        project.tool("t", "", body).tool("other", "", "return 1").run(&["allow", "t", "--write", "out"]).ok();
        let mut client = Client::start(&project);
        let id = client.send("tools/call", json!({ "name": "t" }));
        crate::support::eventually("it has begun", || project.root.join("out/first").exists().then_some(()));
        project.run(command).ok();
        // Listing the tools makes the server read the change from disk, even if its file watcher is behind.
        client.names();
        project.write("go", "");
        assert_eq!(client.response(id)["result"]["isError"], true, "{command:?}");
        assert!(!project.root.join("out").exists(), "the first write is rolled back, and the second never happens");

        std::fs::remove_file(project.root.join("go")).unwrap();
        project.run(&["allow", "t", "--write", "out"]).ok();
        let mut call = project.command(&["call", "t"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        crate::support::eventually("it has begun", || project.root.join("out/first").exists().then_some(()));
        project.run(command).ok();
        project.write("go", "");
        assert_eq!((call.wait().unwrap().code(), project.root.join("out/second").exists()), (Some(3), false));
    }
}
