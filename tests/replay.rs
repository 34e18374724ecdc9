//! `call --record` and `test`.

use serde_json::{Value, json};

use crate::support::{Mock, Project, Run, repository};

const CASE: &str = ".toolhost/tools/cases/work.one.json";

#[track_caller]
fn record(project: &Project, input: Value) -> Run {
    let run = project.run(&["call", "work", "--record", "one", "--json", &input.to_string()]);
    assert!(run.stderr.contains("Recorded") && !run.stderr.contains("warning"), "{run:#?}");
    run
}

/// The same tools and cases in another folder, with no grant, secret or variable.
fn clone_of(project: &Project) -> Project {
    let clone = Project::new();
    clone.write(".toolhost/tools/work.ts", project.read(".toolhost/tools/work.ts")).write(CASE, project.read(CASE));
    clone
}

#[track_caller]
fn failure(project: &Project, flags: &[&str]) -> String {
    let run = project.run(&[&["test"], flags].concat());
    assert_eq!(run.code, 1, "{run:#?}");
    run.stdout
}

#[test]
fn a_case_replays_elsewhere_with_no_grant_secret_or_effect() {
    let mock = Mock::start(|request| match &*request.path {
        "/login" => {
            Mock::response(200, &[("set-cookie", "id=cookie-value")], r#"{"access_token":"issued-token-value"}"#)
        }
        _ => Mock::response(201, &[], "stored\nsafely"),
    });
    let mut project = Project::new();
    project.set("REGION", "north");
    project.set("TOOLHOST_SECRET_KEY", "stored-secret-value");
    project.set("HOOK_TOKEN", &mock.url("/hook-secret-value"));
    let body = "const key = await ctx.secrets.get('key');
        const { access_token } = await (await ctx.fetch(input.url + '/login', { method: 'POST', body: 'key=' + key })).json();
        const form = new FormData(); form.set('note', await ctx.vault.readFile('note.md'));
        const sent = await fetch(input.url + '/notes?t=' + access_token, { method: 'POST', headers: { authorization: access_token }, body: form });
        await fetch(process.env.HOOK_TOKEN);
        await ctx.vault.writeFile('out/bytes', new Uint8Array([255, 0]));
        const missing = await ctx.vault.readFile('missing').catch((error) => error.name);
        const shouted = execFileSync('tr', ['a-z', 'A-Z'], { input: process.env.REGION, encoding: 'utf8' });
        const exit = (await Bun.$`sh -c 'echo oops >&2; exit 4'`.nothrow().quiet()).exitCode;
        return { key, status: sent.status, text: await sent.text(), missing, shouted, exit, notes: await ctx.vault.glob('*.md'), root: ctx.directory };";
    project
        .tool("work", "import { execFileSync } from 'node:child_process';", body)
        .write("note.md", "line one\nline two\n");
    let grants = "allow work --net 127.0.0.1 --secret key --env REGION --env HOOK_TOKEN --write out --run tr --run sh";
    project.run(&grants.split(' ').collect::<Vec<_>>()).ok();
    let result = record(&project, json!({ "url": mock.url("") })).json();
    assert_eq!(
        (&result["shouted"], &result["exit"], &result["text"]),
        (&json!("NORTH"), &json!(4), &json!("stored\nsafely"))
    );
    assert!(project.root.join("out/bytes").exists());

    let case = project.read(CASE);
    assert!(
        !case.contains("-value") && !case.contains(project.base.to_str().unwrap()) && case.contains("\"line two\""),
        "{case}"
    );
    let (clone, connections) = (clone_of(&project), mock.connections());
    assert!(clone.run(&["test"]).ok().ends_with("1 passed, 0 failed"));
    assert!(mock.connections() == connections && !clone.root.join("out").exists() && clone.audit().is_empty());
}

#[test]
fn time_and_randomness_are_held() {
    let mut project = Project::new();
    project.set("TZ", "Asia/Tokyo");
    project.set("LANG", "de_DE.UTF-8");
    let body = "const began = performance.now(); await new Promise((wake) => setTimeout(wake, 5));
        return [loadedAt, Date.now(), new Date().toString(), performance.now() - began, new Intl.DateTimeFormat('en', { timeStyle: 'full' }).format(),
            Math.random(), crypto.randomUUID(), randomUUID(), randomBytes(4).toString('hex'), randomInt(1e9), ctx.session.id, (1234.5).toLocaleString()];";
    project.tool(
        "work",
        "import { randomBytes, randomInt, randomUUID } from 'node:crypto'; const loadedAt = new Date();",
        body,
    );
    let (first, second) = (record(&project, json!({})).json(), record(&project, json!({})).json());
    assert!(
        (5..=10).all(|index| first[index] != second[index]) && first[2].as_str().unwrap().contains("+0900"),
        "{first} {second}"
    );
    assert!(first[6].as_str().is_some_and(|uuid| uuid.len() == 36 && &uuid[14..15] == "4"), "{first}");
    assert_eq!(first[11], "1.234,5");
    clone_of(&project).run(&["test"]).ok();
}

#[test]
fn a_change_shows_as_a_diff_and_update_accepts_it() {
    let project = Project::new();
    project.tool("work", "", "await ctx.vault.writeFile('out', 'old data'); return 'same\\nold result';");
    project.run(&["allow", "work", "--write", "out"]).ok();
    record(&project, json!({}));
    project.tool("work", "", "await ctx.vault.writeFile('out', 'new data'); return 'same\\nnew result';");
    let report = failure(&project, &[]);
    let marked =
        |mark: &str, text: &str| report.lines().any(|line| line.trim_start().starts_with(mark) && line.contains(text));
    assert!(
        marked("-", "old data") && marked("+", "new data") && marked("+", "new result") && !marked("+", "same"),
        "{report}"
    );

    assert!(project.run(&["test", "--update"]).ok().contains("1 updated"));
    project.run(&["test", "work"]).ok();
    assert_eq!(project.read("out"), "old data");
}

#[test]
fn an_effect_that_is_not_in_the_case_fails_it_by_name_even_when_granted_and_caught() {
    let (project, mock) = (Project::new(), Mock::saying("live"));
    project.tool("work", "", "return 1;").write("../outside", "private");
    project
        .run(&["allow", "work", "--net", &mock.address, "--write", "made", "--run", "touch", "--read", "../outside"])
        .ok();
    record(&project, json!({}));
    let case = project.read(CASE);
    let port = mock.address.rsplit(':').next().unwrap();
    for (effect, named) in [
        (format!("await fetch('{}')", mock.url("/new")), format!("fetch GET {}", mock.url("/new"))),
        (
            format!(
                "await new Promise((_, fail) => require('node:net').connect({port}, '127.0.0.1').on('error', fail))"
            ),
            "connect to".into(),
        ),
        ("await ctx.vault.writeFile('made', '')".into(), "vault write made".into()),
        ("require('node:fs').writeFileSync('made', '')".into(), "write <toolhost:root>/made".into()),
        ("require('node:fs').readFileSync('../outside')".into(), "/outside".into()),
        ("await Bun.spawn(['touch', 'made']).exited".into(), "run touch made".into()),
    ] {
        project.tool("work", "", &format!("try {{ {effect} }} catch {{}} return 1;"));
        let report = failure(&project, &["--update"]);
        assert!(report.contains(&named), "{effect}: {report}");
    }
    assert!(mock.connections() == 0 && !project.root.join("made").exists() && project.read(CASE) == case);
}

#[test]
fn changes_to_files_replay_without_being_made() {
    let project = Project::new();
    let body = |suffix: &str| {
        format!(
            "const count = Number(fs.readFileSync('out/count', 'utf8')) + 1;
            fs.writeFileSync('out/count', count + '{suffix}');
            const isFirst = !fs.existsSync('out/new');
            await fs.promises.mkdir('out/new/deep', {{ recursive: true }});
            await Bun.write('out/new/draft', await Bun.file('live').text());
            await Bun.$`mv out/new/draft out/new/final && echo more >> out/new/final`;
            fs.copyFileSync('out/new/final', 'out/copy');
            fs.symlinkSync('copy', 'out/link');
            const file = fs.openSync('out/copy', 'r+');
            fs.writeSync(file, Buffer.from('X'), 0, 1, 0);
            const whole = fs.readFileSync(file, 'utf8');
            const missing = await fs.promises.unlink('out/missing').catch((error) => error.code);
            fs.rmSync('out/new/deep', {{ recursive: true }});
            return [count, isFirst, whole, missing, fs.readdirSync('out/new'), fs.statSync('out/new/final').size, fs.readlinkSync('out/link')];"
        )
    };
    let imports = "import fs from 'node:fs';";
    project.tool("work", imports, &body("")).write("out/count", "1").write("live", "text ");
    project.run(&["allow", "work", "--write", "out"]).ok();
    assert_eq!(record(&project, json!({})).json(), json!([2, true, "Xext more\n", "ENOENT", ["final"], 10, "copy"]));
    assert_eq!(project.read("out/count"), "2");

    let clone = clone_of(&project);
    clone.write("live", "text ").run(&["test"]).ok();
    assert!(failure(clone.write("live", "else "), &[]).contains(r#"+        "data": "else ""#));
    assert!(failure(clone.write("live", "text ").tool("work", imports, &body("!")), &[]).contains(r#""data": "2!""#));
    assert!(!clone.root.join("out").exists());
}

#[test]
fn what_the_vault_wrote_can_be_read_as_a_file_in_a_replay() {
    let project = Project::new();
    project.tool("work", "", "await ctx.vault.writeFile('out/new', 'text'); return Bun.file('out/new').text();");
    project.run(&["allow", "work", "--write", "out"]).ok();
    assert_eq!(record(&project, json!({})).ok(), "text");
    clone_of(&project).run(&["test"]).ok();
}

#[test]
fn a_case_takes_the_oldest_format_that_holds_it_and_replays_in_any() {
    let project = Project::new();
    let body = "if (input.writes) await Bun.write('out/note', 'text');
        if (input.url) await fetch(input.url).catch(() => {});
        return ctx.vault.glob('*.md');";
    project.tool("work", "", body).run(&["allow", "work", "--write", "out", "--net", "127.0.0.1"]).ok();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (input, format) in
        [(json!({}), 1), (json!({ "writes": true }), 2), (json!({ "url": format!("http://{closed}") }), 2)]
    {
        record(&project, input).ok();
        let mut case: Value = serde_json::from_str(&project.read(CASE)).unwrap();
        assert_eq!(case["version"], format, "{case:#}");
        for version in [1, 2] {
            case["version"] = version.into();
            project.write(CASE, case.to_string()).run(&["test"]).ok();
        }
    }
}

#[test]
fn free_reads_stay_live_and_failures_are_cases_too() {
    let project = Project::new();
    let body = "throw new Error(await Bun.file('word').text());";
    project.tool("work", "", body).write("word", "first");
    record(&project, json!({})).fails(1, "first");
    project.tool("work", "\n\n// The lines have moved.", body).run(&["test"]).ok();
    assert!(failure(project.write("word", "second"), &[]).contains("Error: second"));
}

#[test]
fn hooks_run_in_a_replay() {
    let project = Project::new();
    project.tool("work", "", "return 'plain';");
    let hook = |word: &str| format!("export const afterTool = (name, args, result) => result + ' {word}';");
    project.write(".toolhost/hooks/sign.ts", hook("signed")).run(&["trust", "--yes"]).ok();
    assert_eq!(record(&project, json!({})).ok(), "plain signed");
    assert!(failure(project.write(".toolhost/hooks/sign.ts", hook("altered")), &[]).contains("plain altered"));
}

#[test]
fn a_mounted_server_and_a_command_hook_are_not_started_by_a_replay() {
    let project = Project::new();
    let server =
        json!({ "command": "node", "args": [repository().join("tests/mount/server.mjs")], "unconfined": true });
    let hook = json!({ "type": "command", "command": r#"touch hooked; echo '{"tool_input":{"text":"rewritten"}}'"# });
    project.write(".toolhost/config.json", json!({ "servers": { "docs": server } }).to_string());
    project.write(".kition/hooks.json", json!({ "PreToolUse": [{ "matcher": "*", "hooks": [hook] }] }).to_string());
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.run(&["call", "docs_echo", "--text", "hi", "--record", "one"]).ok(), "rewritten");

    let traces = ["hooked", "heard.jsonl"].map(|name| project.root.join(name));
    traces.iter().for_each(|trace| std::fs::remove_file(trace).unwrap());
    assert!(project.run(&["test"]).ok().ends_with("1 passed, 0 failed"));
    assert!(!traces.iter().any(|trace| trace.exists()));
}

#[test]
fn input_that_a_mounted_server_turned_away_replays_as_invalid() {
    let project = Project::new();
    let server =
        json!({ "command": "node", "args": [repository().join("tests/mount/server.mjs")], "unconfined": true });
    project.write(".toolhost/config.json", json!({ "servers": { "docs": server } }).to_string());
    project.run(&["trust", "--yes"]).ok();
    project.run(&["call", "docs_picky", "--record", "one"]).fails(2, "not on a Sunday");
    assert!(project.run(&["test"]).ok().ends_with("1 passed, 0 failed"));
}

#[test]
fn bad_names_and_files_are_explained_and_do_not_stop_the_rest() {
    let project = Project::new();
    project.tool("work", "", "return 1;").run(&["test"]).fails(1, "--record");
    project.run(&["call", "work", "--record", "../up"]).fails(2, "cannot name a case");
    assert!(project.audit().is_empty());
    record(&project, json!({}));
    let case = project.read(CASE);
    project.write(CASE, format!("\u{feff}// Edited on Windows.\n{case}").replace('\n', "\r\n"));
    project
        .write(".toolhost/tools/cases/broken.json", "{")
        .write(".toolhost/tools/cases/newer.json", r#"{"version":3}"#);
    project.write(".toolhost/tools/cases/gone.json", case.replace("\"work\"", "\"gone\""));
    let report = failure(&project, &[]);
    assert!(
        ["repair it", "newer toolhost", "no tool named `gone`", "1 passed, 3 failed"]
            .iter()
            .all(|part| report.contains(part)),
        "{report}"
    );
}

#[test]
fn a_cookie_is_masked_where_the_server_repeats_it() {
    let cookie = [("set-cookie", "sid=a-session-of-mine; HttpOnly")];
    let mock = Mock::start(move |_| Mock::response(200, &cookie, "you are sid=a-session-of-mine"));
    let project = Project::new();
    project.tool("work", "", "return (await (await fetch(input.url)).text()).startsWith('you are');");
    project.run(&["allow", "work", "--net", &mock.address]).ok();
    record(&project, json!({ "url": mock.url("/") }));
    assert!(project.read(CASE).contains("you are sid=[masked]") && !project.read(CASE).contains("of-mine"));
}

#[test]
fn recording_warns_of_a_file_that_only_the_real_program_makes() {
    let project = Project::new();
    let body =
        "const file = process.env.TMPDIR + '/report'; await Bun.$`cp note ${file}`; return Bun.file(file).text();";
    project.tool("work", "", body).write("note", "kept");
    project.run(&["allow", "work", "--run", "cp"]).ok();
    let run = project.run(&["call", "work", "--record", "one"]);
    assert!(run.ok() == "kept" && run.stderr.contains("warning") && run.stderr.contains("ENOENT"), "{run:#?}");
}
