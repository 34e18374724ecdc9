//! The effects of one call, being written down or played back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::TaskTracker;
use toolhost_protocol::Fault;

use super::case::{Case, CaseError, Held, Outcome, VERSION};
use super::clock::Clock;
use super::content;
use super::effect::{Effect, Failure, Kind};
use super::scrub::Places;
use crate::Session;
use crate::host::Inner;
use crate::permission::Ledger;
use crate::sandbox::Sandbox;

/// A case is read and diffed whole, and is meant to be committed.
pub(super) const MOST_CONTENT_BYTES: usize = 16 << 20;
/// For pipes and bodies to close once the sandboxes are gone.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub struct Tape {
    pub(super) host: Arc<Inner>,
    /// `None` while recording.
    pub(super) recorded: Option<Vec<Effect>>,
    pub(super) held: Held,
    /// What tools see as `ctx.session`.
    pub session: String,
    pub(super) clock: Mutex<Clock>,
    pub(super) places: Mutex<Places>,
    pub(super) sandboxes: Mutex<BTreeMap<u128, Arc<Sandbox>>>,
    state: Mutex<State>,
    pub(super) captures: TaskTracker,
}

#[derive(Default)]
struct State {
    /// By slot. In a replay that is the place in the recorded case, so parallel effects keep their order.
    effects: BTreeMap<usize, Effect>,
    programs: BTreeMap<u32, usize>,
    tokens: Vec<String>,
    problems: Vec<String>,
}

impl Tape {
    pub fn recording(host: &Arc<Inner>, session: &Session) -> Arc<Self> {
        let now = Timestamp::now();
        let held = Held {
            time: format!("{now:.3}"),
            time_zone: jiff::tz::TimeZone::system().iana_name().unwrap_or("UTC").into(),
            locale: locale(),
            clock: String::new(),
            seed: format!("{:032x}", rand::random::<u128>()),
            session: serde_json::from_str(session.json()).unwrap_or_default(),
        };
        Self::new(host, None, held, Clock::recording(now))
    }

    pub fn replaying(host: &Arc<Inner>, case: &Case) -> Result<Arc<Self>, CaseError> {
        let clock = Clock::replaying(&case.held.time, &case.held.clock)?;
        Ok(Self::new(host, Some(case.effects.clone()), case.held.clone(), clock))
    }

    fn new(host: &Arc<Inner>, recorded: Option<Vec<Effect>>, held: Held, clock: Clock) -> Arc<Self> {
        let mut places = Places::default();
        places.add("root", &host.project.root);
        places.add("home", &host.project.dirs.home);
        Arc::new(Self {
            host: host.clone(),
            recorded,
            session: if held.session.is_null() { host.session.json().into() } else { held.session.to_string() },
            held,
            clock: clock.into(),
            places: places.into(),
            sandboxes: Mutex::default(),
            state: Mutex::default(),
            captures: TaskTracker::new(),
        })
    }

    pub fn is_replay(&self) -> bool {
        self.recorded.is_some()
    }

    /// A value for `LC_ALL`, if the case was recorded in another locale than the host's.
    pub fn foreign_locale(&self) -> Option<&str> {
        let held = self.held.locale.as_str();
        (held != locale()).then_some(if held.is_empty() { "C" } else { held })
    }

    /// Whether any code ran, be it only a hook.
    pub(super) fn has_run(&self) -> bool {
        !self.sandboxes.lock().is_empty() || !self.state.lock().effects.is_empty()
    }

    /// Writes a request down, and gives its slot.
    pub(super) fn begin(&self, kind: Kind, request: Value) -> usize {
        let effects = &mut self.state.lock().effects;
        let is_same = |(_, effect): &(_, &Effect)| (effect.kind, &effect.request) == (kind, &request);
        let repeated = kind.is_lookup().then(|| effects.iter().find(is_same)).flatten();
        let slot = repeated.map_or(effects.len(), |(slot, _)| *slot);
        effects.insert(slot, Effect { kind, request, response: Value::Null, error: None });
        slot
    }

    pub(super) fn amend(&self, slot: usize, change: impl FnOnce(&mut Effect)) {
        self.state.lock().effects.get_mut(&slot).map(change);
    }

    /// The recorded answer to `request`, and its slot. A request that differs only in what it carries still gets its
    /// answer, so that the change shows in a diff.
    pub(super) async fn take(&self, ledger: &Ledger, kind: Kind, mut request: Value) -> Result<(usize, Value), Fault> {
        self.scrub(&mut request);
        let (slot, effect) = {
            let state = &mut *self.state.lock();
            let open = self.recorded.iter().flatten().enumerate().filter(|(slot, effect)| {
                effect.kind == kind
                    && (kind.is_lookup() || !state.effects.contains_key(slot))
                    && kind.identity().iter().all(|field| effect.request[field] == request[field])
            });
            // Parallel requests to one URL may come in any order. Vault operations have only one.
            let exact = open.clone().find(|(_, effect)| kind == Kind::Fetch && effect.request == request);
            let Some((slot, effect)) = exact.or(open.clone().next()) else {
                let problem = kind.describe_missing(&request);
                return Err(Fault::Failed(state.report(problem)));
            };
            state.effects.insert(slot, Effect { request, ..effect.clone() });
            (slot, effect)
        };
        let restored = |text: &String| self.restored(text.as_str().into()).as_str().unwrap_or_default().to_owned();
        match &effect.error {
            Some(Failure::Denied(message)) => {
                ledger.mark_denied();
                Err(Fault::Denied(restored(message)))
            }
            Some(Failure::NotFound(message)) => Err(Fault::NotFound(restored(message))),
            Some(Failure::Failed(message)) => Err(Fault::Failed(restored(message))),
            // The tool gave up on it, as it will again.
            None if kind == Kind::Fetch && effect.response.is_null() => std::future::pending().await,
            None => Ok((slot, self.restored(effect.response.clone()))),
        }
    }

