//! Real and scripted servers mounted over each transport: features, reconnection, retries and headers.

use serde_json::{Value, json};

use super::{Listening, answer, configure, free_port, official, project_with, test_server, wait_for_tool};
use crate::support::{Client, Mock, Project, eventually, repository, text_of};

fn everything_on(port: u16, transport: &str) -> Listening {
    let mut node = std::process::Command::new("node");
    Listening::on(port, node.args([&official("everything"), transport]).env("PORT", port.to_string()))
}

/// Uses each feature of server-everything, has `kill` end it in mid-call, and sees it back after `revive`.
fn exercise<T>(server: Value, kill: impl FnOnce(&Project), revive: impl FnOnce() -> T) {
    let project = project_with(json!({ "all": server, "other": test_server(&[]) }));
    project.tool("local", "", "return 'local';");
    let mut client = Client::start_with(&project, &[], json!({ "elicitation": {}, "sampling": {} }));
    assert_eq!(client.text("all_echo", json!({ "message": "中文" })), "Echo: 中文");
    assert!(
        client.call("all_get-structured-content", json!({ "location": "Chicago" }))["structuredContent"]["temperature"]
            .is_number()
    );
    let image = client.call("all_get-tiny-image", json!({}));
    assert!(image["content"].as_array().unwrap().iter().any(|block| block["type"] == "image"), "{image}");

    wait_for_tool(&mut client, "all_trigger-sampling-request");
    let id =
        client.send("tools/call", json!({ "name": "all_trigger-sampling-request", "arguments": { "prompt": "hi" } }));
    answer(
        &mut client,
        "sampling/createMessage",
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "sampled" } }),
    );
    assert!(text_of(&client.response(id)["result"]).contains("sampled"));
    let id = client.send("tools/call", json!({ "name": "all_trigger-elicitation-request" }));
    answer(&mut client, "elicitation/create", json!({ "action": "accept", "content": { "name": "Typed Name" } }));
    assert!(text_of(&client.response(id)["result"]).contains("Typed Name"));

    let uri = client.request("resources/list", json!({}))["resources"][0]["uri"].take();
    assert!(client.request("resources/read", json!({ "uri": uri }))["contents"][0]["text"].is_string());
    assert!(client.request("prompts/get", json!({ "name": "simple-prompt" }))["messages"][0].is_object());
    let completing = json!({ "ref": { "type": "ref/prompt", "name": "completable-prompt" }, "argument": { "name": "department", "value": "Eng" } });
    assert_eq!(client.request("completion/complete", completing)["completion"]["values"], json!(["Engineering"]));

    let long = json!({ "name": "all_trigger-long-running-operation", "arguments": { "duration": 600, "steps": 6000 }, "_meta": { "progressToken": "long" } });
    let id = client.send("tools/call", long);
    for step in [1.0, 2.0] {
        let progress = client.wait_for(|message| message["params"]["progressToken"] == "long");
        assert_eq!(progress["params"]["progress"].as_f64(), Some(step));
    }
    kill(&project);
    let failed = client.response(id)["result"].take();
    assert!(failed["isError"] == true && text_of(&failed).contains("may or may not have run"), "{failed}");
    assert_eq!(client.text("local", json!({})), "local");
    assert_eq!(client.text("other_echo", json!({ "text": "fine" })), "fine");

    let _revived = revive();
    eventually("it is back", || {
        let id = client.send("tools/call", json!({ "name": "all_echo", "arguments": { "message": "again" } }));
        (client.response(id)["result"]["content"][0]["text"] == "Echo: again").then_some(())
    });
}

#[test]
fn everything_over_stdio() {
    let server = json!({ "command": "sh", "args": ["-c", "echo $$ > pid; exec node \"$0\" stdio", official("everything")], "unconfined": true });
    exercise(
        server,
        |project| assert!(project.program("sh").args(["-c", "kill -9 $(cat pid)"]).status().unwrap().success()),
        || (),
    );
}

#[test]
fn everything_over_streamable_http() {
    let port = free_port();
    let server = everything_on(port, "streamableHttp");
    let settings = json!({ "type": "http", "url": format!("http://127.0.0.1:{port}/mcp") });
    exercise(settings, |_| drop(server), || everything_on(port, "streamableHttp"));
}

