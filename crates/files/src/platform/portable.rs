//! Link-safe file access with POSIX calls only: a path is opened one folder at a time.
//!
//! An open file has no name here, so [`pin`] only checks a path. A link swapped in after that is followed.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// The folder that holds `path`, and its name there.
fn open_parent(path: &Path) -> io::Result<(File, &OsStr)> {
    let mut folder = File::open("/")?;
    for name in path.parent().unwrap_or(path).iter().skip(1) {
        folder = openat(&folder, name, OFlags::DIRECTORY | NO_LINK, Mode::empty())?.into();
    }
    Ok((folder, path.file_name().unwrap_or(".".as_ref())))
}

pub fn open(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    let (folder, name) = open_parent(path)?;
    Ok(openat(folder, name, flags | NO_LINK, mode)?.into())
}

pub fn metadata(path: &Path) -> io::Result<Metadata> {
    open_parent(path).and_then(|_| path.symlink_metadata())
}

pub fn is_free_of_links(path: &Path) -> bool {
    // With a final slash, the system would follow a link and describe its target.
    metadata(path.components().as_path()).is_ok_and(|found| !found.is_symlink())
}

pub fn pin(path: &Path) -> io::Result<(File, PathBuf)> {
    let (folder, _) = open_parent(path)?;
    if path.symlink_metadata()?.is_symlink() { Err(Errno::LOOP.into()) } else { Ok((folder, path.into())) }
}

pub fn path_of(_: impl AsFd) -> Option<PathBuf> {
    None
}
