//! Sends large messages through memory that is used again.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create, sendfile};

/// Memory that one socket's large messages pass through, again and again. A plain write has the kernel find and
/// clear new pages for each, which is several times slower where a virtual machine has not touched them before.
#[derive(Default)]
pub struct Staging(Option<File>);

impl Staging {
    /// Sends what `socket` takes of `bytes` without waiting, and returns how much that was.
    pub fn send(&mut self, socket: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
        let mut unread: libc::c_int = 0;
        // SAFETY: this request writes one `int`.
        let has_answer = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut unread) } == 0;
        // The socket holds these very pages until they are read, so writing sooner would change the last message.
        if !has_answer || unread > 0 {
            return Ok(0);
        }
        let file = match &self.0 {
            Some(file) => file,
            None => self.0.insert(memfd_create("staging", MemfdFlags::CLOEXEC)?.into()),
        };
        let length = bytes.len().min(rustix::net::sockopt::socket_send_buffer_size(socket)?);
        file.write_all_at(&bytes[..length], 0)?;
        Ok(sendfile(socket, file, Some(&mut 0), length)?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_staged_message_is_not_replaced_before_it_is_read() {
        let ((ours, mut theirs), mut staging, mut read) = (UnixStream::pair().unwrap(), Staging::default(), [0; 5]);
        assert_eq!(staging.send(ours.as_fd(), b"first").unwrap(), 5);
        assert_eq!(staging.send(ours.as_fd(), b"later").unwrap(), 0);
        theirs.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"first");
        assert_eq!(staging.send(ours.as_fd(), b"later").unwrap(), 5);
        theirs.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"later");
    }
}