#[test]
fn everything_over_sse() {
    let port = free_port();
    let server = everything_on(port, "sse");
    exercise(
        json!({ "type": "sse", "url": format!("http://127.0.0.1:{port}/sse") }),
        |_| drop(server),
        || everything_on(port, "sse"),
    );
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn kitions_and_opencodes_files_mount_servers() {
    let (port, inner) = (free_port(), project_with(json!({})));
    inner.tool("hello", "", "return 'from inside';");
    let token = "0123456789abcdef0123456789abcdef";
    let _guarded =
        Listening::on(port, inner.command(&["serve", "--http", &port.to_string()]).env("TOOLHOST_TOKEN", token));
    let sse_port = free_port();
    let _legacy = everything_on(sse_port, "sse");

    let mut project = Project::new();
    project.write("scripts/word-count-server.js", "import('./server.mjs');");
    project.write("scripts/server.mjs", include_str!("server.mjs"));
    let kition = json!({ "servers": {
        "word-count": { "type": "stdio", "command": "node", "args": ["./scripts/word-count-server.js", "--discreet"], "env": { "LOG_LEVEL": "info" } },
        "internal-tools": {
            "type": "sse",
            "url": format!("http://127.0.0.1:{port}/mcp"),
            "headers": { "authorization": "Bearer ${env:INTERNAL_TOOLS_TOKEN}" },
        },
    } });
    project.write(".kition/mcp.json", kition.to_string());
    let opencode = json!({ "mcp": { "old": { "type": "remote", "url": format!("http://127.0.0.1:{sse_port}/sse") } } });
    project.write("opencode.json", opencode.to_string()).run(&["trust", "--yes"]).ok();

    assert_eq!(project.call("word-count_env", json!({})).json()["LOG_LEVEL"], "info");
    assert_eq!(project.call("old_echo", json!({ "message": "hi" })).ok(), "Echo: hi");
    project.call("internal-tools_hello", json!({})).fails(2, "INTERNAL_TOOLS_TOKEN is not set");
    project.set("INTERNAL_TOOLS_TOKEN", "wrong");
    project.call("internal-tools_hello", json!({})).fails(2, "wants credentials");
    project.set("INTERNAL_TOOLS_TOKEN", token);
    assert_eq!(project.call("internal-tools_hello", json!({})).ok(), "from inside");
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_server_of_2026_asks_by_retry_and_announces_new_tools() {
    let script = repository().join("tests/mount/modern.mjs");
    let port = free_port();
    let _server = Listening::on(port, std::process::Command::new("node").arg(&script).arg(port.to_string()));
    for server in
        [json!({ "command": "node", "args": [script] }), json!({ "url": format!("http://127.0.0.1:{port}/mcp") })]
    {
        let project = project_with(json!({ "new": server }));
        let mut client = Client::start_with(&project, &[], json!({ "elicitation": {} }));
        let id = client.send("tools/call", json!({ "name": "new_greet" }));
        answer(&mut client, "elicitation/create", json!({ "action": "accept", "content": { "name": "you" } }));
        assert_eq!(text_of(&client.response(id)["result"]), "hello you");
        client.text("new_grow", json!({}));
        wait_for_tool(&mut client, "new_grown");
        project.call("new_greet", json!({})).fails(1, "needs input");
    }
}

/// A Streamable HTTP server that uses `initialize`. `call` answers `tools/call`, given the session and the id.
pub fn scripted(call: impl Fn(&str, &Value) -> String + Send + Sync + 'static) -> Mock {
    let sessions = std::sync::atomic::AtomicUsize::new(1);
    Mock::start(move |request| {
        let message: Value = serde_json::from_str(&request.body).unwrap_or_default();
        match message["method"].as_str() {
            Some("initialize") => {
                let session = sessions.fetch_add(1, std::sync::atomic::Ordering::SeqCst).to_string();
                let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "s", "version": "1" } });
                result(&message["id"], &session, hello)
            }
            Some("notifications/initialized") => Mock::response(202, &[], ""),
            Some("tools/list") => {
                result(&message["id"], "", json!({ "tools": [{ "name": "pay", "inputSchema": { "type": "object" } }] }))
            }
            Some("tools/call") => call(request.header("mcp-session-id").unwrap(), &message["id"]),
            _ => Mock::response(405, &[], ""),
        }
    })
}

pub fn result(id: &Value, session: &str, result: Value) -> String {
    let headers = [("content-type", "application/json"), ("mcp-session-id", session)];
    Mock::response(200, &headers, &json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string())
}

#[test]
fn only_a_call_that_was_never_looked_at_is_sent_again() {
    let sent = |server: &Mock| server.received().iter().filter(|request| request.body.contains("tools/call")).count();
    for answer in [String::new(), Mock::response(503, &[], "busy")] {
        let server = scripted(move |_, _| answer.clone());
        let project = project_with(json!({ "bank": { "url": server.url("/mcp?key=in-the-address") } }));
        let failed = project.call("bank_pay", json!({}));
        assert!(!failed.fails(1, "may or may not have run").stderr.contains("in-the-address"), "{failed:?}");
        assert_eq!(sent(&server), 1);
    }

    for status in [404, 400] {
        let lost = json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32000, "message": "No valid session" } });
        let server = scripted(move |session, id| match session {
            "1" => Mock::response(status, &[("content-type", "application/json")], &lost.to_string()),
            _ => result(id, session, json!({ "content": [{ "type": "text", "text": "paid" }] })),
        });
        assert_eq!(
            project_with(json!({ "bank": { "url": server.url("/mcp") } })).call("bank_pay", json!({})).ok(),
            "paid"
        );
        assert_eq!(sent(&server), 2);
    }
}

#[test]
fn headers_go_to_no_other_origin() {
    let elsewhere = Mock::saying("");
    let (moved_to, named) = (elsewhere.url("/mcp"), format!("event: endpoint\ndata: {}\n\n", elsewhere.url("/post")));
    let moved = Mock::start(move |_| Mock::response(307, &[("location", &moved_to)], ""));
    let naming = Mock::start(move |_| Mock::response(200, &[("content-type", "text/event-stream")], &named));
    let (project, headers) = (Project::new(), json!({ "x-api-key": "for-one-origin" }));
    configure(
        &project,
        json!({ "servers": {
        "moved": { "url": moved.url("/mcp"), "headers": headers },
        "naming": { "type": "sse", "url": naming.url("/sse"), "headers": headers },
    } }),
    );
    assert_eq!(project.run(&["list"]).ok().matches("another origin").count(), 2);
    assert_eq!((moved.received()[0].header("x-api-key"), elsewhere.connections()), (Some("for-one-origin"), 0));
}
