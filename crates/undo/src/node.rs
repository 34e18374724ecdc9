//! The state of one path at one moment.

use std::ffi::OsString;
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use toolhost_files::{Pinned, content_hash, metadata_resolved, open_resolved};
use twox_hash::XxHash3_128;

use crate::{Reason, git};

/// Nanoseconds since 1970.
pub type Time = i128;

/// How far a file's times may lag behind the clock.
pub const CLOCK_SLACK: Time = 2_000_000_000;

pub fn time_of(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().cast_signed())
}

pub fn now() -> Time {
    time_of(SystemTime::now())
}

/// Tells one file from another across moves. Inode numbers are reused, so the time of birth is part of it.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Serialize, Deserialize)]
pub struct Identity(u64, u64, Time);

/// A file, folder or link. A path where there is nothing has `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub stat: Stat,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stat {
    pub identity: Identity,
    pub mode: u32,
    pub owner: (u32, u32),
    pub len: u64,
    pub links: u64,
    pub modified: Time,
    /// The kernel's own time of the last change, which no program can set.
    pub changed: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    /// A file whose bytes are known from some offset on.
    File(Content),
    Folder,
    Link(OsString),
    /// A file or folder whose content is not saved. An undo can move it back, but not recreate it.
    Unsaved {
        is_folder: bool,
        reason: Reason,
    },
}

/// A file's bytes from `start` to its end. Those before `start` are the same in both states of a record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Content {
    pub start: u64,
    pub digest: Digest,
    /// Where the bytes are in the pack.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u128,
    /// For git's index, a hash that a refresh does not change.
    pub index_entries: Option<u128>,
}

impl Digest {
    pub fn of_bytes(path: &Path, bytes: &[u8]) -> Self {
        let index_entries = git::is_index(path).then(|| git::hash_index_entries(bytes)).flatten();
        Self { bytes: content_hash(bytes), index_entries }
    }

    /// Hashes `len` bytes of `file` at `offset`. They are, or were, the content of `path`.
    pub fn of_range(path: &Path, file: &File, offset: u64, len: u64) -> io::Result<Self> {
        const CHUNK_BYTES: u64 = 256 << 10;
        if len <= CHUNK_BYTES || git::is_index(path) {
            return Ok(Self::of_bytes(path, &read_range(file, offset, len)?));
        }
        let mut hasher = XxHash3_128::new();
        for done in (0..len).step_by(CHUNK_BYTES as usize) {
            hasher.write(&read_range(file, offset + done, CHUNK_BYTES.min(len - done))?);
        }
        Ok(Self { bytes: hasher.finish_128(), index_entries: None })
    }

    fn means_the_same(&self, other: &Self) -> bool {
        self.bytes == other.bytes || self.index_entries.is_some() && self.index_entries == other.index_entries
    }
}

