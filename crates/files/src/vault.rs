//! `ctx.vault`: file operations that stay beneath one folder.

use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::{Change, Follow, Guard, PathAccess, Pinned, open_resolved, read_whole, resolve};

/// One operation. Paths are relative to the vault.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VaultOp {
    Read { path: String },
    Write { path: String },
    Append { path: String },
    List { path: String },
    Glob { pattern: String },
    Stat { path: String },
    Exists { path: String },
    Mkdir { path: String },
    Rename { path: String, to: String },
    Remove { path: String, recursive: bool },
}

/// The answer to a [`VaultOp`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VaultReply {
    Done,
    Bytes(Vec<u8>),
    Entries(Vec<VaultEntry>),
    Paths(Vec<String>),
    Stat(VaultStat),
    Exists(bool),
}

/// A file or folder in a listing.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VaultEntry {
    pub name: String,
    pub path: String,
    pub is_directory: bool,
}

/// Size, kind and age of a file or folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VaultStat {
    pub size: u64,
    pub is_file: bool,
    pub is_directory: bool,
    pub modified_ms: f64,
}

/// Why a vault operation failed.
#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error("`{path}` is outside the vault")]
    Outside { path: String, resolved: PathBuf },
    #[error("{0}")]
    Pattern(String),
    #[error("`{path}`: {cause}")]
    Io { path: String, cause: io::Error },
}

/// A folder that relative paths, absolute paths and links cannot leave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vault {
    folder: PathBuf,
}

impl Vault {
    /// `folder` must be absolute, with links resolved.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The vault's own folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs `op`. `data` is what a write or an append stores.
    pub fn perform(&self, op: &VaultOp, data: &[u8], guard: &dyn Guard) -> Result<VaultReply, VaultError> {
        let reach = |path: &str, path_access: PathAccess| self.reach(path, path_access, guard);
        let announce = |path: &str, change: fn(PathBuf) -> Change| {
            self.locate(path, Follow::Yes).map(|resolved| guard.change(change(resolved.clone())).map(|()| resolved))
        };
        let (path, outcome) = match op {
            VaultOp::Read { path } => (path, read(&reach(path, PathAccess::Read)?).map(VaultReply::Bytes)),
            VaultOp::Write { path } => {
                (path, announce(path, Change::Write)?.and_then(|file| replace(&file, data)).map(done))
            }
            VaultOp::Append { path } => {
                (path, announce(path, Change::Append)?.and_then(|file| append(&file, data)).map(done))
            }
            VaultOp::List { path } => (path, self.list(&reach(path, PathAccess::Read)?).map(VaultReply::Entries)),
            VaultOp::Glob { pattern } => return self.glob(pattern, guard).map(VaultReply::Paths),
            VaultOp::Stat { path } => (path, reach(path, PathAccess::Inspect)?.symlink_metadata().and_then(stat)),
            VaultOp::Exists { path } => (path, Ok(VaultReply::Exists(reach(path, PathAccess::Inspect)?.exists()))),
            VaultOp::Mkdir { path } if reach(path, PathAccess::Inspect)?.is_dir() => return Ok(VaultReply::Done),
            VaultOp::Mkdir { path } => (
                path,
                announce(path, Change::Create)?.and_then(|folder| Pinned::create_folders(&folder, 0o777)).map(done),
            ),
            VaultOp::Rename { path, to } => {
                let (from, to) = (self.locate(path, Follow::No)?, self.locate(to, Follow::No)?);
                let allowed = guard.change(Change::Rename { from: from.clone(), to: to.clone() });
                (path, allowed.and_then(|()| rename(&from, &to)).map(done))
            }
            VaultOp::Remove { path, recursive } => {
                let entry = self.locate(path, Follow::No)?;
                (path, guard.removal(&entry, *recursive).and_then(|()| remove(&entry, *recursive)).map(done))
            }
        };
        outcome.map_err(|cause| VaultError::Io { path: path.clone(), cause })
    }

    fn reach(&self, path: &str, path_access: PathAccess, guard: &dyn Guard) -> Result<PathBuf, VaultError> {
        let resolved = self.locate(path, Follow::Yes)?;
        guard.path_access(path_access, &resolved).map_err(|cause| VaultError::Io { path: path.into(), cause })?;
        Ok(resolved)
    }

