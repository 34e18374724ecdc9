//! Streamable HTTP: access control, sessions across servers, and shutdown.

use std::io::{BufRead, BufReader, Read};

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::*;
use crate::support::{WAIT_TIMEOUT, text_of};

fn client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().timeout(WAIT_TIMEOUT).build().unwrap()
}

fn message(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

fn call(name: &str) -> Value {
    message("tools/call", json!({ "name": name }))
}

impl HttpServer {
    fn anonymous_post(&self, body: &Value) -> RequestBuilder {
        client().post(self.url("/mcp")).json(body)
    }

    fn post(&self, body: &Value) -> RequestBuilder {
        self.anonymous_post(body).bearer_auth(TOKEN)
    }

    fn modern_call(&self, params: Value, named: &str) -> Response {
        let request =
            self.post(&message("tools/call", modern(params, json!({})))).header("mcp-protocol-version", "2026-07-28");
        request.header("mcp-method", "tools/call").header("mcp-name", named).send().unwrap()
    }

    fn open_session(&self, name: &str) -> String {
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} }, "clientInfo": { "name": name, "version": "1" } });
        self.post(&message("initialize", hello)).send().unwrap().headers()["mcp-session-id"].to_str().unwrap().into()
    }

    fn in_session(&self, session: &str, body: &Value) -> Response {
        self.post(body).header("mcp-session-id", session).send().unwrap()
    }
}

fn events(response: Response) -> impl Iterator<Item = Value> {
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    BufReader::new(response).lines().filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data: ")?).ok())
}

fn text(response: Response) -> String {
    text_of(&response.json::<Value>().unwrap()["result"])
}

#[test]
fn a_request_needs_the_token_our_host_our_origin_and_json() {
    let project = allowed_project();
    let server = HttpServer::start(&project, &["--allow-host", "tools.test"]);
    let status = |request: RequestBuilder| request.send().unwrap().status().as_u16();
    assert_eq!(status(server.anonymous_post(&call("echo"))), 401);
    assert_eq!(status(server.anonymous_post(&call("echo")).bearer_auth(&TOKEN[1..])), 401);
    assert_eq!(status(server.post(&call("echo")).header("host", "other.test")), 403);
    assert_eq!(status(server.post(&call("echo")).header("origin", "http://other.test")), 403);
    let as_text = client().post(server.url("/mcp")).bearer_auth(TOKEN).header("content-type", "text/plain");
    assert_eq!(status(as_text.body(call("echo").to_string())), 415);
    assert_eq!(server.modern_call(json!({ "name": "echo" }), "another").status(), 400);
    assert!(project.audit().is_empty());

    assert_eq!(status(client().get(server.url("/health"))), 200);
    assert_eq!(text(server.post(&call("echo")).header("host", "tools.test").send().unwrap()), "{}");
    assert_eq!(text(server.modern_call(json!({ "name": "echo" }), "echo")), "{}");
    assert!(!server.log.contains(TOKEN));
}

#[test]
fn without_a_token_one_is_made_unless_it_is_waived() {
    let project = allowed_project();
    let server = HttpServer::of(&mut project.command(&["serve", "--http", "0"]));
    let token = server.log.split_once("token is ").unwrap().1.lines().next().unwrap();
    assert_eq!(server.anonymous_post(&call("echo")).send().unwrap().status(), 401);
    assert_eq!(text(server.anonymous_post(&call("echo")).bearer_auth(token).send().unwrap()), "{}");

    let open = HttpServer::start(&project, &["--no-auth"]);
    assert_eq!(text(open.anonymous_post(&call("echo")).send().unwrap()), "{}");
    project.run(&["serve", "--http", &open.address]).fails(2, "cannot listen on");
    project.run(&["serve", "--audit-stdout"]).fails(2, "--http");
}

#[test]
fn another_server_takes_up_a_session_until_it_is_ended() {
    let project = allowed_project();
    project.tool("who", "", "return ctx.session.client;");
    let (first, second) = (HttpServer::start(&project, &[]), HttpServer::start(&project, &[]));
    let session = first.open_session("编辑器");
    assert_eq!(text(second.in_session(&session, &call("who"))), "编辑器");
    assert_eq!(second.in_session("made-up", &call("who")).status(), 404);
    let ended =
        client().delete(second.url("/mcp")).bearer_auth(TOKEN).header("mcp-session-id", &session).send().unwrap();
    assert_eq!(ended.status(), 200);
    assert_eq!(second.in_session(&session, &call("who")).status(), 404);
}

