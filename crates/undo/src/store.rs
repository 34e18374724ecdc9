//! The folder of records: naming, finding, locking and dropping them.
//!
//! A record's file is locked while it is written. If it is unfinished and not locked, the host that was writing it has
//! died.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use toolhost_files::content_hash;

use crate::node::{CLOCK_SLACK, Time, time_of};
use crate::record::Record;
use crate::recorder::Recorder;
use crate::{Journal, MAX_AGE, MAX_STORE_BYTES, SaveError, UndoError, caches};

const EXTENSION: &str = ".pack";
/// Listing the store after every call would be slow, so it is pruned after this much growth or time.
const PRUNE_AFTER_BYTES: u64 = 8 << 20;
const PRUNE_AFTER: Duration = Duration::from_secs(60);
/// A record counts as at least this large, which bounds their number.
const MIN_RECORD_BYTES: u64 = 128 << 10;

/// One project's view of the saved changes. Projects may share a folder, and then share its bounds.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// Gives the bytes with their secrets masked, if they have any.
type Mask = Box<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;

struct Inner {
    folder: PathBuf,
    root: PathBuf,
    mask: Option<Mask>,
    grown_bytes: AtomicU64,
}

/// Keeps other undos, in any process, from running at the same time.
pub(crate) struct StoreLock(File);

impl Drop for StoreLock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

/// A record, and whether a live host is still writing it.
pub(crate) struct LoadedRecord {
    pub record: Record,
    pub is_running: bool,
}

impl Store {
    /// `root` is the project's folder, with links resolved.
    pub fn new(folder: PathBuf, root: PathBuf) -> Self {
        Self(Arc::new(Inner { folder, root, mask: None, grown_bytes: AtomicU64::new(0) }))
    }

