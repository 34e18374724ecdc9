//! Fingerprints of the files that a tool's load depended on, for detecting that a cached result is stale.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

/// Larger files are compared by their timestamps, since every start checks them.
const MAX_HASHED_BYTES: u64 = 256 << 10;

/// The hash that names content in every cache.
pub fn content_hash(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// One aspect of a path. `None` inside means that it could not be read.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Fingerprint {
    /// The bytes of a file, or the names in a folder.
    Content(Option<u128>),
    /// Identity, size and timestamps.
    Stamp(Option<u128>),
    /// Only whether it is a folder.
    Kind(Option<bool>),
    /// Where the links on the way lead.
    Target(Option<PathBuf>),
}

/// A path and what was seen there.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Observation {
    pub path: PathBuf,
    pub seen: Fingerprint,
}

impl Observation {
    /// Notes a file's bytes or a folder's names.
    pub fn content(path: &Path) -> Self {
        match path.metadata() {
            Ok(found) if found.is_dir() || (found.is_file() && found.len() <= MAX_HASHED_BYTES) => {
                Self { path: path.into(), seen: Fingerprint::Content(hash_content(path)) }
            }
            _ => Self::stamp(path),
        }
    }

    /// Notes a file's identity, size and timestamps.
    pub fn stamp(path: &Path) -> Self {
        let stamp = path.metadata().ok().map(|found| {
            let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()].map(i64::cast_unsigned);
            let parts = [found.ino(), found.len()].into_iter().chain(times);
            content_hash(&parts.flat_map(u64::to_le_bytes).collect::<Vec<u8>>())
        });
        Self { path: path.into(), seen: Fingerprint::Stamp(stamp) }
    }

    /// Notes whether a path is a file, a folder or missing.
    pub fn kind(path: &Path) -> Self {
        Self { path: path.into(), seen: Fingerprint::Kind(path.metadata().ok().map(|found| found.is_dir())) }
    }

    /// Notes where a path leads.
    pub fn target(path: &Path) -> Self {
        Self { path: path.into(), seen: Fingerprint::Target(path.canonicalize().ok()) }
    }

    /// A cheap key for removing duplicates. Each of a thousand files repeats the same observations, and a `Path` is
    /// slow to hash.
    pub fn key(&self) -> (u128, Fingerprint) {
        (content_hash(self.path.as_os_str().as_bytes()), self.seen.clone())
    }

    /// Whether the path still looks the same.
    pub fn is_current(&self) -> bool {
        match &self.seen {
            Fingerprint::Content(hash) => *hash == hash_content(&self.path),
            Fingerprint::Stamp(_) => *self == Self::stamp(&self.path),
            Fingerprint::Kind(_) => *self == Self::kind(&self.path),
            Fingerprint::Target(_) => *self == Self::target(&self.path),
        }
    }
}

fn hash_content(path: &Path) -> Option<u128> {
    match std::fs::File::open(path).and_then(crate::read_whole) {
        Ok(bytes) => Some(content_hash(&bytes)),
        Err(_) => {
            let mut names: Vec<_> = path.read_dir().ok()?.flatten().map(|entry| entry.file_name()).collect();
            names.sort();
            Some(content_hash(names.join("/".as_ref()).as_bytes()))
        }
    }
}