#[test]
fn one_session_cannot_answer_or_cancel_for_another() {
    let project = Project::new();
    let server = HttpServer::start(project.tool("hello", "", "return 'hello';"), &[]);
    let (mine, theirs) = (server.open_session("a"), server.open_session("a"));
    let mut stream = events(server.in_session(&mine, &call("hello")));
    let form = stream.next().unwrap();
    let answer = |choice| json!({ "jsonrpc": "2.0", "id": form["id"], "result": { "action": "accept", "content": { "choice": choice } } });
    server.in_session(&theirs, &answer("deny"));
    server.in_session(
        &theirs,
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }),
    );
    assert_eq!(server.in_session(&mine, &answer("once")).status(), 202);
    assert_eq!(text_of(&stream.next().unwrap()["result"]), "hello");
    assert_eq!(stream.next(), None);
}

#[test]
fn a_stateless_server_asks_nobody_and_can_audit_to_standard_output() {
    let project = Project::new();
    let mut server =
        HttpServer::start(project.tool("hello", "", "return 'hello';"), &["--stateless", "--audit-stdout"]);
    assert!(text(server.in_session(&server.open_session("a"), &call("hello"))).contains("allow hello"));
    terminate(&server.child);
    let mut printed = String::new();
    server.child.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["status"], "refused");
    assert!(project.audit().is_empty());
}

#[test]
fn hanging_up_cancels_a_call_that_has_no_session() {
    let project = allowed_project();
    let server = HttpServer::start(project.tool("wait", "", WAITS_FOR_GO), &[]);
    let params = json!({ "name": "wait", "_meta": { "io.modelcontextprotocol/logLevel": "info" } });
    assert_eq!(events(server.modern_call(params, "wait")).next().unwrap()["params"]["data"], "waiting");
    eventually("it is cancelled", || (statuses(&project) == ["cancelled"]).then_some(()));
}

#[test]
fn sigterm_stops_listening_and_lets_calls_finish() {
    let project = allowed_project();
    let mut server = HttpServer::start(project.tool("wait", "", WAITS_FOR_GO), &[]);
    let session = server.open_session("a");
    let changes =
        client().get(server.url("/mcp")).bearer_auth(TOKEN).header("mcp-session-id", &session).send().unwrap();
    let mut stream = events(server.in_session(&session, &call("wait")));
    assert_eq!(stream.next().unwrap()["params"]["data"], "waiting");

    terminate(&server.child);
    // The listener has closed by the time that this stream ends.
    assert_eq!(events(changes).count(), 0);
    project.write("go", "");
    assert_eq!(text_of(&stream.next().unwrap()["result"]), "went");
    assert!(exit_of(&mut server.child).success());
}

#[test]
fn printed_text_reaches_only_the_call_that_printed_it() {
    let body = "const until = async (file) => { while (!fs.existsSync(file)) await Bun.sleep(5); };
        if (input.role === 'leaves') return void until('go').then(() => console.log('late private'));
        console.log('waiting');
        if (input.role === 'listens') return until('end');
        await until('go');
        process.stdout.write('own ');
        process.stderr.write('private');
        fs.writeSync(1, 'raw private\\n');";
    let project = Project::new();
    project.tool("t", "import fs from 'fs';", body).run(&["allow", "t"]).ok();
    let server = HttpServer::start(&project, &[]);
    let start = |role: &str| {
        let call = message("tools/call", json!({ "name": "t", "arguments": { "role": role } }));
        server.in_session(&server.open_session(role), &call)
    };
    start("leaves");
    let (prints, listens) = (start("prints"), start("listens"));
    project.write("go", "");
    assert!(prints.text().unwrap().contains("own private"));
    eventually("all is printed", || {
        (std::fs::read_to_string(&server.log_file).unwrap().matches("private").count() == 3).then_some(())
    });
    project.write("end", "");
    let heard = listens.text().unwrap();
    assert!(heard.contains("waiting") && !heard.contains("private"), "{heard}");
}
