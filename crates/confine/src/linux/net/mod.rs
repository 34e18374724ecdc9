//! A program's sockets, on the machine's real network.
//!
//! The host makes each socket and keeps a copy, through which it binds and connects to the address that it checked.
//! (Taking a copy later needs `pidfd_getfd`, which Docker forbids.) The host drops its copy of a stream socket once
//! that is connected or listening, since its address cannot change after that.

mod address;
mod dns;
mod ports;
mod proxy;
mod sockets;
mod tcp;
mod udp;
mod unix;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::Ordering;

pub use dns::HostNames;
pub use proxy::{restore_proxy_variables, set_proxy_variables};
use rustix::io::Errno;
pub use sockets::Sockets;
use toolhost_policy::Endpoint;
pub use udp::{UDP_DESCRIPTORS, receive, send};

use self::address::Address;
use self::ports::{Owner, Protocol};
use self::sockets::{Kind, Socket};
use super::call::{Call, DONE, Outcome, Reply};
use super::checked;
use super::tree::ProcessFamily;

const TYPE_FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

pub fn socket(call: &Call) -> Outcome {
    let (family, flags, protocol) = (call.int(0), call.int(1) & TYPE_FLAGS, call.int(2));
    let (kind, style) = match (family, call.int(1) & !TYPE_FLAGS, protocol) {
        (libc::AF_INET | libc::AF_INET6, style @ libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => (Kind::Tcp, style),
        (libc::AF_INET | libc::AF_INET6, style @ libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => (Kind::Udp, style),
        (libc::AF_UNIX, style, _) => (Kind::Unix, unix::connection_oriented(style)),
        // How a program lists the machine's own addresses.
        (libc::AF_NETLINK, style, libc::NETLINK_ROUTE) => (Kind::Netlink, style),
        (libc::AF_INET | libc::AF_INET6 | libc::AF_NETLINK, ..) => return Err(Errno::PROTONOSUPPORT),
        _ => return Err(Errno::AFNOSUPPORT),
    };
    // SAFETY: this takes only numbers, and the descriptor that it gives is new.
    let socket = unsafe {
        OwnedFd::from_raw_fd(checked(libc::socket(family, style | flags | libc::SOCK_CLOEXEC, protocol))? as i32)
    };
    let number = if kind == Kind::Udp { Some(udp::prepare(call, &socket)?) } else { None };
    let number = call.install(&socket, flags & libc::SOCK_CLOEXEC != 0, number)?;
    call.tree.sockets.hold(call, socket, kind, number)?;
    Ok(Reply::Value(number.into()))
}

pub fn socket_pair(call: &Call) -> Outcome {
    let (flags, mut pair) = (call.int(1) & TYPE_FLAGS, [0; 2]);
    let style = unix::connection_oriented(call.int(1) & !TYPE_FLAGS) | flags | libc::SOCK_CLOEXEC;
    // SAFETY: this writes two descriptors, which are new.
    let pair = unsafe {
        checked(libc::socketpair(call.int(0), style, call.int(2), pair.as_mut_ptr()))?;
        pair.map(|descriptor| OwnedFd::from_raw_fd(descriptor))
    };
    let [first, second] = pair.map(|socket| call.install(&socket, flags & libc::SOCK_CLOEXEC != 0, None));
    call.write(call.args[3], [first?.to_ne_bytes(), second?.to_ne_bytes()].as_flattened()).map(|()| DONE)
}

pub fn bind(call: &Call) -> Outcome {
    let address = Address::read(call, call.args[1], call.int(2))?;
    // Our copy of a socket that the program has closed would still hold its port.
    call.tree.family.trees().iter().for_each(|tree| tree.sockets.release_closed(tree));
    let socket = call.tree.sockets.find(call)?.ok_or(Errno::INVAL)?;
    if socket.kind == Kind::Unix {
        return unix::bind(call, &socket, &address);
    }
    address.bind(&socket.descriptor)?;
    socket.chose_port.store(address.internet().is_some_and(|at| at.port() != 0), Ordering::Relaxed);
    Ok(DONE)
}

pub fn listen(call: &Call) -> Outcome {
    let Some(socket) = call.tree.sockets.find(call)? else {
        // Listening again only changes the length of the queue.
        return if call.tree.sockets.is_own_server(sockets::inode(call)?) { Ok(DONE) } else { Err(Errno::INVAL) };
    };
    // For a program that only probes ports, `bind` has already shown that the port is free, so `listen` is postponed
    // until the first `accept`. An event loop does call that, because a socket that is not listening polls as ready.
    if socket.kind == Kind::Tcp
        && call.task.gate.probes_ports()
        && !address::is_local(address::local(&socket.descriptor)?)
    {
        *socket.postponed_backlog.lock() = Some(call.int(1));
        return Ok(DONE);
    }
    open_server(call, &socket, call.int(1)).map(|()| DONE)
}

pub fn accept(call: &Call) -> Outcome {
    if let Ok(Some(socket)) = call.tree.sockets.find(call) {
        let backlog = *socket.postponed_backlog.lock();
        backlog.map_or(Ok(()), |backlog| open_server(call, &socket, backlog))?;
    }
    Ok(Reply::Continue)
}

fn open_server(call: &Call, socket: &Socket, backlog: i32) -> Result<(), Errno> {
    if socket.kind == Kind::Tcp {
        let mut at = address::local(&socket.descriptor)?;
        // A port that the kernel picked differs each time, so no grant could name it.
        if !socket.chose_port.load(Ordering::Relaxed) {
            at.set_port(0);
        }
        permit_server(call, at)?;
    }
    rustix::net::listen(&socket.descriptor, backlog)?;
    call.tree.sockets.release_as_server(socket);
    Ok(())
}

pub fn connect(call: &Call) -> Outcome {
    let address = Address::read(call, call.args[1], call.int(2))?;
    let socket = call.tree.sockets.find(call)?.ok_or(Errno::ISCONN)?;
    match (socket.kind, address.internet()) {
        (Kind::Unix, _) => unix::connect(call, socket, &address),
        (Kind::Tcp, Some(to)) => tcp::connect(call, socket, to),
        (Kind::Tcp, None) => Err(Errno::AFNOSUPPORT),
        (Kind::Udp, _) => udp::connect(&socket, &address),
        (Kind::Netlink, _) => address.connect(&socket.descriptor).map(|()| DONE),
    }
}

/// Whether `endpoint` is a loopback port at which the tool's programs listen, and nobody else.
pub fn is_own_server(family: &ProcessFamily, endpoint: &Endpoint) -> bool {
    let addresses: Vec<IpAddr> = match endpoint.address() {
        Some(address) if address.to_canonical().is_loopback() => vec![address],
        None if endpoint.host == "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => return false,
    };
    let owner = |ip| ports::owner(family, Protocol::Tcp, SocketAddr::new(ip, endpoint.port.unwrap_or(0)));
    let owners: Vec<_> = addresses.into_iter().map(owner).collect();
    owners.contains(&Owner::ProcessFamily) && !owners.contains(&Owner::Other)
}

fn permit_server(call: &Call, at: SocketAddr) -> Result<(), Errno> {
    if at.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    call.ask(|gate| gate.listen(Endpoint::new(at.ip().to_canonical().to_string(), at.port())))
}

/// Asks the gate about `to`, unless it is one of the tool's own servers. Fails with `ECONNREFUSED`, without asking,
/// when nothing listens at a loopback port.
fn permit_destination(call: &Call, protocol: Protocol, to: SocketAddr) -> Result<(), Errno> {
    let family = &call.tree.family;
    match address::is_local(to).then(|| ports::owner(family, protocol, to)) {
        Some(Owner::ProcessFamily) => Ok(()),
        Some(Owner::Nobody) => Err(Errno::CONNREFUSED),
        Some(Owner::Other) | None => call.ask(|gate| gate.connect(&family.names.of(to), Some(to.ip().to_canonical()))),
    }
}
