//! What one call did and was denied, gathered from its tool and its hooks for the audit log and the reply.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use toolhost_policy::Need;
use toolhost_undo::{Changes, Journal, Undone};

use super::clock::Clock;
use super::events::EventQueue;
use super::{Approvals, PendingRequest};
use crate::audit::{AuditError, Effect, Record, Status};
use crate::call::Call;
use crate::caller::Caller;
use crate::catalog::ToolInfo;
use crate::lazy_mutex::LazyMutex;
use crate::services::Services;

/// Keeps an audit record readable even if a call reads ten thousand files. Allowed reads have the lower limit.
const MAX_EFFECTS: usize = 1000;
const MAX_READS: usize = 100;
const MAX_NOTICES: usize = 10;

/// The state of one call: its caller, cancellation, effects, notices and undo journal. Loads and background work have
/// one too.
pub struct CallState {
    pub services: Arc<Services>,
    pub id: String,
    /// The counter at the end of `id`.
    pub number: u64,
    /// The tool's name; for a load or an effect outside any call, the file's.
    pub name: String,
    pub tool: Option<Arc<ToolInfo>>,
    pub caller: Arc<dyn Caller>,
    /// A person or the embedding program chose the call, and reads its result.
    pub is_direct: bool,
    pub cancel: CancellationToken,
    pub(super) stopped: OnceLock<CancellationToken>,
    /// The arguments as the caller sent them, before any hook.
    pub input: Box<RawValue>,
    /// The arguments after the hooks, if a hook changed them.
    pub rewritten: OnceLock<Box<RawValue>>,
    /// The call's mounted tool was not run, because the server now defines it differently.
    pub has_outdated_definition: AtomicBool,
    /// Whether it goes in the audit log.
    pub is_audited: bool,
    pub(super) events: EventQueue,
    pub(super) journal: OnceLock<Box<Journal>>,
    /// Paused while the call waits for an answer from a person or a client.
    pub(super) waiting: Clock,
    started: Instant,
    start_recorded: OnceCell<()>,
    pub(super) entries: LazyMutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    effects: Vec<Effect>,
    notices: Vec<String>,
    has_denial: bool,
    decision: Option<String>,
    /// The refusal of the first need that stayed undecided.
    pub undecided: Option<String>,
    /// The same, from a record that this call shared with others of its mounted server.
    pub passed_refusal: Option<String>,
    /// The error with which the tool ended after a denial.
    pub reaction: Option<String>,
    /// The call has done something that cannot be undone, so its files may be the only record of that.
    pub is_irreversible: bool,
    pub changes: Option<Changes>,
    /// The "once" answers that it used up, and whether it went on to need another.
    used_approvals: Vec<PendingRequest>,
    waits_for_approval: bool,
}

impl CallState {
    pub fn new(services: &Arc<Services>, call: Call, tool: Option<Arc<ToolInfo>>, started: Instant) -> Self {
        let number = services.calls_made.fetch_add(1, Ordering::Relaxed);
        let mut id = String::with_capacity(32);
        _ = write!(id, "{}-{number}", services.session.id());
        Self {
            id,
            number,
            services: services.clone(),
            name: call.name,
            tool,
            caller: call.caller,
            is_direct: call.is_direct,
            cancel: call.cancel,
            stopped: OnceLock::new(),
            input: call.arguments,
            rewritten: OnceLock::new(),
            has_outdated_definition: AtomicBool::new(false),
            is_audited: true,
            events: EventQueue::default(),
            journal: OnceLock::new(),
            waiting: Clock::default(),
            started,
            start_recorded: OnceCell::new(),
            entries: LazyMutex::default(),
        }
    }

    /// State for work that no caller asked for, such as a load or a timer's effects.
    pub fn unattended(services: &Arc<Services>, name: &str) -> Arc<Self> {
        let call = Call::new(name, RawValue::NULL.to_owned(), services.session.clone());
        Arc::new(Self::new(services, call, None, Instant::now()))
    }

    /// State for auditing an undo. Undoing its id reverts that undo.
    pub fn of_undo(services: &Arc<Services>, call: Call, undone: &Undone) -> Self {
        let call_state = Self { id: undone.id.clone(), ..Self::new(services, call, None, Instant::now()) };
        call_state.entries.lock().changes = Some(undone.changes.clone());
        call_state
    }

