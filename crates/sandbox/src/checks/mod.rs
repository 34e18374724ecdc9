//! The permission checks that Deno's own ops go through.
//!
//! Deno's permission container is told to allow all files and variables, because it compares paths before resolving
//! links. Files are checked in [`CheckedFs`] and in SQLite's `open` instead, and `ops::middleware` switches off the few
//! ops that reach the disk by another way.

#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "the checks come first here")]

mod access;
mod checked;
mod file_system;
mod folders;
mod network;
mod parser;
mod recording;
mod sqlite;
mod writable;

pub use access::{check_access, check_module_read, null_device, open_folder_if_free, open_if_free, read_settings};
pub use checked::HostGuard;
pub use file_system::CheckedFs;
pub use network::{SystemCertificates, deno_permissions, forget_network_answers, op_resolve_host};
pub use writable::forget_announcements;

/// Installs the process-wide hooks: Deno's permission prompter and SQLite's system calls.
pub fn install() {
    network::install();
    sqlite::install();
}
