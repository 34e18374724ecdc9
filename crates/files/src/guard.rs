//! The checks that a caller puts in front of file operations.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Change;

/// A use of a path that changes nothing.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum PathAccess {
    /// Reads metadata: what a listing of the parent folder would tell.
    Inspect,
    Read,
    /// Needs the right to write. Any write that follows is a [`Change`].
    Write,
}

/// Allows or refuses what is about to be done to resolved paths.
pub trait Guard {
    fn path_access(&self, path_access: PathAccess, path: &Path) -> io::Result<()>;

    fn change(&self, change: Change) -> io::Result<()>;

    /// Checks a removal. A non-recursive removal of a folder with entries fails here without being announced, or undo
    /// would save the whole folder for nothing.
    fn removal(&self, path: &Path, recursive: bool) -> io::Result<()> {
        let is_folder = || path.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !recursive && is_folder() && path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            self.path_access(PathAccess::Write, path)?;
            return Err(rustix::io::Errno::NOTEMPTY.into());
        }
        self.change(Change::Remove(path.into()))
    }
}
