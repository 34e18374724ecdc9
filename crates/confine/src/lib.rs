//! Starts the programs that tools run, and supervises them.
//!
//! A confined program sees the real machine. When it makes a system call that opens or changes a file, or reaches an
//! address or another process, the call blocks while the host asks a [`Gate`] and then performs the call for it.
//!
//! Invariant: a program never runs with less confinement than was asked for. Where the kernel cannot confine,
//! [`spawn_confined`] fails.

mod child;
mod command;
mod find;
mod gate;
#[cfg(all(target_os = "linux", not(feature = "portable"), target_arch = "x86_64"))]
mod linux;
#[cfg(not(all(target_os = "linux", not(feature = "portable"), target_arch = "x86_64")))]
mod portable;
#[cfg(all(test, target_os = "linux", not(feature = "portable"), target_arch = "x86_64"))]
mod tests;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use child::{Child, Exit, Signaller};
use command::Command;
pub use command::Invocation;
pub use find::{Finder, Program};
pub use gate::{Exec, Forbidden, Gate, Notice, Refusal, Rights};
#[cfg(all(target_os = "linux", not(feature = "portable"), target_arch = "x86_64"))]
use linux as platform;
pub use platform::ProcessFamily;
#[cfg(not(all(target_os = "linux", not(feature = "portable"), target_arch = "x86_64")))]
use portable as platform;

/// The restrictions on a confined program and on all that it starts.
pub struct Confinement {
    pub gate: Arc<dyn Gate>,
    pub family: Arc<ProcessFamily>,
    pub limits: Limits,
}

/// Limits on a program and its descendants together. Exceeding one kills them all.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_mb: u64,
    /// Threads count too.
    pub processes: usize,
}

/// Starts `file` under supervision. `stdio` become its descriptors, from 0 up.
pub async fn spawn_confined(
    file: PathBuf,
    invocation: Invocation,
    stdio: Vec<OwnedFd>,
    confinement: Confinement,
) -> io::Result<Child> {
    platform::spawn_confined(Command::confined(file, invocation), stdio, confinement).await
}

/// Starts `file` with all of the user's access, less the variables that would have it load the tool's code.
pub async fn spawn_unconfined(file: PathBuf, invocation: Invocation, stdio: Vec<OwnedFd>) -> io::Result<Child> {
    platform::spawn_unconfined(Command::unconfined(file, invocation), stdio).await
}

/// Starts a program that the user configured, exactly as given and with the user's own rights. Like any other program,
/// it ends with the host.
pub async fn spawn_trusted(invocation: Invocation, stdio: [OwnedFd; 3]) -> io::Result<Child> {
    let file = Finder::from_env(Vec::new()).find(&invocation)?.file;
    platform::spawn_unconfined(Command::exact(file, invocation), stdio.into()).await
}

/// Why programs cannot be confined on this machine.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("confinement needs Linux on x86-64")]
    Platform,
    #[error("confinement needs Linux 5.19 or later, with seccomp")]
    Seccomp,
    #[error("the kernel's Landlock is missing or switched off")]
    Landlock,
    #[error("something else already supervises this process, such as another toolhost or WSL's mirrored networking")]
    Supervised,
    #[error("ptrace is forbidden here, or a debugger or another toolhost already uses it")]
    Ptrace,
}

/// Why programs cannot be confined here, if they cannot. The first call finds out by trying. A transient failure, such
/// as a lack of memory, gives `None` and is not cached.
pub fn obstacle() -> Option<Obstacle> {
    static FOUND: OnceLock<Option<Obstacle>> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return *found;
    }
    let found = platform::probe().ok()?;
    *FOUND.get_or_init(|| found)
}
