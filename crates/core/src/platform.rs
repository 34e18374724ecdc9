//! Code that differs between operating systems. Every Unix except Linux uses `portable`.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::*;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
pub use portable::*;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux {
    use std::path::PathBuf;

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
}
