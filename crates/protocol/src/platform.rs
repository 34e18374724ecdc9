//! The socket flags that differ between systems.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::*;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
pub use portable::*;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux {
    use rustix::net::{RecvFlags, SendFlags};

    pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
    pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;

    /// Does nothing, because `CMSG_CLOEXEC` has already set close-on-exec.
    pub fn adopt(_: &std::os::fd::OwnedFd) -> rustix::io::Result<()> {
        Ok(())
    }
}

#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
mod portable {
    use rustix::net::{RecvFlags, SendFlags};

    /// No `NOSIGNAL` is needed, because Rust programs ignore `SIGPIPE` by default.
    pub const SEND_FLAGS: SendFlags = SendFlags::empty();
    pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

    /// Sets close-on-exec on a received descriptor, so that child programs do not inherit it.
    pub fn adopt(descriptor: &std::os::fd::OwnedFd) -> rustix::io::Result<()> {
        rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)
    }
}
