//! `toolhost dev`: who gets in, and the page in a real browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{Client, PATIENCE, Project, Run, eventually, repository};

struct Console {
    process: Child,
    url: String,
}

impl Console {
    fn start(project: &Project) -> Self {
        let mut process = project.command(&["dev"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    /// `127.0.0.1:PORT`, and the token.
    fn parts(&self) -> (&str, &str) {
        self.url.trim_start_matches("http://").trim_end_matches('/').split_once('/').unwrap()
    }

    fn send(&self, request_line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.parts().0).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head =
            format!("{request_line} HTTP/1.1\r\n{headers}\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    /// Starts a call, and reads its events up to one that holds `text`.
    fn call_until(&self, tool: &str, text: &str) -> TcpStream {
        let (address, token) = self.parts();
        let stream =
            self.send(&format!("POST /{token}/api/call?tool={tool}"), &format!("host: {address}\r\n{JSON}"), "{}");
        assert!(BufReader::new(&stream).lines().any(|line| line.unwrap().contains(text)));
        stream
    }

    fn response(&self, request_line: &str, headers: &str, body: &str) -> String {
        let mut response = String::new();
        self.send(request_line, headers, body).read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

const JSON: &str = "content-type: application/json";

#[test]
fn only_its_own_page_with_the_token_gets_in() {
    let project = Project::new();
    project.tool("work", "", "return 'worked';");
    let console = Console::start(&project);
    let (address, token) = console.parts();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let (host, call) = (format!("host: {address}"), format!("POST /{token}/api/call?tool=work"));

    for (request_line, headers, status) in [
        ("GET /", host.clone(), "401"),
        ("GET /main.ts", host.clone(), "401"),
        ("POST /api/call?tool=work", format!("{host}\r\n{JSON}"), "401"),
        (&format!("POST /{}/api/call?tool=work", &token[1..]), format!("{host}\r\n{JSON}"), "401"),
        (&call, format!("host: other.test\r\n{JSON}"), "403"),
        (&call, format!("{host}\r\norigin: http://other.test\r\n{JSON}"), "403"),
        (&call, format!("{host}\r\norigin: http://127.0.0.1:1\r\n{JSON}"), "403"),
        (&call, format!("{host}\r\ncontent-type: text/plain"), "415"),
    ] {
        let response = console.response(request_line, &headers, "{}");
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{request_line} {headers}: {response}");
        assert!(!response.contains(token), "{response}");
    }
    assert!(project.audit().is_empty());

    assert!(console.response(&call, &format!("{host}\r\norigin: http://{address}\r\n{JSON}"), "{}").contains("worked"));
    let page = console.response(&format!("GET /{token}/"), &host, "");
    assert!(page.contains("<title>") && page.contains("content-security-policy: default-src 'none'"), "{page}");
}

#[test]
fn closing_the_page_during_a_prompt_cancels_the_call_and_grants_nothing() {
    let project = Project::new();
    project.tool("work", "", "await ctx.vault.writeFile('out.txt', 'written');");
    let console = Console::start(&project);
    drop(console.call_until("work", r#""type":"prompt""#));

    let record = eventually("the call ends", || project.audit().pop());
    assert_eq!(record["status"], "cancelled");
    assert!(!project.root.join("out.txt").exists());
    assert_eq!(project.run(&["permissions", "--json"]).json()[0]["grants"], json!([]));
}

#[test]
fn stopping_the_console_puts_its_running_calls_on_record() {
    let project = Project::new();
    project.tool(
        "work",
        "",
        "ctx.log.info('begun'); await new Promise((end) => ctx.signal.addEventListener('abort', end));",
    );
    let mut console = Console::start(&project);
    let _open = console.call_until("work", "begun");
    assert!(project.program("sh").arg("-c").arg(format!("kill {}", console.process.id())).status().unwrap().success());
    assert!(console.process.wait().unwrap().success());
    assert_eq!(project.audit()[0]["status"], "cancelled");
}

#[test]
fn revoking_lifts_the_denial_of_a_whole_file() {
    let project = Project::new();
    let math = "export const add = { description: 'Adds', args: {}, execute: () => 'sum' };";
    project.write(".toolhost/tools/math.ts", math).run(&["deny", "math"]).ok();
    project.call("math_add", json!({})).fails(3, "denied");

    let console = Console::start(&project);
    drop(console.call_until("math_add", r#""type":"done""#));
    let (address, token) = console.parts();
    let row = json!({ "source": ".toolhost/tools/math.ts", "text": "never call math_add", "origin": "you denied it" });
    let revoke = || {
        console.response(&format!("POST /{token}/api/revoke"), &format!("host: {address}\r\n{JSON}"), &row.to_string())
    };
    assert!(revoke().starts_with("HTTP/1.1 200"));
    assert_eq!(project.call("math_add", json!({})).ok(), "sum");
    assert!(revoke().starts_with("HTTP/1.1 409"));
}

#[test]
fn a_port_in_use_is_named() {
    let project = Project::new();
    let console = Console::start(&project);
    let port = console.parts().0.split_once(':').unwrap().1;
    project.run(&["dev", "--port", port]).fails(2, &format!("cannot listen on port {port}"));
}

#[test]
fn the_page_works_in_a_browser() {
    let project = Project::copy_of(&repository().join("tests/console/project"));
    let console = Console::start(&project);
    let mut client = Client::start(&project);
    assert!(client.error("greet", json!({})).contains("has not been allowed"));

    let tests = repository().join("tests");
    let mut browser = project.program(tests.join("node_modules/.bin/node"));
    Run::from(browser.arg(tests.join("console/browser.mjs")).arg(&console.url).output().unwrap()).ok();

    // The page answered this server's request, and then edited the tool.
    assert_eq!(client.text("greet", json!({ "name": "again" })), "Hello, again");
}
