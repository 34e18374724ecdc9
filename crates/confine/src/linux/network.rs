//! The only ways out of a confined program's network namespace.
//!
//! The namespace holds a loopback interface and nothing else. When the program connects to an address that stands for
//! something granted, the host starts listening there just in time, and relays. A program that never connects costs
//! nothing.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use toolhost_policy::{Capabilities, Endpoint, Need};

use super::proxy::{self, Dialer};
use super::script::{Script, step};
use super::tree::Control;
use crate::child::Blocked;
use crate::command::Command;

const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 77, 0, 1), 3128);
/// Granted names resolve to consecutive addresses from here, for clients that know nothing of proxies.
const FIRST_NAME: u32 = Ipv4Addr::new(127, 77, 1, 1).to_bits();
/// Each takes two of the host's descriptors. Further connections wait.
const MAX_CONNECTIONS: usize = 128;
const MAX_LISTENERS: usize = 64;
const LINGER: Duration = Duration::from_secs(2);

/// Points a program's HTTP clients at the proxy. Loopback stays direct, so that it can reach its own servers.
pub fn set_proxy_variables(command: &mut Command) {
    for name in ["http_proxy", "https_proxy", "no_proxy"] {
        let value = if name == "no_proxy" { "localhost,127.0.0.1,::1".into() } else { format!("http://{PROXY}") };
        command.set(&name.to_uppercase(), &value);
        command.set(name, value);
    }
}

/// A new namespace's loopback interface starts out down.
pub fn raise_loopback(script: &mut Script) {
    script.purpose("set up the program's network");
    let request = script.words([u64::from_ne_bytes(*b"lo\0\0\0\0\0\0"), 0, libc::IFF_UP as u64, 0, 0]);
    let socket = step!(script, SYS_socket, libc::AF_INET, libc::SOCK_DGRAM, 0);
    step!(script, SYS_ioctl, socket, libc::SIOCSIFFLAGS, request);
    step!(script, SYS_close, socket);
}

/// The hosts that are granted by name.
pub fn granted_names(capabilities: &Capabilities) -> Vec<String> {
    let is_name = |host: &Endpoint| !host.host.starts_with('*') && host.host != "localhost" && host.address().is_none();
    let mut names: Vec<String> = (capabilities.grants().iter())
        .filter_map(|need| match need {
            Need::Net(endpoint) if is_name(endpoint) => Some(endpoint.host.clone()),
            _ => None,
        })
        .collect();
    names.dedup();
    names
}

/// The `/etc/hosts` that gives each of `names` its address.
pub fn hosts_file(names: &[String]) -> String {
    let lines = names.iter().zip(FIRST_NAME..).map(|(name, bits)| format!("{} {name}\n", Ipv4Addr::from_bits(bits)));
    ["127.0.0.1 localhost\n::1 localhost\n".to_owned()].into_iter().chain(lines).collect()
}

/// Dropping this closes every connection.
pub struct Network {
    control: Arc<Control>,
    dialer: Arc<Dialer>,
    names: Vec<String>,
    connections: Arc<Semaphore>,
    doors: Mutex<(HashSet<SocketAddr>, JoinSet<()>)>,
}

impl Network {
    pub fn new(control: Arc<Control>, capabilities: Capabilities, blocked: Blocked) -> Self {
        Self {
            control,
            names: granted_names(&capabilities),
            dialer: Arc::new(Dialer { capabilities, blocked }),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            doors: Mutex::default(),
        }
    }

    /// Makes ready for a connection to `address`. If that fails, nothing listens there and the kernel refuses it.
    pub async fn prepare(&self, address: SocketAddr) -> io::Result<()> {
        let endpoint = self.endpoint(address);
        if !address.ip().is_loopback() && !address.ip().is_unspecified() {
            return self.dialer.permit(&endpoint).map(drop);
        }
        let (open, listeners) = &mut *self.doors.lock().await;
        if open.contains(&address) || open.len() >= MAX_LISTENERS {
            return Ok(());
        }
        let socket = TcpSocket::from_std_stream(self.control.socket(address.is_ipv4())?.into());
        if let Err(error) = socket.bind(address) {
            if error.kind() == io::ErrorKind::AddrInUse {
                // The program is its own server. Earlier attempts were waiting for it, or tried the other family.
                let by_ipv6 = self.endpoint((std::net::Ipv6Addr::LOCALHOST, address.port()).into());
                [endpoint, by_ipv6].into_iter().for_each(|own| self.dialer.blocked.forget(&Need::Net(own)));
            }
            return Err(error);
        }
        // Dialling first lets the program see a closed port as closed.
        let target = match address == PROXY.into() {
            true => None,
            false => Some((Some(self.dialer.dial(&endpoint).await?), endpoint)),
        };
        listeners.spawn(serve(socket.listen(1024)?, target, self.dialer.clone(), self.connections.clone()));
        open.insert(address);
        Ok(())
    }

    /// Gives relays a moment to pass on what the program sent just before it ended.
    pub async fn finish(&self) {
        let _ = tokio::time::timeout(LINGER, self.connections.acquire_many(MAX_CONNECTIONS as u32)).await;
    }

    fn endpoint(&self, address: SocketAddr) -> Endpoint {
        let name = match address.ip() {
            ip if ip.is_unspecified() => Some("localhost"),
            IpAddr::V4(ip) => self.names.get(ip.to_bits().wrapping_sub(FIRST_NAME) as usize).map(String::as_str),
            IpAddr::V6(ip) => ip.is_loopback().then_some("localhost"),
        };
        Endpoint::new(name.map_or_else(|| address.ip().to_string(), str::to_owned), address.port())
    }
}

/// Relays each connection to `target`, starting with the one already dialled; without a target, acts as the proxy.
async fn serve(
    listener: TcpListener,
    mut target: Option<(Option<TcpStream>, Endpoint)>,
    dialer: Arc<Dialer>,
    connections: Arc<Semaphore>,
) {
    let mut relays = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await
        && let Ok(permit) = connections.clone().acquire_owned().await
    {
        let (dialer, target) = (dialer.clone(), target.as_mut().map(|(ready, to)| (ready.take(), to.clone())));
        relays.spawn(async move {
            let _permit = permit;
            let mut server = match target {
                Some((Some(ready), _)) => ready,
                Some((None, endpoint)) => dialer.dial(&endpoint).await?,
                None => proxy::open(&mut client, &dialer).await?,
            };
            client.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
        while relays.try_join_next().is_some() {}
    }
}
