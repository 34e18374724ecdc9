//! `toolhost serve`: spoken to line by line, over raw HTTP, and by the official clients.

mod asking;
mod http;
mod official;
mod stdio;
mod tasks;
mod unread;

use std::process::{Child, ExitStatus, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, eventually};

const TOKEN: &str = "token-for-the-tests-0123456789";

/// Logs `waiting`, then returns once the file `go` exists.
const WAITS_FOR_GO: &str = "ctx.log.info('waiting');
    while (!(await ctx.vault.exists('go'))) {
      ctx.signal.throwIfAborted();
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    return 'went';";

/// A project whose tools, later ones included, need no prompt to be called.
fn allowed_project() -> Project {
    let project = Project::new();
    project.tool("echo", "", "return input;").run(&["allow", "*"]).ok();
    project
}

/// Adds the `_meta` that a client of protocol 2026-07-28, which has no handshake, sends with each request.
fn modern(mut params: Value, capabilities: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    params
}

/// How each finished call in the audit log ended.
fn statuses(project: &Project) -> Vec<String> {
    let statuses = project.audit().into_iter().map(|record| record["status"].as_str().unwrap().to_owned());
    statuses.filter(|status| status != "started").collect()
}

fn terminate(child: &Child) {
    assert!(
        std::process::Command::new("sh")
            .args(["-c", "kill -TERM $0", &child.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
}

fn exit_of(child: &mut Child) -> ExitStatus {
    eventually("the server exits", || child.try_wait().unwrap())
}

/// `serve --http` on a free port, killed when dropped.
struct HttpServer {
    child: Child,
    /// `127.0.0.1:PORT`.
    address: String,
    /// What it had logged when it began to listen.
    log: String,
    log_file: tempfile::NamedTempFile,
}

impl HttpServer {
    fn start(project: &Project, flags: &[&str]) -> Self {
        Self::of(project.command(&["serve", "--http", "0"]).args(flags).env("TOOLHOST_TOKEN", TOKEN))
    }

    fn of(command: &mut std::process::Command) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::piped()).stderr(file.reopen().unwrap()).spawn().unwrap();
        let mut server = Self { child, address: String::new(), log: String::new(), log_file: file };
        server.address = eventually("the server listens", || {
            server.log = std::fs::read_to_string(&server.log_file).unwrap();
            Some(server.log.split_once("listening on http://")?.1.split_once("/mcp")?.0.to_owned())
        });
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
