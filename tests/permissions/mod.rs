//! Who may do what: asking, stored grants, trust, protected files and hooks.

mod after_hooks;
mod approve_watch;
mod asking;
mod command_hooks;
mod commands;
mod files;
mod hooks;
mod need_states;
mod needless_prompts;
mod teams;
mod trust;

use serde_json::{Value, json};

use crate::support::{Client, Project};

const CONFIG: &str = ".toolhost/config.json";
const FS: &str = "import fs from 'node:fs';";

fn exists(project: &Project, path: &str) -> bool {
    project.root.join(path).symlink_metadata().is_ok()
}

/// A client that supports elicitation, so that the host can prompt through it.
pub fn asking_client(project: &Project) -> Client {
    Client::start_with(project, &[], json!({ "elicitation": { "form": {} } }))
}

/// Calls a tool, giving `answer` to every prompt. Returns the result and the prompts.
pub fn call_answering(client: &mut Client, name: &str, arguments: Value, answer: &Value) -> (Value, Vec<String>) {
    let (id, mut prompts) = (client.send("tools/call", json!({ "name": name, "arguments": arguments })), Vec::new());
    loop {
        let mut message = client.wait_for(|message| {
            message["method"] == "elicitation/create" || message["id"] == id && message.get("method").is_none()
        });
        if message.get("method").is_none() {
            return (message["result"].take(), prompts);
        }
        prompts.push(message["params"]["message"].as_str().unwrap().into());
        client.write(json!({ "jsonrpc": "2.0", "id": message["id"], "result": answer }));
    }
}

/// The elicitation result that picks `choice` in a permission prompt.
pub fn choosing(choice: &str) -> Value {
    json!({ "action": "accept", "content": { "choice": choice } })
}
