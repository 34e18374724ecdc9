//! Performs a call's effects for real, and records each one.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_files::VaultReply;
use toolhost_policy::{is_harmless_variable, looks_secret};
use toolhost_protocol::{Answer, Fault, Reply, Request, Start, VaultCall};

use super::case::{Case, Environment, Outcome};
use super::clock::Clock;
use super::effect::{Failure, Kind};
use super::files::RecordedFiles;
use super::transcript::{Transcript, locale};
use super::{requests, scrub};
use crate::call::{CallError, Output};
use crate::caller::Session;
use crate::fetch;
use crate::permission::{Access, CallState};
use crate::sandbox::{HookOutcome, Performer, Pool, Requester, Sandbox, StartError};
use crate::services::Services;
use crate::unit::Unit;

pub struct Recorder {
    pub(super) transcript: Arc<Transcript>,
    pub(super) files: Mutex<RecordedFiles>,
}

impl Recorder {
    pub fn new(services: &Arc<Services>, session: &Session) -> Self {
        let now = Timestamp::now();
        let environment = Environment {
            time: format!("{now:.3}"),
            time_zone: jiff::tz::TimeZone::system().iana_name().unwrap_or("UTC").into(),
            locale: locale(),
            clock: String::new(),
            seed: format!("{:032x}", rand::random::<u128>()),
            session: serde_json::from_str(session.json()).unwrap_or_default(),
        };
        Self { transcript: Transcript::new(services, environment, Clock::recording(now)), files: Mutex::default() }
    }

    /// Returns the case, and any problems that make it incomplete.
    pub(super) async fn finish(&self, tool: String, input: Value, result: Outcome) -> (Case, Vec<String>) {
        let transcript = &self.transcript;
        self.drop_live_reads();
        let (mut case, problems) = transcript.finish(tool, input, result).await;
        for effect in &mut case.effects {
            if effect.response.get("standIn").is_none() {
                transcript.scrub(&mut effect.response);
            }
            if let Some(text) = effect.error.as_mut().map(Failure::message_mut) {
                let mut message = text.as_str().into();
                transcript.scrub(&mut message);
                *text = message.as_str().unwrap_or_default().into();
            }
        }
        transcript.scrub(&mut case.input);
        case.held.clock = transcript.clock.lock().readings();
        (case, problems)
    }

    /// Records a request for a variable, a secret or the client's answer. A secret is stored as a made-up value
    /// (`standIn`).
    async fn text(&self, from: &Requester, request: Request, kind: Kind, asked: Value) -> Answer {
        let name = asked["name"].as_str().unwrap_or_default().to_owned();
        let slot = self.transcript.begin(kind, asked);
        let answer = from.perform(request, Vec::new()).await;
        self.transcript.record_outcome(slot, &answer, |reply| {
            let Reply::Text(text) = reply else { return Value::Null };
            let has_password = url::Url::parse(text).is_ok_and(|url| url.password().is_some());
            if kind == Kind::Secret || (kind == Kind::Variable && (looks_secret(&name) || has_password)) {
                self.transcript.mask_in_case(vec![text.clone()]);
                return json!({ "standIn": scrub::stand_in(&name, text) });
            }
            self.transcript.content(text.as_bytes())
        });
        answer
    }

    /// Records a request for a file or a socket if it is denied. An allowed one cannot be replayed.
    async fn access(&self, from: &Requester, request: Request, asked: Value) -> Answer {
        let answer = from.perform(request, Vec::new()).await;
        if let Err(Fault::Denied(_)) = answer {
            self.transcript.record_outcome(self.transcript.begin(Kind::Access, asked), &answer, |_| Value::Null);
        }
        answer
    }

    /// The sandbox has performed the operation, and reports how it went.
    fn vault(&self, from: &Requester, call: VaultCall) -> Answer {
        if let Some(vault) = from.access.unit.vault() {
            self.files.lock().note_vault_change(vault.folder(), &call.op);
        }
        let slot = self.transcript.begin(Kind::Vault, requests::vault(&self.transcript, &call));
        let outcome = call.outcome.unwrap_or(Ok(VaultReply::Done));
        self.transcript.record_outcome(slot, &outcome, |reply| match reply {
            VaultReply::Done => Value::Null,
            VaultReply::Bytes(bytes) => self.transcript.content(bytes),
            other => serde_json::to_value(other).unwrap_or_default(),
        });
        outcome.map(Reply::Vault)
    }
}

impl Performer for Recorder {
    fn compares_results(&self) -> bool {
        true
    }

    fn own_sandbox(self: Arc<Self>, pool: &Arc<Pool>, unit: &Arc<Unit>) -> Option<Result<Arc<Sandbox>, StartError>> {
        Some(self.transcript.sandbox_for(pool, unit, unit, self.clone()))
    }

    /// Makes the sandbox ask for each variable that is not a harmless one, so that its use is seen.
    fn prepare(&self, start: &mut Start) {
        start.record_replay = Some(self.transcript.fixed_inputs(false));
        let held = start.variables.iter().map(|(name, _)| name);
        start.withheld.extend(held.filter(|name| !is_harmless_variable(name)).cloned());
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
            match (requests::describe(&request), request) {
                (Some((Kind::Access, asked)), request) => self.access(&from, request, asked).await,
                (Some((kind, asked)), request) => self.text(&from, request, kind, asked).await,
                (None, Request::Clock) => self.transcript.read_clock(),
                (None, Request::Vault(call)) => self.vault(&from, *call),
                (None, Request::File(call)) => self.file(*call),
                (None, Request::Spawn(command)) => self.spawn(&from, command, descriptors).await,
                (None, Request::Wait(pid)) => self.wait(&from, pid).await,
                (None, request) => from.perform(request, descriptors).await,
            }
        })
    }

    fn fetch(
        self: Arc<Self>,
        access: &Access,
        request: fetch::Request,
    ) -> BoxFuture<'_, Result<fetch::Response, Fault>> {
        Box::pin(async move { self.record_fetch(access, request).await })
    }

    fn run_tool<'a>(
        &'a self,
        call_state: &'a CallState,
        input: &'a RawValue,
        real: BoxFuture<'a, Result<Output, CallError>>,
    ) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let slot = self.transcript.begin(Kind::Tool, requests::tool(call_state, input));
            let result = real.await;
            let outcome = match &result {
                Ok(output) => {
                    let mut response = json!({ "value": output.parse::<Value>().ok() });
                    if !output.attachments.is_empty() {
                        response["attachments"] = output.attachments.clone().into();
                    }
                    Ok(response)
                }
                Err(CallError::Invalid(message)) => Ok(json!({ "invalid": message })),
                Err(CallError::Refused(message)) => Err(Fault::Denied(message.clone())),
                // A failure after a denial counts as a refusal, and a replay never gets as far as the denial.
                Err(error) if call_state.has_denial() => Err(Fault::Denied(error.to_string())),
                Err(error) => Err(Fault::Failed(error.to_string())),
            };
            self.transcript.record_outcome(slot, &outcome, Value::clone);
            result
        })
    }

    fn run_command_hook<'a>(
        &'a self,
        _: &'a CallState,
        command: &'a str,
        real: BoxFuture<'a, HookOutcome>,
    ) -> BoxFuture<'a, HookOutcome> {
        Box::pin(async move {
            let slot = self.transcript.begin(Kind::Hook, json!({ "name": command }));
            let outcome = real.await;
            self.transcript.record_outcome(slot, &outcome, |json| {
                json.as_ref().map(|json| self.transcript.content(json.get().as_bytes())).into()
            });
            outcome
        })
    }
}
