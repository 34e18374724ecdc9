//! Answers in other checkouts: saved for teammates, and shared between worktrees.

use std::path::PathBuf;

use super::*;
use crate::transcripts::play;

const SAVE: &str = "await ctx.vault.writeFile(String(input.file), ''); return 'saved';";

fn shell(project: &Project, line: &str) {
    let output = project.program("sh").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Commits the project and adds a worktree at `path`. Returns both roots.
fn with_worktree(project: &Project, path: &str) -> (PathBuf, PathBuf) {
    let commit = "git init -q; git add -A; git -c user.name=a -c user.email=a@a.test commit -qm a";
    shell(project, &format!("{commit}; git worktree add -q {path}"));
    (project.root.clone(), project.root.join(path).canonicalize().unwrap())
}

/// Whether the tool `save` may write `file`. Removes the file again.
fn saves(project: &Project, file: impl AsRef<std::path::Path>) -> bool {
    let file = project.root.join(file);
    let code = project.call("save", json!({ "file": file })).code;
    assert_eq!(code, if file.exists() { 0 } else { 3 });
    std::fs::remove_file(file).is_ok()
}

fn project_that_saves() -> Project {
    let project = Project::new();
    project.tool("save", FS, "fs.writeFileSync(String(input.file), ''); return 'saved';");
    project
}

#[test]
fn worktrees_share_answers_each_with_its_own_paths() {
    for path in ["../project-topic", ".claude/worktrees/topic"] {
        let mut project = project_that_saves();
        let (main, topic) = with_worktree(&project, path);
        project.run(&["allow", "save", "--write", "a"]).ok();
        project.root = topic.clone();
        assert!(saves(&project, "a") && !saves(&project, main.join("a")));
        project.run(&["allow", "save", "--write", "b", "--write", main.join("c").to_str().unwrap()]).ok();
        project.run(&["revoke", "save", "--write", "a"]).ok();
        assert!(saves(&project, main.join("c")) && !saves(&project, "c"));

        project.root = main.clone();
        assert_eq!(["a", "b", "c"].map(|file| saves(&project, file)), [false, true, false]);
        assert!(!saves(&project, topic.join("b")) && !saves(&project, topic.join("c")));
        shell(&project, &format!("git worktree remove --force {path}"));
        assert!(saves(&project, "b"));
    }
}

#[test]
fn a_folder_that_only_claims_a_repository_inherits_nothing() {
    let mut project = project_that_saves();
    with_worktree(&project, "../topic");
    project.run(&["allow", "save", "--write", "a"]).ok();
    shell(&project, "cp -R ../topic ../copy");
    project.root = project.base.join("copy");
    assert!(!saves(&project, "a"));
}

#[test]
fn the_stricter_of_two_worktrees_answers_wins() {
    let mut project = project_that_saves();
    let (main, topic) = with_worktree(&project, "../topic");
    // Without its `.git` link, the worktree stores answers separately, as the first release did for every worktree.
    shell(&project, "mv ../topic/.git ../link");
    project.run(&["allow", "save", "--write", "a", "--write", "b"]).ok();
    project.root = topic.clone();
    project.run(&["deny", "save", "--write", "a"]).ok();
    shell(&project, "mv ../link .git");
    for root in [main, topic] {
        project.root = root;
        project.call("save", json!({ "file": "a" }));
        assert!(!exists(&project, "a") && saves(&project, "b"));
    }
}

#[test]
fn worktrees_share_trust_in_what_is_the_same() {
    let mut project = project_that_saves();
    let config = |paths: Value| json!({ "permissions": { "tools": { "save": { "write": paths } } } }).to_string();
    project
        .write(CONFIG, config(json!(["a"])))
        .write(".toolhost/hooks/guard.ts", "export const beforeTool = () => {};");
    let (main, topic) = with_worktree(&project, "../topic");
    project.run(&["trust", "--yes"]).ok();
    project.root = topic.clone();
    assert!(saves(&project, "a"));
    project.write(CONFIG, config(json!([main.join("a"), "b"])));
    assert!(!saves(&project, main.join("a")) && !saves(&project, "b"));
    project.run(&["trust", "--yes"]).ok();

    project.root = main;
    assert!(saves(&project, "a"), "trusting a branch withdraws nothing from another");
    assert!(saves(project.write(CONFIG, config(json!(["b"]))), "b"));
    project.run(&["trust", "--revoke"]).ok();
    project.root = topic;
    assert!(!saves(&project, "b"));
}

#[test]
fn saved_answers_work_for_a_teammate_who_trusts_them() {
    let mut project = Project::new();
    project.tool("save", "", SAVE).tool("off", "", "return 1;").tool("wide", "", SAVE).tool("gone", "", "return 1;");
    project.write("../home/.config/toolhost/tools/mine.ts", crate::support::tool("", "return 1;"));
    project.write(CONFIG, "\u{feff}{\r\n  // ours\r\n  \"permissions\": { \"tools\": { \"wide\": \"ask\" } }\r\n}\r\n");
    let transcript = "\
$ toolhost allow save --write notes --read ~/shared --read ../elsewhere --run ./build --net a.test:443 2> /dev/null
$ (toolhost deny off; toolhost allow mine; toolhost allow wide --write . --env A; toolhost deny wide --write src) 2> /dev/null
$ (toolhost allow gone --net b.test; rm .toolhost/tools/gone.ts) 2> /dev/null
$ toolhost permissions --save
Saved your answers to .toolhost/config.json. Teammates accept them with `toolhost trust`.
note: not saved: save may read /elsewhere, which is a path of this machine
note: not saved: the answers for .toolhost/tools/gone.ts, which is not loaded
$ toolhost permissions --save 2>&1 | head -1
There is no answer to add to .toolhost/config.json.
$ toolhost trust > /dev/null
Nothing in /project waits for trust.";
    play(&project, transcript).unwrap_or_else(|difference| panic!("{difference}"));
    let text = project.read(CONFIG);
    assert!(text.starts_with("\u{feff}{\r\n  // ours\r\n") && !text.replace("\r\n", "").contains('\n'), "{text}");
    let expected = json!({
        "wide": { "default": "ask", "write": ["."], "env": ["A"] },
        "off": { "default": "deny" },
        "save": { "default": "allow", "read": ["~/shared"], "write": ["notes"], "net": ["a.test:443"], "run": ["./build"] },
    });
    let expected = json!({ "tools": expected, "without": { "wide": { "write": ["src"] } } });
    assert_eq!(toolhost::text::parse_jsonc::<Value>(&text).unwrap()["permissions"], expected);

    shell(&project, "cp -R . ../clone");
    project.root = project.base.join("clone");
    Client::start(&project).error("save", json!({ "file": "notes/a" }));
    assert!(!exists(&project, "notes"));
    project.run(&["trust", "--yes"]).ok();
    Client::start(&project).text("save", json!({ "file": "notes/a" }));
    assert!(exists(&project, "notes/a") && !exists(&project, "../project/notes"));
}

#[test]
fn a_saved_waiver_needs_trust_and_gives_way_to_the_persons_own_yes() {
    let project = Project::new();
    project.tool(
        "t",
        FS,
        "try { return fs.readFileSync('.env', 'utf8') } catch { fs.writeFileSync('out', ''); return 'default' }",
    );
    project.write(".env", "A=1").write(CONFIG, r#"{"permissions": {"without": {"t": {"read": [".env"]}}}}"#);
    project.run(&["allow", "t", "--write", "out"]).ok();
    project.call("t", json!({})).fails(3, ".env");
    assert!(!exists(&project, "out"));
    project.run(&["trust", "--yes"]).ok();
    assert_eq!(project.call("t", json!({})).ok(), "default");
    assert!(project.run(&["permissions"]).ok().contains("config.json says that it goes on without"));
    project.run(&["allow", "t", "--read", ".env"]).ok();
    assert_eq!(project.call("t", json!({})).ok(), "A=1");
}
