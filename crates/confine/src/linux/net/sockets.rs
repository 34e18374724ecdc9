//! The host's copies of a tree's sockets.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::unix::BoundName;
use crate::linux::call::Call;
use crate::linux::tree::Tree;

/// The most sockets that we keep copies of for one tree. Each takes one of the host's descriptors.
const MAX_SOCKETS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tcp,
    Udp,
    Unix,
    Netlink,
}

/// The host's copy of one of a program's sockets.
pub struct Socket {
    pub descriptor: OwnedFd,
    pub kind: Kind,
    /// The name server that a UDP socket is connected to, or last wrote to.
    pub name_server: Mutex<Option<SocketAddr>>,
    /// Whether the program bound it to a specific port, and not to port 0.
    pub chose_port: AtomicBool,
    /// The backlog of a `listen` that is postponed until the first `accept`.
    pub postponed_backlog: Mutex<Option<i32>>,
    pub inode: u64,
    /// The link in `/proc/PID/fd` at which the program was last seen to have this socket.
    link: Mutex<String>,
}

#[derive(Default)]
pub struct Sockets {
    /// By inode.
    held: Mutex<HashMap<u64, Arc<Socket>>>,
    /// The inodes of the listening sockets.
    servers: Mutex<HashSet<u64>>,
    pub(super) unix_names: Mutex<Vec<BoundName>>,
}

impl Sockets {
    pub(super) fn hold(&self, call: &Call, descriptor: OwnedFd, kind: Kind, number: i32) -> Result<(), Errno> {
        if self.held.lock().len() >= MAX_SOCKETS {
            self.release_closed(&call.tree);
        }
        let (inode, mut held) = (rustix::fs::fstat(&descriptor)?.st_ino, self.held.lock());
        if held.len() >= MAX_SOCKETS {
            return Err(Errno::NFILE);
        }
        let link = Mutex::new(format!("/proc/{}/fd/{number}", call.task.process));
        let (name_server, chose_port, postponed_backlog) = Default::default();
        held.insert(
            inode,
            Arc::new(Socket { descriptor, kind, name_server, chose_port, postponed_backlog, inode, link }),
        );
        Ok(())
    }

    /// The socket in a call's first argument. `None` if it is connected or listens already.
    pub(super) fn find(&self, call: &Call) -> Result<Option<Arc<Socket>>, Errno> {
        let inode = inode(call)?;
        Ok(self.held.lock().get(&inode).cloned())
    }

    pub(super) fn release(&self, socket: &Socket) {
        self.held.lock().remove(&socket.inode);
    }

    pub(super) fn release_as_server(&self, socket: &Socket) {
        self.servers.lock().insert(socket.inode);
        self.release(socket);
    }

    /// Whether this socket is the tree's, and may receive from anyone.
    pub(super) fn is_own_server(&self, inode: u64) -> bool {
        self.servers.lock().contains(&inode) || self.held.lock().contains_key(&inode)
    }

    /// Drops our copies of the sockets that no process of the tree has open any more. The supervisor does not see
    /// `close`.
    pub fn release_closed(&self, tree: &Tree) {
        let mut missing: Vec<_> = self.held.lock().values().cloned().collect();
        missing.retain(|socket| inode_at(&socket.link.lock()) != Ok(socket.inode));
        if missing.is_empty() {
            return;
        }
        // A missing socket may have been duplicated, or be open only in a child.
        let elsewhere = locate_all(tree);
        for socket in missing {
            match elsewhere.get(&socket.inode) {
                Some(link) => socket.link.lock().clone_from(link),
                None => self.release(&socket),
            }
        }
    }

    pub fn close_all(&self) {
        self.held.lock().clear();
        self.unix_names.lock().clear();
    }
}

/// A link in `/proc` for each socket that the tree has open, by inode.
pub fn locate_all(tree: &Tree) -> HashMap<u64, String> {
    let entries = tree.processes().into_iter().filter_map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).ok());
    let links = entries.flatten().filter_map(|entry| entry.ok()?.path().into_os_string().into_string().ok());
    links.filter_map(|link| Some((inode_at(&link).ok()?, link))).collect()
}

/// The inode of the socket in a call's first argument.
pub fn inode(call: &Call) -> Result<u64, Errno> {
    inode_at(&format!("/proc/{}/fd/{}", call.thread, call.int(0)))
}

fn inode_at(link: &str) -> Result<u64, Errno> {
    let status = rustix::fs::stat(link).map_err(|_| Errno::BADF)?;
    if FileType::from_raw_mode(status.st_mode).is_socket() { Ok(status.st_ino) } else { Err(Errno::NOTSOCK) }
}
