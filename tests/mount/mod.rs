//! Mounted servers: a stdio one of our own that misbehaves on request, and real ones over every transport.

mod adding;
#[cfg(not(feature = "portable"))]
mod confined;
mod fidelity;
mod login;
mod on_demand;
mod packages;
mod remote;
mod stdio;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Client, Project, eventually, is_running, repository};

/// A trusted project with these servers, whose tools need no prompt.
fn project_with(servers: Value) -> Project {
    let project = Project::new();
    configure(&project, json!({ "servers": servers, "permissions": { "tools": { "*": "allow" } } }));
    project
}

fn configure(project: &Project, config: Value) {
    project.write(".toolhost/config.json", config.to_string());
    project.run(&["trust", "--yes"]).ok();
}

/// The settings for `server.mjs`. It is unconfined, so that writing its log needs no grant and leaves no record.
fn test_server(flags: &[&str]) -> Value {
    let script = repository().join("tests/mount/server.mjs");
    json!({ "command": "node", "args": ([&[script.to_str().unwrap()], flags].concat()), "unconfined": true })
}

/// What `server.mjs` has logged: each message that it received, and its starts, signals and ends.
fn heard(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.root.join("heard.jsonl")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn calls_of(project: &Project, tool: &str) -> usize {
    heard(project)
        .iter()
        .filter(|message| message["method"] == "tools/call" && message["params"]["name"] == tool)
        .count()
}

/// The ids of the processes that `server.mjs` has logged as started, oldest first.
fn started(project: &Project) -> Vec<u64> {
    heard(project).iter().filter_map(|entry| entry["started"].as_u64()).collect()
}

fn wait_until_gone(pids: &[u64]) {
    eventually("the server ends", || (!pids.iter().any(|pid| is_running(*pid as u32))).then_some(()));
}

fn wait_for_tool(client: &mut Client, name: &str) {
    eventually(name, || client.names().iter().any(|known| known == name).then_some(()));
}

/// Answers the next request of this method that the client gets, and gives its parameters.
fn answer(client: &mut Client, method: &str, result: Value) -> Value {
    let mut request = client.wait_for(|message| message["method"] == method);
    client.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
    request["params"].take()
}

/// An unused port. No port is returned twice, since the test that got it first may not be listening yet.
fn free_port() -> u16 {
    static GIVEN: std::sync::Mutex<std::collections::BTreeSet<u16>> =
        std::sync::Mutex::new(std::collections::BTreeSet::new());
    let mut ports = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    ports.find(|port| GIVEN.lock().unwrap().insert(*port)).unwrap()
}

/// A server that a test started, killed when dropped.
struct Listening(Child);

impl Listening {
    fn on(port: u16, command: &mut Command) -> Self {
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("the server listens", || TcpStream::connect(("127.0.0.1", port)).ok());
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The script of one of the protocol's reference servers.
pub fn official(name: &str) -> String {
    let script = format!("tests/node_modules/@modelcontextprotocol/server-{name}/dist/index.js");
    crate::support::repository().join(script).display().to_string()
}
