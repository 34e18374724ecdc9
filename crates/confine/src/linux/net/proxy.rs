//! An HTTP proxy inside the host. If the user has configured a proxy, programs are pointed at this one, which asks the
//! gate about each destination and then forwards through the user's.
//!
//! A program that could connect to the user's proxy directly would reach every host behind it. This also keeps that
//! proxy's password in the host.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::LazyLock;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use toolhost_policy::Endpoint;
use tower_service::Service;
use url::{Position, Url};

use crate::Invocation;
use crate::linux::call::Call;
use crate::linux::errno_of;

/// The proxy address that programs are given. Nothing listens here: the supervisor redirects each connection to a
/// [`OneShotListener`].
const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 77, 0, 1), 3128);
const VARIABLES: [&str; 6] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];
const MAX_HEAD_BYTES: usize = 64 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

static USERS_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

fn users_variables() -> impl Iterator<Item = &'static str> {
    VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Points the proxy variables at our proxy. It sets only those that the user's shell has, so the program uses a proxy
/// exactly when it would there.
pub fn set_proxy_variables(invocation: &mut Invocation) {
    for name in users_variables() {
        if invocation.variable(name).is_none_or(|set| std::env::var(name).is_ok_and(|users| users == set)) {
            invocation.set(name, format!("http://{ADDRESS}"));
        }
        NO_PROXY_VARIABLES.iter().for_each(|name| invocation.inherit(name));
    }
}

/// Puts the user's own proxy variables back, for a program that is to run unconfined.
pub fn restore_proxy_variables(invocation: &mut Invocation) {
    invocation.env.retain(|(_, value)| *value != format!("http://{ADDRESS}"));
    users_variables().for_each(|name| invocation.inherit(name));
}

/// Whether `to` is the address of our proxy, and that proxy is in use.
pub fn is_at(to: SocketAddr) -> bool {
    (to.ip().to_canonical(), to.port()) == ((*ADDRESS.ip()).into(), ADDRESS.port())
        && users_variables().next().is_some()
}

/// Listens for one connection, so that no other process on the machine can use the proxy.
pub struct OneShotListener {
    listener: std::net::TcpListener,
    pub address: SocketAddr,
}

impl OneShotListener {
    pub fn open(mut address: SocketAddr) -> Result<Self, Errno> {
        let listener = std::net::TcpListener::bind((*ADDRESS.ip(), 0)).map_err(errno_of)?;
        listener.set_nonblocking(true).map_err(errno_of)?;
        address.set_port(listener.local_addr().map_err(errno_of)?.port());
        Ok(Self { listener, address })
    }

