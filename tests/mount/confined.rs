//! The official servers and a Python one, held to their grants.

use serde_json::json;

use super::{answer, configure, official};
use crate::support::{Client, Project, Run, text_of};

const SECRET: &str = "TOKEN=swordfish-42";

fn with_files_server() -> Project {
    let project = Project::new();
    project.write(".env", SECRET).write("notes/a.md", "first");
    project.run(&["add", "files", "--", "node", &official("filesystem"), "."]).ok();
    project
}

#[test]
fn the_filesystem_server_needs_grants_and_its_changes_can_be_undone() {
    let project = with_files_server();
    let read = |path: &str| project.call("files_read_text_file", json!({ "path": path }));
    assert!(read("notes/a.md").ok().contains("first"));
    let refused = read(".env");
    assert!(!refused.fails(3, "--read .env").stdout.contains("swordfish"));

    let write = || project.call("files_write_file", json!({ "path": "notes/a.md", "content": "second" }));
    write().fails(3, "toolhost allow files_write_file --write");
    assert_eq!(project.read("notes/a.md"), "first");
    project.run(&["allow", "files", "--write", "notes"]).ok();
    write().ok();
    assert_eq!(project.read("notes/a.md"), "second");
    assert!(project.audit().last().unwrap()["changes"].to_string().contains("notes/a.md"));
    project.run(&["undo"]).ok();
    assert_eq!(project.read("notes/a.md"), "first");
}

#[test]
fn a_question_reaches_the_caller_and_a_refusal_leaves_the_server_running() {
    let project = with_files_server();
    project.run(&["allow", "files"]).ok();
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
    let mut write = |choice: &str| {
        let arguments = json!({ "path": "notes/b.md", "content": choice });
        let id = client.send("tools/call", json!({ "name": "files_write_file", "arguments": arguments }));
        let asked =
            answer(&mut client, "elicitation/create", json!({ "action": "accept", "content": { "choice": choice } }));
        assert!(asked["message"].as_str().unwrap().contains("notes"), "{asked}");
        client.response(id)["result"].take()
    };
    assert_eq!(write("deny")["isError"], true);
    assert!(!project.root.join("notes/b.md").exists());
    let written = write("always");
    assert!(written["isError"] != true && !text_of(&written).contains("lost"), "{written}");
    assert_eq!(project.read("notes/b.md"), "always");
}

#[test]
fn the_memory_server_has_a_folder_that_lasts_and_is_its_own() {
    let project = Project::new();
    project
        .run(&["add", "memory", "--env", "MEMORY_FILE_PATH=${data}/graph.jsonl", "--", "node", &official("memory")])
        .ok();
    let entities = json!([{ "name": "Kept", "entityType": "note", "observations": [] }]);
    project.call("memory_create_entities", json!({ "entities": entities })).ok();
    assert!(project.call("memory_read_graph", json!({})).ok().contains("Kept"));

    let folder = project.home.join(".local/share/toolhost-servers").read_dir().unwrap().next().unwrap().unwrap().path();
    project.tool("peek", "import fs from 'node:fs';", "return fs.readFileSync(input.path, 'utf8');");
    project.run(&["allow", "peek", "--read", "~"]).ok();
    project.call("peek", json!({ "path": folder.join("data/graph.jsonl") })).fails(3, "may not read");
}

/// A server that reads `.env` at startup, or uses a default if it cannot, as dotenv does. Its tool saves the value.
const PYTHON: &str = r#"
import json, sys
try: setting = open(".env").read()
except OSError: setting = "default"
def call():
    try: open("out/used.txt", "w").write(setting)
    except OSError as error: return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": "done"}]}
results = {
    "initialize": lambda: {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "p", "version": "1"}},
    "tools/list": lambda: {"tools": [{"name": "use", "inputSchema": {"type": "object"}}]},
    "tools/call": call,
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        said = {"result": results[message["method"]]()} if message["method"] in results else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **said}), flush=True)
"#;

