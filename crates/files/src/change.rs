//! What is about to change in the file system.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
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
    /// A new symbolic link. It can point to a folder, so it affects the paths beneath it too.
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

    /// The error that the change would fail with whatever is granted, and the path whose existence that error reveals.
    /// Such a change needs no prompt.
    pub fn certain_failure(&self) -> Option<(&Path, io::Error)> {
        match self {
            Self::Remove(path) | Self::Attributes(path) | Self::Rename { from: path, .. } => {
                let is_missing =
                    |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
                Some((path, path.symlink_metadata().err().filter(is_missing)?))
            }
            Self::Create(path) | Self::Symlink(path) => {
                path.symlink_metadata().ok().map(|_| (&**path, Errno::EXIST.into()))
            }
            Self::Write(_) | Self::Append(_) | Self::Database { .. } => None,
        }
    }

    /// Whether everything beneath the paths changes too.
    pub fn is_recursive(&self) -> bool {
        matches!(self, Self::Remove(_) | Self::Symlink(_) | Self::Rename { .. })
    }
}