    /// Like [`new`](Self::new), but also keeps a masked copy of each saved file that holds a secret, for a diff by a
    /// process that never knew the secret.
    pub fn masking(
        folder: PathBuf,
        root: PathBuf,
        mask: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Inner { folder, root, mask: Some(Box::new(mask)), grown_bytes: AtomicU64::new(0) }))
    }

    pub(crate) fn mask(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.0.mask.as_ref()?(bytes)
    }

    pub fn journal(&self, call_id: &str, tool: &str) -> Journal {
        Journal::new(self.clone(), call_id, tool)
    }

    /// When an undo last began to change files, in any process.
    pub fn last_undo(&self) -> Option<SystemTime> {
        self.folder().join(self.project_tag() + ".undone").metadata().and_then(|found| found.modified()).ok()
    }

    pub(crate) fn mark_undo(&self) -> io::Result<()> {
        self.open_or_create(&(self.project_tag() + ".undone"))?.set_modified(SystemTime::now())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0.root
    }

    /// A project that is itself inside a cache is still covered.
    pub(crate) fn is_cache(&self, folder: &Path) -> bool {
        !self.root().starts_with(folder) && caches::is_cache(folder)
    }

    pub(crate) fn save_error(&self, path: &Path, cause: io::Error) -> SaveError {
        SaveError { path: path.into(), store: self.folder().into(), cause }
    }

    pub(crate) fn error(&self, cause: io::Error) -> UndoError {
        UndoError::Store { folder: self.folder().into(), cause }
    }

    fn project_tag(&self) -> String {
        format!("{:016x}", content_hash(self.root().as_os_str().as_bytes()) as u64)
    }

    fn open_or_create(&self, name: &str) -> io::Result<File> {
        let open = || {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(self.folder().join(name))
        };
        open()
            .or_else(|_| fs::DirBuilder::new().recursive(true).mode(0o700).create(self.folder()).and_then(|()| open()))
    }

    /// Creates and locks a new record's file. Names sort by age.
    pub(crate) fn create_record(&self, started: Time) -> io::Result<(String, File)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let name = format!("{started:020}-{process}-{count}-{}{EXTENSION}", self.project_tag());
        let file = self.open_or_create(&name)?;
        file.lock()?;
        Ok((name, file))
    }

    pub(crate) fn open_record(&self, name: &str) -> io::Result<File> {
        File::options().read(true).write(true).open(self.folder().join(name))
    }

    pub(crate) fn lock(&self) -> io::Result<StoreLock> {
        let file = self.open_or_create("lock")?;
        file.lock()?;
        Ok(StoreLock(file))
    }

    /// The records of all projects, newest first.
    fn names(&self) -> io::Result<Vec<String>> {
        let names = self.folder().read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> = names.filter(|name| name.ends_with(EXTENSION)).collect();
        names.sort_unstable_by(|a, b| b.cmp(a));
        Ok(names)
    }

    /// Reads a record, and finishes it if it is a call whose host was killed. An interrupted undo stays unfinished.
    pub(crate) fn load(&self, name: &str, _: &StoreLock) -> io::Result<Option<LoadedRecord>> {
        let file = match self.open_record(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let is_locked = match file.try_lock() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock) => true,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        let Some((mut record, len)) = Record::read(name, &file)? else { return Ok(None) };
        if record.footer.is_none() && !is_locked && record.header.undoes.is_none() {
            let killed_by = Recorder::killed_by(&file)?;
            record = Recorder::resume(self, record, file, len)?.finish(Some(killed_by), Vec::new());
        } else if !is_locked {
            file.unlock()?;
        }
        Ok(Some(LoadedRecord { is_running: is_locked && record.footer.is_none(), record }))
    }

    /// The other records that were written to since `record` began, newest first.
    pub(crate) fn load_since(&self, record: &Record, lock: &StoreLock) -> io::Result<Vec<LoadedRecord>> {
        let since = record.header.started - CLOCK_SLACK;
        let is_recent = |name: &String| {
            self.folder()
                .join(name)
                .metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| time_of(time) >= since)
        };
        let names = self.names()?.into_iter().filter(|name| *name != record.name && is_recent(name));
        names.filter_map(|name| self.load(&name, lock).transpose()).collect()
    }

    /// The newest record with the id `call`, or else the last one that changed files.
    pub(crate) fn find(&self, call: Option<&str>, lock: &StoreLock) -> Result<Record, UndoError> {
        self.prune();
        let suffix = self.project_tag() + EXTENSION;
        let mut rolled_back = Vec::new();
        for name in self.names().map_err(|cause| self.error(cause))?.iter().filter(|name| name.ends_with(&suffix)) {
            let Some(LoadedRecord { record, is_running }) = self.load(name, lock).map_err(|cause| self.error(cause))?
            else {
                continue;
            };
            let has_changes = record.footer.is_some() && record.changed().next().is_some();
            match call {
                Some(call) if record.header.call != call => {}
                // Passing over it would undo an older call than the person means.
                _ if is_running && (call.is_some() || record.has_touched_files()) => {
                    return Err(UndoError::Running(record.header.call));
                }
                _ if !has_changes => {}
                // A call that was rolled back left nothing changed.
                None if record.header.is_rollback => rolled_back.extend(record.header.undoes),
                None if rolled_back.contains(name) => {}
                _ => return Ok(record),
            }
        }
        Err(call.map_or(UndoError::NoChanges, |call| UndoError::UnknownCall(call.into())))
    }

    pub(crate) fn note_growth(&self, bytes: u64) {
        let grown = self.0.grown_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let last = self.folder().join("pruned").metadata().and_then(|found| found.modified());
        if grown > PRUNE_AFTER_BYTES || !last.is_ok_and(|last| last.elapsed().is_ok_and(|passed| passed < PRUNE_AFTER))
        {
            self.prune();
        }
    }

    /// Drops records past the bounds, oldest first. Running ones stay, and the newest stays whatever its size.
    fn prune(&self) {
        self.0.grown_bytes.store(0, Ordering::Relaxed);
        self.open_or_create("pruned").and_then(|marker| marker.set_modified(SystemTime::now())).ok();
        let mut total = 0;
        for (index, name) in self.names().unwrap_or_default().iter().enumerate() {
            let path = self.folder().join(name);
            let Ok(found) = path.metadata() else { continue };
            total += found.len().max(MIN_RECORD_BYTES);
            let is_old = found.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE));
            if (is_old || index > 0 && total > MAX_STORE_BYTES)
                && File::open(&path).is_ok_and(|file| file.try_lock().is_ok())
            {
                fs::remove_file(path).ok();
            }
        }
    }
}
