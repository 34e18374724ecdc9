//! Undo for tool calls. A [`Journal`] saves what a call is about to replace, and the [`Store`] shows or reverts it.
//!
//! A call's record holds two states for each path that it announced: before its first change, and at its end. An undo
//! is a record like any other, so it can be undone too.
//!
//! Invariant: a state is in the record's file before the change goes ahead, so killing the host loses nothing.
//!
//! Invariant: an undo saves all that it replaces, and follows no link.
//!
//! Nothing here decides what is allowed, or knows what a secret is.

mod caches;
mod changes;
mod conflicts;
mod diff;
mod error;
mod git;
mod journal;
mod node;
mod pack;
mod record;
mod recorder;
mod restore;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;
mod undo;

use std::time::Duration;

pub use changes::{ChangeKind, Changes, FileChange, NotCovered, Reason};
pub use diff::{Diff, DiffBody, FileDiff, Redactor};
pub use error::{SaveError, UndoError};
pub use journal::Journal;
pub use store::Store;
pub use undo::Undone;

/// A larger file is not saved. Appending to it and moving it can still be undone.
pub const MAX_FILE_BYTES: u64 = 100 << 20;
/// What a call replaces beyond this is not saved.
pub const MAX_CALL_BYTES: u64 = 500 << 20;
/// The oldest records are dropped to keep the store within this.
pub const MAX_STORE_BYTES: u64 = 2 << 30;
/// Older records are dropped.
pub const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);
