//! The journal through which one call saves files to the undo store.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use toolhost_files::Change;

use crate::node::now;
use crate::record::Header;
use crate::recorder::{Recorder, SMALL_FILE_BYTES};
use crate::{Changes, NotCovered, Reason, SaveError, Store, UndoError};

const MAX_NOTES: usize = 100;

/// Saves what one call replaces. It touches no file until the first [`save`](Self::save).
pub struct Journal {
    store: Store,
    call: String,
    tool: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    recorder: Option<Box<Recorder>>,
    notes: Vec<NotCovered>,
    /// The name of the last finished record, and its changes.
    finished: Option<(String, Changes)>,
}

impl Journal {
    pub(crate) fn new(store: Store, call: &str, tool: &str) -> Self {
        Self { store, call: call.into(), tool: tool.into(), state: Mutex::default() }
    }

    /// Saves what `change` will replace. On an error, the change must not be made.
    ///
    /// After [`finish`](Self::finish), this starts another record under the same id.
    pub fn save(&self, change: &Change) -> Result<(), SaveError> {
        self.save_outside(change, None)
    }

    /// [`save`](Self::save), except for paths in the tool's own `scratch` folder, which an undo has no use for.
    pub fn save_outside(&self, change: &Change, scratch: Option<&Path>) -> Result<(), SaveError> {
        self.save_locked(&mut self.state.lock(), change, scratch)
    }

    /// [`save_outside`](Self::save_outside) if that takes only microseconds, which is less than a hop to a thread that
    /// may block. Otherwise does nothing.
    pub fn save_if_quick(&self, change: &Change, scratch: Option<&Path>) -> Option<Result<(), SaveError>> {
        let is_small =
            |path: &Path| !path.symlink_metadata().is_ok_and(|found| found.is_dir() || found.len() > SMALL_FILE_BYTES);
        let mut state = self.state.try_lock().filter(|state| state.recorder.is_some())?;
        let is_quick = !matches!(change, Change::Database { .. }) && change.paths().all(is_small);
        is_quick.then(|| self.save_locked(&mut state, change, scratch))
    }

    /// Saves a file that may never be written. One in a cache is left out, since there nothing would tell whether it was.
    pub fn save_in_case(&self, file: PathBuf, scratch: &Path) -> Result<(), SaveError> {
        if file.ancestors().skip(1).any(|folder| self.store.is_cache(folder)) {
            return Ok(());
        }
        self.save_outside(&Change::Write(file), Some(scratch))
    }

    fn save_locked(&self, state: &mut State, change: &Change, scratch: Option<&Path>) -> Result<(), SaveError> {
        let is_scratch = |path: &Path| scratch.is_some_and(|scratch| path.starts_with(scratch));
        let Some(path) = change.paths().find(|path| !is_scratch(path) && !is_kernel_path(path)) else { return Ok(()) };
        let failed = |cause| self.store.save_error(path, cause);
        let recorder = match &mut state.recorder {
            Some(recorder) => recorder,
            none => {
                let (call, tool) = (self.call.clone(), self.tool.clone());
                let header = Header { call, tool, started: now(), undoes: None, is_rollback: false };
                none.insert(Box::new(Recorder::start(&self.store, header).map_err(failed)?))
            }
        };
        recorder.save(change, scratch).map_err(failed)
    }

    /// Notes an effect that no undo reaches: a request to the host `what`, or the unconfined program `what`.
    pub fn note_not_covered(&self, what: &str, reason: Reason) {
        let notes = &mut self.state.lock().notes;
        if notes.len() < MAX_NOTES && !notes.iter().any(|note| note.what == what && note.reason == reason) {
            notes.push(NotCovered { what: what.into(), reason });
        }
    }

    /// Whether nothing was ever saved, so that [`finish`](Self::finish) will not block.
    pub fn is_unused(&self) -> bool {
        self.state.try_lock().is_some_and(|state| state.recorder.is_none() && state.finished.is_none())
    }

    /// Ends the record, and tells what really changed. Calling it again gives the same answer.
    pub fn finish(&self) -> Changes {
        self.finish_locked(&mut self.state.lock()).map(|(_, changes)| changes.clone()).unwrap_or_default()
    }

    /// Ends the record and undoes it. Returns what the call had changed, with `rolled_back_by` set.
    ///
    /// After an error the changes stand, and [`finish`](Self::finish) lists them.
    pub fn roll_back(&self) -> Result<Changes, UndoError> {
        let mut state = self.state.lock();
        let Some((name, changes)) = self.finish_locked(&mut state) else { return Ok(Changes::default()) };
        if !changes.is_empty() && changes.rolled_back_by.is_none() {
            match self.store.roll_back(name) {
                Ok(undone) => changes.rolled_back_by = Some(undone.id),
                Err(UndoError::NotCovered(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(changes.clone())
    }

    fn finish_locked<'a>(&self, state: &'a mut State) -> Option<&'a mut (String, Changes)> {
        if let Some(recorder) = state.recorder.take() {
            let record = recorder.finish(None, std::mem::take(&mut state.notes));
            let changes = Some(record.changes(self.store.root())).filter(|changes| !changes.is_empty());
            state.finished = Some((record.name, changes.unwrap_or_default()));
        }
        state.finished.as_mut()
    }
}

/// Whether `path` is a kernel interface, where a write changes no stored file.
fn is_kernel_path(path: &Path) -> bool {
    ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm")
}

impl Drop for Journal {
    /// Finishes the record, so that a cancelled call can be undone like any other.
    fn drop(&mut self) {
        let state = self.state.get_mut();
        if let Some(recorder) = state.recorder.take() {
            recorder.finish(None, std::mem::take(&mut state.notes));
        }
    }
}
