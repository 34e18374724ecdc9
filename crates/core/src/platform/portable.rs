//! The platform calls for any other Unix.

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