    /// Serves the connection from `client`, which the program's socket has begun.
    pub fn serve(self, call: &Call, client: SocketAddr) {
        let (runtime, call) = (&call.tree.runtime, call.clone());
        runtime.spawn(async move {
            let mut client = tokio::time::timeout(CONNECT_TIMEOUT, self.accept(client)).await??;
            let mut server = open(&mut client, call).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }

    async fn accept(self, expected: SocketAddr) -> io::Result<TcpStream> {
        let listener = TcpListener::from_std(self.listener)?;
        loop {
            let (client, from) = listener.accept().await?;
            if (from.ip(), from.port()) == (expected.ip().to_canonical(), expected.port()) {
                return Ok(client);
            }
        }
    }
}

/// Reads a client's request and returns the connection to relay it to.
async fn open(client: &mut TcpStream, call: Call) -> io::Result<TcpStream> {
    let mut received = Vec::with_capacity(4096);
    let (request, length) = loop {
        if received.len() > MAX_HEAD_BYTES || client.read_buf(&mut received).await? == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if let Some(parsed) = parse(&received)? {
            break parsed;
        }
    };
    let mut server = match dial(&request, call).await {
        Ok(server) => server,
        Err(error) => {
            let status =
                if error.kind() == io::ErrorKind::PermissionDenied { "403 Forbidden" } else { "502 Bad Gateway" };
            let body = format!("toolhost cannot connect to {}: {error}\n", request.endpoint);
            let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            client.write_all((head + &body).as_bytes()).await?;
            return Err(error);
        }
    };
    if request.plain.is_none() {
        client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
    }
    server.write_all(&received[length..]).await?;
    Ok(server)
}

/// Connects as the user's settings say, and sends the head of a plain request.
async fn dial(request: &Request, call: Call) -> io::Result<TcpStream> {
    let (endpoint, scheme) = (&request.endpoint, if request.plain.is_some() { "http" } else { "https" });
    let target: Uri = format!("{scheme}://{endpoint}").parse().map_err(io::Error::other)?;
    let (names, port) = ([endpoint.clone()], endpoint.port.unwrap_or_default());
    // A proxy would take loopback to mean its own machine.
    let is_local = endpoint.host == "localhost" || endpoint.address().is_some_and(|ip| ip.to_canonical().is_loopback());
    let proxy = USERS_PROXIES.intercept(&target).filter(|_| !is_local);
    let is_direct = proxy.is_none();
    let addresses = tokio::task::spawn_blocking(move || -> io::Result<Vec<SocketAddr>> {
        if !is_direct {
            return Ok(call.ask(|gate| gate.connect(&names, None)).map(|()| Vec::new())?);
        }
        if !is_local && names[0].address().is_none() {
            call.ask(|gate| gate.look_up(&names[0].host))?;
        }
        let found: Vec<_> =
            std::net::ToSocketAddrs::to_socket_addrs(&(names[0].host.trim_matches(['[', ']']), port))?.collect();
        if !call.tree.family.serves(&names[0]) {
            found.iter().try_for_each(|to| call.ask(|gate| gate.connect(&names, Some(to.ip().to_canonical()))))?;
        }
        Ok(found)
    });
    let addresses = addresses.await??;
    let mut server = match &proxy {
        Some(proxy) => through(proxy, target, request.plain.is_some()).await?,
        None => TcpStream::connect(&addresses[..]).await?,
    };
    if let Some(plain) = &request.plain {
        server.write_all(&plain.head(proxy.as_ref().filter(|proxy| proxy.uri().scheme_str() == Some("http")))).await?;
    }
    Ok(server)
}

async fn through(proxy: &Intercept, target: Uri, is_plain: bool) -> io::Result<TcpStream> {
    let (mut connector, at) = (HttpConnector::new(), proxy.uri().clone());
    connector.enforce_http(false);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connected = match proxy.uri().scheme_str().unwrap_or_default() {
        "http" if is_plain => connector.call(at).await.map_err(io::Error::other),
        "http" => {
            let tunnel = proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(at, connector), Tunnel::with_auth);
            { tunnel }.call(target).await.map_err(io::Error::other)
        }
        scheme @ ("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(at, connector).local_dns(scheme == "socks5");
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await.map_err(io::Error::other)
        }
        scheme @ ("socks4" | "socks4a") => {
            SocksV4::new(at, connector).local_dns(scheme == "socks4").call(target).await.map_err(io::Error::other)
        }
        scheme => Err(io::Error::other(format!("programs cannot use a proxy at a {scheme}:// address"))),
    };
    connected.map(hyper_util::rt::TokioIo::into_inner)
}

#[derive(Debug, PartialEq)]
struct Request {
    endpoint: Endpoint,
    /// `None` for a tunnel.
    plain: Option<PlainRequest>,
}

/// The head of a request without TLS.
#[derive(Debug, PartialEq)]
struct PlainRequest {
    method: String,
    url: Url,
    /// From the version on, without the empty line at the end.
    rest: Vec<u8>,
}

impl PlainRequest {
    fn head(&self, proxy: Option<&Intercept>) -> Vec<u8> {
        let origin = if proxy.is_some() { self.url.origin().ascii_serialization() } else { String::new() };
        let line = format!("{} {origin}{} ", self.method, &self.url[Position::BeforePath..Position::AfterQuery]);
        let password = proxy.and_then(Intercept::basic_auth);
        let password = password.map(|value| [b"Proxy-Authorization: ", value.as_bytes(), b"\r\n"].concat());
        [line.as_bytes(), &self.rest, &password.unwrap_or_default(), b"\r\n"].concat()
    }
}

/// The request and the length of its head, once all of that has arrived.
fn parse(bytes: &[u8]) -> io::Result<Option<(Request, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = request.parse(bytes).map_err(io::Error::other)? else { return Ok(None) };
    let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
    if method == "CONNECT" {
        let url = Url::parse(&format!("https://{target}")).map_err(io::Error::other)?;
        return Ok(Some((Request { endpoint: Endpoint::from_url(&url), plain: None }, length)));
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "http").ok_or(io::ErrorKind::InvalidData)?;
    let host = &url[Position::BeforeHost..Position::AfterPort];
    // Allow one request per connection, since the client's next may be meant for another host.
    let is_upgrade = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
    let connection = if is_upgrade { "upgrade" } else { "close" };
    let version = request.version.unwrap_or(1);
    let mut rest = format!("HTTP/1.{version}\r\nHost: {host}\r\nConnection: {connection}\r\n").into_bytes();
    for header in request.headers {
        let name = header.name.to_ascii_lowercase();
        if name != "host" && name != "connection" && !name.starts_with("proxy-") {
            rest.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    let endpoint = Endpoint::from_url(&url);
    Ok(Some((Request { endpoint, plain: Some(PlainRequest { method: method.into(), url, rest }) }, length)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_forged_host_header_is_replaced() {
        let text =
            "GET http://A.test:81/x?y HTTP/1.1\r\nHost: other.test\r\nProxy-Connection: x\r\nAccept: */*\r\n\r\nbody";
        let (request, length) = parse(text.as_bytes()).unwrap().unwrap();
        assert_eq!(request.endpoint, Endpoint::new("a.test", 81));
        let expected = "GET /x?y HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\nAccept: */*\r\n\r\n";
        assert_eq!(request.plain.unwrap().head(None), expected.as_bytes());
        assert_eq!(&text[length..], "body");
    }

    #[test]
    fn control_characters_in_a_name_are_refused() {
        for target in ["a.test\0.b.test:443", "a.test%00.b.test:443", "a.test%0a:443"] {
            assert!(parse(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes()).is_err(), "{target:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn fuzz_requests_name_one_printable_host(
            text in r"(CONNECT |GET http://)(a|test|%00|%2e|80|[\[\].:@/\\#?\x00é1]){1,12} HTTP/1.1\r\n(Host: x\r\n)?\r\n"
        ) {
            if let Ok(Some((request, _))) = parse(text.as_bytes()) {
                prop_assert!(request.endpoint.host.bytes().all(|byte| byte.is_ascii_graphic()));
                prop_assert!(request.endpoint.port.is_some());
            }
        }
    }
}
