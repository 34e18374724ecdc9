//! The HTTP proxy of confined programs.
//!
//! Invariant: a name is resolved once, and we connect to an address that we checked.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolhost_policy::{Capabilities, Endpoint, Need, Reach, is_public_address};
use url::{Position, Url};

use crate::child::Blocked;

const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Connects to what is granted, and records what is not.
pub struct Dialer {
    pub capabilities: Capabilities,
    pub blocked: Blocked,
}

impl Dialer {
    pub fn permit(&self, endpoint: &Endpoint) -> io::Result<Reach> {
        self.capabilities.reach(endpoint).ok_or_else(|| self.refuse(endpoint))
    }

    fn refuse(&self, endpoint: &Endpoint) -> io::Error {
        self.blocked.record(Need::Net(endpoint.clone()));
        io::Error::new(io::ErrorKind::PermissionDenied, format!("toolhost: this tool may not connect to {endpoint}"))
    }

    pub async fn dial(&self, endpoint: &Endpoint) -> io::Result<TcpStream> {
        let (reach, port) = (self.permit(endpoint)?, endpoint.port.unwrap_or_default());
        let addresses: Vec<SocketAddr> = match endpoint.address() {
            Some(address) => vec![(address, port).into()],
            None => tokio::net::lookup_host((endpoint.host.as_str(), port)).await?.collect(),
        };
        if reach == Reach::PublicOnly && !addresses.iter().all(|address| is_public_address(address.ip())) {
            return Err(self.refuse(endpoint));
        }
        let server = TcpStream::connect(addresses.as_slice()).await?;
        server.set_nodelay(true)?;
        Ok(server)
    }
}

/// Reads a client's request and returns the connection to relay it to.
pub async fn open(client: &mut TcpStream, dialer: &Dialer) -> io::Result<TcpStream> {
    let mut received = Vec::with_capacity(4096);
    let (request, length) = loop {
        if received.len() > MAX_HEAD_BYTES || client.read_buf(&mut received).await? == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if let Some(parsed) = parse(&received)? {
            break parsed;
        }
    };
    let mut server = match dialer.dial(&request.endpoint).await {
        Ok(server) => server,
        Err(error) => {
            let status =
                if error.kind() == io::ErrorKind::PermissionDenied { "403 Forbidden" } else { "502 Bad Gateway" };
            let body = format!("{error}\n");
            let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            client.write_all((head + &body).as_bytes()).await?;
            return Err(error);
        }
    };
    match request.head {
        Some(head) => server.write_all(&head).await?,
        None => client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?,
    }
    server.write_all(&received[length..]).await?;
    Ok(server)
}

#[derive(Debug, PartialEq)]
struct Request {
    endpoint: Endpoint,
    /// What to send the server, unless this is a tunnel.
    head: Option<Vec<u8>>,
}

/// The request and the length of its head, once all of that has arrived.
fn parse(bytes: &[u8]) -> io::Result<Option<(Request, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = request.parse(bytes).map_err(io::Error::other)? else { return Ok(None) };
    let (method, target) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
    if method == "CONNECT" {
        let url = Url::parse(&format!("https://{target}")).map_err(io::Error::other)?;
        return Ok(Some((Request { endpoint: Endpoint::from_url(&url), head: None }, length)));
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "http").ok_or(io::ErrorKind::InvalidData)?;
    let (host, path) =
        (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..Position::AfterQuery]);
    // One request a connection, since the client's next may be meant for another host.
    let is_upgrade = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
    let connection = if is_upgrade { "upgrade" } else { "close" };
    let version = request.version.unwrap_or(1);
    let mut head =
        format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\nConnection: {connection}\r\n").into_bytes();
    for header in request.headers {
        let name = header.name.to_ascii_lowercase();
        if name != "host" && name != "connection" && !name.starts_with("proxy-") {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    Ok(Some((Request { endpoint: Endpoint::from_url(&url), head: Some(head) }, length)))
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
        assert_eq!(request.head.unwrap(), expected.as_bytes());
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