    /// Resolves `path`, and checks that it stays inside the vault. Moves and removals pass `Follow::No`, and may not
    /// apply to the vault's own folder.
    fn locate(&self, path: &str, follow: Follow) -> Result<PathBuf, VaultError> {
        let resolved =
            resolve(&self.folder.join(path), follow).map_err(|cause| VaultError::Io { path: path.into(), cause })?;
        if !resolved.starts_with(&self.folder) || (follow == Follow::No && resolved == self.folder) {
            return Err(VaultError::Outside { path: path.into(), resolved });
        }
        if follow == Follow::No && crate::ends_in_dots(Path::new(path)) {
            let cause =
                io::Error::new(io::ErrorKind::InvalidInput, "a path that ends in . or .. cannot be moved or removed");
            return Err(VaultError::Io { path: path.into(), cause });
        }
        Ok(resolved)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<VaultEntry>> {
        let relative = folder.strip_prefix(&self.folder).unwrap_or(folder);
        let mut entries = Vec::new();
        for entry in fs::read_dir(Pinned::file(folder)?.path())? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = relative.join(&name).to_string_lossy().into_owned();
            entries.push(VaultEntry { name, path, is_directory: entry.file_type()?.is_dir() });
        }
        entries.sort();
        Ok(entries)
    }

    /// Files only, as a shell would match them: hidden names need a pattern that spells the dot, and
    /// folders that the user may not read are passed over.
    fn glob(&self, pattern: &str, guard: &dyn Guard) -> Result<Vec<String>, VaultError> {
        let parts: Vec<&str> = pattern.split('/').collect();
        let fixed = parts[..parts.len() - 1].iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count();
        let base = self.reach(&parts[..fixed].join("/"), PathAccess::Read, guard)?;
        let rest = parts[fixed..].join("/");
        let matcher = toolhost_policy::Glob::new(&rest).map_err(|error| VaultError::Pattern(error.to_string()))?;
        let max_depth = if rest.contains("**") { usize::MAX } else { parts.len() - fixed };
        let wants_hidden = parts[fixed..].iter().any(|part| part.starts_with('.'));
        let base_in_vault = base.strip_prefix(&self.folder).unwrap_or(&base);

        let mut found = Vec::new();
        let mut folders = vec![(base.clone(), 1)];
        while let Some((folder, depth)) = folders.pop() {
            let entries = match self.list(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && depth > 1 => continue,
                listed => listed.map_err(|cause| VaultError::Io { path: pattern.into(), cause })?,
            };
            for entry in entries.into_iter().filter(|entry| wants_hidden || !entry.name.starts_with('.')) {
                if entry.is_directory {
                    folders.extend((depth < max_depth).then(|| (folder.join(&entry.name), depth + 1)));
                } else if Path::new(&entry.path).strip_prefix(base_in_vault).is_ok_and(|path| matcher.is_match(path)) {
                    found.push(entry.path);
                }
            }
        }
        found.sort();
        Ok(found)
    }
}

fn done((): ()) -> VaultReply {
    VaultReply::Done
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    read_whole(open_resolved(file, OFlags::RDONLY, 0)?)
}

fn stat(found: Metadata) -> io::Result<VaultReply> {
    let modified_ms = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() * 1e3;
    let (size, is_file, is_directory) = (found.len(), found.is_file(), found.is_dir());
    Ok(VaultReply::Stat(VaultStat { size, is_file, is_directory, modified_ms }))
}

fn make_parent(file: &Path) -> io::Result<&Path> {
    let parent = file.parent().ok_or(io::ErrorKind::IsADirectory)?;
    Pinned::create_folders(parent, 0o777)?;
    Ok(parent)
}

/// Replaces a file atomically: readers see the old content or the new, and a full disk leaves the old.
fn replace(file: &Path, data: &[u8]) -> io::Result<()> {
    let folder = Pinned::file(make_parent(file)?)?;
    let draft = crate::Draft::new(folder.path(), 0o666)?;
    if let Ok(old) = file.symlink_metadata() {
        // A rename ignores the old file's mode, so check that the file is writable.
        rustix::fs::access(Pinned::file(file)?.path(), rustix::fs::Access::WRITE_OK)?;
        // Keep the old owner. This can fail for users other than root, but it matters when root replaces another user's
        // file.
        fchown(draft.file(), Some(old.uid()), Some(old.gid())).ok();
        draft.file().set_permissions(old.permissions())?;
    }
    draft.file().write_all(data)?;
    draft.file().sync_data()?;
    draft.publish(Pinned::entry(file)?.path())
}

fn append(file: &Path, data: &[u8]) -> io::Result<()> {
    make_parent(file)?;
    open_resolved(file, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND, 0o666)?.write_all(data)
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    from.symlink_metadata()?;
    make_parent(to)?;
    fs::rename(Pinned::entry(from)?.path(), Pinned::entry(to)?.path())
}

fn remove(path: &Path, recursive: bool) -> io::Result<()> {
    let entry = Pinned::entry(path)?;
    match (entry.path().symlink_metadata()?.is_dir(), recursive) {
        (true, true) => fs::remove_dir_all(entry.path()),
        (true, false) => fs::remove_dir(entry.path()),
        (false, _) => fs::remove_file(entry.path()),
    }
}
