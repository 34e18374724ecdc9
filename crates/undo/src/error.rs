//! Why a save or an undo failed.

use std::io;
use std::path::PathBuf;

/// What was at a path could not be saved, so the change must not be made.
#[derive(Debug, thiserror::Error)]
#[error("{} was not changed, because no copy for undo could be saved in {}: {cause}", path.display(), store.display())]
pub struct SaveError {
    pub path: PathBuf,
    pub store: PathBuf,
    pub cause: io::Error,
}

/// Why a call cannot be shown or undone. Only after [`UndoError::Incomplete`] has anything changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UndoError {
    #[error("no call has changed files in this project")]
    NoChanges,
    #[error("no changes are saved for the call `{0}`: it changed no files, or its record has expired")]
    UnknownCall(String),
    #[error("the call {0} is still running; wait for it, or name an earlier call from `toolhost audit`")]
    Running(String),
    #[error("the call {call} is already undone; `toolhost undo {by}` brings its changes back")]
    AlreadyUndone { call: String, by: String },
    #[error(
        "nothing was undone, because these have changed since the call {call}: {}{}",
        list(paths),
        advice(later_calls)
    )]
    Conflict { call: String, paths: Vec<String>, later_calls: Vec<String> },
    #[error("nothing was undone, because none of the call's changes is covered: {}", list(.0))]
    NotCovered(Vec<String>),
    #[error("nothing was undone: {0}")]
    Save(SaveError),
    #[error("nothing was undone, because {} could not be put back: {cause}", path.display())]
    Restore { path: PathBuf, cause: io::Error },
    #[error("the undo stopped halfway at {}: {cause}. Fix that, and run it again to finish", path.display())]
    Incomplete { path: PathBuf, cause: io::Error },
    #[error("the undo store {} cannot be used: {cause}", folder.display())]
    Store { folder: PathBuf, cause: io::Error },
}

fn list(names: &[String]) -> String {
    crate::changes::brief_list(names.iter().map(String::as_str), 20)
}

fn advice(later_calls: &[String]) -> String {
    match later_calls {
        [] => String::new(),
        calls => format!(". Undo the later calls first: {}", list(calls)),
    }
}
