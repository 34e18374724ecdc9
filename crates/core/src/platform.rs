//! Code that differs between operating systems. Every Unix except Linux uses `portable`.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::*;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
pub use portable::*;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::os::unix::fs::FileExt;
    use std::path::PathBuf;

    use rustix::fs::{MemfdFlags, memfd_create, sendfile};
    use rustix::process::{Signal, set_parent_process_death_signal};
    use tokio::process::Command;

    pub const CAN_FORK_SANDBOXES: bool = true;

    /// This path still works after an upgrade has replaced the file, and a sandbox must be the same build as its host.
    pub fn own_executable() -> PathBuf {
        "/proc/self/exe".into()
    }

    /// Has the kernel kill `command` if the host is killed.
    pub fn end_with_host(command: &mut Command) {
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    }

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
}

#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
mod portable {
    use std::path::PathBuf;

    use tokio::process::Command;

    /// The system libraries of macOS do not work in a fork.
    pub const CAN_FORK_SANDBOXES: bool = false;

    pub fn own_executable() -> PathBuf {
        std::env::current_exe().unwrap_or_default()
    }

    pub fn end_with_host(_: &mut Command) {}

    /// Takes nothing, so every message is written plainly.
    #[derive(Default)]
    pub struct Staging(());

    impl Staging {
        pub fn send(&mut self, _: std::os::fd::BorrowedFd, _: &[u8]) -> std::io::Result<usize> {
            Ok(0)
        }
    }
}
