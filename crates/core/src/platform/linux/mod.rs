//! The platform calls for Linux.

mod staging;

use std::path::PathBuf;

use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::process::Command;

pub use self::staging::Staging;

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
