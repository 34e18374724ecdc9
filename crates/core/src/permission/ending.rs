//! How a call ends: its changes to files are kept and listed, or it is stopped and they are rolled back.

use std::sync::Arc;

use toolhost_undo::{Changes, Journal, Reason};

use super::Ledger;
use crate::audit::Status;
use crate::call::{CallError, Output};
use crate::json;

impl Ledger {
    pub(super) fn journal(&self) -> &Journal {
        self.journal.get_or_init(|| self.services.undo.journal(&self.id, &self.name))
    }

    /// Notes a refusal that nobody has decided about. The call may still return a result if it changes nothing.
    pub(super) fn leave_undecided(&self, message: &str) {
        self.entries.lock().undecided.get_or_insert_with(|| message.into());
    }

    /// Ends the call as refused, whatever its tool goes on to return.
    pub fn stop(&self) {
        self.stopped.cancel();
    }

    /// Notes an effect that no undo reaches. From now on a stop keeps the call's files, which may be the only record
    /// of what it did.
    pub fn mark_irreversible(&self, what: &str, reason: Reason) {
        self.entries.lock().is_irreversible = true;
        self.journal().note_not_covered(what, reason);
    }

    /// A stop will list the call's changes, and not roll them back.
    pub fn keep_changes(&self) {
        self.entries.lock().is_irreversible = true;
    }

    /// The refusal, with its remedy, of the first need that stayed undecided.
    pub fn undecided(&self) -> Option<String> {
        self.entries.lock().undecided.clone()
    }

    /// Tells `call` of an undecided need that may have been its own.
    pub fn pass_refusal_to(&self, call: &Ledger) {
        self.undecided().inspect(|message| call.deny(&[], message));
    }

    /// Whether the call, if it ended now, would be refused although its tool returned a result.
    pub fn is_stopped(&self) -> bool {
        let entries = self.entries.lock();
        let would_roll_back = entries.undecided.is_some() && !entries.is_irreversible && self.has_saved_files();
        self.stopped.is_cancelled() || would_roll_back
    }

    fn has_saved_files(&self) -> bool {
        self.journal.get().is_some_and(|journal| !journal.is_unused())
    }

    /// What a tool's result counts as, given what the tool was denied on the way.
    pub fn judge(&self, result: Result<Output, CallError>) -> Result<Output, CallError> {
        match result {
            Err(CallError::Failed(message)) if self.has_denial() => Err(CallError::Refused(message)),
            Ok(_) if self.is_stopped() => Err(CallError::Refused(format!("{} was stopped", self.name))),
            result => result,
        }
    }

    /// Ends the call's changes to files, and lists them.
    pub async fn close(self: &Arc<Self>, result: &Result<Output, CallError>) -> Option<Changes> {
        if matches!(result, Err(CallError::Refused(_))) {
            self.return_approvals();
        }
        let is_stopped = result.is_err() && self.entries.lock().undecided.is_some();
        self.close_journal(is_stopped).await
    }

    /// Gives what was done outside any call a record of its own.
    pub async fn close_unattended(self: &Arc<Self>) {
        self.close_journal(false).await;
        if !self.effects().is_empty() {
            self.decide("outside any call".into());
            self.commit(if self.has_denial() { Status::Refused } else { Status::Ok }, None, None).await.ok();
        }
    }

    async fn close_journal(self: &Arc<Self>, is_stopped: bool) -> Option<Changes> {
        if !self.has_saved_files() {
            return None;
        }
        let (ledger, rolls_back) = (self.clone(), is_stopped && !self.entries.lock().is_irreversible);
        let closed = tokio::task::spawn_blocking(move || {
            let failure = rolls_back.then(|| ledger.journal().roll_back().err()).flatten();
            (failure, ledger.journal().finish())
        });
        let (failure, changes) = closed.await.ok().filter(|(_, changes)| !changes.is_empty())?;
        // A tool can put a secret in a file's name.
        let changes: Changes = serde_json::from_str(&self.services.masker.json(json::raw(&changes).get())).ok()?;
        match failure {
            Some(error) => self.notice(format!("the call was stopped, but could not be rolled back: {error}")),
            None if is_stopped && !rolls_back => self.notice(
                "the call was stopped, but not rolled back, because it had already acted elsewhere or in a server"
                    .into(),
            ),
            None => {}
        }
        self.entries.lock().changes = Some(changes.clone());
        Some(changes)
    }
}
