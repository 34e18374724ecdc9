//! Saves the files that running programs hold open, such as a server's database. Only an `open` reaches the gate, so a
//! later call's writes would otherwise escape undo.
//!
//! A file that is open only for writing is left out. It is a log or some other stream, which loses nothing by growing,
//! and would make each call the last one that changed files.

use std::path::PathBuf;

use super::Access;
use crate::call::CallError;

impl Access {
    /// Saves `files` in this record. On an error, the call must not run.
    pub(crate) async fn save_open_files(&self, files: Vec<PathBuf>) -> Result<(), CallError> {
        let (call_state, temp) = (self.call_state.clone(), self.unit.temp());
        let save = move || files.into_iter().try_for_each(|file| call_state.journal().save_in_case(file, &temp));
        let saved = tokio::task::spawn_blocking(save).await.map_err(|error| CallError::Failed(error.to_string()))?;
        saved.map_err(|error| CallError::Refused(error.to_string()))
    }
}
