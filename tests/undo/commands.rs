//! How `diff`, `undo`, tool results and the audit log report a call's changes.

use serde_json::json;

use super::{code, last_id, project, reported, store};
use crate::support::Client;

#[test]
fn a_change_is_reported_shown_undone_and_redone() {
    let project = project();
    project.run(&["undo"]).fails(1, "no call has changed files");
    let mut client = Client::start(&project);
    let said =
        reported(&mut client, "fs.writeFileSync('data/note', 'new\\n'); fs.mkdirSync('data/a/b', { recursive: true })");
    assert_eq!(said.unwrap(), "Changed files: created data/a/; modified data/note.");
    let (id, record) = (last_id(&project), project.audit().pop().unwrap());
    assert_eq!(record["changes"]["files"][2], json!({ "path": "data/note", "kind": "modified" }));
    assert_eq!(reported(&mut client, "fs.writeFileSync('data/note', 'new\\n')"), None);
    project.run(&["undo", &last_id(&project)]).fails(1, "it changed no files");

    assert!(project.run(&["audit"]).ok().contains(&format!("[{id}]")));
    assert!(project.run(&["diff"]).ok().ends_with("--- a/data/note\n+++ b/data/note\n@@ -1 +1 @@\n-old\n+new"));
    assert!(project.run(&["undo"]).ok().contains("  modified data/note\n"));
    assert!(project.read("data/note") == "old\n" && !project.root.join("data/a").exists());
    let undo = project.audit().pop().unwrap();
    assert_eq!((&undo["tool"], &undo["input"]), (&json!("undo"), &json!({ "call": id })));
    assert_eq!(project.run(&["diff", &id, "--json"]).json()["undoneBy"], undo["id"]);
    project.run(&["undo", &id]).fails(1, "already undone");
    project.run(&["undo"]).ok();
    assert_eq!(project.read("data/note"), "new\n");
}

#[test]
fn a_file_that_changed_since_is_named_and_nothing_is_undone() {
    let project = project();
    project.call("js", code("fs.writeFileSync('data/note', 'new'); fs.writeFileSync('data/other', 'new')")).ok();
    project.write("data/other", "own").run(&["undo"]).fails(1, "data/other");
    assert_eq!([project.read("data/note"), project.read("data/other")], ["new", "own"]);
}

#[test]
fn a_diff_shows_no_secret_and_no_guarded_file() {
    let mut project = project();
    project.write("data/.env", "PLAIN=guarded-before\n").write("../outside/file", "guarded-outside\n");
    project.write(".env", "API_KEY=from-the-dotenv-file\n").write("data/note", "from-the-dotenv-file\n");
    project.run(&["allow", "js", "--write", "data/.env", "--write", "../outside", "--secret", "key"]).ok();
    project.set("TOOLHOST_SECRET_KEY", "known-only-to-the-call");
    let body = "fs.writeFileSync('data/.env', 'PLAIN=guarded-after'); fs.rmSync('../outside/file');
        fs.writeFileSync('data/note', 'key: ' + await ctx.secrets.get('key'))";
    project.call("js", code(body)).ok();
    project.variables.clear();
    for flags in [&["diff"][..], &["diff", "--json"]] {
        let diff = project.run(flags).ok().to_owned();
        assert!(
            diff.contains("data/.env") && diff.contains("outside/file") && diff.contains("+key: [masked]"),
            "{diff}"
        );
        assert!(["guarded-", "known-only", "from-the"].iter().all(|secret| !diff.contains(secret)), "{diff}");
    }
    project.run(&["undo"]).ok();
    assert_eq!(
        [project.read("data/.env"), project.read("../outside/file")],
        ["PLAIN=guarded-before\n", "guarded-outside\n"]
    );
}

#[test]
fn a_call_that_only_reads_or_uses_its_temp_folder_leaves_no_record() {
    let project = project();
    project.call("js", code("fs.writeFileSync(process.env.TMPDIR + '/x', fs.readFileSync('data/note'))")).ok();
    assert!(!store(&project).exists());
}

#[test]
fn a_move_through_the_temp_folder_is_covered() {
    let project = project();
    let body = "const temp = process.env.TMPDIR; fs.renameSync('data/note', temp + '/note');
        fs.mkdirSync(temp + '/made'); fs.writeFileSync(temp + '/made/file', ''); fs.renameSync(temp + '/made', 'data/made')";
    project.call("js", code(body)).ok();
    project.run(&["undo"]).ok();
    assert!(project.read("data/note") == "old\n" && !project.root.join("data/made").exists());
}

#[test]
fn the_store_is_closed_to_tools() {
    let project = project();
    project.call("js", code("fs.rmSync('data/note')")).ok();
    project.run(&["allow", "js", "--read", project.home.to_str().unwrap()]).ok();
    project.call("js", code(&format!("return fs.readdirSync({:?})", store(&project)))).fails(3, "may not read");
}

#[test]
fn a_change_that_is_bound_to_fail_gives_its_error_and_needs_no_grant() {
    let project = project();
    project.write("closed/file", "");
    let body = "return [
        () => fs.unlinkSync('closed/missing'), () => fs.renameSync('closed/missing', 'closed/new'),
        () => fs.chmodSync('closed/missing', 0o600), () => fs.openSync('closed/missing', 'r+'),
        () => fs.mkdirSync('closed'), () => fs.writeFileSync('closed/file', 'new', { flag: 'wx' }),
        () => fs.rmSync('closed/missing', { force: true }), () => fs.rmdirSync('data'),
    ].map((change) => { try { change(); return 'ok' } catch (error) { return error.code } }).join(' ')";
    assert_eq!(project.call("js", code(body)).ok(), "ENOENT ENOENT ENOENT ENOENT EEXIST EEXIST ok ENOTEMPTY");
    assert!(!store(&project).exists());
}
