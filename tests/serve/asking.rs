//! Permission prompts as elicitation, and the suspended calls of 2026-07-28.

use serde_json::{Value, json};

use super::*;
use crate::support::{Client, text_of};

/// Counts its runs in module state, then writes a file whose name no scan can foresee.
const SAVES: &str = "runs++; await ctx.vault.writeFile(String(input.file), 'saved'); return `run ${runs}`;";

fn saving_project() -> Project {
    let project = Project::new();
    project.tool("save", "let runs = 0;", SAVES);
    project
}

fn choose(choice: &str) -> Value {
    json!({ "action": "accept", "content": { "choice": choice } })
}

fn save(file: &str) -> Value {
    modern(json!({ "name": "save", "arguments": { "file": file, "n": 1 } }), json!({ "elicitation": {} }))
}

fn retry(mut params: Value, asked: &Value, answer: Value) -> Value {
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["inputResponses"] = json!({ key: answer });
    params["requestState"] = asked["requestState"].clone();
    params
}

#[test]
fn only_an_explicit_choice_is_consent() {
    let project = saving_project();
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
    let answers = [
        (json!({ "action": "accept", "content": {} }), "allow save"),
        (json!({ "action": "accept" }), "allow save"),
        (json!({ "action": "decline" }), "denied when asked"),
    ];
    for (answer, said) in answers {
        let id = client.send("tools/call", json!({ "name": "save", "arguments": { "file": "a" } }));
        let form = client.wait_for(|message| message["method"] == "elicitation/create");
        assert_eq!(form["params"]["requestedSchema"]["required"], json!(["choice"]));
        client.write(json!({ "jsonrpc": "2.0", "id": form["id"], "result": answer }));
        assert!(text_of(&client.response(id)["result"]).contains(said));

        let asked = client.request("tools/call", save("a"));
        assert!(text_of(&client.request("tools/call", retry(save("a"), &asked, answer))).contains(said));
    }
    assert!(!project.root.join("a").exists());
    assert_eq!(statuses(&project), ["refused"; 6]);
}

#[test]
fn a_client_with_no_forms_is_refused_at_once() {
    let project = saving_project();
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        let mut client = Client::start_with(&project, &[], capabilities.clone());
        assert!(client.error("save", json!({ "file": "a" })).contains("allow save"));
        assert_eq!(client.request("tools/call", modern(save("a"), capabilities))["isError"], true);
    }
    assert!(!project.root.join("a").exists());
}

#[test]
fn cancelling_a_call_withdraws_its_prompt() {
    let project = saving_project();
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
    let id = client.send("tools/call", json!({ "name": "save", "arguments": { "file": "a" } }));
    let form = client.wait_for(|message| message["method"] == "elicitation/create");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    client.wait_for(|message| {
        message["method"] == "notifications/cancelled" && message["params"]["requestId"] == form["id"]
    });
    client.write(json!({ "jsonrpc": "2.0", "id": form["id"], "result": choose("always") }));
    client.request("ping", json!({}));
    assert_eq!(project.run(&["list", "--json"]).json()["tools"][0]["permission"], "ask");
}

#[test]
fn a_call_that_asks_midway_runs_once() {
    let project = saving_project();
    project.run(&["allow", "save"]).ok();
    let mut client = Client::start(&project);
    let asked = client.request("tools/call", save("a"));
    assert!(!project.root.join("a").exists());
    // An answer to something else leaves the question open.
    let mut beside_the_point = retry(save("a"), &asked, json!({}));
    beside_the_point["inputResponses"] = json!({ "other": choose("always") });
    let asked = client.request("tools/call", beside_the_point);

    let mut reordered = retry(save("a"), &asked, choose("once"));
    reordered["arguments"] = json!({ "n": 1, "file": "a" });
    assert_eq!(text_of(&client.request("tools/call", reordered)), "run 1");
    assert_eq!(project.read("a"), "saved");
    assert_eq!(statuses(&project), ["ok"]);
}

#[test]
fn request_state_is_bound_and_works_once() {
    let project = saving_project();
    project.tool("other", "", "return 1;");
    let mut client = Client::start(&project);
    let asked = client.request("tools/call", save("a"));
    let honest = retry(save("a"), &asked, choose("always"));
    let changed = |pointer: &str, value: Value| {
        let mut params = honest.clone();
        params["_meta"]["io.modelcontextprotocol/clientInfo"] = Value::Null;
        *params.pointer_mut(pointer).unwrap() = value;
        params
    };
    let is_refused = |client: &mut Client, params: Value| {
        let id = client.send("tools/call", params);
        client.response(id)["error"]["code"] == -32602
    };
    assert!(is_refused(&mut client, changed("/arguments/file", json!("b"))));
    assert!(is_refused(&mut client, changed("/name", json!("other"))));
    assert!(is_refused(&mut client, changed("/requestState", json!("0"))));
    assert!(is_refused(
        &mut client,
        changed("/_meta/io.modelcontextprotocol~1clientInfo", json!({ "name": "another" }))
    ));
    assert!(!project.root.join("a").exists() && !project.root.join("b").exists());

    assert!(!is_refused(&mut client, honest.clone()));
    assert!(is_refused(&mut client, honest));
}

#[test]
fn an_answer_sent_before_the_prompt_is_no_consent() {
    let project = saving_project();
    let mut early = save("a");
    early["inputResponses"] = json!({ "permission": choose("always") });
    let mut client = Client::start(&project);
    let asked = client.request("tools/call", early);
    assert_eq!(asked["inputRequests"]["permission"]["method"], "elicitation/create");

    // The client never comes back.
    drop(client.child.stdin.take());
    assert!(exit_of(&mut client.child).success());
    assert!(!project.root.join("a").exists());
    assert!(matches!(&statuses(&project)[..], [status] if status != "ok"));
}

#[test]
fn calls_that_arrive_together_share_one_prompt() {
    let project = Project::new();
    let mut client = Client::start(project.tool("hello", "", "return 'hello';"));
    let params = modern(json!({ "name": "hello" }), json!({ "elicitation": {} }));
    (0..3).for_each(|_| _ = client.send("tools/call", params.clone()));
    let asked = client.wait_for(|message| message["result"].is_object());
    client.send("tools/call", retry(params, &asked["result"], choose("always")));
    for _ in 0..3 {
        assert_eq!(text_of(&client.wait_for(|message| message["result"].is_object())["result"]), "hello");
    }
}

#[test]
fn a_tool_that_always_asks_is_not_held_up_by_an_abandoned_prompt() {
    let project = saving_project();
    project.write(".toolhost/config.json", json!({ "permissions": { "tools": { "save": "ask" } } }).to_string());
    let mut client = Client::start(&project);
    client.request("tools/call", save("a"));
    let asked = client.request("tools/call", save("b"));
    assert!(asked["inputRequests"]["permission"]["params"]["message"].as_str().unwrap().contains(r#""file":"b""#));
}

#[test]
fn a_call_that_came_with_an_abandoned_prompt_asks_for_itself() {
    let project = Project::new();
    let mut client = Client::start(project.tool("hello", "", "return 'hello';"));
    let params = modern(json!({ "name": "hello" }), json!({ "elicitation": {} }));
    client.request("tools/call", params.clone());
    let asked = client.request("tools/call", params.clone());
    assert_eq!(text_of(&client.request("tools/call", retry(params, &asked, choose("always")))), "hello");
    assert_eq!(statuses(&project), ["ok"], "the abandoned call does not run on another's answer");
}
