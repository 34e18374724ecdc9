//! Link-safe file access on Linux: `openat2` refuses links in one step, and `/proc/self/fd` names an open file.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

pub fn open(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    Ok(rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)?.into())
}

pub fn metadata(path: &Path) -> io::Result<Metadata> {
    open(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?.metadata()
}

pub fn is_free_of_links(path: &Path) -> bool {
    open(path, OFlags::PATH, Mode::empty()).is_ok()
}

/// A handle, and a path that names the same file for as long as the handle lives.
pub fn pin(path: &Path) -> io::Result<(File, PathBuf)> {
    let handle = open(path, OFlags::PATH, Mode::empty())?;
    let path = path_through(&handle);
    Ok((handle, path))
}

/// Where an open file is now, if the system can tell and it has not been removed from there.
pub fn path_of(file: impl AsFd) -> Option<PathBuf> {
    let path = path_through(file).read_link().ok()?;
    let is_removed = path.as_os_str().as_bytes().ends_with(b" (deleted)") && !path.exists();
    (path.is_absolute() && !is_removed).then_some(path)
}

fn path_through(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
