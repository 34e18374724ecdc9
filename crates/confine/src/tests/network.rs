//! Tests of a confined program's TCP, UDP and Unix sockets.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::*;

fn server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[tokio::test]
async fn another_server_is_closed_until_allowed_and_a_free_port_asks_nobody() {
    let (scratch, (listener, port)) = (Scratch::new(), server());
    let script = format!(
        "unused = socket.socket(); unused.bind(('127.0.0.1', 0))
attempt(lambda: socket.create_connection(unused.getsockname()))
decoy = socket.create_server(('127.0.0.2', {port}))
for host in '127.0.0.1', '0.0.0.0': attempt(lambda: socket.create_connection((host, {port})))
attempt(lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port})))"
    );
    assert_eq!(scratch.python(&script).await.ok(), "ECONNREFUSED EACCES EACCES ENOTSUP");
    assert_eq!(*scratch.gate.asked.lock(), vec![format!("connect 127.0.0.1:{port}"); 2]);
    assert!(listener.accept().is_err());
    *scratch.gate.open_port.lock() = Some(port);
    assert_eq!(scratch.python(&script).await.ok(), "ECONNREFUSED ok ok ENOTSUP");
    assert!(listener.accept().is_ok());
}

#[tokio::test]
async fn a_second_thread_cannot_change_an_address_after_the_check() {
    let (scratch, (closed, port)) = (Scratch::new(), server());
    let script = format!(
        "own = socket.create_server(('127.0.0.1', 0), backlog=4096); libc, seen = ctypes.CDLL(None), []
packed = lambda port: ctypes.create_string_buffer(b'\\2\\0' + port.to_bytes(2, 'big') + bytes([127, 0, 0, 1]), 16)
address, choices = packed(0), [packed({port}), packed(own.getsockname()[1])]
def flip():
    while True:
        for each in choices: libc.memcpy(address, each, 16)
threading.Thread(target=flip, daemon=True).start()
while len(seen) < 300 or len(set(seen)) < 2:
    with socket.socket() as client: seen.append(libc.connect(client.fileno(), address, 16))"
    );
    scratch.python(&script).await.ok();
    assert!(closed.accept().is_err());
}

#[tokio::test]
async fn a_server_is_open_to_the_tools_later_programs_and_to_the_machine() {
    let scratch = Scratch::new();
    let script = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True)
while True: s.accept()[0].sendall(b'served')";
    let (child, output) = scratch.start_as(true, &["python3", "-c", script]).await;
    let line = tokio::task::spawn_blocking(|| io::BufRead::lines(io::BufReader::new(output)).next()).await.unwrap();
    let address: std::net::SocketAddr = format!("127.0.0.1:{}", line.unwrap().unwrap()).parse().unwrap();
    assert_eq!(scratch.shell(&format!("cat < /dev/tcp/127.0.0.1/{}", address.port())).await.ok(), "served");
    assert_eq!(io::read_to_string(std::net::TcpStream::connect(address).unwrap()).unwrap(), "served");
    let address = Endpoint::new("localhost", address.port());
    assert!(scratch.family.serves(&address) && !ProcessFamily::default().serves(&address));
    scratch.shell(&format!("kill {}", child.pid())).await.ok();
    child.signaller().tree_ended().await;
    assert!(!scratch.family.serves(&address) && scratch.gate.asked.lock().is_empty());
}

#[tokio::test]
async fn listening_beyond_loopback_asks_and_a_closed_socket_frees_its_port() {
    let scratch = Scratch::new();
    let run = scratch.python(
        "attempt(lambda: socket.create_server(('', 0))); attempt(socket.socket().listen)
with socket.socket() as probe: probe.bind(('127.0.0.1', 0)); address = probe.getsockname()
attempt(lambda: socket.socket().bind(address))",
    );
    assert_eq!(run.await.ok(), "EACCES EACCES ok");
    assert_eq!(*scratch.gate.asked.lock(), ["listen 0.0.0.0:0"; 2]);
}

#[tokio::test]
async fn a_port_that_is_only_probed_is_never_opened() {
    let scratch = Scratch::new();
    *scratch.gate.probes_ports.lock() = true;
    let run = scratch.python(
        "socket.create_server(('', 0)).close(); kept = socket.create_server(('', 0))
attempt(lambda: socket.create_connection(('127.0.0.1', kept.getsockname()[1]))); attempt(kept.accept)",
    );
    assert_eq!(run.await.ok(), "ECONNREFUSED EACCES");
    assert_eq!(*scratch.gate.asked.lock(), ["listen 0.0.0.0:0"]);
}

#[tokio::test]
async fn a_datagram_leaves_only_through_the_gate() {
    let (scratch, receiver) = (Scratch::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let port = receiver.local_addr().unwrap().port();
    receiver.set_nonblocking(true).unwrap();
    let script = format!(
        "to, s = ('127.0.0.1', {port}), socket.socket(type=socket.SOCK_DGRAM)
attempt(lambda: s.sendto(b'a', to)); attempt(lambda: s.sendmsg([b'b', b'c'], [], 0, to))
s.connect(to); attempt(lambda: os.write(s.fileno(), b'd')); attempt(lambda: s.dup().sendto(b'e', to))
a, b = (socket.socket(type=socket.SOCK_DGRAM) for _ in 'ab'); b.bind(('127.0.0.1', 0))
a.sendto(b'ping', b.getsockname()); b.sendto(b'pong', b.recvfrom(9)[1]); print(a.recv(9).decode())"
    );
    let received = || std::iter::from_fn(|| receiver.recv(&mut [0; 9]).ok()).collect::<Vec<_>>();
    assert_eq!((scratch.python(&script).await.ok(), received()), ("EACCES EACCES EACCES EPIPE pong", vec![]));
    *scratch.gate.open_port.lock() = Some(port);
    assert_eq!((scratch.python(&script).await.ok(), received()), ("ok ok ok EPIPE pong", vec![1, 2, 1]));
}

#[tokio::test]
async fn only_the_tools_own_unix_sockets_are_open() {
    let scratch = Scratch::new();
    let name = scratch.root.to_str().unwrap();
    let agent = UnixListener::bind(scratch.root.join("agent")).unwrap();
    let unnamed = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let log = UnixDatagram::bind(scratch.root.join("log")).unwrap();
    drop(UnixListener::bind(scratch.root.join("stale")));
    let run = scratch.python(
        "unix = lambda kind=socket.SOCK_STREAM: socket.socket(socket.AF_UNIX, kind)
here = os.getcwd(); servers = {name: unix() for name in ('own', '\\0' + here + '/own')}
for name, server in servers.items(): server.bind(name); server.listen()
for name in *servers, 'agent', '\\0' + here, 'stale': attempt(lambda: unix().connect(name))
attempt(lambda: unix(socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, 'log'))
a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.sendmsg([b'paired'], [], 0, 'log'); print(b.recv(9).decode())",
    );
    assert_eq!(run.await.ok(), "ok ok EACCES EACCES ECONNREFUSED ENOTCONN paired");
    agent.set_nonblocking(true).and(unnamed.set_nonblocking(true)).and(log.set_nonblocking(true)).unwrap();
    assert!(agent.accept().is_err() && unnamed.accept().is_err() && log.recv(&mut [0]).is_err());
    assert!(scratch.gate.notices.lock().contains(&Notice::Refused(Forbidden::UnixSocket(scratch.root.join("agent")))));
}
