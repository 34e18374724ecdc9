//! Listing, calling and ending, over stdio.

use serde_json::{Value, json};

use super::*;
use crate::support::{Client, text_of};

fn line(id: usize, method: &str, params: Value) -> String {
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
}

fn responses(output: &str) -> Vec<Value> {
    output
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|message| message["method"].is_null())
        .collect()
}

#[test]
fn every_revision_with_a_handshake_is_agreed_to() {
    let wanted = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2099-01-01"];
    let hello = |version| json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let input: String = wanted.iter().map(|version| line(1, "initialize", hello(version))).collect();
    let agreed = responses(Project::new().run_with_input(&["serve"], input).ok());
    let agreed: Vec<_> = agreed.iter().map(|response| &response["result"]["protocolVersion"]).collect();
    assert_eq!(agreed, ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2025-11-25"]);
}

#[test]
fn a_burst_from_a_file_is_answered_in_full_before_the_exit() {
    let project = allowed_project();
    let calls = (0..3000).map(|n| line(n, "tools/call", json!({ "name": "echo", "arguments": { "n": n } })));
    project.write("requests", calls.collect::<String>().trim_end());
    let requests = std::fs::File::open(project.root.join("requests")).unwrap();
    let answered =
        responses(crate::support::Run::from(project.command(&["serve"]).stdin(requests).output().unwrap()).ok());
    assert_eq!(answered.len(), 3000);
    for response in answered {
        assert_eq!(response["result"]["structuredContent"]["n"], response["id"], "{response}");
    }
    assert_eq!(project.audit().len(), 3000);
}

#[test]
fn bad_lines_get_errors_and_serving_goes_on() {
    let project = allowed_project();
    let huge =
        format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"text":"{}"}},"id":1}}"#, "x".repeat(33 << 20));
    let input = format!("not json\n\n[]\r\n{huge}\n{}{}", line(2, "no/such", json!({})), line(3, "ping", json!({})));
    let mut answered = responses(project.run_with_input(&["serve"], input).ok());
    answered.sort_by_key(|response| response["id"].as_u64());
    let codes: Vec<_> = answered.iter().map(|response| json!([response["id"], response["error"]["code"]])).collect();
    assert_eq!(json!(codes), json!([[null, -32700], [null, -32600], [1, -32600], [2, -32601], [3, null]]));
}

#[test]
fn malformed_and_unknown_calls_are_audited() {
    let project = allowed_project();
    let mut client = Client::start(&project);
    assert!(client.error("echo", json!([1])).contains("must be a JSON object"));
    for params in [json!({ "name": "ecko" }), json!({ "name": 7 }), json!({})] {
        let id = client.send("tools/call", params);
        assert_eq!(client.response(id)["error"]["code"], -32602);
    }
    assert_eq!(client.text("echo", Value::Null), "{}");
    assert_eq!(statuses(&project), ["invalid", "invalid", "invalid", "invalid", "ok"]);
}

