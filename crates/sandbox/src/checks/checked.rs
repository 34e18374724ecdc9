//! A path that has passed its check. It is the only way to a descriptor, so an unchecked effect does not compile.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use deno_runtime::deno_permissions::CheckedPath;
use rustix::fs::OFlags;
use rustix::io::Errno;
use toolhost_files::{
    Change, Follow, Guard, Observation, PathAccess, Pinned, ends_in_dots, metadata_resolved, open_resolved, resolve,
};

use super::access::{check_access, check_change, may_inspect};
use crate::process_state;

/// A resolved path that is allowed for the access which its constructor names.
pub struct Checked(PathBuf);

/// Whether `path` ends in a way that only a folder's name can.
pub fn names_a_folder(path: &Path) -> bool {
    [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end))
}

fn require_folder(resolved: &Path) -> io::Result<()> {
    if metadata_resolved(resolved)?.is_dir() { Ok(()) } else { Err(Errno::NOTDIR.into()) }
}

/// The folders that `path` enters and then leaves by `..`, last first, each as written and resolved. One that the tool
/// may not inspect is left out and so taken on trust, since an error about it would reveal something.
pub fn folders_left(path: &Path) -> io::Result<Vec<(&Path, PathBuf)>> {
    let left = path.ancestors().filter(|path| path.ends_with("..")).filter_map(Path::parent);
    let mut folders = Vec::new();
    for folder in left.filter(|folder| folder.file_name().is_some()) {
        folders.push((folder, resolve(folder, Follow::Yes)?));
    }
    folders.retain(|(_, resolved)| may_inspect(resolved));
    Ok(folders)
}

/// [`resolve`], but `..` fails after a name that is no folder, as it does for the kernel.
fn locate(path: &Path, follow: Follow) -> io::Result<PathBuf> {
    if path.as_os_str().is_empty() {
        return Err(Errno::NOENT.into());
    }
    if path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err(Errno::INVAL.into());
    }
    folders_left(path)?.iter().try_for_each(|(_, resolved)| require_folder(resolved))?;
    resolve(path, follow)
}

impl Checked {
    pub fn to_access(path_access: PathAccess, path: &Path, follow: Follow) -> io::Result<Self> {
        let resolved = locate(path, if names_a_folder(path) { Follow::Yes } else { follow })?;
        let checked = check_access(path_access, &resolved);
        if resolved != path {
            process_state::observe(Observation::target, &std::path::absolute(path)?);
        }
        checked.and_then(|()| Self(resolved).if_folder_where(names_a_folder(path)))
    }

    /// Returns once the host has saved what the change will replace.
    pub fn to_change(change: impl FnOnce(PathBuf) -> Change, path: &Path, follow: Follow) -> io::Result<Self> {
        let resolved = locate(path, follow)?;
        check_change(change(resolved.clone()))?;
        Self(resolved).if_folder_where(names_a_folder(path))
    }

    pub fn to_remove(path: &Path, recursive: bool) -> io::Result<Self> {
        if ends_in_dots(path) {
            return Err(Errno::INVAL.into());
        }
        let resolved = locate(path, Follow::No)?;
        HostGuard.removal(&resolved, recursive)?;
        Self(resolved).if_folder_where(names_a_folder(path))
    }

    pub fn to_rename(from: &Path, to: &Path) -> io::Result<(Self, Self)> {
        if ends_in_dots(from) || ends_in_dots(to) {
            return Err(Errno::BUSY.into());
        }
        let moves_a_folder = names_a_folder(from) || names_a_folder(to);
        let (from, to) = (locate(from, Follow::No)?, locate(to, Follow::No)?);
        check_change(Change::Rename { from: from.clone(), to: to.clone() })?;
        Ok((Self(from).if_folder_where(moves_a_folder)?, Self(to)))
    }

    fn if_folder_where(self, must_be_folder: bool) -> io::Result<Self> {
        if must_be_folder { require_folder(&self.0).map(|()| self) } else { Ok(self) }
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

    pub fn unlink(&self) -> io::Result<()> {
        Ok(rustix::fs::unlink(self.0.path())?)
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
