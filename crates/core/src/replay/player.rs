//! Answers a call's requests from a recorded case, and performs nothing.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_files::{VaultOp, VaultReply};
use toolhost_protocol::{Answer, Fault, Reply, Request, Start, VaultCall};

use super::case::{Case, CaseError, Outcome};
use super::clock::Clock;
use super::effect::{Effect, Failure, Kind};
use super::tape::{Tape, locale};
use super::{content, requests};
use crate::call::{CallError, Output};
use crate::fetch;
use crate::permission::{Access, Ledger};
use crate::sandbox::{HookOutcome, Performer, Pool, Requester, Sandbox, StartError};
use crate::services::Services;
use crate::unit::Unit;

pub struct Player {
    pub(super) tape: Arc<Tape>,
    recorded: Vec<Effect>,
}

impl Player {
    pub fn new(services: &Arc<Services>, case: &Case) -> Result<Self, CaseError> {
        let clock = Clock::replaying(&case.held.time, &case.held.clock)?;
        Ok(Self { tape: Tape::new(services, case.held.clone(), clock), recorded: case.effects.clone() })
    }

    /// Gives the case as it went this time, and why the recording could not answer it, if it could not.
    pub(super) async fn finish(&self, case: &Case, result: Outcome) -> (Case, Vec<String>) {
        // The denial behind a failed vault operation is recorded, but a replay never gets as far as asking.
        let denials = self.recorded.iter().cloned().enumerate().filter(|(_, effect)| effect.kind == Kind::Access);
        self.tape.state.lock().effects.extend(denials);
        self.tape.finish(case.tool.clone(), case.input.clone(), result).await
    }

