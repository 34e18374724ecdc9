//! Socket addresses as programs pass them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;

use crate::linux::call::Call;
use crate::linux::checked;

/// Our copy of a `sockaddr`.
#[derive(Clone)]
pub struct Address(pub Vec<u8>);

impl Address {
    pub fn read(call: &Call, pointer: u64, length: i32) -> Result<Self, Errno> {
        if !(2..=size_of::<libc::sockaddr_storage>() as i32).contains(&length) {
            return Err(Errno::INVAL);
        }
        call.bytes(pointer, length as usize).map(Self)
    }

    fn family(&self) -> i32 {
        u16::from_ne_bytes([self.0[0], self.0[1]]).into()
    }

    pub fn internet(&self) -> Option<SocketAddr> {
        let port = u16::from_be_bytes(*self.0[2..].first_chunk()?);
        match self.family() {
            libc::AF_INET => Some((*self.0[4..].first_chunk::<4>()?, port).into()),
            libc::AF_INET6 => {
                let (ip, rest) = self.0.get(8..)?.split_first_chunk::<16>()?;
                let scope = rest.first_chunk().map_or(0, |scope| u32::from_ne_bytes(*scope));
                Some(SocketAddrV6::new((*ip).into(), port, 0, scope).into())
            }
            _ => None,
        }
    }

    /// A Unix socket's path, or its abstract name with the leading NUL.
    pub fn unix_name(&self) -> Result<&[u8], Errno> {
        match &self.0[2..] {
            _ if self.family() != libc::AF_UNIX => Err(Errno::INVAL),
            name @ [0, ..] => Ok(name),
            path => Ok(path.split(|byte| *byte == 0).next().unwrap_or_default()),
        }
    }

    pub fn unix(name: &[u8]) -> Self {
        Self([&(libc::AF_UNIX as u16).to_ne_bytes(), name].concat())
    }

    pub fn bind(&self, socket: &OwnedFd) -> Result<(), Errno> {
        // SAFETY: the pointer and length describe our bytes.
        checked(unsafe { libc::bind(socket.as_raw_fd(), self.0.as_ptr().cast(), self.0.len() as u32) }).map(drop)
    }

    /// Never blocks, whatever the socket's mode.
    pub fn connect(&self, socket: &OwnedFd) -> Result<(), Errno> {
        let was_blocking = is_blocking(socket);
        rustix::io::ioctl_fionbio(socket, true)?;
        // SAFETY: the pointer and length describe our bytes.
        let result = checked(unsafe { libc::connect(socket.as_raw_fd(), self.0.as_ptr().cast(), self.0.len() as u32) });
        rustix::io::ioctl_fionbio(socket, !was_blocking).and(result).map(drop)
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let head = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
        Self(match address {
            SocketAddr::V4(v4) => [&head(libc::AF_INET)[..], &v4.ip().octets(), &[0; 8]].concat(),
            SocketAddr::V6(v6) => {
                [&head(libc::AF_INET6)[..], &[0; 4], &v6.ip().octets(), &v6.scope_id().to_ne_bytes()].concat()
            }
        })
    }
}

pub fn is_blocking(socket: &OwnedFd) -> bool {
    rustix::fs::fcntl_getfl(socket).is_ok_and(|flags| !flags.contains(rustix::fs::OFlags::NONBLOCK))
}

/// The address that an internet socket is bound to.
pub fn local(socket: &OwnedFd) -> Result<SocketAddr, Errno> {
    rustix::net::getsockname(socket)?.try_into()
}

pub fn is_local(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Replaces the unspecified address with loopback, which is what it means as a destination, so that it is checked as
/// loopback.
pub fn unspecified_to_loopback(mut address: SocketAddr) -> SocketAddr {
    match (address.ip(), address.ip().to_canonical()) {
        (_, ip) if !ip.is_unspecified() => {}
        (IpAddr::V4(_), _) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        (_, IpAddr::V4(_)) => address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
        _ => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_survive_their_wire_form_and_short_ones_are_none() {
        for text in ["192.0.2.1:80", "[2001:db8::1]:443", "[fe80::1%3]:1"] {
            let address: SocketAddr = text.parse().unwrap();
            let Address(bytes) = address.into();
            assert_eq!(Address(bytes.clone()).internet(), Some(address));
            assert!((2..8).all(|length| Address(bytes[..length].to_vec()).internet().is_none()));
        }
    }

    #[test]
    fn any_address_is_loopback() {
        for text in ["0.0.0.0:1", "[::]:1", "[::ffff:0.0.0.0]:1"] {
            assert!(is_local(unspecified_to_loopback(text.parse().unwrap())), "{text}");
        }
    }
}
