//! Connecting a program's TCP socket.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::address::{self, Address};
use super::ports::Protocol;
use super::sockets::Socket;
use super::{permit_destination, proxy};
use crate::linux::call::{Call, DONE, Outcome};
use crate::linux::tree::Tree;

pub fn connect(call: &Call, socket: Arc<Socket>, to: SocketAddr) -> Outcome {
    let mut to = address::unspecified_to_loopback(to);
    let mut relay = None;
    if proxy::is_at(to) {
        to = relay.insert(proxy::OneShotListener::open(to)?).address;
    } else {
        permit_destination(call, Protocol::Tcp, to)?;
    }
    let begun = Address::from(to).connect(&socket.descriptor);
    if let Some(listener) = relay.filter(|_| matches!(begun, Ok(()) | Err(Errno::INPROGRESS))) {
        listener.serve(call, address::local(&socket.descriptor)?);
    }
    match begun {
        Ok(()) => {
            call.tree.sockets.release(&socket);
            Ok(DONE)
        }
        Err(Errno::INPROGRESS | Errno::ALREADY) if address::is_blocking(&socket.descriptor) => {
            call.retry_in_background(move |call, pause| {
                is_connect_finished(&socket, pause).then(|| {
                    // Connecting again gives the outcome.
                    Address::from(to).connect(&socket.descriptor)?;
                    call.tree.sockets.release(&socket);
                    Ok(DONE)
                })
            })
        }
        Err(Errno::INPROGRESS) => {
            if is_connect_finished(&socket, Duration::ZERO) {
                release_if_connected(&call.tree, &socket);
            } else {
                call.tree.runtime.spawn(release_later(Arc::downgrade(&call.tree), Arc::downgrade(&socket)));
            }
            Err(Errno::INPROGRESS)
        }
        Err(errno) => Err(errno),
    }
}

fn is_connect_finished(socket: &Socket, within: Duration) -> bool {
    let timeout = Timespec::try_from(within).unwrap_or_default();
    poll(&mut [PollFd::new(&socket.descriptor, PollFlags::OUT)], Some(&timeout)) != Ok(0)
}

/// Drops our copy of a connected socket. After a failure we keep it, since the program may call `connect` again.
fn release_if_connected(tree: &Tree, socket: &Socket) {
    if rustix::net::getpeername(&socket.descriptor).is_ok() {
        tree.sockets.release(socket);
    }
}

/// Drops our copy once a non-blocking `connect` succeeds. While we hold a copy, the server would not see the program
/// close the connection.
async fn release_later(tree: Weak<Tree>, socket: Weak<Socket>) -> Option<()> {
    let copy = socket.upgrade()?.descriptor.try_clone().ok()?;
    // SAFETY: an owned descriptor stays open, and the same, for as long as the result holds it.
    let watched = unsafe { AsyncFd::register_with_interest(copy, Interest::WRITABLE) }.ok()?;
    while tokio::time::timeout(crate::linux::limits::INTERVAL, watched.writable()).await.is_err() {
        socket.upgrade()?;
    }
    release_if_connected(&*tree.upgrade()?, &*socket.upgrade()?);
    Some(())
}
