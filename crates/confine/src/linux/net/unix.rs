//! Unix sockets. A program reaches only those that the tool's own programs bound.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::address::{self, Address};
use super::sockets::{self, Socket};
use crate::Forbidden;
use crate::linux::call::{Call, DONE, Outcome};
use crate::linux::files::{self, PathArg};
use crate::linux::procfs;
use crate::linux::tree::Tree;

const MAX_PATH_BYTES: usize = 107;

/// A Unix socket address that one of the tool's programs has bound.
pub enum BoundName {
    /// The socket's file. While we hold it, no other file can get its inode.
    File(OwnedFd),
    /// An abstract name, with its socket's inode. Anyone can bind the name again once that socket is closed.
    Abstract(Vec<u8>, u64),
}

/// The socket type to use in place of `style`. A datagram socket could write to any address, with a `sendmsg` that the
/// supervisor never sees. `SOCK_SEQPACKET` also keeps message boundaries, but writes only to its peer.
pub fn connection_oriented(style: i32) -> i32 {
    if style == libc::SOCK_STREAM { style } else { libc::SOCK_SEQPACKET }
}

pub fn bind(call: &Call, socket: &Socket, address: &Address) -> Outcome {
    let own = match address.unix_name()? {
        name @ ([] | [0, ..]) => {
            address.bind(&socket.descriptor)?;
            BoundName::Abstract(name.to_vec(), socket.inode)
        }
        path => {
            let resolved = PathArg::new(libc::AT_FDCWD, path.to_vec()).entry(call)?;
            let announced = files::permit_new_entry(call, &resolved, toolhost_files::Change::Create);
            announced.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
            let ((folder, name), whole) = (resolved.pin_folder()?, resolved.path.as_os_str().as_bytes());
            let short = [procfs::path_to(&folder).as_bytes(), b"/", name.as_bytes()].concat();
            // Bind to the full path if it fits, because programs read this name back and pass it to their clients.
            Address::unix(if whole.len() <= MAX_PATH_BYTES { whole } else { &short }).bind(&socket.descriptor)?;
            BoundName::File(resolved.pin()?)
        }
    };
    let mut names = call.tree.sockets.unix_names.lock();
    names.retain(|name| !matches!(name, BoundName::File(file) if fstat(file).is_ok_and(|status| status.st_nlink == 0)));
    names.push(own);
    Ok(DONE)
}

pub fn connect(call: &Call, socket: Arc<Socket>, address: &Address) -> Outcome {
    let (to, file) = match address.unix_name()? {
        name @ [0, rest @ ..] => {
            if !call.tree.family.any_tree(|tree| has_abstract(tree, name)) {
                return Err(refuse(call, address, &[b"@", rest].concat()));
            }
            (address.clone(), None)
        }
        path => {
            let resolved = PathArg::new(libc::AT_FDCWD, path.to_vec()).target(call, 0)?;
            let file = resolved.pin()?;
            let to = Address::unix(procfs::path_to(&file).as_bytes());
            if !call.tree.family.any_tree(|tree| has_file(tree, &file)) {
                return Err(refuse(call, &to, resolved.path.as_os_str().as_bytes()));
            }
            (to, Some(file))
        }
    };
    call.retry_in_background(move |call, pause| {
        // Keeps the descriptor open, since `to` is its path in `/proc`.
        let _file = &file;
        std::thread::sleep(pause);
        match to.connect(&socket.descriptor) {
            // The server's queue is full.
            Err(Errno::AGAIN) if address::is_blocking(&socket.descriptor) => None,
            outcome => Some(outcome.inspect(|()| call.tree.sockets.release(&socket)).map(|()| DONE)),
        }
    })
}

/// The error for connecting to a socket that is not the tool's. If no server is bound there, it is `ECONNREFUSED` as
/// from the kernel, so that a program goes on to replace a stale socket.
fn refuse(call: &Call, to: &Address, shown: &[u8]) -> Errno {
    // Connecting a datagram socket sends nothing, and a stream server never hears of it.
    let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
    let is_dead = match shown {
        // The kernel keeps abstract names apart by kind of socket, so the probe would miss them.
        [b'@', ..] => {
            std::fs::read("/proc/net/unix").is_ok_and(|table| !table.windows(shown.len()).any(|at| at == shown))
        }
        _ => probe.and_then(|probe| to.connect(&probe)) == Err(Errno::CONNREFUSED),
    };
    if is_dead { Errno::CONNREFUSED } else { call.refuse(Forbidden::UnixSocket(OsStr::from_bytes(shown).into())) }
}

fn has_file(tree: &Tree, file: &OwnedFd) -> bool {
    let identity = |file| fstat(file).map(|status| (status.st_dev, status.st_ino)).ok();
    let wanted = identity(file);
    let names = tree.sockets.unix_names.lock();
    wanted.is_some() && names.iter().any(|name| matches!(name, BoundName::File(own) if identity(own) == wanted))
}

fn has_abstract(tree: &Tree, wanted: &[u8]) -> bool {
    let is_open = |inode| sockets::locate_all(tree).contains_key(inode);
    let names = tree.sockets.unix_names.lock();
    names.iter().any(|name| matches!(name, BoundName::Abstract(own, inode) if own == wanted && is_open(inode)))
}
