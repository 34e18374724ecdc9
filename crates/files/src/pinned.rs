//! Resolves a path once, then opens or pins the result without following links again.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::platform;

/// Whether a link in the last component is followed, as by `stat`, or is itself the subject, as for `unlink`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Follow {
    Yes,
    No,
}

/// The absolute, link-free path that an operation on `path` would reach. It need not exist.
pub fn resolve(path: &Path, follow: Follow) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    // Most paths hold no link, which the kernel can confirm in one step instead of one for each folder.
    if !path.components().any(|part| part == Component::ParentDir) && platform::is_free_of_links(&path) {
        return Ok(path.components().collect());
    }
    match (follow, path.parent(), path.file_name()) {
        (Follow::No, Some(parent), Some(name)) => Ok(toolhost_policy::resolve_path(parent).join(name)),
        _ => Ok(toolhost_policy::resolve_path(&path)),
    }
}

/// Whether the last part of `path` is `.` or `..`. Those are no entries of a folder, so they cannot be removed or moved.
pub fn ends_in_dots(path: &Path) -> bool {
    let mut parts = path.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/');
    matches!(parts.find(|part| !part.is_empty()), Some(b"." | b".."))
}

/// Opens a resolved path, failing if any part of it has since become a link.
pub fn open_resolved(path: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
    let mode = if flags.contains(OFlags::CREATE) { Mode::from_raw_mode(mode as _) } else { Mode::empty() };
    platform::open(path, flags, mode)
}

/// What is at a resolved path, which may itself be a link. Fails if a folder on the way has since become one.
pub fn metadata_resolved(path: &Path) -> io::Result<std::fs::Metadata> {
    platform::metadata(path)
}

/// All of an open file. A small one is read without first asking for its size.
pub fn read_whole(mut file: File) -> io::Result<Vec<u8>> {
    const SMALL_BYTES: usize = 16 << 10;
    let mut bytes = Vec::with_capacity(SMALL_BYTES);
    if (&file).take(SMALL_BYTES as u64).read_to_end(&mut bytes)? == SMALL_BYTES {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// A path that keeps naming the same file or folder entry, whatever happens to the folders above it.
pub struct Pinned {
    _handle: File,
    path: PathBuf,
}

impl Pinned {
    /// Pins the file itself, for operations that follow links.
    pub fn file(resolved: &Path) -> io::Result<Self> {
        platform::pin(resolved).map(|(_handle, path)| Self { _handle, path })
    }

    /// Pins the parent folder, for operations that create, move or remove the entry.
    pub fn entry(resolved: &Path) -> io::Result<Self> {
        let mut pinned = Self::file(resolved.parent().unwrap_or(resolved))?;
        pinned.path.push(resolved.file_name().unwrap_or(".".as_ref()));
        Ok(pinned)
    }

    /// Creates a folder and any missing folders above it.
    pub fn create_folders(resolved: &Path, mode: u32) -> io::Result<()> {
        let missing: Vec<&Path> = resolved.ancestors().take_while(|folder| !folder.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            match rustix::fs::mkdir(Self::entry(folder)?.path(), Mode::from_raw_mode(mode as _)) {
                Err(rustix::io::Errno::EXIST) if folder.is_dir() => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Valid while `self` lives.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_swapped_in_after_resolving_is_not_followed() {
        let temp = tempfile::tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        for folder in ["inside", "outside"] {
            std::fs::create_dir(base.join(folder)).unwrap();
        }
        let resolved = resolve(&base.join("inside/note"), Follow::Yes).unwrap();
        std::fs::remove_dir(base.join("inside")).unwrap();
        symlink("outside", base.join("inside")).unwrap();

        assert!(open_resolved(&resolved, OFlags::WRONLY | OFlags::CREATE, 0o666).is_err());
        assert!(Pinned::entry(&resolved).is_err());
        assert!(!base.join("outside/note").exists());
    }

    #[test]
    fn a_dangling_link_resolves_to_where_a_write_would_land() {
        let temp = tempfile::tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        symlink("elsewhere/new", base.join("link")).unwrap();

        assert_eq!(resolve(&base.join("link"), Follow::Yes).unwrap(), base.join("elsewhere/new"));
        assert_eq!(resolve(&base.join("link"), Follow::No).unwrap(), base.join("link"));
    }
}
