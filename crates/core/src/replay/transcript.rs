//! The state that recording and replaying share: the call's effects so far, its clock and its sandboxes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::TaskTracker;
use toolhost_protocol::{Answer, Fault, FixedInputs, MAX_RECORDED_BYTES, Reply};

use super::case::{Case, Environment, Outcome};
use super::clock::Clock;
use super::content;
use super::effect::{Effect, Kind};
use super::scrub::PathAliases;
use crate::sandbox::{Performer, Pool, Sandbox, StartError};
use crate::services::Services;
use crate::unit::Unit;

/// How long pipes and bodies get to close once the sandboxes have ended.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// What one recorded or replayed call has done so far. It becomes a [`Case`] when the call ends.
pub struct Transcript {
    pub(super) services: Arc<Services>,
    pub(super) environment: Environment,
    /// What tools see as `ctx.session`.
    pub session: String,
    pub(super) clock: Mutex<Clock>,
    aliases: Mutex<PathAliases>,
    sandboxes: Mutex<BTreeMap<u128, Arc<Sandbox>>>,
    pub(super) state: Mutex<State>,
    pub(super) captures: TaskTracker,
}

#[derive(Default)]
pub(super) struct State {
    /// By slot. In a replay that is the place in the recorded case, so parallel effects keep their order.
    pub effects: BTreeMap<usize, Effect>,
    programs: BTreeMap<u32, usize>,
    tokens: Vec<String>,
    problems: Vec<String>,
}

impl Transcript {
    pub(super) fn new(services: &Arc<Services>, environment: Environment, clock: Clock) -> Arc<Self> {
        let mut aliases = PathAliases::default();
        aliases.add("root", &services.project.root);
        aliases.add("home", &services.project.dirs.home);
        Arc::new(Self {
            services: services.clone(),
            session: if environment.session.is_null() {
                services.session.json().into()
            } else {
                environment.session.to_string()
            },
            environment,
            clock: clock.into(),
            aliases: aliases.into(),
            sandboxes: Mutex::default(),
            state: Mutex::default(),
            captures: TaskTracker::new(),
        })
    }

    /// A sandbox for this call alone, so that it inherits no module state and its fixed clock affects no other call. It
    /// runs `unit`'s code with `holder`'s grants.
    pub(super) fn sandbox_for(
        &self,
        pool: &Arc<Pool>,
        unit: &Unit,
        holder: &Arc<Unit>,
        performer: Arc<dyn Performer>,
    ) -> Result<Arc<Sandbox>, StartError> {
        let mut sandboxes = self.sandboxes.lock();
        if let Some(sandbox) = sandboxes.get(&unit.key()) {
            return Ok(sandbox.clone());
        }
        let file = unit.members[0].label.rsplit('/').next().unwrap_or_default();
        self.aliases.lock().add(&format!("temp of {file}"), &holder.temp());
        let sandbox = pool.start(holder, unit.flavor(), performer)?;
        sandboxes.insert(unit.key(), sandbox.clone());
        Ok(sandbox)
    }

    /// The start time, time zone and random seed that the sandbox must use.
    pub(super) fn fixed_inputs(&self, is_replay: bool) -> FixedInputs {
        let (time_zone, seed) = (self.environment.time_zone.clone(), self.environment.seed.clone());
        FixedInputs { is_replay, start_ms: self.clock.lock().start_ms(), time_zone, seed }
    }

    /// Milliseconds since the call began.
    pub(super) fn read_clock(&self) -> Answer {
        Ok(Reply::Milliseconds(self.clock.lock().read()))
    }

    /// Whether any code ran, even if only a hook.
    pub(super) fn has_run(&self) -> bool {
        !self.sandboxes.lock().is_empty() || !self.state.lock().effects.is_empty()
    }

    /// Records a request, and returns its slot.
    pub(super) fn begin(&self, kind: Kind, request: Value) -> usize {
        let effects = &mut self.state.lock().effects;
        let is_same = |(_, effect): &(_, &Effect)| (effect.kind, &effect.request) == (kind, &request);
        let repeated = kind.is_lookup().then(|| effects.iter().find(is_same)).flatten();
        let slot = repeated.map_or_else(|| effects.last_key_value().map_or(0, |(last, _)| last + 1), |(slot, _)| *slot);
        effects.insert(slot, Effect { kind, request, response: Value::Null, error: None });
        slot
    }

    pub(super) fn amend(&self, slot: usize, change: impl FnOnce(&mut Effect)) {
        self.state.lock().effects.get_mut(&slot).map(change);
    }

    /// Records the response or the error of the request in `slot`.
    pub(super) fn record_outcome<T>(
        &self,
        slot: usize,
        outcome: &Result<T, Fault>,
        describe: impl FnOnce(&T) -> Value,
    ) {
        match outcome.as_ref().map(describe) {
            Ok(response) => self.amend(slot, |effect| effect.response = response),
            Err(fault) => self.amend(slot, |effect| effect.error = Some(fault.into())),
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

    pub(super) fn content(&self, bytes: &[u8]) -> Value {
        if bytes.len() > MAX_RECORDED_BYTES {
            self.state
                .lock()
                .report(format!("a body, file or output is over the limit of {} MB", MAX_RECORDED_BYTES >> 20));
            return Value::Null;
        }
        match str::from_utf8(bytes) {
            Ok(json) if serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok() => {
                content::encode(self.services.masker.json(json).as_bytes())
            }
            _ => content::encode(&self.services.masker.bytes(bytes)),
        }
    }

    pub(super) fn scrub(&self, value: &mut Value) {
        self.aliases.lock().scrub(&self.services.masker, value);
    }

    pub(super) fn restored(&self, mut value: Value) -> Value {
        self.aliases.lock().restore(&mut value);
        value
    }

    /// Ends the call's sandboxes. Returns the case as it ran, and any problems that make it incomplete.
    pub(super) async fn finish(&self, tool: String, input: Value, mut result: Outcome) -> (Case, Vec<String>) {
        for sandbox in std::mem::take(&mut *self.sandboxes.lock()).into_values() {
            sandbox.kill("its call has ended".into());
        }
        self.captures.close();
        let closed = tokio::time::timeout(CLOSE_TIMEOUT, self.captures.wait()).await;
        let State { effects, tokens, mut problems, .. } = std::mem::take(&mut *self.state.lock());
        problems.extend(closed.err().map(|_| "a program kept its output open after the call".into()));
        tokens.iter().for_each(|token| self.services.masker.add(token));

        let mut effects: Vec<Effect> = effects.into_values().collect();
        effects.iter_mut().for_each(|effect| self.scrub(&mut effect.request));
        [&mut result.output, &mut result.error]
            .into_iter()
            .chain(&mut result.attachments)
            .for_each(|value| self.scrub(value));
        let version = effects.iter().map(Effect::oldest_format).max().unwrap_or(1);
        (Case { version, tool, input, effects, result, held: self.environment.clone() }, problems)
    }
}

/// The locale in which a sandbox formats numbers and dates. Empty for the C locale.
pub(super) fn locale() -> String {
    let set =
        ["LC_ALL", "LANG"].into_iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let name = set.as_deref().and_then(|value| value.split(['.', '@']).next());
    name.filter(|name| !matches!(*name, "C" | "POSIX")).unwrap_or_default().into()
}

impl State {
    pub fn report(&mut self, problem: String) -> String {
        if self.problems.len() < 10 && !self.problems.contains(&problem) {
            self.problems.push(problem.clone());
        }
        problem
    }
}
