use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolhost_policy::Endpoint;

use super::*;

/// A loopback server that answers each request with its first line, and counts connections.
fn mock() -> (u16, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let result = (listener.local_addr().unwrap().port(), count.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            count.fetch_add(1, Ordering::SeqCst);
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = write!(&stream, "HTTP/1.0 200 OK\r\n\r\n{}", head.first().map_or("", String::as_str));
        }
    });
    result
}

#[tokio::test]
async fn a_loopback_port_is_closed_until_granted() {
    let (mut world, (port, connections), (other, other_connections)) = (World::new(), mock(), mock());
    let get = |port| format!("curl -sS http://127.0.0.1:{port}/a http://localhost:{port}/b");
    let refused = world.shell(&get(port)).await;
    assert!(refused.exit.blocked.contains(&Need::Net(Endpoint::new("127.0.0.1", port))), "{refused:?}");
    world.grant("net", "*");
    world.shell(&get(port)).await;
    assert_eq!(connections.load(Ordering::SeqCst), 0);

    world.grant("net", &format!("127.0.0.1:{port}"));
    assert_eq!(world.shell(&get(port)).await.ok(), "GET /a HTTP/1.1GET /b HTTP/1.1");
    world.shell(&get(other)).await;
    assert_eq!((connections.load(Ordering::SeqCst), other_connections.load(Ordering::SeqCst)), (2, 0));
    world.grant("net", "localhost");
    world.shell(&get(other)).await.ok();
}

#[tokio::test]
async fn the_proxy_forwards_and_tunnels_only_to_what_is_granted() {
    let (mut world, (port, connections)) = (World::new(), mock());
    let lines = ["", "--proxytunnel"].map(|flag| format!("curl -fsS --noproxy '' {flag} http://127.0.0.1:{port}/a?b"));
    for line in &lines {
        let refused = world.shell(line).await;
        assert!(refused.stderr.contains("403"), "{refused:?}");
        assert_eq!(refused.exit.blocked, [Need::Net(Endpoint::new("127.0.0.1", port))]);
    }
    assert_eq!(connections.load(Ordering::SeqCst), 0);
    world.grant("net", &format!("127.0.0.1:{port}"));
    for line in &lines {
        assert_eq!(world.shell(line).await.ok(), "GET /a?b HTTP/1.1");
    }
}

#[tokio::test]
async fn a_program_reaches_its_own_server_and_resolves_granted_names() {
    let mut world = World::new();
    world.grant("net", "db.example.test:5432");
    let script = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())
print(socket.gethostbyname('db.example.test'))";
    let run = world.run(&["python3", "-c", script]).await;
    assert_eq!((run.ok(), run.exit.blocked.len()), ("127.77.1.1\n", 0));
}
