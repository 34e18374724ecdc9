//! File access that a symlink cannot redirect, shared by the sandbox and the host.
//!
//! Invariant: a path is resolved, then checked, then used without following any link again. A link swapped in after
//! the check makes the operation fail instead of landing somewhere else.
//!
//! Nothing here decides what is allowed: callers pass a [`Guard`].

mod cache;
mod change;
mod fingerprint;
mod guard;
mod pinned;
mod platform;
mod sqlite;
mod tree;
mod vault;

pub use cache::{read_cached, sweep_cache, write_cached};
pub use change::Change;
pub use fingerprint::{Fingerprint, Observation, content_hash};
pub use guard::{Guard, PathAccess};
pub use pinned::{Follow, Pinned, ends_in_dots, metadata_resolved, open_resolved, read_whole, resolve};
pub use platform::path_of;
pub use sqlite::{sqlite_companions, sqlite_database_of};
pub use toolhost_policy::Draft;
pub use tree::guarded_paths_beneath;
pub use vault::{Vault, VaultEntry, VaultError, VaultOp, VaultReply, VaultStat};
