//! Non-blocking standard input and output. Only a stream that is not a pipe or a socket uses tokio's blocking threads.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Restores the streams' flags when dropped, for whichever program shares or inherits them.
pub struct Restore([OFlags; 2]);

pub fn open() -> io::Result<(Input, Output, Restore)> {
    let (stdin, stdout) = (rustix::stdio::stdin(), rustix::stdio::stdout());
    let restore = Restore([rustix::fs::fcntl_getfl(stdin)?, rustix::fs::fcntl_getfl(stdout)?]);
    // Node gives its children sockets, and most other parents give pipes.
    let input: Input = match kind(stdin)? {
        FileType::Fifo => Box::new(pipe::Receiver::from_owned_fd(stdin.try_clone_to_owned()?)?),
        FileType::Socket => Box::new(socket(stdin.try_clone_to_owned()?)?),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Output = match kind(stdout)? {
        FileType::Fifo => Box::new(pipe::Sender::from_owned_fd(stdout.try_clone_to_owned()?)?),
        FileType::Socket => Box::new(socket(stdout.try_clone_to_owned()?)?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, restore))
}

fn kind(stream: BorrowedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode))
}

fn socket(descriptor: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(descriptor);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

impl Drop for Restore {
    fn drop(&mut self) {
        for (stream, flags) in [rustix::stdio::stdin(), rustix::stdio::stdout()].into_iter().zip(self.0) {
            rustix::fs::fcntl_setfl(stream, flags).ok();
        }
    }
}
