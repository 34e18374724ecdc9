//! Tuning of pipes and sockets that only Linux offers. Elsewhere it does nothing.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::AsFd;

    const MAX_STALL_MS: u32 = 30_000;

    /// Enlarges a pipe, so that a large message crosses it at once instead of 64 KB at a time. Failure is harmless.
    pub fn widen_pipe(pipe: impl AsFd) {
        rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).ok();
    }

    /// Has the kernel close a connection whose client stops reading, since unread replies hold up other clients' calls.
    pub fn close_when_stalled(connection: impl AsFd) {
        rustix::net::sockopt::set_tcp_user_timeout(connection, MAX_STALL_MS).ok();
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::os::fd::AsFd;

    pub fn widen_pipe(_: impl AsFd) {}

    pub fn close_when_stalled(_: impl AsFd) {}
}