    pub(super) fn response_at(&self, slot: usize) -> Value {
        self.state.lock().effects.get(&slot).map(|effect| effect.response.clone()).unwrap_or_default()
    }

    pub(super) fn remember_program(&self, pid: u32, slot: usize) {
        self.state.lock().programs.insert(pid, slot);
    }

    pub(super) fn slot_of_program(&self, pid: u32) -> Option<usize> {
        self.state.lock().programs.get(&pid).copied()
    }

    /// Masks these in the case, but not in the reply of the call being recorded.
    pub(super) fn mask_in_case(&self, tokens: Vec<String>) {
        self.state.lock().tokens.extend(tokens);
    }

    /// Fails the case, even if the tool catches the error.
    pub(super) fn malformed(&self, kind: &str) -> Fault {
        Fault::Failed(
            self.state.lock().report(format!("a {kind} effect in the case has a response that cannot be read")),
        )
    }

    pub(super) fn content(&self, bytes: &[u8]) -> Value {
        if bytes.len() > MOST_CONTENT_BYTES {
            self.state
                .lock()
                .report(format!("a body, file or output is over the limit of {} MB", MOST_CONTENT_BYTES >> 20));
            return Value::Null;
        }
        match str::from_utf8(bytes) {
            Ok(json) if serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok() => {
                content::encode(self.host.masker.json(json).as_bytes())
            }
            _ => content::encode(&self.host.masker.bytes(bytes)),
        }
    }

    fn scrub(&self, value: &mut Value) {
        self.places.lock().scrub(&self.host.masker, value);
    }

    pub(super) fn restored(&self, mut value: Value) -> Value {
        self.places.lock().restore(&mut value);
        value
    }

    /// Ends the call's sandboxes. Gives the case as it went, and why it is not a true account, if it is not.
    pub(super) async fn finish(&self, tool: String, mut input: Value, mut result: Outcome) -> (Case, Vec<String>) {
        for sandbox in std::mem::take(&mut *self.sandboxes.lock()).into_values() {
            sandbox.kill("its call has ended".into());
        }
        self.captures.close();
        let closed = tokio::time::timeout(CLOSING_TIME, self.captures.wait()).await;
        let State { mut effects, tokens, mut problems, .. } = std::mem::take(&mut *self.state.lock());
        problems.extend(closed.err().map(|_| "a program kept its output open after the call".into()));
        tokens.iter().for_each(|token| self.host.masker.add(token));

        // The denial behind a failed vault operation is recorded, but a replay never gets as far as asking.
        let denials = self.recorded.iter().flatten().enumerate().filter(|(_, effect)| effect.kind == Kind::Access);
        effects.extend(denials.map(|(slot, effect)| (slot, effect.clone())));

        let mut effects: Vec<Effect> = effects.into_values().collect();
        for effect in &mut effects {
            self.scrub(&mut effect.request);
            // In a replay the rest is as it was read, and stand-ins in it must not be masked.
            if !self.is_replay() {
                if effect.response.get("standIn").is_none() {
                    self.scrub(&mut effect.response);
                }
                if let Some(Failure::Denied(text) | Failure::NotFound(text) | Failure::Failed(text)) = &mut effect.error
                {
                    let mut message = text.as_str().into();
                    self.scrub(&mut message);
                    *text = message.as_str().unwrap_or_default().into();
                }
            }
        }
        [&mut result.output, &mut result.error]
            .into_iter()
            .chain(&mut result.attachments)
            .for_each(|value| self.scrub(value));
        if !self.is_replay() {
            self.scrub(&mut input);
        }
        let held = Held {
            clock: if self.is_replay() { self.held.clock.clone() } else { self.clock.lock().readings() },
            ..self.held.clone()
        };
        (Case { version: VERSION, tool, input, effects, result, held }, problems)
    }
}

/// The one that a sandbox formats numbers and dates in, or nothing for the plain one.
fn locale() -> String {
    let set =
        ["LC_ALL", "LANG"].into_iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let name = set.as_deref().and_then(|value| value.split(['.', '@']).next());
    name.filter(|name| !matches!(*name, "C" | "POSIX")).unwrap_or_default().into()
}

impl State {
    fn report(&mut self, problem: String) -> String {
        if self.problems.len() < 10 && !self.problems.contains(&problem) {
            self.problems.push(problem.clone());
        }
        problem
    }
}
