//! Appends to and rotates the audit log file, which several hosts may share.
//!
//! Invariant: a host appends or rotates only while it holds the lock on the current log file. So a rotated file never
//! changes again, and an unfinished last line can only come from a crash.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const ROTATE_AT_BYTES: u64 = 64 << 20;

pub struct LogFile {
    path: PathBuf,
    rotate_at: u64,
    open: Option<Open>,
}

struct Open {
    file: File,
    identity: Identity,
    /// Where our last write ended. If the file still ends there, its last line is known to be whole.
    end: u64,
}

/// Device and inode, which tell a file from a later one with the same name.
pub type Identity = (u64, u64);

pub fn identity(metadata: &fs::Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

impl LogFile {
    pub fn new(path: PathBuf, rotate_at: u64) -> Self {
        Self { path, rotate_at, open: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the file can be opened, or else made.
    pub fn check(&self) -> io::Result<()> {
        match open_regular(&self.path, OpenOptions::new().read(true).append(true)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let folder = self.path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
                Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?)
            }
            opened => opened.map(drop),
        }
    }

    /// Appends all of `lines` or none of it.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        loop {
            let mut open = match self.open.take() {
                Some(open) => open,
                None => Open::new(&self.path)?,
            };
            lock(&open.file)?;
            let outcome = self.append_locked(&mut open, lines);
            // Closing is not enough: a child between fork and exec shares the lock.
            _ = open.file.unlock();
            if outcome? {
                self.open = Some(open);
                return Ok(());
            }
        }
    }

    /// Returns false if `open` is no longer the log.
    fn append_locked(&self, open: &mut Open, lines: &[u8]) -> io::Result<bool> {
        let length = match fs::symlink_metadata(&self.path) {
            Ok(metadata) if identity(&metadata) == open.identity => metadata.len(),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => return Ok(false),
        };
        if length >= self.rotate_at {
            let next = rotated_files(&self.path)?.last().map_or(1, |(number, _)| number.saturating_add(1));
            fs::rename(&self.path, self.path.with_added_extension(format!("{next:06}")))?;
            return Ok(false);
        }
        open.append(length, lines)?;
        Ok(true)
    }
}

impl Open {
    fn new(path: &Path) -> io::Result<Self> {
        if let Some(folder) = path.parent() {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let file = open_regular(path, OpenOptions::new().read(true).append(true).create(true).mode(0o600))?;
        let metadata = file.metadata()?;
        if metadata.mode() & 0o077 != 0 {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        ignore_in_git(path).map_err(|error| io::Error::new(error.kind(), format!(".gitignore beside it: {error}")))?;
        Ok(Self { file, identity: identity(&metadata), end: 0 })
    }

    fn append(&mut self, mut length: u64, lines: &[u8]) -> io::Result<()> {
        if length != self.end && length > 0 {
            let mut last = [0];
            self.file.read_exact_at(&mut last, length - 1)?;
            if last != *b"\n" {
                self.file.write_all(b"\n")?;
                length += 1;
            }
        }
        // A full disk may accept part of a write, so truncate that part away.
        self.file.write_all(lines).inspect_err(|_| _ = self.file.set_len(length))?;
        self.end = length + lines.len() as u64;
        Ok(())
    }
}

/// Takes the lock, with a timeout. Other hosts hold it for microseconds, but a suspended one must not hang this host.
fn lock(file: &File) -> io::Result<()> {
    for pause in (0..2000).map(|attempt| Duration::from_micros(attempt * 5)) {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked"))
}

/// Opens a regular file without following a link. A cloned project could contain a link to one of the user's own files.
pub fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).map_err(|error| {
        if path.is_symlink() { io::Error::other("it is a symbolic link; remove it") } else { error }
    })?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file; remove it")) }
}

fn ignore_in_git(log: &Path) -> io::Result<()> {
    let path = log.with_file_name(".gitignore");
    let pattern = format!("{}*", log.file_name().unwrap_or_default().display());
    let mut present = Vec::new();
    let addition = match open_regular(&path, OpenOptions::new().read(true)) {
        Ok(mut file) => {
            file.read_to_end(&mut present)?;
            if String::from_utf8_lossy(&present).lines().any(|line| line.trim().trim_start_matches('/') == pattern) {
                return Ok(());
            }
            format!("{}{pattern}\n", if present.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" })
        }
        // A `.gitignore` that we create also ignores itself, so that a call does not change `git status`.
        Err(error) if error.kind() == io::ErrorKind::NotFound => format!("{pattern}\n/.gitignore\n"),
        Err(error) => return Err(error),
    };
    open_regular(&path, OpenOptions::new().append(true).create(true))?.write_all(addition.as_bytes())
}

/// The rotated files of the log at `path` with their numbers, oldest first.
pub fn rotated_files(path: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        let number = file.extension().and_then(|extension| extension.to_str()?.parse().ok());
        if let Some(number) = number.filter(|_| file.file_stem() == path.file_name()) {
            files.push((number, file));
        }
    }
    files.sort();
    Ok(files)
}
