//! File access that a symlink cannot redirect, shared by the sandbox and the host.
//!
//! Invariant: a path is resolved, then checked, then used without following any link again. A link swapped in after
//! the check makes the operation fail instead of landing somewhere else.
//!
//! Nothing here decides what is allowed: callers pass a [`Guard`].

mod cache;
mod change;
mod fingerprint;
mod pinned;
mod platform;
mod sqlite;
mod tree;
mod vault;

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use cache::{read_cached, sweep_cache, write_cached};
pub use change::Change;
pub use fingerprint::{Fingerprint, Observation, content_hash};
pub use pinned::{Follow, Pinned, metadata_resolved, open_resolved, read_whole, resolve};
pub use platform::path_of;
pub use sqlite::{sqlite_companions, sqlite_database_of};
pub use toolhost_policy::Draft;
pub use tree::check_names_beneath;
pub use vault::{Vault, VaultEntry, VaultError, VaultOp, VaultReply, VaultStat};

/// What an operation is about to do to a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Touch {
    /// Learns what a listing of the parent folder would tell.
    Inspect,
    Read,
    Write,
    /// Removes, moves or replaces the path and everything beneath it.
    Replace,
}

/// Allows or refuses a touch of a resolved path.
pub type Guard<'a> = &'a mut dyn FnMut(Touch, &Path) -> io::Result<()>;