    /// Records an effect for the audit log, and reports it to the caller.
    pub fn effect(&self, need: Need, allowed: bool) {
        // A file that may be written may also be moved, and read under a harmless name.
        if let (Need::Read(file) | Need::Write(file), true) = (&need, allowed) {
            self.services.masker.add_file(file);
        }
        let mut entries = self.entries.lock();
        entries.has_denial |= !allowed;
        let limit = if allowed && matches!(need, Need::Read(_)) { MAX_READS } else { MAX_EFFECTS };
        if entries.effects.len() < limit
            && entries.effects.last().is_none_or(|last| (&last.need, last.allowed) != (&need, allowed))
        {
            let effect = Effect { need, allowed, at_ms: self.started.elapsed().as_secs_f32() * 1e3 };
            self.caller.effect(&|| self.masked(&effect));
            entries.effects.push(effect);
        }
    }

    /// How long it has run, without the time that it waited for answers.
    pub fn own_time(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.waiting.paused_for().0)
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.entries.lock().effects.clone()
    }

    pub fn notice(&self, notice: String) {
        let notices = &mut self.entries.lock().notices;
        if notices.len() < MAX_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<String> {
        let notices = self.entries.lock_if_used().map(|mut entries| std::mem::take(&mut entries.notices));
        notices.iter().flatten().map(|notice| self.services.masker.text(notice).into_owned()).collect()
    }

    /// Records a denial, and tells the caller of it even if the tool catches the error.
    pub(super) fn deny(&self, needs: &[Need], message: &str) {
        self.mark_denied();
        self.notice(message.into());
        needs.iter().for_each(|need| self.effect(need.clone(), false));
    }

    pub fn mark_denied(&self) {
        self.entries.lock().has_denial = true;
    }

    pub fn has_denial(&self) -> bool {
        self.entries.lock().has_denial
    }

    pub(super) fn use_approval(&self, request: PendingRequest) {
        self.entries.lock().used_approvals.push(request);
    }

    pub(super) fn wait_for_approval(&self) {
        self.entries.lock().waits_for_approval = true;
    }

    /// Restores the "once" answers that the call used, if it was refused for lack of another answer, so that a retry
    /// has them.
    pub(super) fn return_approvals(&self) {
        let entries = &mut *self.entries.lock();
        for request in entries.used_approvals.drain(..).filter(|_| entries.waits_for_approval) {
            Approvals::new(&self.services.project).put_back_once(&request);
        }
    }

    /// Sets the audit record's `decision`: why the call was allowed or refused, if not by a standing rule.
    pub fn set_decision(&self, decision: String) {
        self.entries.lock().decision = Some(decision);
    }

    /// Writes the `started` record before the call's first effect, in case the host dies before the call ends.
    pub async fn record_start(&self) -> Result<(), AuditError> {
        let start_recorded = self.start_recorded.get_or_try_init(|| self.commit(Status::Started, None, None)).await;
        start_recorded.copied().inspect_err(|error| self.deny(&[], &error.to_string()))
    }

    /// Writes an audit record. `output` and `error` must already be masked.
    pub async fn commit(
        &self,
        status: Status,
        output: Option<&RawValue>,
        error: Option<&str>,
    ) -> Result<(), AuditError> {
        if !self.is_audited {
            return Ok(());
        }
        let masker = &self.services.masker;
        let noted = self.entries.lock_if_used().map(|entries| {
            let effects: Vec<_> = entries.effects.iter().map(|effect| self.masked(effect)).collect();
            (effects, entries.decision.clone(), entries.changes.as_ref().map(crate::json::raw))
        });
        let (effects, decision, changes) = noted.unwrap_or_default();
        let rewritten = self.rewritten.get().map(|input| masker.raw_json(input));
        let record = Record {
            id: &self.id,
            session: self.caller.session().id(),
            tool: &masker.text(&self.name),
            source: self.tool.as_ref().map_or("", |tool| &tool.source),
            input: &*masker.raw_json(&self.input),
            rewritten_input: rewritten.as_deref(),
            status,
            output,
            error,
            duration: self.started.elapsed(),
            waited: self.waiting.paused_for().0,
            decision: decision.as_deref().unwrap_or("allow"),
            effects: &effects,
            changes: changes.as_deref(),
        };
        if let Some(observer) = self.services.on_call_end.as_ref().filter(|_| status != Status::Started) {
            observer(&record.as_text(), self.caller.trace_parent().as_deref());
        }
        self.services.audit.commit(&record).await
    }

    /// Masks an effect, since a tool can put a secret in a file name or a host name.
    fn masked(&self, effect: &Effect) -> Effect {
        let mask = |text: &str| self.services.masker.text(text).into_owned();
        let mut masked = effect.clone();
        match &mut masked.need {
            Need::Read(path) | Need::Write(path) => *path = mask(&path.to_string_lossy()).into(),
            Need::Net(endpoint) => endpoint.host = mask(&endpoint.host),
            Need::Run(name) | Need::Unconfined(name) | Need::Env(name) | Need::Secret(name) => *name = mask(name),
            Need::Develop => {}
        }
        masked
    }
}
