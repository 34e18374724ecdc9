//! Supervises UDP sockets, on which each datagram can name its own destination.
//!
//! Supervising every `sendmsg` would be slow, and letting one continue after a check could be raced. So a program's UDP
//! socket is shut down for sending, which the kernel never undoes, and the host sends for it. The socket gets a
//! descriptor number in a reserved range, and the filter passes us only the calls on that range.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, sockopt};

use super::address::{self, Address};
use super::ports::Protocol;
use super::sockets::{Kind, Socket};
use super::{dns, permit_destination, permit_server};
use crate::linux::call::{Call, DONE, Outcome, Reply};

/// The descriptor numbers reserved for UDP sockets, as high as `select` allows. The filter needs the range's length to
/// be a power of two that divides its start.
pub const UDP_DESCRIPTORS: Range<i32> = 960..1024;
const MAX_DATAGRAM_BYTES: u64 = 65_535;
const MAX_PIECES: u64 = 1024;
/// Sizes and offsets in `struct msghdr` and `struct mmsghdr`.
const HEADER_BYTES: u64 = 56;
const MULTI_HEADER_BYTES: u64 = 64;
const CONTROL_LENGTH_AT: u64 = 40;

/// Shuts a new socket down for sending, and returns the descriptor number that the program is to get.
pub fn prepare(call: &Call, socket: &OwnedFd) -> Result<i32, Errno> {
    match rustix::net::shutdown(socket, Shutdown::Write) {
        // The shutdown takes effect even when it reports `ENOTCONN`.
        Ok(()) | Err(Errno::NOTCONN) => {}
        Err(errno) => return Err(errno),
    }
    let is_free = |number: &i32| rustix::fs::lstat(format!("/proc/{}/fd/{number}", call.thread)).is_err();
    UDP_DESCRIPTORS.rev().find(is_free).ok_or(Errno::MFILE)
}

/// Connects a UDP socket. That sends nothing, so it needs no grant.
pub fn connect(socket: &Socket, address: &Address) -> Outcome {
    let name_server = address.internet().filter(|to| dns::is_name_server(*to));
    *socket.name_server.lock() = name_server;
    // Answers come from the host, which a socket connected to the name server would not accept.
    if name_server.is_some() { Ok(DONE) } else { address.connect(&socket.descriptor).map(|()| DONE) }
}

/// The call's socket, unless some other descriptor happens to have a number in our range.
fn own_socket(call: &Call) -> Option<Arc<Socket>> {
    call.tree.sockets.find(call).ok()?.filter(|socket| socket.kind == Kind::Udp)
}

/// Where a datagram and its address are in the program's memory.
struct Message {
    address: u64,
    address_length: i32,
    pieces: Vec<[u64; 2]>,
}

impl Message {
    /// From the arguments of `sendto` or `recvfrom`.
    fn plain(call: &Call, address: u64, address_length: i32) -> Self {
        Self { address, address_length, pieces: vec![[call.args[1], call.args[2]]] }
    }

    fn from_header(call: &Call, header: u64) -> Result<Self, Errno> {
        let [address, address_length, pieces, count] = call.words(header)?;
        if count > MAX_PIECES {
            return Err(Errno::MSGSIZE);
        }
        let pieces = (0..count).map(|index| call.words(pieces.wrapping_add(16 * index))).collect::<Result<_, _>>()?;
        Ok(Self { address, address_length: address_length as i32, pieces })
    }

    fn length(&self) -> u64 {
        self.pieces.iter().fold(0, |sum, [_, length]| length.saturating_add(sum))
    }
}

/// `write`, `sendto`, `sendmsg` or `sendmmsg`.
pub fn send(call: &Call) -> Outcome {
    let Some(socket) = own_socket(call) else { return Ok(Reply::Continue) };
    let message = match call.number {
        libc::SYS_write => Message::plain(call, 0, 0),
        libc::SYS_sendto => Message::plain(call, call.args[4], call.int(5)),
        libc::SYS_sendmsg => Message::from_header(call, call.args[1])?,
        _ => return send_several(call, &socket),
    };
    send_one(call, &socket, &message).map(|length| Reply::Value(length.into()))
}

fn send_several(call: &Call, socket: &Arc<Socket>) -> Outcome {
    let count = u64::from(call.int(2) as u32).min(MAX_PIECES);
    for index in 0..count {
        let header = call.args[1].wrapping_add(index * MULTI_HEADER_BYTES);
        match Message::from_header(call, header).and_then(|message| send_one(call, socket, &message)) {
            Ok(length) => call.write(header.wrapping_add(HEADER_BYTES), &length.to_ne_bytes())?,
            Err(errno) if index == 0 => return Err(errno),
            Err(_) => return Ok(Reply::Value(index as i64)),
        }
    }
    Ok(Reply::Value(count as i64))
}

