//! The files that SQLite keeps beside a database.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SUFFIXES: [&str; 3] = ["-journal", "-wal", "-shm"];

/// The rollback journal, the write-ahead log and that log's shared index.
pub fn sqlite_companions(database: &Path) -> [PathBuf; 3] {
    SUFFIXES.map(|suffix| [database.as_os_str(), suffix.as_ref()].join(OsStr::new("")).into())
}

/// The database that `path` would belong to, if it is named like one of the [`sqlite_companions`].
pub fn sqlite_database_of(path: &Path) -> Option<&Path> {
    let name = SUFFIXES.iter().find_map(|suffix| path.as_os_str().as_bytes().strip_suffix(suffix.as_bytes()))?;
    Some(Path::new(OsStr::from_bytes(name)))
}
