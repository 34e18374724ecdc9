//! Finds who is listening at a loopback port. Nothing is cached, since a port that was the tool's a moment ago may be
//! another server's.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use crate::linux::tree::ProcessFamily;

const LISTENING: &str = "0A";
/// The read buffer is kept this small because the kernel generates only the lines that are read. Listeners come first,
/// and the lines after them take a millisecond to generate.
const LINE_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Nobody,
    ProcessFamily,
    Other,
}

pub fn owner(family: &ProcessFamily, protocol: Protocol, to: SocketAddr) -> Owner {
    let ip = to.ip().to_canonical();
    let tables = if protocol == Protocol::Tcp { ["tcp", "tcp6"] } else { ["udp", "udp6"] };
    let mut owner = Owner::Nobody;
    for table in &tables[usize::from(ip.is_ipv6())..] {
        let file = match File::open(format!("/proc/net/{table}")) {
            Ok(file) => file,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && table.ends_with('6') => continue,
            Err(_) => return Owner::Other,
        };
        for line in BufReader::with_capacity(LINE_BYTES, file).lines().skip(1) {
            let Some((at, is_listening, inode)) = line.ok().as_deref().and_then(parse) else { return Owner::Other };
            if protocol == Protocol::Tcp && !is_listening {
                break;
            }
            let bound = at.ip().to_canonical();
            if at.port() != to.port() || bound != ip && !bound.is_unspecified() {
                continue;
            }
            if !family.any_tree(|tree| tree.sockets.is_own_server(inode)) {
                return Owner::Other;
            }
            // No other TCP server can listen on the very same address.
            if protocol == Protocol::Tcp && bound == ip {
                return Owner::ProcessFamily;
            }
            owner = Owner::ProcessFamily;
        }
    }
    owner
}

/// A line of `/proc/net/tcp`: its local address, whether it listens, and its inode.
fn parse(line: &str) -> Option<(SocketAddr, bool, u64)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let (ip, port) = fields.get(1)?.split_once(':')?;
    let word = |digits: &[u8]| Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes());
    let bytes = ip.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    let at = SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?);
    Some((at, *fields.get(3)? == LISTENING, fields.get(9)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_tables_are_read() {
        let rest = "00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000 0 4711 1 0 100 0 0 10 0";
        for (written, address) in [("0100007F", "127.0.0.1:8080"), ("00000000000000000000000001000000", "[::1]:8080")] {
            assert_eq!(
                super::parse(&format!("   0: {written}:1F90 {rest}")),
                Some((address.parse().unwrap(), true, 4711))
            );
        }
    }
}