    /// The recorded answer to `request`, and its slot. A request that differs only in what it carries still gets its
    /// answer, so that the change shows in a diff.
    pub(super) async fn take(&self, ledger: &Ledger, kind: Kind, mut request: Value) -> Result<(usize, Value), Fault> {
        let tape = &self.tape;
        tape.scrub(&mut request);
        let (slot, effect) = {
            let state = &mut *tape.state.lock();
            let open = self.recorded.iter().enumerate().filter(|(slot, effect)| {
                effect.kind == kind
                    && (kind.is_lookup() || !state.effects.contains_key(slot))
                    && kind.is_same_request(&effect.request, &request)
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
        let restored = |text: &String| tape.restored(text.as_str().into()).as_str().unwrap_or_default().to_owned();
        match &effect.error {
            Some(Failure::Denied(message)) => {
                ledger.mark_denied();
                Err(Fault::Denied(restored(message)))
            }
            Some(Failure::NotFound(message)) => Err(Fault::NotFound(restored(message))),
            Some(Failure::Failed(message)) => Err(Fault::Failed(restored(message))),
            // The tool gave up on it, as it will again.
            None if kind == Kind::Fetch && effect.response.is_null() => std::future::pending().await,
            None => Ok((slot, tape.restored(effect.response.clone()))),
        }
    }

    pub(super) fn has_recorded(&self, kind: Kind, mut request: Value) -> bool {
        self.tape.scrub(&mut request);
        self.recorded.iter().any(|effect| effect.kind == kind && kind.is_same_request(&effect.request, &request))
    }

    /// Fails the case, even if the tool catches the error.
    pub(super) fn malformed(&self, kind: &str) -> Fault {
        let problem = format!("a {kind} effect in the case has a response that cannot be read");
        Fault::Failed(self.tape.state.lock().report(problem))
    }

    fn recorded_text(&self, response: &Value) -> Option<String> {
        match response["standIn"].as_str() {
            Some(stand_in) => {
                self.tape.services.masker.add(stand_in);
                Some(stand_in.into())
            }
            None => String::from_utf8(content::decode(response).filter(|_| !response.is_null())?).ok(),
        }
    }

    async fn vault(&self, ledger: &Ledger, call: VaultCall) -> Answer {
        let (_, response) = self.take(ledger, Kind::Vault, requests::vault(&self.tape, &call)).await?;
        let reply = match (call.op, response) {
            (VaultOp::Read { .. }, response) => content::decode(&response).map(VaultReply::Bytes),
            (_, Value::Null) => Some(VaultReply::Done),
            (_, response) => serde_json::from_value(response).ok(),
        };
        reply.map(Reply::Vault).ok_or_else(|| self.malformed("vault"))
    }
}

impl Performer for Player {
    fn has_effects(&self) -> bool {
        false
    }

    fn own_sandbox(self: Arc<Self>, pool: &Arc<Pool>, unit: &Arc<Unit>) -> Option<Result<Arc<Sandbox>, StartError>> {
        Some(self.tape.sandbox_for(pool, unit, &Arc::new(unit.for_replay()), self.clone()))
    }

    /// A variable that the recording does not have was not set then, whatever it is now.
    fn prepare(&self, start: &mut Start) {
        start.hold = Some(self.tape.hold(true));
        start.withheld.clear();
        for effect in self.recorded.iter().filter(|effect| effect.kind == Kind::Variable) {
            let name = effect.request["name"].as_str().unwrap_or_default();
            let value = self.recorded_text(&self.tape.restored(effect.response.clone()));
            start.withheld.push(name.into());
            start.variables.extend(value.map(|text| (name.into(), text)));
        }
    }

    fn locale(&self) -> Option<&str> {
        let held = self.tape.held.locale.as_str();
        (held != locale()).then_some(if held.is_empty() { "C" } else { held })
    }

    fn identity<'a>(&'a self, _: &'a Ledger) -> (u32, &'a str) {
        (0, &self.tape.session)
    }

    fn answer(
        self: Arc<Self>,
        from: Requester,
        request: Request,
        descriptors: Vec<OwnedFd>,
    ) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let ledger = &from.access.ledger;
            match (requests::describe(&request), request) {
                (Some((kind, asked)), _) => {
                    let (_, response) = self.take(ledger, kind, asked).await?;
                    self.recorded_text(&response).map(Reply::Text).ok_or_else(|| self.malformed("text"))
                }
                (None, Request::Clock) => self.tape.read_clock(),
                (None, Request::Vault(call)) => self.vault(ledger, *call).await,
                (None, Request::File(call)) => self.file(ledger, *call).await,
                (None, Request::Spawn(command)) => self.spawn(ledger, &command, descriptors).await,
                (None, Request::Wait(pid)) => self.wait(pid).await,
                // A signal to a program that never ran.
                (None, _) => Ok(Reply::Done),
            }
        })
    }

    fn fetch(
        self: Arc<Self>,
        access: &Access,
        request: fetch::Request,
    ) -> BoxFuture<'_, Result<fetch::Response, Fault>> {
        Box::pin(async move { self.replay_fetch(&access.ledger, request).await })
    }

    fn run_tool<'a>(
        &'a self,
        ledger: &'a Ledger,
        input: &'a RawValue,
        _real: BoxFuture<'a, Result<Output, CallError>>,
    ) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let taken = self.take(ledger, Kind::Tool, requests::tool(ledger, input)).await;
            let (_, response) = taken.map_err(|fault| CallError::Failed(fault.to_string()))?;
            if let Some(message) = response["invalid"].as_str() {
                return Err(CallError::Invalid(message.into()));
            }
            let attachments = response["attachments"].as_array().cloned().unwrap_or_default();
            Ok(Output { attachments, ..crate::json::raw(&response["value"]).into() })
        })
    }

    fn run_command_hook<'a>(
        &'a self,
        ledger: &'a Ledger,
        command: &'a str,
        _real: BoxFuture<'a, HookOutcome>,
    ) -> BoxFuture<'a, HookOutcome> {
        Box::pin(async move {
            let (_, response) = self.take(ledger, Kind::Hook, json!({ "name": command })).await?;
            Ok(content::decode(&response).and_then(|json| serde_json::from_slice(&json).ok()))
        })
    }
}
