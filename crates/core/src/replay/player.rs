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
use super::transcript::{Transcript, locale};
use super::{content, requests};
use crate::call::{CallError, Output};
use crate::fetch;
use crate::permission::{Access, CallState};
use crate::sandbox::{HookOutcome, Performer, Pool, Requester, Sandbox, StartError};
use crate::services::Services;
use crate::unit::Unit;

pub struct Player {
    pub(super) transcript: Arc<Transcript>,
    recorded: Vec<Effect>,
}

impl Player {
    pub fn new(services: &Arc<Services>, case: &Case) -> Result<Self, CaseError> {
        let clock = Clock::replaying(&case.held.time, &case.held.clock)?;
        Ok(Self { transcript: Transcript::new(services, case.held.clone(), clock), recorded: case.effects.clone() })
    }

    /// Returns the case as it ran this time, and the requests that the recording could not answer.
    pub(super) async fn finish(&self, case: &Case, result: Outcome) -> (Case, Vec<String>) {
        // Copy the recorded denials. One behind a failed vault operation is in the case, but a replay never asks for
        // it.
        let denials = self.recorded.iter().cloned().enumerate().filter(|(_, effect)| effect.kind == Kind::Access);
        self.transcript.state.lock().effects.extend(denials);
        self.transcript.finish(case.tool.clone(), case.input.clone(), result).await
    }

    /// The recorded answer to `request`, and its slot. Only the identifying fields must match, so that a changed body
    /// or header shows in a diff.
    pub(super) async fn take(
        &self,
        call_state: &CallState,
        kind: Kind,
        mut request: Value,
    ) -> Result<(usize, Value), Fault> {
        let transcript = &self.transcript;
        transcript.scrub(&mut request);
        let (slot, effect) = {
            let state = &mut *transcript.state.lock();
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
        let restored =
            |text: &String| transcript.restored(text.as_str().into()).as_str().unwrap_or_default().to_owned();
        match &effect.error {
            Some(Failure::Denied(message)) => {
                call_state.mark_denied();
                Err(Fault::Denied(restored(message)))
            }
            Some(Failure::NotFound(message)) => Err(Fault::NotFound(restored(message))),
            Some(Failure::Failed(message)) => Err(Fault::Failed(restored(message))),
            Some(Failure::System { code, message }) => {
                Err(Fault::System { code: code.clone(), message: restored(message) })
            }
            // The recorded call abandoned this request, and the replay will too.
            None if kind == Kind::Fetch && effect.response.is_null() => std::future::pending().await,
            None => Ok((slot, transcript.restored(effect.response.clone()))),
        }
    }

    pub(super) fn has_recorded(&self, kind: Kind, mut request: Value) -> bool {
        self.transcript.scrub(&mut request);
        self.recorded.iter().any(|effect| effect.kind == kind && kind.is_same_request(&effect.request, &request))
    }

    /// Fails the case, even if the tool catches the error.
    pub(super) fn malformed(&self, kind: &str) -> Fault {
        let problem = format!("a {kind} effect in the case has a response that cannot be read");
        Fault::Failed(self.transcript.state.lock().report(problem))
    }

    fn recorded_text(&self, response: &Value) -> Option<String> {
        match response["standIn"].as_str() {
            Some(stand_in) => {
                self.transcript.services.masker.add(stand_in);
                Some(stand_in.into())
            }
            None => String::from_utf8(content::decode(response).filter(|_| !response.is_null())?).ok(),
        }
    }

    async fn vault(&self, call_state: &CallState, call: VaultCall) -> Answer {
        let (_, response) = self.take(call_state, Kind::Vault, requests::vault(&self.transcript, &call)).await?;
        let reply = match (call.op, response) {
            (VaultOp::Read { .. }, response) => content::decode(&response).map(VaultReply::Bytes),
            (_, Value::Null) => Some(VaultReply::Done),
            (_, response) => serde_json::from_value(response).ok(),
        };
        reply.map(Reply::Vault).ok_or_else(|| self.malformed("vault"))
    }
}

impl Performer for Player {
    fn compares_results(&self) -> bool {
        true
    }

    fn has_effects(&self) -> bool {
        false
    }

    fn own_sandbox(self: Arc<Self>, pool: &Arc<Pool>, unit: &Arc<Unit>) -> Option<Result<Arc<Sandbox>, StartError>> {
        Some(self.transcript.sandbox_for(pool, unit, &Arc::new(unit.for_replay()), self.clone()))
    }

    /// Gives the sandbox only the recorded variables, whatever is set now.
    fn prepare(&self, start: &mut Start) {
        start.record_replay = Some(self.transcript.fixed_inputs(true));
        start.withheld.clear();
        for effect in self.recorded.iter().filter(|effect| effect.kind == Kind::Variable) {
            let name = effect.request["name"].as_str().unwrap_or_default();
            let value = self.recorded_text(&self.transcript.restored(effect.response.clone()));
            start.withheld.push(name.into());
            start.variables.extend(value.map(|text| (name.into(), text)));
        }
    }

    fn locale(&self) -> Option<&str> {
        let recorded = self.transcript.environment.locale.as_str();
        (recorded != locale()).then_some(if recorded.is_empty() { "C" } else { recorded })
    }

    fn identity<'a>(&'a self, _: &'a CallState) -> (u32, &'a str) {
        (0, &self.transcript.session)
    }

    fn answer(
        self: Arc<Self>,
        from: Requester,
        request: Request,
        descriptors: Vec<OwnedFd>,
    ) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let call_state = &from.access.call_state;
            match (requests::describe(&request), request) {
                (Some((kind, asked)), _) => {
                    let (_, response) = self.take(call_state, kind, asked).await?;
                    self.recorded_text(&response).map(Reply::Text).ok_or_else(|| self.malformed("text"))
                }
                (None, Request::Clock) => self.transcript.read_clock(),
                (None, Request::Vault(call)) => self.vault(call_state, *call).await,
                (None, Request::File(call)) => self.file(call_state, *call).await,
                (None, Request::Spawn(command)) => self.spawn(call_state, &command, descriptors).await,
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
        Box::pin(async move { self.replay_fetch(&access.call_state, request).await })
    }

    fn run_tool<'a>(
        &'a self,
        call_state: &'a CallState,
        input: &'a RawValue,
        _real: BoxFuture<'a, Result<Output, CallError>>,
    ) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let taken = self.take(call_state, Kind::Tool, requests::tool(call_state, input)).await;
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
        call_state: &'a CallState,
        command: &'a str,
        _real: BoxFuture<'a, HookOutcome>,
    ) -> BoxFuture<'a, HookOutcome> {
        Box::pin(async move {
            let (_, response) = self.take(call_state, Kind::Hook, json!({ "name": command })).await?;
            Ok(content::decode(&response).and_then(|json| serde_json::from_slice(&json).ok()))
        })
    }
}