fn send_one(call: &Call, socket: &Arc<Socket>, message: &Message) -> Result<u32, Errno> {
    if message.length() > MAX_DATAGRAM_BYTES {
        return Err(Errno::MSGSIZE);
    }
    let pieces = message.pieces.iter().map(|[start, length]| call.bytes(*start, *length as usize));
    let datagram = pieces.collect::<Result<Vec<_>, _>>()?.concat();
    let peer = || rustix::net::getpeername(&socket.descriptor).ok()??.try_into().ok();
    let to = match message.address {
        0 => socket.name_server.lock().or_else(peer).ok_or(Errno::DESTADDRREQ)?,
        at => Address::read(call, at, message.address_length)?.internet().ok_or(Errno::AFNOSUPPORT)?,
    };
    let from = bound_address(&socket.descriptor)?;
    let name_server = dns::is_name_server(to).then_some(to);
    *socket.name_server.lock() = name_server;
    match (name_server, address::unspecified_to_loopback(to)) {
        (Some(server), _) => dns::query(call, server, &datagram, address::unspecified_to_loopback(from))?,
        (None, to) => match permit_destination(call, Protocol::Udp, to) {
            // Nothing listens at that port, so the datagram is dropped without an error.
            Err(Errno::CONNREFUSED) => {}
            permitted => permitted.and_then(|()| send_as(&socket.descriptor, from, to, &datagram))?,
        },
    }
    Ok(datagram.len() as u32)
}

/// Gives the socket a port if it has none, as sending would.
fn bound_address(socket: &OwnedFd) -> Result<SocketAddr, Errno> {
    let unbound = address::local(socket)?;
    if unbound.port() == 0 {
        rustix::net::bind(socket, &unbound)?;
    }
    address::local(socket)
}

/// Sends from a second socket on the same port, so that answers go straight to the program's.
fn send_as(socket: &OwnedFd, from: SocketAddr, to: SocketAddr, datagram: &[u8]) -> Result<(), Errno> {
    let twin =
        rustix::net::socket_with(sockopt::socket_domain(socket)?, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_broadcast(&twin, sockopt::socket_broadcast(socket)?)?;
    sockopt::set_socket_reuseaddr(&twin, true)?;
    let was_reusable = sockopt::socket_reuseaddr(socket)?;
    sockopt::set_socket_reuseaddr(socket, true)?;
    let bound = rustix::net::bind(&twin, &from);
    sockopt::set_socket_reuseaddr(socket, was_reusable).and(bound)?;
    // Connecting the second socket to a different port keeps it from receiving the answers.
    rustix::net::connect(&twin, &SocketAddr::new(to.ip(), if to.port() == 1 { 2 } else { 1 }))?;
    rustix::net::sendto(&twin, datagram, SendFlags::DONTWAIT, &to).map(drop)
}

/// Performs `recvfrom` or `recvmsg`. A relayed DNS answer is given the name server's address as its source, because
/// resolvers check that.
pub fn receive(call: &Call) -> Outcome {
    let Some(socket) = own_socket(call) else { return Ok(Reply::Continue) };
    let Some(server) = *socket.name_server.lock() else {
        // Clients may bind a specific port too, so only receiving on an unconnected socket shows that this is a server.
        if socket.chose_port.load(Ordering::Relaxed) && rustix::net::getpeername(&socket.descriptor).is_err() {
            permit_server(call, address::local(&socket.descriptor)?)?;
        }
        return Ok(Reply::Continue);
    };
    let (message, flags, length_at) = match call.number {
        libc::SYS_recvfrom if call.args[4] == 0 => return Ok(Reply::Continue),
        libc::SYS_recvfrom => {
            let room = call.bytes(call.args[5], 4)?.first_chunk().map_or(0, |room| i32::from_ne_bytes(*room));
            (Message::plain(call, call.args[4], room), call.int(3), call.args[5])
        }
        _ => (Message::from_header(call, call.args[1])?, call.int(2), call.args[1].wrapping_add(8)),
    };
    let mut datagram = vec![0; message.length().min(MAX_DATAGRAM_BYTES) as usize];
    let flags = RecvFlags::from_bits_retain(flags as u32) | RecvFlags::DONTWAIT;
    let (length, reported) = match rustix::net::recv(&socket.descriptor, &mut datagram[..], flags) {
        Err(Errno::AGAIN) if address::is_blocking(&socket.descriptor) => return Ok(Reply::Continue),
        received => received?,
    };
    let mut rest = &datagram[..length];
    for [start, room] in message.pieces {
        let (piece, later) = rest.split_at(rest.len().min(room as usize));
        call.write(start, piece)?;
        rest = later;
    }
    if message.address != 0 {
        let Address(source) = server.into();
        call.write(message.address, &source[..source.len().min(message.address_length as usize)])?;
        call.write(length_at, &(source.len() as u32).to_ne_bytes())?;
    }
    if call.number == libc::SYS_recvmsg {
        // No control data, and no flags.
        call.write(call.args[1].wrapping_add(CONTROL_LENGTH_AT), &[0; 12])?;
    }
    Ok(Reply::Value(reported as i64))
}

/// The unspecified address of the same family as `to`, with port 0.
pub fn any_address_like(to: SocketAddr) -> SocketAddr {
    if to.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() }
}
