//! Resolves a system call's path argument as the calling program would see it.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::kernel;
use crate::linux::call::Call;
use crate::linux::procfs;

/// The most links that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Our copy of a path argument, and the descriptor that it is relative to.
pub struct PathArg {
    base: i32,
    text: Vec<u8>,
}

/// The result of resolving a [`PathArg`].
pub struct ResolvedPath {
    /// Absolute and without links, unless `unnamed` holds a pipe or the like.
    pub path: PathBuf,
    /// `None` if nothing is there. The folder above exists.
    pub kind: Option<FileType>,
    /// A descriptor of the file, if no path leads to it: a pipe, or a deleted file.
    pub unnamed: Option<OwnedFd>,
}

impl PathArg {
    pub fn new(base: i32, text: Vec<u8>) -> Self {
        Self { base, text }
    }

    pub fn read(call: &Call, base: i32, argument: usize) -> Result<Self, Errno> {
        Ok(Self::new(base, call.string(argument)?))
    }

    /// The file that a descriptor holds, for use with `AT_EMPTY_PATH`.
    pub fn descriptor(number: i32) -> Self {
        Self::new(number, Vec::new())
    }

    pub fn is_absolute(&self) -> bool {
        self.text.starts_with(b"/")
    }

    pub fn ends_in_slash(&self) -> bool {
        self.text.ends_with(b"/")
    }

    /// Whether it ends in `.` or `..`, or is the root, and so names no entry of a folder.
    pub fn ends_in_dots(&self) -> bool {
        matches!(self.text.split(|byte| *byte == b'/').rfind(|part| !part.is_empty()), None | Some(b"." | b".."))
    }

    fn base_link(&self, call: &Call) -> String {
        match self.base {
            libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread),
            number => format!("/proc/{}/fd/{number}", call.thread),
        }
    }

    /// The argument as an absolute path, with its links and dots unresolved.
    pub fn absolute(&self, call: &Call) -> Result<Vec<u8>, Errno> {
        if self.text.is_empty() {
            return Err(Errno::NOENT);
        }
        if self.is_absolute() {
            return Ok(self.text.clone());
        }
        let base = procfs::read_link(self.base_link(call)).map_err(|_| Errno::BADF)?;
        if !base.is_absolute() {
            return Err(Errno::NOTDIR);
        }
        let mut text = base.into_os_string().into_vec();
        text.push(b'/');
        text.extend_from_slice(&self.text);
        Ok(text)
    }

    /// The entry itself, as for `unlink`: a link at the end is never followed.
    pub fn entry(&self, call: &Call) -> Result<ResolvedPath, Errno> {
        ResolvedPath::find(call, &self.absolute(call)?, false)
    }

    /// What the name leads to, under `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` if `flags` has them. It must exist.
    pub fn target(&self, call: &Call, flags: i32) -> Result<ResolvedPath, Errno> {
        let resolved = if self.text.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            match fd_target(Path::new(&self.base_link(call))).map_err(|_| Errno::BADF)? {
                FdTarget::Named(path) => ResolvedPath::find(call, path.as_os_str().as_bytes(), false)?,
                FdTarget::Unnamed(resolved) => resolved,
            }
        } else {
            ResolvedPath::find(
                call,
                &self.absolute(call)?,
                flags & libc::AT_SYMLINK_NOFOLLOW == 0 || self.ends_in_slash(),
            )?
        };
        match resolved.kind {
            None => Err(Errno::NOENT),
            Some(kind) if self.ends_in_slash() && !kind.is_dir() => Err(Errno::NOTDIR),
            Some(_) => Ok(resolved),
        }
    }
}

