//! The tasks extension.

use serde_json::{Value, json};

use super::*;
use crate::support::{Client, text_of};

fn with_tasks(params: Value) -> Value {
    modern(params, json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } }))
}

/// Calls a tool that must become a task, and gives the task's id.
fn start(client: &mut Client, name: &str) -> Value {
    let mut created = client.request("tools/call", with_tasks(json!({ "name": name })));
    assert_eq!(created["resultType"], "task", "{created}");
    created["taskId"].take()
}

fn poll(client: &mut Client, id: &Value, predicate: impl Fn(&Value) -> bool) -> Value {
    let get = || Some(client.request("tasks/get", with_tasks(json!({ "taskId": id })))).filter(&predicate);
    eventually("the task gets there", get)
}

#[test]
fn a_long_call_becomes_a_task_that_ends_or_is_cancelled() {
    let project = allowed_project();
    project.tool("wait", "", WAITS_FOR_GO);
    let mut client = Client::start(&project);
    let (kept, cancelled) = (start(&mut client, "wait"), start(&mut client, "wait"));
    client.request("tasks/cancel", with_tasks(json!({ "taskId": cancelled })));
    poll(&mut client, &cancelled, |task| task["status"] == "cancelled");
    project.write("go", "");
    let task = poll(&mut client, &kept, |task| task["status"] == "completed");
    assert_eq!(text_of(&task["result"]), "went");
    assert_eq!(statuses(&project), ["cancelled", "ok"]);
}

#[test]
fn a_task_carries_a_permission_prompt_and_its_answer() {
    let project = Project::new();
    project.tool("save", "", "await ctx.vault.writeFile('note.md', 'x'); return { saved: true };");
    let mut client = Client::start(&project);
    let id = start(&mut client, "save");
    let mut task = poll(&mut client, &id, |task| task["status"] != "working");
    assert!(!project.root.join("note.md").exists());
    while task["status"] == "input_required" {
        let (key, form) = task["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(form["params"]["requestedSchema"]["required"], json!(["choice"]));
        let answers = json!({ key: { "action": "accept", "content": { "choice": "once" } } });
        client.request("tasks/update", with_tasks(json!({ "taskId": id, "inputResponses": answers })));
        task = poll(&mut client, &id, |task| task["status"] != "working");
    }
    assert_eq!(task["result"]["structuredContent"], json!({ "saved": true }), "{task}");
    assert_eq!(project.read("note.md"), "x");
}

#[test]
fn a_tool_that_needs_a_task_does_not_run_for_other_clients() {
    let project = Project::new();
    project.write(
        ".toolhost/tools/job.ts",
        "import { defineTool } from 'toolhost';
        export default defineTool({ description: 'Long', annotations: { taskSupport: 'required' }, run: ({ ctx }) => ctx.vault.writeFile('ran', '') });",
    );
    project.run(&["allow", "job", "--write", "ran"]).ok();
    let mut client = Client::start(&project);
    client.names();
    let id = client.send("tools/call", modern(json!({ "name": "job" }), json!({})));
    assert_eq!(client.response(id)["error"]["code"], -32021);
    assert!(!project.root.join("ran").exists());
    assert_eq!(statuses(&project), ["cancelled"]);
}
