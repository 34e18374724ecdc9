//! `toolhost serve` over stdio, spoken to line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::{Project, WAIT_TIMEOUT};

/// A minimal MCP client with its own server process, which is killed on drop.
pub struct Client {
    pub child: Child,
    lines: Receiver<Value>,
    /// Messages that arrived while another was awaited.
    pub unread: Vec<Value>,
    last_id: u64,
}

/// The text blocks of a `tools/call` result, joined, without toolhost's notice of changed files.
pub fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().unwrap_or_else(|| panic!("no content in {result}"));
    let texts = blocks.iter().filter_map(|block| block["text"].as_str());
    texts.filter(|text| !text.starts_with("[toolhost] Changed files:")).collect::<Vec<_>>().join("\n")
}

impl Client {
    /// Starts a client with no capabilities, so it gets no prompts. The server logs to `serve.log` beside the project.
    pub fn start(project: &Project) -> Self {
        Self::start_with(project, &[], json!({}))
    }

    pub fn start_with(project: &Project, flags: &[&str], capabilities: Value) -> Self {
        Self::start_command(project, project.command(&[&["serve"], flags].concat()), capabilities)
    }

    pub fn start_command(project: &Project, mut command: std::process::Command, capabilities: Value) -> Self {
        let log = std::fs::File::options().create(true).append(true).open(project.base.join("serve.log")).unwrap();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).expect("only JSON on stdout")))
        });
        let mut client = Self { child, lines, unread: Vec::new(), last_id: 0 };
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
        client.request("initialize", hello);
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write(&mut self, message: Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Sends a request without waiting, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    #[track_caller]
    pub fn wait_for(&mut self, predicate: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&predicate) {
                return self.unread.remove(index);
            }
            let next = self.lines.recv_timeout(WAIT_TIMEOUT);
            self.unread.push(next.unwrap_or_else(|error| panic!("{error}; unread: {:#?}", self.unread)));
        }
    }

    /// The whole response, with its `result` or `error`.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(id);
        assert!(response.get("error").is_none(), "{response}");
        response["result"].take()
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// The text of a call that must have worked.
    #[track_caller]
    pub fn text(&mut self, name: &str, arguments: Value) -> String {
        let result = self.call(name, arguments);
        assert_ne!(result["isError"], true, "{result}");
        text_of(&result)
    }

    /// The text of a call that must have failed.
    #[track_caller]
    pub fn error(&mut self, name: &str, arguments: Value) -> String {
        let result = self.call(name, arguments);
        assert_eq!(result["isError"], true, "{result}");
        text_of(&result)
    }

    #[track_caller]
    pub fn names(&mut self) -> Vec<String> {
        self.request("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
