//! Reports file operations to the host while a call is recorded, and gets their outcomes from it in a replay.
//!
//! The host records changes, and reads of changed paths. A replay really performs any operation that the recorded case
//! lacks, which the host allows only for a read that needs no grant.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use deno_runtime::deno_fs::FsDirEntry;
use deno_runtime::deno_io::fs::{FsError, FsResult, FsStat};
use rustix::fs::FileType;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolhost_protocol::{FileCall, FileOp, FileOutcome, MAX_RECORDED_BYTES, Reply, Request};

use crate::link;
use crate::process_state::process_state;

/// The result of an operation, convertible to and from the bytes in a recorded case.
pub trait Recordable: Sized {
    fn encode(&self) -> io::Result<Vec<u8>>;
    fn decode(bytes: &[u8]) -> io::Result<Self>;
}

/// A builder that describes a file operation. [`Self::run`] then performs, records or replays it.
pub struct RecordedOp<'a> {
    op: FileOp,
    path: &'a Path,
    to: Option<&'a Path>,
    data: Vec<u8>,
}

pub fn recorded(op: FileOp, path: &Path) -> RecordedOp<'_> {
    RecordedOp { op, path, to: None, data: Vec::new() }
}

pub fn is_recording_or_replaying() -> bool {
    process_state().record_replay.is_some()
}

impl<'a> RecordedOp<'a> {
    pub fn to(self, to: &'a Path) -> Self {
        Self { to: Some(to), ..self }
    }

    pub fn with(self, arguments: impl Display) -> Self {
        Self { data: if is_recording_or_replaying() { arguments.to_string().into() } else { Vec::new() }, ..self }
    }

    pub fn with_bytes(self, data: &[u8]) -> Self {
        Self { data: if is_recording_or_replaying() { data.into() } else { Vec::new() }, ..self }
    }

    /// Calls `perform`, and reports its outcome while recording. A replay returns the recorded outcome, if there is
    /// one.
    pub fn run<T: Recordable>(self, perform: impl FnOnce() -> FsResult<T>) -> FsResult<T> {
        let Some(settings) = &process_state().record_replay else { return perform() };
        let absolute = |path| Ok::<PathBuf, io::Error>(std::path::absolute(path)?.components().collect());
        let (path, to) = (absolute(self.path)?, self.to.map(absolute).transpose()?);
        if to
            .iter()
            .chain([&path])
            .all(|path| path.starts_with(&process_state().temp) || path == Path::new("/dev/null"))
        {
            return perform();
        }
        let ask = |outcome| {
            let call = FileCall { op: self.op, path, to, data: self.data.into(), outcome };
            link::ask_blocking(Request::File(Box::new(call)), &[]).map_err(link::io_error)
        };
        if settings.is_replay {
            return match ask(None)? {
                Reply::File(Ok(bytes)) => Ok(T::decode(&bytes)?),
                Reply::File(Err(code)) => Err(io::Error::from_raw_os_error(code).into()),
                _ => perform(),
            };
        }
        let result = perform();
        let outcome: FileOutcome = match &result {
            Ok(value) => value.encode().map(Into::into).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO)),
            Err(FsError::Io(error)) if let Some(code) = error.raw_os_error() => Err(code),
            // The host has already recorded a refusal.
            Err(_) => return result,
        };
        ask(Some(outcome))?;
        result
    }
}

fn to_json(value: impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&value)?)
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_slice(bytes)?)
}

impl Recordable for () {
    fn encode(&self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn decode(_: &[u8]) -> io::Result<Self> {
        Ok(())
    }
}

impl Recordable for PathBuf {
    fn encode(&self) -> io::Result<Vec<u8>> {
        Ok(self.to_string_lossy().as_bytes().into())
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        Ok(String::from_utf8_lossy(bytes).as_ref().into())
    }
}

/// An open file is recorded as its readable content, and replayed as an anonymous temporary file with that content.
impl Recordable for File {
    fn encode(&self) -> io::Result<Vec<u8>> {
        let is_readable = !rustix::fs::fcntl_getfl(self)?.contains(rustix::fs::OFlags::WRONLY);
        let found = self.metadata()?;
        let len = if is_readable && found.is_file() { found.len() as usize } else { 0 };
        if len > MAX_RECORDED_BYTES {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let mut bytes = vec![0; len];
        self.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let mut copy = tempfile::tempfile_in(super::access::temp_folder())?;
        copy.write_all(bytes)?;
        copy.rewind()?;
        Ok(copy)
    }
}

#[derive(Serialize, Deserialize)]
struct Stat {
    mode: u32,
    size: u64,
    ino: Option<u64>,
    uid: u32,
    gid: u32,
    /// Access, modification, change and birth.
    times: [Option<i64>; 4],
}

impl Recordable for FsStat {
    fn encode(&self) -> io::Result<Vec<u8>> {
        let &Self { mode, size, ino, uid, gid, atime, mtime, ctime, birthtime, .. } = self;
        to_json(Stat { mode, size, ino, uid, gid, times: [atime, mtime, ctime, birthtime] })
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let Stat { mode, size, ino, uid, gid, times: [atime, mtime, ctime, birthtime] } = from_json(bytes)?;
        let kind = FileType::from_raw_mode(mode as _);
        Ok(Self {
            is_file: kind == FileType::RegularFile,
            is_directory: kind == FileType::Directory,
            is_symlink: kind == FileType::Symlink,
            is_block_device: kind == FileType::BlockDevice,
            is_char_device: kind == FileType::CharacterDevice,
            is_fifo: kind == FileType::Fifo,
            is_socket: kind == FileType::Socket,
            size,
            mtime,
            atime,
            birthtime,
            ctime,
            dev: 0,
            ino,
            mode,
            nlink: Some(1),
            uid,
            gid,
            rdev: 0,
            blksize: 4096,
            blocks: Some(size.div_ceil(512)),
        })
    }
}

impl Recordable for Vec<FsDirEntry> {
    fn encode(&self) -> io::Result<Vec<u8>> {
        let kind = |entry: &FsDirEntry| match entry {
            FsDirEntry { is_file: true, .. } => "file",
            FsDirEntry { is_directory: true, .. } => "folder",
            FsDirEntry { is_symlink: true, .. } => "link",
            _ => "other",
        };
        to_json(self.iter().map(|entry| (&entry.name, kind(entry))).collect::<Vec<_>>())
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let entry = |(name, kind): (String, String)| FsDirEntry {
            name,
            is_file: kind == "file",
            is_directory: kind == "folder",
            is_symlink: kind == "link",
        };
        Ok(from_json::<Vec<_>>(bytes)?.into_iter().map(entry).collect())
    }
}
