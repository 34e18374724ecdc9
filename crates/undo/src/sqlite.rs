//! Relates the files of a SQLite database, which must be restored together.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The write-ahead log of a database, or the database of such a log.
pub fn partner_of(path: &OsStr) -> OsString {
    match path.as_bytes().strip_suffix(b"-wal") {
        Some(database) => OsStr::from_bytes(database).into(),
        None => [path, "-wal".as_ref()].into_iter().collect(),
    }
}

/// Whether `path` is named like the index of a write-ahead log, which mere readers change.
pub fn is_shared_memory(path: &OsStr) -> bool {
    path.as_bytes().ends_with(b"-shm")
}