pub fn read_range(file: &File, offset: u64, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

impl Stat {
    fn of(found: &Metadata) -> Self {
        let time = |seconds: i64, nanos: i64| Time::from(seconds) * 1_000_000_000 + Time::from(nanos);
        Self {
            identity: Identity(found.dev(), found.ino(), found.created().map_or(0, time_of)),
            mode: found.mode() & 0o7777,
            owner: (found.uid(), found.gid()),
            len: found.len(),
            links: found.nlink(),
            modified: time(found.mtime(), found.mtime_nsec()),
            changed: time(found.ctime(), found.ctime_nsec()),
        }
    }
}

impl Node {
    /// The state of `path`, without reading a file's content. A path that leads through a link counts as missing.
    pub fn inspect(path: &Path) -> io::Result<Option<Self>> {
        let found = match metadata_resolved(path) {
            Ok(found) => found,
            Err(error) => {
                let nothing_there = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP, Errno::NAMETOOLONG];
                let is_missing = Errno::from_io_error(&error).is_some_and(|code| nothing_there.contains(&code));
                return if is_missing { Ok(None) } else { Err(error) };
            }
        };
        let kind = if found.is_file() {
            let digest = Digest { bytes: content_hash(&[]), index_entries: None };
            Kind::File(Content { start: found.len(), digest, offset: 0 })
        } else if found.is_dir() {
            Kind::Folder
        } else if found.is_symlink() {
            Kind::Link(Pinned::entry(path)?.path().read_link()?.into())
        } else {
            Kind::Unsaved { is_folder: false, reason: Reason::SpecialFile }
        };
        Ok(Some(Self { kind, stat: Stat::of(&found) }))
    }

    /// What is at `path`, read just far enough to be compared with `other`.
    pub fn inspect_like(path: &Path, other: Option<&Self>) -> io::Result<Option<Self>> {
        let Some(mut node) = Self::inspect(path)? else { return Ok(None) };
        if let (Kind::File(content), Some(Kind::File(wanted))) = (&mut node.kind, other.map(|other| &other.kind))
            && wanted.start < content.start
        {
            let file = open_for_reading(path, &node.stat)?;
            content.digest = Digest::of_range(path, &file, wanted.start, node.stat.len - wanted.start)?;
            content.start = wanted.start;
        }
        Ok(Some(node))
    }

    pub fn unreadable() -> Self {
        Self { kind: Kind::Unsaved { is_folder: false, reason: Reason::Unreadable }, stat: Stat::default() }
    }

    pub fn leave_unsaved(&mut self, reason: Reason) {
        self.kind = Kind::Unsaved { is_folder: self.is_folder(), reason };
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder | Kind::Unsaved { is_folder: true, .. })
    }

    /// Whether this is a file with more than one hard link.
    pub fn has_other_names(&self) -> bool {
        self.content().is_some() && self.stat.links > 1
    }

    pub fn content(&self) -> Option<&Content> {
        if let Kind::File(content) = &self.kind { Some(content) } else { None }
    }

    pub fn unsaved_reason(&self) -> Option<Reason> {
        if let Kind::Unsaved { reason, .. } = self.kind { Some(reason) } else { None }
    }

    /// Compares bytes where both are known, and otherwise size and time.
    pub fn has_same_content(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::File(a), Kind::File(b)) => a.start == b.start && a.digest.means_the_same(&b.digest),
            (Kind::Link(a), Kind::Link(b)) => a == b,
            (Kind::Link(_), _) | (_, Kind::Link(_)) => false,
            _ if self.is_folder() || other.is_folder() => self.is_folder() == other.is_folder(),
            _ => (self.stat.len, self.stat.modified) == (other.stat.len, other.stat.modified),
        }
    }
}

/// Whether two states are the same in all but times.
pub fn are_same(a: Option<&Node>, b: Option<&Node>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.has_same_content(b) && (a.stat.mode, a.stat.owner) == (b.stat.mode, b.stat.owner),
        (a, b) => a.is_none() && b.is_none(),
    }
}

pub fn open_for_reading(path: &Path, stat: &Stat) -> io::Result<File> {
    open_despite_mode(path, stat, OFlags::RDONLY)
}

/// Opens one of the user's own files even if its mode forbids that, since the call may have set the mode.
pub fn open_despite_mode(path: &Path, stat: &Stat, flags: OFlags) -> io::Result<File> {
    // A pipe swapped in for the file must not block.
    let open = || open_resolved(path, flags | OFlags::NONBLOCK, 0);
    match open() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && stat.mode & 0o600 != 0o600 => {
            set_mode(path, stat.mode | 0o600)?;
            let opened = open();
            set_mode(path, stat.mode)?;
            opened
        }
        opened => opened,
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(Pinned::file(path)?.path(), Permissions::from_mode(mode))
}

/// The names in a folder.
pub fn list(folder: &Path) -> io::Result<Vec<OsString>> {
    Pinned::file(folder)?.path().read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}
