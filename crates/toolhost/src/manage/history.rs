//! What calls changed, and undoing it.

use toolhost_undo::{Diff, UndoError, Undone};

use crate::Host;

/// What `toolhost diff` and `toolhost undo` do. Made by [`Host::history`].
///
/// `call` is the id of an audit record. `None` means the last call that changed files, in any process.
///
/// ```no_run
/// # async fn example(host: toolhost::Host) -> Result<(), toolhost::undo::UndoError> {
/// let diff = host.history().diff(None).await?;
/// println!("{diff}");
/// host.history().undo(Some(&diff.call)).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct History<'a>(pub(crate) &'a Host);

impl History<'_> {
    /// A call's changes, with secrets masked and without the content of files that need a grant to read.
    pub async fn diff(self, call: Option<&str>) -> Result<Diff, UndoError> {
        self.0.engine.diff(call).await
    }

    /// Puts a call's changes back, all or nothing. The undo is audited, and can be undone by its own id.
    pub async fn undo(self, call: Option<&str>) -> Result<Undone, UndoError> {
        self.0.engine.undo(call).await
    }
}
