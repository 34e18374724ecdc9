//! Lets a call wait for an answer from a watcher: `toolhost approve --watch` or the console.
//!
//! Watchers and waiting calls each lock a file in the project's folder of requests. A lock ends with its process, so
//! neither side waits for one that was killed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;
use toolhost_policy::with_lock;

use crate::caller::Choice;

const WATCHERS: &str = "watchers";
const CALL_SUFFIX: &str = ".held";
/// A younger file may be one that its call has not locked yet.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// While this lives, clients' calls wait for an answer instead of being refused.
#[derive(Debug)]
#[must_use]
pub struct Watching {
    _locked: File,
}

impl Watching {
    pub(super) fn start(folder: &Path) -> io::Result<Self> {
        let path = folder.join(WATCHERS);
        let file = with_lock(&path, || File::options().create(true).append(true).open(&path))??;
        file.lock_shared()?;
        Ok(Self { _locked: file })
    }

    pub(super) fn is_anyone(folder: &Path) -> bool {
        let path = folder.join(WATCHERS);
        // Checks are serialised, since each one takes the lock for a moment and would look like a watcher to another.
        path.exists() && with_lock(&path, || is_locked(&path)).unwrap_or(false)
    }
}

/// One waiting call. Its answer is written into its file.
pub(super) struct WaitingCall(NamedTempFile);

impl WaitingCall {
    pub fn new(folder: &Path, request_id: &str) -> io::Result<Self> {
        let file =
            tempfile::Builder::new().prefix(&format!("{request_id}.")).suffix(CALL_SUFFIX).tempfile_in(folder)?;
        file.as_file().lock()?;
        Ok(Self(file))
    }

    pub fn answer(&self) -> Option<Choice> {
        serde_json::from_slice(&fs::read(self.0.path()).ok()?).ok()
    }
}

/// A waiting call as the answering process sees it.
pub(super) struct Unanswered {
    pub request_id: String,
    path: PathBuf,
    since: SystemTime,
}

impl Unanswered {
    /// Oldest first.
    pub fn all(folder: &Path) -> Vec<Self> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut calls: Vec<_> = entries.filter_map(|entry| Self::at(&entry)).collect();
        calls.sort_by_key(|call| call.since);
        calls
    }

    fn at(entry: &fs::DirEntry) -> Option<Self> {
        let request_id = entry.file_name().to_str()?.strip_suffix(CALL_SUFFIX)?.split('.').next()?.to_owned();
        let (path, metadata) = (entry.path(), entry.metadata().ok()?);
        let (since, is_held) = (metadata.modified().ok()?, is_locked(&path));
        if !is_held && since.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            fs::remove_file(&path).ok();
        }
        (is_held && metadata.len() == 0).then_some(Self { request_id, path, since })
    }

    /// Writes the answer. Returns whether the call was still waiting.
    pub fn answer(&self, choice: Choice) -> bool {
        let file = File::options().write(true).open(&self.path);
        file.is_ok_and(|file| serde_json::to_writer(file, &choice).is_ok())
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| match file.try_lock() {
        // Closing is not enough: a child forked meanwhile would share the lock until it starts its program.
        Ok(()) => file.unlock().is_err(),
        Err(error) => matches!(error, TryLockError::WouldBlock),
    })
}
