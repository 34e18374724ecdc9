//! One sandbox's process: two sockets, a pipe for whatever it prints, and a way to end it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::net::RecvFlags;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::Child;
use toolhost_protocol::LaunchOptions;

use super::socket::Socket;

/// A sandbox process, booted or still booting, that has not been assigned a unit yet. Dropping it kills the process.
pub struct Process {
    pub options: LaunchOptions,
    pub main: Socket,
    pub blocking: Socket,
    pub printed: pipe::Receiver,
    pub handle: ProcessHandle,
}

/// The means to kill a sandbox process and get its exit status.
pub enum ProcessHandle {
    Child(Child),
    /// The template kills the forked sandbox when this socket closes, and then writes its exit status there.
    Fork(UnixStream),
}

impl Process {
    /// `start` is given the sandbox's ends: the main socket, the blocking one and the pipe.
    pub fn new(
        options: LaunchOptions,
        start: impl FnOnce([OwnedFd; 3]) -> io::Result<ProcessHandle>,
    ) -> io::Result<Self> {
        let ((main, their_main), (blocking, their_blocking)) = (Socket::pair()?, Socket::pair()?);
        let (printed, their_printed) = io::pipe()?;
        let handle = start([their_main, their_blocking, their_printed.into()])?;
        Ok(Self { options, main, blocking, printed: pipe::Receiver::from_owned_fd(printed.into())?, handle })
    }

    /// Whether a spare has exited. A spare sends nothing until it is used, so a readable socket means that it has.
    pub fn has_ended(&self) -> bool {
        let peeked = rustix::net::recv(&self.main, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        peeked != Err(rustix::io::Errno::AGAIN)
    }
}

impl ProcessHandle {
    /// Kills the process, unless it has ended by itself.
    pub async fn end(self) -> io::Result<ExitStatus> {
        match self {
            Self::Child(mut child) => {
                child.start_kill().ok();
                child.wait().await
            }
            Self::Fork(lifeline) => {
                lifeline.set_nonblocking(true)?;
                let mut lifeline = tokio::net::UnixStream::from_std(lifeline)?;
                lifeline.shutdown().await?;
                Ok(ExitStatus::from_raw(lifeline.read_i32_le().await?))
            }
        }
    }
}
