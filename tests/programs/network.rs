//! Programs on the real loopback, behind the user's proxy, and asking for hosts by name.

use super::*;
use crate::support::Mock;

#[test]
fn a_dev_server_is_reached_by_a_later_call_and_by_the_browser_but_not_by_another_tool() {
    let project = project(&["--run", "python3", "--run", "curl"]);
    let body = "if (input.fetch) return (await fetch(input.fetch)).text();
        if (input.curl) return cp.execFileSync('curl', ['-s', input.curl], { encoding: 'utf8' });
        const server = cp.spawn('python3', ['-um', 'http.server', '-b', '127.0.0.1', '0']);
        return new Promise((up) => server.stdout.once('data', (line) => up(/port (\\d+)/.exec(line)[1])));";
    project.tool("dev", IMPORTS, body).write("page.txt", "served");
    let mut client = Client::start(&project);
    let url = format!("http://localhost:{}/page.txt", client.text("dev", json!({})));
    for how in ["fetch", "curl"] {
        assert_eq!(client.text("dev", json!({ how: url })), "served");
    }
    assert_eq!(run_directly(&project, &format!("curl -s {url}")), "served");
    assert!(client.error("run", json!({ "argv": ["curl", url] })).contains("--net 127.0.0.1:"));
}

#[test]
fn listening_beyond_loopback_asks() {
    let project = project(&["--run", "python3"]);
    let listen = ["python3", "-c", "import socket; socket.create_server(('0.0.0.0', 0))"];
    follow_hint(&project, run(&project, &listen).fails(3, "listen on"));
    run(&project, &listen).ok();
}

#[test]
fn a_call_that_has_reached_a_host_keeps_its_files_when_it_is_stopped() {
    let mock = Mock::saying("receipt");
    let project = project(&["--run", "*", "--write", ".", "--net", &mock.address]);
    project.write(".env", "private");
    shell(&project, &format!("curl -so receipt {}; cat .env", mock.url("/"))).fails(3, "not rolled back");
    assert_eq!(project.read("receipt"), "receipt");
}

#[test]
fn a_program_uses_the_users_proxy_for_granted_hosts_and_never_sees_its_password() {
    let (mut project, proxy) = (project(&["--run", "*"]), Mock::saying("by proxy"));
    project.set("http_proxy", &format!("http://user:password@{}", proxy.address));
    shell(&project, "curl -s http://api.invalid/a?b").fails(3, "--net api.invalid:80\n");
    shell(&project, &format!("curl -sx {} http://api.invalid/", proxy.address)).fails(3, "--net 127.0.0.1:");
    assert_eq!(proxy.connections(), 0);

    allow(&project, &["--net", "api.invalid"]);
    assert_eq!(shell(&project, "curl -s http://api.invalid/a?b").ok(), "by proxy");
    let [request] = &proxy.received()[..] else { panic!("one request") };
    let authorization = request.header("proxy-authorization");
    assert_eq!((&*request.path, authorization), ("http://api.invalid/a?b", Some("Basic dXNlcjpwYXNzd29yZA==")));
    assert!(!run(&project, &["env"]).ok().contains("password"));
}

#[test]
fn fetch_and_programs_use_a_socks_proxy() {
    let (mut project, site) = (project(&["--run", "curl", "--net", "api.invalid"]), Mock::saying("by socks"));
    let (listener, upstream) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), site.address.clone());
    project.set("ALL_PROXY", &format!("socks5h://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(socks(client, &upstream))));
    project.tool("fetches", "", "return (await fetch('http://api.invalid/')).text();");
    assert_eq!(project.call("fetches", json!({})).ok(), "by socks");
    assert_eq!(run(&project, &["curl", "-s", "http://api.invalid/"]).ok(), "by socks");
}

/// Serves one SOCKS 5 client that asks for `api.invalid:80` by name, and connects it to `upstream`.
fn socks(mut client: std::net::TcpStream, upstream: &str) -> std::io::Result<()> {
    use std::io::{Read, Write};
    let mut request = [0; 18];
    client.read_exact(&mut request[..3]).and_then(|()| client.write_all(&[5, 0]))?;
    client.read_exact(&mut request)?;
    assert_eq!(&request[3..], b"\x03\x0bapi.invalid\0\x50");
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    let mut server = std::net::TcpStream::connect(upstream)?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    std::io::copy(&mut server, &mut client).and(client.shutdown(std::net::Shutdown::Both))
}

/// Runs in a network namespace, with a name server that resolves every name to 127.0.0.9 and logs each query.
#[test]
fn a_host_is_asked_about_by_name_before_it_is_looked_up() {
    let project = project(&["--run", "*"]);
    let servers = r#"import fcntl, http.server, socket, socketserver, struct, subprocess, sys, threading
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))
subprocess.run(['mount', '--bind', 'resolv.conf', '/etc/resolv.conf'], check=True)
dns = socket.socket(type=socket.SOCK_DGRAM); dns.bind(('127.0.0.5', 53))
def answer():
    while True:
        query, client = dns.recvfrom(512); end = query.index(0, 12) + 5
        with open('../asked', 'ab') as log: log.write(query[12:end])
        record = b'\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\x09' * (query[end - 3] == 1)
        dns.sendto(query[:2] + b'\x81\x80\0\1\0' + bytes([bool(record)]) + bytes(4) + query[12:end] + record, client)
web = socketserver.TCPServer(('127.0.0.9', 80), http.server.SimpleHTTPRequestHandler)
for work in answer, web.serve_forever: threading.Thread(target=work, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)"#;
    project.write("resolv.conf", "nameserver 127.0.0.5\n").write("page", "served").write("../asked", "");
    let shell_in_netns = |line: &str| {
        let call = ["toolhost", "call", "shell", "--json", &json!({ "line": line }).to_string()].map(String::from);
        Run::from(project.program("unshare").args(["-rnm", "python3", "-c", servers]).args(call).output().unwrap())
    };
    shell_in_netns("curl -s http://api.test/page").fails(3, "--net api.test\n");
    assert!(!project.read("../asked").contains("api"));

    allow(&project, &["--net", "api.test:80", "--net", "*.wild.test"]);
    assert_eq!(shell_in_netns("curl -s http://api.test/page").ok(), "served");
    // Node's own resolver checks where an answer comes from.
    assert_eq!(
        shell_in_netns(r#"node -e 'dns.resolve4("api.test", (_, found) => console.log(...found))'"#).ok(),
        "127.0.0.9"
    );
    shell_in_netns("curl -s http://127.0.0.9/page").fails(3, "--net 127.0.0.9:80\n");
    shell_in_netns("curl -s http://a.wild.test/page").fails(3, "--net a.wild.test:80\n");
}
