//! What one call did and was denied, gathered from its tool and its hooks for the audit log and the reply.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use toolhost_policy::Need;
use toolhost_protocol::Level;

use crate::audit::{AuditError, Effect, Record, Status};
use crate::host::Inner;
use crate::replay::Tape;
use crate::{Caller, Progress, ToolInfo, dotenv};

/// A call that reads ten thousand files still gets a record of readable size. Reads give way first.
const MOST_EFFECTS: usize = 1000;
const MOST_READS: usize = 100;
const MOST_NOTICES: usize = 10;

pub struct Ledger {
    pub host: Arc<Inner>,
    pub id: String,
    /// The end of `id`.
    pub number: u64,
    /// The tool's name; for a load or an effect outside any call, the file's.
    pub name: String,
    pub tool: Option<Arc<ToolInfo>>,
    pub caller: Arc<dyn Caller>,
    pub cancel: CancellationToken,
    /// As the caller sent it, before any hook.
    pub input: Box<RawValue>,
    /// What the hooks made of it, if they changed it.
    pub rewritten: std::sync::OnceLock<Box<RawValue>>,
    /// Set while the call is recorded or replayed.
    pub tape: Option<Arc<Tape>>,
    started: Instant,
    announced: OnceCell<()>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    effects: Vec<Effect>,
    notices: Vec<String>,
    has_denial: bool,
    decision: Option<String>,
}

impl Ledger {
    pub fn new(
        host: &Arc<Inner>,
        call: crate::Call,
        tool: Option<Arc<ToolInfo>>,
        tape: Option<Arc<Tape>>,
        started: Instant,
    ) -> Arc<Self> {
        let number = host.calls_made.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            id: format!("{}-{number}", host.session.id()),
            number,
            host: host.clone(),
            name: call.name,
            tool,
            caller: call.caller,
            cancel: call.cancel,
            input: call.arguments,
            rewritten: Default::default(),
            tape,
            started,
            announced: OnceCell::new(),
            entries: Mutex::default(),
        })
    }

    /// For work that no caller asked for.
    pub fn unattended(host: &Arc<Inner>, name: &str) -> Arc<Self> {
        Self::new(
            host,
            crate::Call::new(name, RawValue::NULL.to_owned(), host.session.clone()),
            None,
            None,
            Instant::now(),
        )
    }

    /// A replay does nothing, so it needs no consent and leaves no record.
    pub fn is_replay(&self) -> bool {
        self.tape.as_ref().is_some_and(|tape| tape.is_replay())
    }

    pub fn effect(&self, need: Need, allowed: bool) {
        if let (Need::Read(file), true) = (&need, allowed) {
            dotenv::mask_secrets_in(file, &self.host.masker);
        }
        let mut entries = self.entries.lock();
        entries.has_denial |= !allowed;
        let most = if allowed && matches!(need, Need::Read(_)) { MOST_READS } else { MOST_EFFECTS };
        if entries.effects.len() < most
            && entries.effects.last().is_none_or(|last| (&last.need, last.allowed) != (&need, allowed))
        {
            entries.effects.push(Effect { need, allowed, at_ms: self.started.elapsed().as_secs_f32() * 1e3 });
        }
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.entries.lock().effects.clone()
    }

    pub fn notice(&self, notice: String) {
        let notices = &mut self.entries.lock().notices;
        if notices.len() < MOST_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<String> {
        let notices = std::mem::take(&mut self.entries.lock().notices);
        notices.iter().map(|notice| self.host.masker.text(notice).into_owned()).collect()
    }

    pub fn mark_denied(&self) {
        self.entries.lock().has_denial = true;
    }

    pub fn has_denial(&self) -> bool {
        self.entries.lock().has_denial
    }

    /// Why the call was let through or refused, where that was not simply a standing allow.
    pub fn decide(&self, decision: String) {
        self.entries.lock().decision = Some(decision);
    }

    pub fn log(&self, level: Level, message: &str, fields: &str) {
        self.caller.log(&self.host.log(level, &self.name, message, fields));
    }

    pub fn progress(&self, mut progress: Progress) {
        progress.message = progress.message.map(|message| self.host.masker.text(&message).into_owned());
        self.caller.progress(progress);
    }

    /// Puts the call on record before its first effect, in case the host does not live to finish it.
    pub async fn announce(&self) -> Result<(), AuditError> {
        let announced = self.announced.get_or_try_init(|| self.commit(Status::Started, None, None)).await;
        announced.copied().inspect_err(|error| {
            self.mark_denied();
            self.notice(error.to_string());
        })
    }

    /// `output` and `error` must already be masked.
    pub async fn commit(&self, status: Status, output: Option<&str>, error: Option<&str>) -> Result<(), AuditError> {
        if self.is_replay() {
            return Ok(());
        }
        let (effects, decision) = {
            let entries = self.entries.lock();
            (entries.effects.iter().map(|effect| self.masked(effect)).collect::<Vec<_>>(), entries.decision.clone())
        };
        let rewritten = self.rewritten.get().map(|input| self.host.masker.json(input.get()));
        let record = Record {
            id: &self.id,
            session: self.caller.session().id(),
            tool: &self.host.masker.text(&self.name),
            source: self.tool.as_ref().map_or("", |tool| &tool.source),
            input: &self.host.masker.json(self.input.get()),
            rewritten_input: rewritten.as_deref(),
            status,
            output,
            error,
            duration: self.started.elapsed(),
            decision: decision.as_deref().unwrap_or("allow"),
            effects: &effects,
            changes: None,
        };
        if let Some(observer) = self.host.on_call_end.as_ref().filter(|_| status != Status::Started) {
            observer(&record, self.caller.trace_parent().as_deref());
        }
        self.host.audit.commit(&record).await
    }

    /// A tool can put a secret in a file name or a host name.
    fn masked(&self, effect: &Effect) -> Effect {
        let mask = |text: &str| self.host.masker.text(text).into_owned();
        let mut masked = effect.clone();
        match &mut masked.need {
            Need::Read(path) | Need::Write(path) => *path = mask(&path.to_string_lossy()).into(),
            Need::Net(endpoint) => endpoint.host = mask(&endpoint.host),
            Need::Run(name) | Need::Unconfined(name) | Need::Env(name) | Need::Secret(name) => *name = mask(name),
        }
        masked
    }
}
