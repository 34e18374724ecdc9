//! The socket flags that differ between systems.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

#[cfg(target_os = "linux")]
mod linux {
    use rustix::net::{RecvFlags, SendFlags};

    pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
    pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;

    pub fn adopt(_: &std::os::fd::OwnedFd) -> rustix::io::Result<()> {
        Ok(())
    }
}

// Compiled for tests too, so that it keeps compiling.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code))]
mod portable {
    use rustix::net::{RecvFlags, SendFlags};

    /// A Rust program ignores `SIGPIPE` from its start.
    pub const SEND_FLAGS: SendFlags = SendFlags::empty();
    pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

    /// Keeps a received descriptor from child programs.
    pub fn adopt(descriptor: &std::os::fd::OwnedFd) -> rustix::io::Result<()> {
        rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)
    }
}
