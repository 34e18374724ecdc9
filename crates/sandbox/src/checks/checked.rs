//! A path that has passed its check. It is the only way to a descriptor, so an unchecked effect does not compile.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use deno_runtime::deno_permissions::CheckedPath;
use rustix::fs::OFlags;
use toolhost_files::{
    Change, Follow, Guard, Observation, PathAccess, Pinned, metadata_resolved, open_resolved, resolve,
};

use super::access::{check_access, check_change};
use crate::process_state;

/// A resolved path that is allowed for the access which its constructor names.
pub struct Checked(PathBuf);

impl Checked {
    pub fn to_access(path_access: PathAccess, path: &Path, follow: Follow) -> io::Result<Self> {
        let resolved = resolve(path, follow)?;
        let checked = check_access(path_access, &resolved);
        if resolved != path {
            process_state::observe(Observation::target, &std::path::absolute(path)?);
        }
        checked.map(|()| Self(resolved))
    }

    /// Returns once the host has saved what the change will replace.
    pub fn to_change(change: impl FnOnce(PathBuf) -> Change, path: &Path, follow: Follow) -> io::Result<Self> {
        let resolved = resolve(path, follow)?;
        check_change(change(resolved.clone())).map(|()| Self(resolved))
    }

    pub fn to_remove(path: &Path, recursive: bool) -> io::Result<Self> {
        let resolved = resolve(path, Follow::No)?;
        HostGuard.removal(&resolved, recursive).map(|()| Self(resolved))
    }

    pub fn to_rename(from: &Path, to: &Path) -> io::Result<(Self, Self)> {
        let (from, to) = (resolve(from, Follow::No)?, resolve(to, Follow::No)?);
        check_change(Change::Rename { from: from.clone(), to: to.clone() }).map(|()| (Self(from), Self(to)))
    }

    pub fn resolved(&self) -> &Path {
        &self.0
    }

    pub fn open(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        open_resolved(&self.0, flags, mode)
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        metadata_resolved(&self.0)
    }

    pub fn create_folders(&self, mode: u32) -> io::Result<()> {
        Pinned::create_folders(&self.0, mode)
    }

    /// A handle to the file that the path resolves to.
    pub fn file(&self) -> io::Result<Handle> {
        Pinned::file(&self.0).map(Handle)
    }

    /// A handle to the directory entry itself, without following a symlink.
    pub fn entry(&self) -> io::Result<Handle> {
        Pinned::entry(&self.0).map(Handle)
    }
}

/// A checked path that Deno's `RealFs` can be given.
pub struct Handle(Pinned);

impl Handle {
    pub fn path(&self) -> CheckedPath<'_> {
        CheckedPath::unsafe_new(self.0.path().into())
    }
}

/// Applies the sandbox's file checks to vault operations.
pub struct HostGuard;

impl Guard for HostGuard {
    fn path_access(&self, path_access: PathAccess, path: &Path) -> io::Result<()> {
        check_access(path_access, path)
    }

    fn change(&self, change: Change) -> io::Result<()> {
        check_change(change)
    }
}