impl ResolvedPath {
    /// Resolves an absolute path as the kernel would for the caller. In particular, `/proc/self` means the caller and
    /// not the host.
    pub fn find(call: &Call, text: &[u8], follow: bool) -> Result<Self, Errno> {
        let mut parts = split(text);
        let (mut path, mut kind, mut links_left) = (PathBuf::from("/"), Some(FileType::Directory), MAX_LINKS);
        // Most folders are reached without a link, which the kernel can confirm in one step.
        let folder =
            Path::new(OsStr::from_bytes(text)).parent().filter(|_| parts.first().is_some_and(|end| end != "."));
        if let Some(folder) = folder
            && open_exact(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()).is_ok()
        {
            path = without_dots(folder.as_os_str().as_bytes());
            parts.truncate(1);
        }
        while let Some(part) = parts.pop() {
            match kind {
                Some(FileType::Directory) => {}
                Some(_) => return Err(Errno::NOTDIR),
                None => return Err(Errno::NOENT),
            }
            match part.as_bytes() {
                b"." => continue,
                b".." => {
                    path.pop();
                    continue;
                }
                _ => path.push(part),
            }
            kind = kind_at(&path)?;
            if kind != Some(FileType::Symlink) || parts.is_empty() && !follow {
                continue;
            }
            links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
            let target = match path.to_str() {
                Some("/proc/self") => call.task.process.to_string().into(),
                Some("/proc/thread-self") => format!("{}/task/{}", call.task.process, call.thread).into(),
                _ if kernel::process_of(&path).is_none() => procfs::read_link(&path)?,
                _ => match kernel::decide(call, &path, kernel::Use::Read)
                    .unwrap_or(Ok(()))
                    .and_then(|()| fd_target(&path))?
                {
                    FdTarget::Named(target) => target,
                    FdTarget::Unnamed(resolved) if parts.is_empty() => return Ok(resolved),
                    FdTarget::Unnamed(_) => return Err(Errno::NOTDIR),
                },
            };
            path.pop();
            if target.is_absolute() {
                path = "/".into();
            }
            kind = Some(FileType::Directory);
            parts.extend(split(target.as_os_str().as_bytes()));
        }
        Ok(Self { path, kind, unnamed: None })
    }

    /// Whether it is a pipe, or a file in memory, to which no path ever led.
    pub fn is_anonymous(&self) -> bool {
        self.unnamed.is_some() && (self.path.is_relative() || self.path.as_os_str().as_bytes().starts_with(b"/memfd:"))
    }

    /// Whether changing it leaves every named file as it was.
    pub fn is_detached(&self) -> bool {
        let has_no_name = |held: &OwnedFd| rustix::fs::fstat(held).is_ok_and(|status| status.st_nlink == 0);
        self.is_anonymous() || self.unnamed.as_ref().is_some_and(has_no_name)
    }

    pub fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
        match &self.unnamed {
            Some(held) => reopen(held, flags),
            None => open_exact(&self.path, flags, mode),
        }
    }

    /// Opens the file itself with `O_PATH`, even if it is a link.
    pub fn pin(&self) -> Result<OwnedFd, Errno> {
        self.open(OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())
    }

    /// Opens the parent folder with `O_PATH`, and returns it with the entry's name.
    pub fn pin_folder(&self) -> Result<(OwnedFd, &OsStr), Errno> {
        let (folder, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::BUSY)?;
        Ok((open_exact(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?, name))
    }
}

enum FdTarget {
    Named(PathBuf),
    Unnamed(ResolvedPath),
}

/// What one of a process's links in `/proc` leads to.
fn fd_target(link: &Path) -> Result<FdTarget, Errno> {
    // Open the file before reading its path, since the process can put another file at the same descriptor number.
    let held = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let path = procfs::read_link(procfs::path_to(&held))?;
    let path = match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(former) if !is_at(&held, &path) => OsStr::from_bytes(former).into(),
        _ if path.is_absolute() => return Ok(FdTarget::Named(path)),
        _ => path,
    };
    let kind = Some(FileType::from_raw_mode(rustix::fs::fstat(&held)?.st_mode));
    Ok(FdTarget::Unnamed(ResolvedPath { path, kind, unnamed: Some(held) }))
}

fn is_at(held: &OwnedFd, path: &Path) -> bool {
    let identity = |status: rustix::fs::Stat| (status.st_dev, status.st_ino);
    rustix::fs::fstat(held).map(identity) == rustix::fs::lstat(path).map(identity)
}

pub fn reopen(held: &OwnedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(
        procfs::path_to(held),
        (flags | OFlags::CLOEXEC) - OFlags::NOFOLLOW - OFlags::CREATE,
        Mode::empty(),
    )
}

/// Fails with `ELOOP` if any part of the path is a link.
pub fn open_exact(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

pub fn kind_at(path: &Path) -> Result<Option<FileType>, Errno> {
    match rustix::fs::lstat(path) {
        Ok(status) => Ok(Some(FileType::from_raw_mode(status.st_mode))),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}

/// An absolute name with `.` and `..` applied, which is where it leads if it holds no link.
pub fn without_dots(text: &[u8]) -> PathBuf {
    let mut path = Vec::with_capacity(text.len());
    for part in text.split(|byte| *byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." => path.truncate(path.iter().rposition(|byte| *byte == b'/').unwrap_or(0)),
            _ => {
                path.push(b'/');
                path.extend_from_slice(part);
            }
        }
    }
    if path.is_empty() { "/".into() } else { OsString::from_vec(path).into() }
}

/// The names in a path, the last one first.
fn split(text: &[u8]) -> Vec<OsString> {
    text.rsplit(|byte| *byte == b'/')
        .filter(|part| !part.is_empty())
        .map(|part| OsStr::from_bytes(part).into())
        .collect()
}
