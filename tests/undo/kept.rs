//! Files and databases that stay open from one call to the next.

use serde_json::json;

use super::{code, last_id, project, reported};
use crate::support::{Client, eventually};

#[test]
#[cfg_attr(feature = "portable", ignore = "needs an open file's path")]
fn a_kept_descriptor_is_covered_in_each_call_even_after_a_move() {
    let project = project();
    let mut client = Client::start(&project);
    assert_eq!(reported(&mut client, "kept.file = fs.openSync('data/note', 'r+')"), None);
    std::fs::rename(project.root.join("data/note"), project.root.join("data/moved")).unwrap();
    assert_eq!(
        reported(&mut client, "fs.writeSync(kept.file, Buffer.from('new'), 0, 3, 0)").unwrap(),
        "Changed files: modified data/moved."
    );
    project.run(&["undo"]).ok();
    assert_eq!(project.read("data/moved"), "old\n");
    client.text("js", code("fs.writeSync(kept.file, Buffer.from('two'), 0, 3, 0)"));
    assert_eq!(project.read("data/moved"), "two\n");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_kept_descriptor_is_covered_when_a_program_writes_to_it() {
    let project = project();
    project.run(&["allow", "js", "--run", "echo"]).ok();
    let mut client = Client::start(&project);
    reported(&mut client, "kept.file = fs.openSync('data/note', 'a')");
    let said = reported(&mut client, "await Bun.spawn(['echo', 'more'], { stdout: kept.file }).exited");
    assert_eq!(
        (said.unwrap(), project.read("data/note")),
        ("Changed files: modified data/note.".into(), "old\nmore\n".into())
    );
}

#[test]
fn a_write_between_calls_gets_a_record_of_its_own() {
    let project = project();
    let mut client = Client::start(&project);
    let body = "const file = fs.openSync('data/note', 'a');
        const timer = setInterval(() => fs.existsSync('data/go') && (clearInterval(timer), fs.writeSync(file, 'late')), 5)";
    client.text("js", code(body));
    project.write("data/go", "");
    eventually("a record", || project.audit().iter().any(|record| record["changes"].is_object()).then_some(()));
    assert_eq!(project.read("data/note"), "old\nlate");
    project.run(&["undo"]).ok();
    assert_eq!(project.read("data/note"), "old\n");
}

#[test]
fn a_kept_database_sees_an_undo_and_loses_no_later_row() {
    for mode in ["delete", "wal"] {
        let project = project();
        let mut client = Client::start(&project);
        let mut sql = |sql: &str| {
            let open = format!(
                "if (!kept.db) (kept.db = new Database('data/db')).exec('pragma journal_mode = {mode}; create table if not exists t (x)');"
            );
            client.text("js", code(&format!("{open} return kept.db.query(`{sql}`).values().flat().join() || 'none'")))
        };
        sql("insert into t values (1)");
        let creation = last_id(&project);
        sql("insert into t values (2)");
        let insertion = last_id(&project);
        assert_eq!(sql("select x from t"), "1,2");
        assert!(project.audit().pop().unwrap()["changes"].is_null(), "a query is no change");
        project.run(&["undo", &insertion]).ok();
        assert_eq!(sql("select x from t"), "1", "{mode}");
        project.run(&["undo", &creation]).ok();
        assert!(!project.root.join("data/db").exists());
        sql("insert into t values (3)");
        let read = "return new Database('data/db').query('select x from t').values().flat().join()";
        assert_eq!(project.call("js", code(read)).ok(), "3", "{mode}");
    }
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_write_to_a_file_that_an_earlier_calls_program_holds_open_can_be_undone() {
    let project = project();
    let body = "shell ??= spawn('sh'); shell.stdin.write(`${input.line}; echo\\n`); await once(shell.stdout, 'data'); return 'ok';";
    project.tool(
        "shell",
        "import { spawn } from 'node:child_process'; import { once } from 'node:events'; let shell;",
        body,
    );
    project.run(&["allow", "shell", "--run", "sh", "--write", "data"]).ok();
    let mut client = Client::start(&project);
    client.text("shell", json!({ "line": "exec 3<> data/note" }));
    client.text("shell", json!({ "line": "echo new >&3" }));
    assert_eq!(project.read("data/note"), "new\n");
    eventually("the change is audited", || project.audit().last()?.get("changes").cloned());
    project.run(&["undo"]).ok();
    assert_eq!(project.read("data/note"), "old\n");
}
