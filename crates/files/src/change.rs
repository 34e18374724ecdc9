//! What is about to change in the file system.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One change, announced before it is made so that it can be checked and what it replaces can be saved.
/// Paths are absolute, with links resolved.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// The file's content may change in place, or the file may be created.
    Write(PathBuf),
    /// The file only grows at its end, or is created.
    Append(PathBuf),
    /// A new folder, file or hard link. Whatever is there already stays as it is.
    Create(PathBuf),
    /// A file or a whole tree is removed.
    Remove(PathBuf),
    /// A file or a whole tree moves, replacing what is at `to`.
    Rename { from: PathBuf, to: PathBuf },
    /// The mode, owner or times change.
    Attributes(PathBuf),
    /// A new symbolic link. It can stand for a whole folder.
    Symlink(PathBuf),
    /// SQLite writes or removes `file`, which is `database` or one of the files that it keeps beside it.
    Database { database: PathBuf, file: PathBuf },
}

impl Change {
    /// The paths that must be writable.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let (first, second) = match self {
            Self::Write(path)
            | Self::Append(path)
            | Self::Create(path)
            | Self::Remove(path)
            | Self::Attributes(path)
            | Self::Symlink(path)
            | Self::Database { database: path, .. } => (path, None),
            Self::Rename { from, to } => (from, Some(to.as_path())),
        };
        std::iter::once(first.as_path()).chain(second)
    }

    /// Whether everything beneath the paths changes too.
    pub fn reaches_beneath(&self) -> bool {
        matches!(self, Self::Remove(_) | Self::Symlink(_) | Self::Rename { .. })
    }
}
