//! The kernel-level restrictions on a sandbox process (the "wall"), and the seccomp rules that it shares with confined
//! programs.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub mod filter;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux;
#[cfg(all(test, target_os = "linux", not(feature = "portable")))]
mod tests;

use std::io;
use std::path::PathBuf;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub use linux::{drop_privileges, landlock_version};

/// A restriction that the kernel supports could not be applied.
#[derive(Debug, thiserror::Error)]
#[error("the sandbox cannot {step}: {cause}")]
pub struct WallError {
    step: &'static str,
    cause: io::Error,
}

/// Closes `folders` to the calling process and its forks, making any that is missing. The process must still have one
/// thread. Where there are no user namespaces, this does nothing.
#[allow(unused_variables)]
pub fn hide(folders: &[PathBuf]) -> Result<(), WallError> {
    #[cfg(all(target_os = "linux", not(feature = "portable")))]
    linux::hide(folders)?;
    Ok(())
}

/// Applies the restrictions to the calling process, which must have one thread. Outside Linux this does nothing.
///
/// It keeps files, TCP, threads and JIT, but cannot start programs, reach other processes or mount. It is killed when
/// the *thread* that started it ends.
pub fn wall() -> Result<(), WallError> {
    #[cfg(all(target_os = "linux", not(feature = "portable")))]
    linux::wall()?;
    Ok(())
}
