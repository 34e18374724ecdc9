//! `toolhost dev`: access control, and the page in a real browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::support::{Project, Run, WAIT_TIMEOUT, eventually, repository};

struct Console {
    process: Child,
    url: String,
}

impl Console {
    fn start(project: &Project) -> Self {
        Self::of(&mut project.command(&["dev"]))
    }

    fn of(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    /// `127.0.0.1:PORT`, and the token.
    fn parts(&self) -> (&str, &str) {
        self.url.trim_start_matches("http://").trim_end_matches('/').split_once('/').unwrap()
    }

    fn send(&self, request_line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.parts().0).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let head =
            format!("{request_line} HTTP/1.1\r\n{headers}\r\nconnection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    /// Opens a page's WebSocket.
    fn connect(&self, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.parts().0).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        write!(stream, "GET /{}/api/socket HTTP/1.1\r\n{headers}\r\n{UPGRADE}\r\n\r\n", self.parts().1).unwrap();
        stream
    }

    /// Starts a call as a page does, and reads its events up to one that holds `text`.
    fn call_until(&self, tool: &str, text: &str) -> TcpStream {
        let mut stream = self.connect(&format!("host: {}", self.parts().0));
        read_until(&stream, "\r\n\r\n");
        let message = json!({ "type": "call", "call": 1, "tool": tool, "input": "{}" }).to_string();
        // One short text frame, masked with zeros.
        stream.write_all(&[&[0x81, 0x80 | message.len() as u8, 0, 0, 0, 0], message.as_bytes()].concat()).unwrap();
        read_until(&stream, text);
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

fn read_until(mut stream: impl Read, text: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(text.as_bytes()) {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(&seen)));
        seen.extend(byte);
    }
    String::from_utf8_lossy(&seen).into_owned()
}

const JSON: &str = "content-type: application/json";
const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
    sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==";

#[test]
fn only_its_own_page_with_the_token_gets_in() {
    let project = Project::new();
    project.tool("work", "", "return 'worked';");
    let console = Console::start(&project);
    let (address, token) = console.parts();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let (host, approve) = (format!("host: {address}"), format!("POST /{token}/api/approve"));

    for (request_line, headers, status) in [
        ("GET /", host.clone(), "401"),
        ("GET /main.js", host.clone(), "401"),
        ("GET /api/socket", format!("{host}\r\n{UPGRADE}"), "401"),
        (&format!("GET /{}/api/socket", &token[1..]), format!("{host}\r\n{UPGRADE}"), "401"),
        (&approve, format!("host: other.test\r\n{JSON}"), "403"),
        (&approve, format!("{host}\r\norigin: http://other.test\r\n{JSON}"), "403"),
        (&approve, format!("{host}\r\ncontent-type: text/plain"), "415"),
    ] {
        let response = read_until(console.send(request_line, &headers, "{}"), "\r\n\r\n");
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{request_line} {headers}: {response}");
        assert!(!response.contains(token), "{response}");
    }
    // A browser lets any site open a WebSocket, so only the origin keeps others out.
    for (origin, status) in [("other.test", "403"), ("127.0.0.1:1", "403"), (address, "101")] {
        let response = read_until(console.connect(&format!("{host}\r\norigin: http://{origin}")), "\r\n");
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{origin}: {response}");
    }
    assert!(project.audit().is_empty());

    console.call_until("work", "worked");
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
fn an_open_page_holds_a_clients_call_until_it_is_answered() {
    let project = Project::new();
    project.tool("work", "", "return 'ran';");
    let (console, mut client) = (Console::start(&project), crate::support::Client::start(&project));
    client.error("work", json!({}));
    let id = project.run(&["approve", "--json"]).json()[0]["id"].take();
    project.run(&["approve", id.as_str().unwrap(), "--answer", "deny"]).ok();

    let host = format!("host: {}", console.parts().0);
    let page = console.connect(&host);
    read_until(&page, "stored");
    let call = client.send("tools/call", json!({ "name": "work" }));
    read_until(&page, id.as_str().unwrap());
    let answer = json!({ "id": id, "choice": "once" }).to_string();
    console.response(&format!("POST /{}/api/approve", console.parts().1), &format!("{host}\r\n{JSON}"), &answer);
    assert_eq!(crate::support::text_of(&client.response(call)["result"]), "ran");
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
fn a_port_in_use_is_named() {
    let project = Project::new();
    let console = Console::start(&project);
    let port = console.parts().0.split_once(':').unwrap().1;
    project.run(&["dev", "--port", port]).fails(2, &format!("cannot listen on port {port}"));
}

/// Runs `dev` in a terminal, with an opener that writes down its argument and its process group.
fn in_a_terminal(project: &Project, command: &str) -> Console {
    let opener = "#!/bin/sh\nexec > opening\necho \"$1 $(python3 -c 'import os; print(os.getpgrp())') $$\" && mv opening opened\n";
    for name in ["bin/xdg-open", "bin/open"] {
        project.write(name, opener);
        std::fs::set_permissions(project.root.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let terminal = "import os, pty, sys; far, near = pty.openpty(); os.set_inheritable(far, True); os.dup2(near, 2); \
        os.execvp('sh', ['sh', '-c', sys.argv[1]])";
    let line = format!("PATH=$PWD/bin:$PATH exec {command}");
    Console::of(project.program("python3").args(["-c", terminal, &line]))
}

#[test]
fn the_browser_is_opened_with_an_address_that_works_once() {
    let project = Project::new();
    let console = in_a_terminal(&project, "toolhost dev");
    let opened = eventually("the opener runs", || std::fs::read_to_string(project.root.join("opened")).ok());
    let [url, group, process] = opened.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{opened}") };
    assert_eq!(group, process, "Ctrl-C would reach the browser");

    let (address, token) = console.parts();
    assert!(!url.contains(token), "other users can read a command line");
    let ticket = url.strip_prefix(&format!("http://{address}")).unwrap();
    let visit = |host: &str| console.response(&format!("GET {ticket}"), &format!("host: {host}"), "");
    assert!(visit("other.test").starts_with("HTTP/1.1 403"));
    assert!(visit(address).contains(&format!("location: /{token}/\r\n")));
    let again = visit(address);
    assert!(again.starts_with("HTTP/1.1 401") && !again.contains(token), "{again}");
}

#[test]
fn no_browser_is_opened_without_a_terminal_or_with_no_open() {
    for command in ["toolhost dev --no-open", "toolhost dev 2>/dev/null"] {
        let project = Project::new();
        project.tool("work", "", "return 'worked';");
        // An opener would start before the first request is served.
        in_a_terminal(&project, command).call_until("work", "worked");
        assert!(!project.root.join("opening").exists() && !project.root.join("opened").exists(), "{command}");
    }
}

fn in_a_browser(file: &str) {
    let (project, tests) = (Project::new(), repository().join("tests"));
    let mut node = project.program(tests.join("node_modules/.bin/node"));
    let run = Run::from(node.arg(tests.join("console").join(file)).output().unwrap());
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
}

#[test]
fn the_page_works_in_a_browser() {
    in_a_browser("tour.mjs");
}

#[test]
fn the_form_sends_what_was_entered() {
    in_a_browser("form.mjs");
}

#[test]
fn the_page_loses_no_work() {
    in_a_browser("work.mjs");
}

#[test]
fn the_page_says_what_the_command_line_says() {
    in_a_browser("truth.mjs");
}

#[test]
fn calls_are_shown_as_they_happened() {
    in_a_browser("calls.mjs");
}

#[test]
fn a_calls_changes_are_shown_and_undone() {
    in_a_browser("undo.mjs");
}