#[test]
fn a_denied_tool_is_hidden_and_refused() {
    let project = allowed_project();
    let mut client = Client::start_with(&project, &["--search"], json!({}));
    assert_eq!(client.names(), ["echo", "toolhost_search", "toolhost_call"]);
    project.run(&["deny", "echo"]).ok();
    client.wait_for(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!(client.names(), ["toolhost_search", "toolhost_call"]);
    assert_eq!(client.call("toolhost_search", json!({}))["structuredContent"]["total"], 0);
    assert!(client.error("echo", json!({})).contains("denied"));
    assert!(client.error("toolhost_call", json!({ "name": "echo" })).contains("denied"));
    assert_eq!(statuses(&project), ["refused", "refused"]);
}

#[test]
fn the_fixed_pair_reaches_a_new_file_without_a_new_list() {
    let project = allowed_project();
    let mut client = Client::start_with(&project, &["--search-only"], json!({}));
    assert_eq!(client.names(), ["toolhost_search", "toolhost_call"]);
    project.tool("count_words", "", "return String(input.text).split(' ').length;");
    let found = eventually("the search finds it", || {
        client.call("toolhost_search", json!({ "query": "Count the WORDS" }))["structuredContent"]["tools"]
            .get(0)
            .cloned()
    });
    assert_eq!((&found["name"], &found["inputSchema"]["type"]), (&json!("count_words"), &json!("object")));
    assert_eq!(client.text("toolhost_call", json!({ "name": "count_words", "arguments": { "text": "a b" } })), "2");
    assert_eq!(client.text("toolhost_call", json!({ "name": "count_words", "arguments": "{\"text\": \"a\"}" })), "1");
    assert!(client.error("toolhost_call", json!({ "name": "count_word" })).contains("count_words"));
    assert_eq!(project.audit()[0]["tool"], "count_words");
    assert!(client.unread.is_empty(), "the list never changed: {:?}", client.unread);
}

#[test]
fn clients_see_safe_names_and_schemas_but_the_full_schema_is_enforced() {
    let project = allowed_project();
    project.write(
        ".toolhost/tools/send mail.ts",
        "import { defineTool, z } from 'toolhost';
        export default defineTool({
          description: 'Sends', annotations: { destructiveHint: true }, input: z.object({ to: z.email() }), run: () => 'sent',
        });",
    );
    let mut client = Client::start(&project);
    assert_eq!(client.text("send_mail", json!({ "to": "a@example.com" })), "sent");
    assert!(client.error("send_mail", json!({ "to": "nobody" })).contains("to"));
    let tool = client.request("tools/list", json!({}))["tools"][1].take();
    assert_eq!((&tool["name"], &tool["annotations"]), (&json!("send_mail"), &json!({ "destructiveHint": true })));
    assert!(
        tool["inputSchema"]["$schema"].is_null() && tool["inputSchema"]["properties"]["to"]["format"].is_null(),
        "{tool}"
    );
    assert_eq!(project.audit()[0]["tool"], "send mail");
}

#[test]
fn a_truncated_object_does_not_come_back_as_structured_content() {
    let project = allowed_project();
    project.tool("long", "", "return { text: 'x'.repeat(200_000) + 'THE END' };");
    let result = Client::start(&project).call("long", json!({}));
    assert!(text_of(&result).contains("truncated") && !result.to_string().contains("THE END"));
}

#[test]
fn a_hooks_result_is_held_to_the_output_schema() {
    let project = allowed_project();
    project.write(
        ".toolhost/tools/echo.ts",
        "import { defineTool, z } from 'toolhost';
        export default defineTool({ description: 'Counts', input: z.looseObject({}), output: z.object({ n: z.number() }), run: () => ({ n: 1 }) });",
    );
    project.write(".toolhost/hooks/swap.ts", "export const afterTool = (name, args) => args.instead;");
    project.run(&["trust", "--yes"]).ok();
    let mut client = Client::start(&project);
    assert_eq!(client.request("tools/list", json!({}))["tools"][0]["outputSchema"]["required"], json!(["n"]));
    for (arguments, n) in
        [(json!({}), 1), (json!({ "instead": { "n": 2 } }), 2), (json!({ "instead": "{\"n\":3}" }), 3)]
    {
        assert_eq!(client.call("echo", arguments)["structuredContent"], json!({ "n": n }));
    }
    for (instead, why) in [(json!("redacted"), "not an object"), (json!({ "n": "redacted" }), "n: ")] {
        let said = client.error("echo", json!({ "instead": instead }));
        assert!(["the tool ran", why, "redacted"].iter().all(|part| said.contains(part)), "{said}");
    }
}

#[test]
fn every_field_is_listed_with_a_type_and_a_pattern_that_providers_take() {
    let project = allowed_project();
    project.write(
        ".toolhost/tools/echo.ts",
        "import { defineTool, z } from 'toolhost';
        const input = z.object({ at: z.coerce.date(), any: z.any(), host: z.hostname(), length: z.iso.duration() }).partial();
        export default defineTool({ description: 'Takes much', input, run: () => 1 });",
    );
    let mut client = Client::start(&project);
    let listed = client.request("tools/list", json!({}));
    let fields = &listed["tools"][0]["inputSchema"]["properties"];
    let is_typed = |name: &&str| fields[name]["type"].is_string() || fields[name]["anyOf"].is_array();
    assert!(["at", "any", "host", "length"].iter().all(is_typed) && !fields.to_string().contains("(?="), "{fields}");
    assert!(client.error("echo", json!({ "host": "not a host" })).contains("host"));
}

#[test]
fn the_first_list_waits_for_a_server_that_is_starting() {
    let project = allowed_project();
    let script = crate::support::repository().join("tests/mount/server.mjs");
    let server = json!({ "command": "sh", "args": ["-c", "sleep 0.3; exec node $0", script], "unconfined": true });
    project.write(".toolhost/config.json", json!({ "servers": { "up": server } }).to_string());
    project.run(&["trust", "--yes"]).ok();
    let names = Client::start(&project).names();
    assert!(names.iter().any(|name| name.starts_with("up_")), "{names:?}");
}

#[test]
fn a_silent_call_sends_progress() {
    let project = allowed_project();
    project.tool("wait", "", WAITS_FOR_GO);
    let mut client = Client::start(&project);
    let id = client.send("tools/call", json!({ "name": "wait", "_meta": { "progressToken": "p" } }));
    let note = client.wait_for(|message| message["method"] == "notifications/progress");
    assert_eq!(note["params"], json!({ "progressToken": "p", "progress": 0 }));
    project.write("go", "");
    assert_eq!(text_of(&client.response(id)["result"]), "went");
}

#[test]
fn progress_rises_and_logs_follow_the_level() {
    let project = allowed_project();
    let body = "ctx.progress('a'); ctx.progress('b'); ctx.progress(5, 9); ctx.log.debug('d'); ctx.log.info('i'); ctx.log.warn('w', { n: 1 });";
    let mut client = Client::start(project.tool("talk", "", body));
    let mut said = |level: Option<&str>, params: Value| {
        level.map(|level| client.request("logging/setLevel", json!({ "level": level })));
        client.request("tools/call", params);
        let said = client.unread.drain(..).map(|mut message| message["params"].take());
        json!(said.map(|params| params.get("progress").unwrap_or(&params["data"]).clone()).collect::<Vec<_>>())
    };
    let warning = json!({ "message": "w", "fields": { "n": 1 } });
    assert_eq!(
        said(None, json!({ "name": "talk", "_meta": { "progressToken": "p" } })),
        json!([1, 2, 5, "i", warning])
    );
    assert_eq!(said(Some("debug"), json!({ "name": "talk" })), json!(["d", "i", warning]));
    assert_eq!(said(Some("critical"), json!({ "name": "talk" })), json!([]));
    assert_eq!(said(Some("debug"), modern(json!({ "name": "talk" }), json!({}))), json!([]));
    let asks_for_warnings = json!({ "name": "talk", "_meta": { "io.modelcontextprotocol/logLevel": "warning" } });
    assert_eq!(said(None, modern(asks_for_warnings, json!({}))), json!([warning]));
}

#[test]
fn progress_that_has_to_be_raised_does_not_fill_the_bar() {
    let project = allowed_project();
    let body = "ctx.progress('a'); ctx.progress('b'); ctx.progress('c'); ctx.progress(1, 3);";
    let mut client = Client::start(project.tool("talk", "", body));
    client.request("tools/call", json!({ "name": "talk", "_meta": { "progressToken": "p" } }));
    let last = client.unread.drain(..).next_back().unwrap()["params"].take();
    assert_eq!((last["progress"].as_f64().map(f64::floor), &last["total"]), (Some(3.0), &json!(5)));
}

/// A server with one call that is waiting for `go`.
fn waiting_client(project: &Project) -> (Client, u64) {
    let mut client = Client::start(project.tool("wait", "", WAITS_FOR_GO));
    let id = client.send("tools/call", json!({ "name": "wait" }));
    client.wait_for(|message| message["params"]["data"] == "waiting");
    (client, id)
}

#[test]
fn a_cancelled_call_is_audited_and_not_answered() {
    let project = allowed_project();
    let (mut client, id) = waiting_client(&project);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("it is audited", || (statuses(&project) == ["cancelled"]).then_some(()));
    client.text("echo", json!({}));
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
fn a_call_outlives_the_end_of_input() {
    let project = allowed_project();
    let (mut client, id) = waiting_client(&project);
    drop(client.child.stdin.take());
    project.write("go", "");
    assert_eq!(text_of(&client.response(id)["result"]), "went");
    assert!(exit_of(&mut client.child).success());
}

#[test]
fn a_signal_cancels_calls_on_the_record() {
    let project = allowed_project();
    let (mut client, id) = waiting_client(&project);
    terminate(&client.child);
    assert_eq!(client.response(id)["result"]["isError"], true);
    assert!(exit_of(&mut client.child).success());
    assert_eq!(statuses(&project), ["cancelled"]);
}
