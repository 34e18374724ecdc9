//! How a call ends: its changes to files are kept and listed, or it is stopped and they are rolled back.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolhost_undo::{Changes, Journal, Reason};

use super::CallState;
use crate::audit::Status;
use crate::call::{CallError, Output};

impl CallState {
    pub(super) fn journal(&self) -> &Journal {
        self.journal.get_or_init(|| Box::new(self.services.undo.journal(&self.id, &self.name)))
    }

    /// Notes a refusal that nobody has decided about. The call may still return a result if it changes nothing.
    pub(super) fn leave_undecided(&self, message: &str) {
        self.entries.lock().undecided.get_or_insert_with(|| message.into());
    }

    /// Ends the call as refused, whatever its tool goes on to return.
    pub fn stop(&self) {
        self.stop_signal().cancel();
    }

    /// Fires when the call is [stopped](Self::stop). Its programs end then.
    pub fn stop_signal(&self) -> &CancellationToken {
        self.stopped.get_or_init(CancellationToken::new)
    }

    pub fn has_signalled_stop(&self) -> bool {
        self.stopped.get().is_some_and(CancellationToken::is_cancelled)
    }

    /// Records an effect that cannot be undone. If the call is stopped after this, its file changes are kept, since
    /// they may be the only record of what it did.
    pub fn mark_irreversible(&self, what: &str, reason: Reason) {
        self.entries.lock().is_irreversible = true;
        self.journal().note_not_covered(what, reason);
    }

    /// Keeps the call's file changes even if it is stopped.
    pub fn keep_changes(&self) {
        self.entries.lock().is_irreversible = true;
    }

    /// The refusal, with its remedy, of the first need that stayed undecided.
    pub fn undecided(&self) -> Option<String> {
        self.entries.lock().undecided.clone()
    }

    /// Copies this record's undecided refusal, if any, to `call`, which may have caused it.
    pub fn pass_refusal_to(&self, call: &CallState) {
        if let Some(message) = self.undecided() {
            call.deny(&[], &message);
            call.entries.lock().passed_refusal.get_or_insert(message);
        }
    }

    /// Puts the cause first in the error of a refused call. The tool's own error only tells how it reacted, as in "exit
    /// code 143", so it becomes the last of `notices`. Both `error` and `notices` are masked already.
    pub fn lead_with_refusal(&self, error: &mut String, notices: &mut Vec<String>) {
        let mask = |text: &String| self.services.masker.text(text).into_owned();
        let entries = self.entries.lock();
        // Any other error, such as a hook's veto, has a cause of its own.
        let is_reaction = entries.reaction.as_ref().map(mask).as_ref() == Some(error);
        let cause = entries.undecided.as_ref().or(entries.passed_refusal.as_ref());
        let Some(cause) = cause.filter(|_| is_reaction).map(mask) else { return };
        // An error of `ctx` or `fetch` is itself one of the notices, with at most a stack trace after it.
        let first_line = error.lines().next().unwrap_or_default();
        let is_the_error = |notice: &String| {
            notice.lines().next().is_some_and(|line| first_line.ends_with(line))
                && (error.ends_with(notice) || error.contains(&format!("{notice}\n")))
        };
        if notices.iter().any(is_the_error) {
            return;
        }
        notices.retain(|notice| *notice != cause);
        if *error != self.stopped_message() {
            notices.push(format!("{} then ended with: {}", self.name, error.replace(&cause, "permission denied")));
        }
        *error = cause;
    }

    fn stopped_message(&self) -> String {
        format!("{} was stopped", self.name)
    }

    /// Whether the call, if it ended now, would be refused although its tool returned a result.
    pub fn is_stopped(&self) -> bool {
        let may_roll_back =
            self.entries.lock_if_used().is_some_and(|entries| entries.undecided.is_some() && !entries.is_irreversible);
        self.has_signalled_stop() || may_roll_back && self.has_saved_files()
    }

    fn has_saved_files(&self) -> bool {
        self.journal.get().is_some_and(|journal| !journal.is_unused())
    }

    /// Turns a result into a refusal if the call was stopped, or if it failed after a denial.
    pub fn final_result(&self, result: Result<Output, CallError>) -> Result<Output, CallError> {
        let reaction = match result {
            Err(CallError::Failed(message)) if self.has_denial() => message,
            Ok(_) if self.is_stopped() => self.stopped_message(),
            result => return result,
        };
        self.entries.lock().reaction = Some(reaction.clone());
        Err(CallError::Refused(reaction))
    }

    /// Keeps or rolls back the call's changes to files, and returns them.
    pub async fn close(self: &Arc<Self>, result: &Result<Output, CallError>) -> Option<Changes> {
        if matches!(result, Err(CallError::Refused(_))) {
            self.return_approvals();
        }
        let is_stopped = result.is_err() && self.entries.lock().undecided.is_some();
        self.close_journal(is_stopped).await
    }

    /// Writes the audit record for effects that happened outside any call, if there were any.
    pub async fn close_unattended(self: &Arc<Self>) {
        if self.close_journal(false).await.is_some() || !self.effects().is_empty() {
            self.set_decision("outside any call".into());
            self.commit(if self.has_denial() { Status::Refused } else { Status::Ok }, None, None).await.ok();
        }
    }

    async fn close_journal(self: &Arc<Self>, is_stopped: bool) -> Option<Changes> {
        if !self.has_saved_files() {
            return None;
        }
        let (call_state, rolls_back) = (self.clone(), is_stopped && !self.entries.lock().is_irreversible);
        let closed = tokio::task::spawn_blocking(move || {
            let failure = rolls_back.then(|| call_state.journal().roll_back().err()).flatten();
            (failure, call_state.journal().finish())
        });
        let (failure, mut changes) = closed.await.ok().filter(|(_, changes)| !changes.is_empty())?;
        changes.mask_names(|name| self.services.masker.text(name).into_owned());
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
