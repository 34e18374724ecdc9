//! The host's end of a socket to a sandbox.
//!
//! Tokio's own stream always listens for room to write, so each read by the sandbox would wake the host for nothing.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use toolhost_protocol::SEND_FLAGS;

/// Lets a large argument or result cross in a few writes.
const BUFFER_BYTES: usize = 2 << 20;

pub struct Socket(AsyncFd<UnixStream>);

impl Socket {
    /// The host's end and the sandbox's end of a new socket.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        for socket in [&ours, &theirs] {
            rustix::net::sockopt::set_socket_send_buffer_size(socket, BUFFER_BYTES)?;
        }
        ours.set_nonblocking(true)?;
        Ok((Self(register(ours, Interest::READABLE)?), theirs.into()))
    }

    /// Reads into the spare capacity of `buffer`. Zero means that the sandbox has gone.
    pub async fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let room = buffer.capacity() - buffer.len();
        loop {
            let mut ready = poll_fn(|context| self.0.poll_read_ready(context)).await?;
            let read = |socket: &AsyncFd<_>| Ok(rustix::io::read(socket, rustix::buffer::spare_capacity(buffer))?);
            let Ok(count) = ready.try_io(read) else { continue };
            // A short read has emptied the socket, so no second one needs to find that out.
            if count.as_ref().is_ok_and(|count| *count < room) {
                ready.clear_ready();
            }
            return count;
        }
    }

    /// Calls `receive` whenever there may be something to read, until it does not block.
    pub async fn read_with<T>(&self, receive: impl FnMut(&UnixStream) -> io::Result<T>) -> io::Result<T> {
        self.0.async_io(Interest::READABLE, receive).await
    }

    /// Succeeds if the sandbox has gone, since it is the reader that reports that, after the sandbox's last frames.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::net::send(self, bytes, SEND_FLAGS) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::AGAIN) => self.wait_for_room().await?,
                Err(Errno::PIPE | Errno::CONNRESET) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn wait_for_room(&self) -> io::Result<()> {
        register(self.0.get_ref().try_clone()?, Interest::WRITABLE)?.writable().await.map(drop)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn register(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: the result owns the socket, and nothing replaces it.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}