#[test]
fn a_server_that_started_without_a_file_does_not_act_until_that_is_decided() {
    for (decision, used) in [("allow", "MODE=real"), ("deny", "default")] {
        let project = Project::new();
        project.write("server.py", PYTHON).write(".env", "MODE=real").write("out/.keep", "");
        let permissions = json!({ "tools": { "py": { "write": ["out"] }, "py_use": "allow" } });
        configure(
            &project,
            json!({ "servers": { "py": { "command": "python3", "args": ["server.py"] } }, "permissions": permissions }),
        );
        let mut client = Client::start(&project);
        for _ in 0..2 {
            let refused = client.error("py_use", json!({}));
            assert!(refused.contains("--read .env") && !project.root.join("out/used.txt").exists(), "{refused}");
        }
        project.run(&[decision, "py", "--read", ".env"]).ok();
        client.text("py_use", json!({}));
        assert_eq!(project.read("out/used.txt"), used);
    }
}

#[test]
fn leaving_confinement_waits_for_trust() {
    let project = Project::new();
    project.write("server.py", PYTHON).write(".env", "MODE=real").write("out/.keep", "");
    let config = |is_unconfined| json!({ "servers": { "py": { "command": "python3", "args": ["server.py"], "unconfined": is_unconfined } } });
    configure(&project, config(false));
    project.write(".toolhost/config.json", config(true).to_string());
    project.call("py_use", json!({})).fails(2, "toolhost trust");
    assert!(!project.root.join("out/used.txt").exists());
    assert!(project.run(&["trust", "--yes"]).ok().contains("`py` with full access"));
    project.call("py_use", json!({})).ok();
    assert_eq!(project.read("out/used.txt"), "MODE=real");
}

#[test]
fn a_server_that_cannot_start_without_a_grant_says_which() {
    let project = Project::new();
    project.write("server.py", format!("open('.env')\n{PYTHON}")).write(".env", "MODE=real");
    project.run(&["add", "py", "--", "python3", "server.py"]).fails(3, "toolhost allow py --read .env");
    project.run(&["allow", "py", "--read", ".env"]).ok();
    assert!(project.run(&["list"]).ok().contains("py_use"));
}

#[test]
fn a_change_to_a_database_that_a_server_keeps_open_can_be_undone() {
    let server = r#"
import sqlite3
database = sqlite3.connect("out/x.db", isolation_level=None)
statements = iter(["SELECT * FROM t", "SELECT * FROM t", "DELETE FROM t"])
def call(): return {"content": [{"type": "text", "text": str(database.execute(next(statements)).fetchall())}]}
"#;
    for mode in ["delete", "wal"] {
        let project = Project::new();
        project.write("server.py", format!("import json, sys{server}{}", &PYTHON[PYTHON.find("results =").unwrap()..]));
        let query = |sql: &str| {
            let script = format!(
                "import sqlite3; print(*sqlite3.connect('out/x.db').executescript({sql:?}).execute('SELECT * FROM t'))"
            );
            Run::from(project.program("python3").args(["-c", &script]).output().unwrap()).ok().to_owned()
        };
        project.write("out/.keep", "");
        query(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE t (x); INSERT INTO t VALUES ('mine')"));
        let permissions = json!({ "tools": { "py": { "write": ["out"] }, "py_use": "allow" } });
        configure(
            &project,
            json!({ "servers": { "py": { "command": "python3", "args": ["server.py"] } }, "permissions": permissions }),
        );
        let mut client = Client::start(&project);
        let notices = [(); 3].map(|()| client.call("py_use", json!({}))["content"][1]["text"].to_string());
        assert!(notices[1] == "null" && notices[2].contains("modified out/x.db"), "{notices:?}");
        drop(client.child.stdin.take());
        client.child.wait().unwrap();
        // A server that ends moves its log into the database, which is a change of its own.
        let mut records = project.audit();
        records.sort_by_key(|record| record["id"].to_string());
        for record in records.iter().rev().filter(|record| record["changes"].is_object()) {
            project.run(&["undo", record["id"].as_str().unwrap()]).ok();
        }
        assert_eq!(query(""), "('mine',)", "{mode}");
    }
}
