//! Kernel confinement: a wall around each sandbox process, and a private view of the machine for each program that a
//! tool starts.
//!
//! Invariant: a program never runs with less confinement than its grant says. Where the kernel cannot confine,
//! [`spawn`] refuses whatever was not granted full access.

mod child;
mod command;
mod diagnose;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod plan;
mod portable;
mod profile;
mod shell;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use child::{Child, Exit, Launch, Signaller, spawn, spawn_trusted};
pub use diagnose::likely_blocked;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use linux as platform;
pub use plan::{Invocation, Plan, plan};
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
use portable as platform;
pub use profile::profile_summary;
pub use shell::programs_in;

/// A part of the wall that the kernel offers could not be raised.
#[derive(Debug, thiserror::Error)]
#[error("the sandbox cannot {step}: {cause}")]
pub struct WallError {
    step: &'static str,
    cause: io::Error,
}

/// Walls in the calling process, which must still have one thread.
///
/// It keeps files, TCP, threads and JIT, but cannot start programs, reach other processes, mount, or open the folders
/// in `hidden`, which are made if missing. It is killed when the *thread* that started it ends. `hidden` needs user
/// namespaces, and outside Linux there is no wall.
pub fn wall(hidden: &[PathBuf]) -> Result<(), WallError> {
    platform::wall(hidden)
}

/// Whether programs can be confined here. Where they cannot, a program grant means full access.
pub fn can_confine() -> bool {
    why_unconfined().is_none()
}

/// What stops programs from being confined here. The first call finds out by trying.
pub fn why_unconfined() -> Option<&'static str> {
    static OBSTACLE: OnceLock<Option<String>> = OnceLock::new();
    OBSTACLE.get_or_init(|| platform::probe().err().map(|error| error.to_string())).as_deref()
}
