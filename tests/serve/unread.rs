//! A client that stops reading is not served further until it reads again.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::*;

/// Each reply is about 12 MB, so three pass the server's limit.
fn project_with_large_replies() -> Project {
    let project = allowed_project();
    let image = "{ type: 'image', mimeType: 'image/png', data: 'A'.repeat(12e6) }";
    project.tool("large", "import { content } from 'toolhost';", &format!("return content({image});"));
    project
}

fn call(name: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name } }).to_string()
}

/// Sends one large call at a time, until the server leaves one waiting. Gives how many were sent.
fn send_until_one_waits(project: &Project, mut send: impl FnMut()) -> usize {
    const MAX_CALLS: usize = 12;
    let waits = |sent: &usize| {
        send();
        if *sent <= 3 {
            eventually("the call ends", || (statuses(project).len() == *sent).then_some(()));
        } else {
            std::thread::sleep(Duration::from_secs(1));
        }
        project.audit().iter().map(|record| record["id"].to_string()).collect::<std::collections::HashSet<_>>().len()
            < *sent
    };
    (1..=MAX_CALLS).find(waits).expect("the server took every call")
}

#[test]
fn over_stdio() {
    let project = project_with_large_replies();
    let mut server = project.command(&["serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let sent = send_until_one_waits(&project, || writeln!(input, "{}", call("large")).unwrap());
    drop(input);
    assert_eq!(BufReader::new(server.stdout.take().unwrap()).lines().count(), sent);
    assert!(exit_of(&mut server).success());
}

#[test]
fn over_http() {
    let project = project_with_large_replies();
    let (server, mut connections) = (HttpServer::start(&project, &[]), Vec::new());
    send_until_one_waits(&project, || {
        let (mut connection, body) = (TcpStream::connect(&server.address).unwrap(), call("large"));
        let headers = format!("host: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json");
        write!(connection, "POST /mcp HTTP/1.1\r\n{headers}\r\nconnection: close\r\n").unwrap();
        write!(connection, "content-length: {}\r\n\r\n{body}", body.len()).unwrap();
        connections.push(connection);
    });
    for mut connection in connections {
        assert!(connection.read_to_end(&mut Vec::new()).unwrap() > 12_000_000);
    }
}
