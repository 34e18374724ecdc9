//! Messages pass unchanged between a client and a mounted server.

use serde_json::json;

use super::remote::scripted;
use super::{project_with, test_server};
use crate::support::{Client, Mock};

const NUMBERS: &str =
    r#"{"id":123456789012345678901234567890,"debt":-9223372036854775809,"rate":0.12345678901234567890123}"#;

/// A Python server, whose integers have no limit. Its one tool has these schemas and returns its arguments.
fn mirror(schemas: serde_json::Value) -> crate::support::Project {
    let script = r#"
import json, re, sys
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message: continue
    if message["method"] == "initialize":
        said = '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"m","version":"1"}}'
    elif message["method"] == "tools/list":
        said = '"result":' + json.dumps({"tools": [{"name": "mirror", "inputSchema": {"type": "object"}, **json.loads(sys.argv[1])}]})
    elif message["method"] == "tools/call":
        said = '"result":{"content":[],"structuredContent":%s}' % re.search(r'"arguments":(\{[^}]*\})', line)[1]
    else:
        said = '"error":{"code":-32601,"message":"unknown"}'
    print('{"jsonrpc":"2.0","id":%s,%s}' % (json.dumps(message["id"]), said), flush=True)
"#;
    project_with(json!({ "up": { "command": "python3", "args": ["-c", script, schemas.to_string()] } }))
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn long_numbers_survive_both_ways_over_stdio() {
    assert_eq!(mirror(json!({})).run(&["call", "up_mirror", "--json", NUMBERS]).ok().replace([' ', '\n'], ""), NUMBERS);
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_default_that_is_filled_in_rounds_no_number() {
    let project = mirror(json!({ "inputSchema": { "type": "object", "properties": { "limit": { "default": 3 } } } }));
    let echoed = project.run(&["call", "up_mirror", "--json", NUMBERS]).ok().replace([' ', '\n'], "");
    assert_eq!(echoed, NUMBERS.replace('}', r#","limit":3}"#));
}

#[test]
#[cfg_attr(feature = "portable", ignore = "needs confinement")]
fn a_call_that_ran_is_reported_whatever_its_schemas_say() {
    let dangling = json!({ "type": "object", "properties": { "page": { "$ref": "#/$defs/Page" } } });
    let broken = mirror(json!({ "inputSchema": dangling, "outputSchema": dangling }));
    assert_eq!(broken.call("up_mirror", json!({ "page": 1 })).json(), json!({ "page": 1 }));
    assert_eq!(
        Client::start(&broken).call("up_mirror", json!({ "page": 1 }))["structuredContent"],
        json!({ "page": 1 })
    );

    let untrue =
        mirror(json!({ "outputSchema": { "type": "object", "properties": { "page": { "type": "string" } } } }));
    let called = untrue.call("up_mirror", json!({ "page": 1 }));
    assert_eq!(called.fails(0, "the tool ran, but the result does not match").json(), json!({ "page": 1 }));
    // A client that was shown the schema would throw the result away.
    let mut client = Client::start(&untrue);
    client.names();
    let said = client.error("up_mirror", json!({ "page": 1 }));
    assert!(said.starts_with("the tool ran") && said.contains(r#"{"page":1}"#), "{said}");
}

#[test]
fn a_page_of_mcp_apps_has_its_metadata_and_its_own_tools() {
    let project = project_with(json!({ "docs": test_server(&["--app"]) }));
    assert!(!Client::start(&project).names().iter().any(|name| name.contains("refresh")));
    let mut client = Client::start_with(&project, &[], json!({ "extensions": { "io.modelcontextprotocol/ui": {} } }));
    let tools = client.request("tools/list", json!({}))["tools"].take();
    let ui = |name: &str| &tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap()["_meta"]["ui"];
    assert_eq!(
        (&ui("docs_show")["resourceUri"], &ui("refresh")["visibility"]),
        (&json!("ui://test/page"), &json!(["app"]))
    );
    assert_eq!(client.call("docs_show", json!({}))["_meta"]["example/view"], 7);
    assert_eq!(client.text("refresh", json!({})), "refreshed");
    assert_eq!(
        client.request("resources/read", json!({ "uri": "ui://test/page" }))["contents"][0]["uri"],
        "ui://test/page"
    );
}

#[test]
fn long_numbers_survive_both_ways_over_http() {
    for (kind, before, after) in [("application/json", "", ""), ("text/event-stream", "data: ", "\n\n")] {
        let server = scripted(move |_, id| {
            let result = format!(r#"{{"content":[],"structuredContent":{NUMBERS}}}"#);
            let body = format!(r#"{before}{{"jsonrpc":"2.0","id":{id},"result":{result}}}{after}"#);
            Mock::response(200, &[("content-type", kind)], &body)
        });
        let project = project_with(json!({ "bank": { "url": server.url("/mcp") } }));
        assert_eq!(project.run(&["call", "bank_pay", "--json", NUMBERS]).ok().replace([' ', '\n'], ""), NUMBERS);
        assert!(server.received().iter().any(|request| request.body.contains(NUMBERS)));
    }
}

#[test]
fn instructions_reach_the_client() {
    let project = project_with(json!({ "docs": test_server(&[]) }));
    let mut client = Client::start(&project);
    super::wait_for_tool(&mut client, "docs_echo");
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let said = Client::start(&project).request("initialize", hello)["instructions"].take();
    assert!(said.as_str().unwrap().ends_with("`docs_` here:\nEcho first."), "{said}");
}

#[test]
fn a_cursor_that_never_ends_costs_no_tool() {
    let listed = project_with(json!({ "docs": test_server(&["--endless"]) })).run(&["list", "--json"]).json();
    assert_eq!((&listed["errors"], &listed["tools"][0]["name"]), (&json!([]), &json!("docs_ask")));
    assert!(listed["tools"].as_array().unwrap().iter().all(|tool| tool.get("shadows").is_none()), "{listed}");
}
