//! Saves the files that running programs hold open, such as a server's database. Only an `open` reaches the gate, so a
//! later call's writes would otherwise escape undo.

use toolhost_files::Change;

use super::Access;
use crate::call::CallError;

impl Access {
    /// Saves the files of `changes` in this record. On an error, the call must not run.
    pub(crate) async fn save_open_files(&self, changes: Vec<Change>) -> Result<(), CallError> {
        let (call_state, temp) = (self.call_state.clone(), self.unit.temp());
        let save = move || changes.iter().try_for_each(|change| call_state.journal().save_in_case(change, Some(&temp)));
        let saved = tokio::task::spawn_blocking(save).await.map_err(|error| CallError::Failed(error.to_string()))?;
        saved.map_err(|error| CallError::Refused(error.to_string()))
    }
}
