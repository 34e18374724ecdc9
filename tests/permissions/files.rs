//! Files that a grant on their folder does not open.

use std::os::unix::fs::symlink;

use super::*;

/// A project whose tool `fs` calls any function of `node:fs`.
fn project_with(grants: &[&str]) -> Project {
    let project = Project::new();
    project.tool("fs", &format!("{FS} import '../../src/shared.ts';"), "return String(fs[input.name](...input.args));");
    project.write("src/shared.ts", "export {};").write("plain.txt", "plain");
    project.run(&[&["allow", "fs"], grants].concat()).ok();
    project
}

#[track_caller]
fn assert_refused(client: &mut Client, name: &str, args: &[&str]) {
    let said = client.error("fs", json!({ "name": name, "args": args }));
    assert!(said.contains("may not") && !said.contains("hush"), "{name}{args:?}: {said}");
}

#[test]
fn reads_stop_at_whole_names_links_and_credentials() {
    let project = project_with(&[]);
    project.write(".toolhost/audit.jsonl", "hush");
    for file in ["../project-other/a", "../home/a", ".env", "sub/.ENV.local", ".git/config", "id_ed25519"] {
        project.write(file, "hush");
    }
    project.write("opencode.json", r#"{"provider": {"a": {"apiKey": "hush"}}}"#);
    symlink(&project.home, project.root.join("link")).unwrap();
    symlink(".env", project.root.join("harmless.txt")).unwrap();
    let mut client = Client::start(&project);
    assert_eq!(client.text("fs", json!({ "name": "readFileSync", "args": ["plain.txt"] })), "plain");
    for path in "../project-other/a link/a .env sub/.ENV.local .git/config id_ed25519 harmless.txt \
                 opencode.json .toolhost/audit.jsonl"
        .split(' ')
    {
        assert_refused(&mut client, "readFileSync", &[path]);
        assert_refused(&mut client, "readFileSync", &[path, "utf8"]);
    }
    client.error("fs", json!({ "name": "readFileSync", "args": ["/proc/self/environ"] }));
    project.run(&["allow", "fs", "--read", ".env"]).ok();
    assert_eq!(client.text("fs", json!({ "name": "readFileSync", "args": [".env"] })), "hush");
}

#[test]
fn a_write_grant_on_the_root_and_home_leaves_policy_and_code_alone() {
    let project = project_with(&["--write", ".", "--write", "~"]);
    project.write(".git/hooks/keep", "").write(".env", "hush").write("staged/tools/new.ts", "");
    symlink("../outside.txt", project.root.join("dangling")).unwrap();
    let grants = project.read("../home/.local/share/toolhost/grants.json");
    let mut client = Client::start(&project);
    client.text("fs", json!({ "name": "writeFileSync", "args": ["new.txt", "x"] }));
    for path in [".toolhost/tools/new.ts", CONFIG, ".mcp.json", "opencode.json", ".git/hooks/pre-commit", ".git/config"]
    {
        assert_refused(&mut client, "writeFileSync", &[path, "x"]);
        assert_refused(&mut client, "renameSync", &["plain.txt", path]);
        assert_refused(&mut client, "copyFileSync", &["plain.txt", path]);
        assert!(!exists(&project, path), "{path}");
    }
    for path in ["src/shared.ts", "dangling", ".toolhost/audit.jsonl", "../home/.local/share/toolhost/grants.json"] {
        assert_refused(&mut client, "writeFileSync", &[path, "x"]);
    }
    assert_refused(&mut client, "renameSync", &["staged", ".opencode"]);
    assert_refused(&mut client, "symlinkSync", &["staged", ".opencode"]);
    assert_refused(&mut client, "renameSync", &[".git", "moved"]);
    assert_refused(&mut client, "renameSync", &[".env", "moved"]);
    assert_refused(&mut client, "linkSync", &[".env", "moved"]);
    assert_refused(&mut client, "linkSync", &["src/shared.ts", "moved"]);
    assert!(![".opencode", "moved", "../outside.txt"].iter().any(|path| exists(&project, path)));
    assert_eq!(project.read("src/shared.ts"), "export {};");
    assert_eq!(project.read("../home/.local/share/toolhost/grants.json"), grants);
}

#[test]
fn a_write_grant_on_the_root_cannot_redirect_another_tools_imports() {
    let project = project_with(&["--write", "."]);
    let write = |path: &str| project.call("fs", json!({ "name": "writeFileSync", "args": [path, "{}"] }));
    // `package.json` and `tsconfig.json` are ordinary files while no import depends on them.
    project.tool("plain", "import 'zod';", "return 1;");
    for path in ["package.json", "tsconfig.json"] {
        write(path).ok();
    }

    let kept = [
        ("package.json", r##"{"imports": {"#late": "./lib/late.ts"}}"##),
        ("tsconfig.json", r#"{"extends": "./base.json"}"#),
        ("base.json", r#"{"compilerOptions": {"baseUrl": "app"}}"#),
        ("node_modules/pad/index.js", "module.exports = 'pad';"),
        ("lib/util/index.ts", "export { default as pad } from 'pad';"),
        ("lib/late.ts", "export const late = 'late';"),
        ("lib/required.ts", "export const required = 'required';"),
    ];
    kept.iter().for_each(|(path, text)| _ = project.write(path, text));
    project.write("app/keep", "").write("lib/node_modules/keep", "");
    let body = "return [pad, (await import('#late')).late, require('../../lib/required').required];";
    project.tool("other", "import { pad } from '../../lib/util';", body);
    assert_eq!(project.call("other", json!({})).json(), json!(["pad", "late", "required"]));

    let mut client = Client::start(&project);
    client.names();
    for (path, text) in kept {
        assert_refused(&mut client, "writeFileSync", &[path, "x"]);
        assert_eq!(project.read(path), text);
    }
    for path in "app/pad.ts lib/util.ts lib/required.js lib/package.json lib/util/tsconfig.json lib/node_modules/pad.js"
        .split(' ')
    {
        assert_refused(&mut client, "writeFileSync", &[path, "x"]);
        assert!(!exists(&project, path), "{path}");
    }
    client.text("fs", json!({ "name": "writeFileSync", "args": ["lib/util/notes.md", "x"] }));
    project.run(&["allow", "fs", "--write", "package.json"]).ok();
    write("package.json").ok();
}

#[test]
fn a_grant_on_the_tool_folder_itself_lets_a_tool_write_tools() {
    let project = project_with(&["--write", ".toolhost/tools"]);
    let code = crate::support::tool("", "return 'new';");
    project.call("fs", json!({ "name": "writeFileSync", "args": [".toolhost/tools/made.ts", code] })).ok();
    assert_eq!(project.call("made", json!({})).ok(), "new");
}

#[test]
fn an_import_is_a_read() {
    let project = Project::new();
    project.write("../home/data.json", r#"{"value": "hush"}"#);
    project.tool("eager", "import data from '../../../home/data.json';", "return data;");
    project.tool("lazy", "", "return (await import('../../../home/' + input.name)).default;");
    for name in ["eager", "lazy"] {
        let run = project.call(name, json!({ "name": "data.json" }));
        assert!(run.code != 0 && run.stderr.contains("--read") && !format!("{run:?}").contains("hush"), "{run:?}");
        project.run(&["allow", name, "--read", "~/data.json"]).ok();
        assert_eq!(project.call(name, json!({ "name": "data.json" })).json(), json!({ "value": "hush" }));
    }
}

#[test]
fn a_server_started_in_the_home_folder_reads_none_of_it() {
    let mut project = Project::new();
    project.root = project.home.clone();
    let tool = crate::support::tool(
        FS,
        "return input.vault ? ctx.vault.readFile('a.txt') : fs.readFileSync('a.txt', 'utf8');",
    );
    project.write("a.txt", "hush").write(".config/toolhost/tools/read.ts", tool);
    project.call("read", json!({})).fails(3, "may not read");
    project.call("read", json!({ "vault": true })).fails(1, "there is no vault");
    assert!(!exists(&project, ".toolhost"));
}
