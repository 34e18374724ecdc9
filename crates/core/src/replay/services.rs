//! The sandboxes of a taped call, and the tape's answers to their small requests.

use std::sync::Arc;

use serde_json::{Value, json};
use toolhost_files::{VaultOp, VaultReply};
use toolhost_policy::{Need, is_harmless_variable, looks_secret};
use toolhost_protocol::{Answer, Fault, Hold, Reply, Start, VaultCall};

use super::effect::Kind;
use super::{Tape, content, scrub};
use crate::permission::{Access, Unit};
use crate::sandbox::Sandbox;

impl Tape {
    /// A sandbox for this call alone, so that no module state comes in and no held clock goes out.
    pub fn sandbox_for(self: &Arc<Self>, unit: &Arc<Unit>) -> Result<Arc<Sandbox>, String> {
        let mut sandboxes = self.sandboxes.lock();
        if let Some(sandbox) = sandboxes.get(&unit.key()) {
            return Ok(sandbox.clone());
        }
        let holder = if self.is_replay() { &Arc::new(unit.for_replay(&self.host)) } else { unit };
        let file = unit.members[0].label.rsplit('/').next().unwrap_or_default();
        self.places.lock().add(&format!("temp of {file}"), &holder.temp());
        let sandbox = self.host.pool.start(&self.host, holder, unit.flavor(), Some(self.clone()))?;
        sandboxes.insert(unit.key(), sandbox.clone());
        Ok(sandbox)
    }

    /// Holds the sandbox's time and randomness, and makes it ask for each variable that is not a harmless one.
    pub fn prepare(&self, start: &mut Start) {
        start.hold = Some(Hold {
            is_replay: self.is_replay(),
            start_ms: self.clock.lock().start_ms(),
            time_zone: self.held.time_zone.clone(),
            seed: self.held.seed.clone(),
        });
        let Some(recorded) = &self.recorded else {
            let held = start.variables.iter().map(|(name, _)| name);
            let is_ours = |name: &str| ["TMPDIR", "PWD"].contains(&name);
            start.withheld.extend(held.filter(|name| !is_harmless_variable(name) && !is_ours(name)).cloned());
            return;
        };
        // A variable that the recording does not have was not set then, whatever it is now.
        start.withheld.clear();
        for effect in recorded.iter().filter(|effect| effect.kind == Kind::Variable) {
            let name = effect.request["name"].as_str().unwrap_or_default();
            start.withheld.push(name.into());
            start
                .variables
                .extend(self.recorded_text(&self.restored(effect.response.clone())).map(|text| (name.into(), text)));
        }
    }

    /// Milliseconds since the call began.
    pub fn read_clock(&self) -> Answer {
        Ok(Reply::Milliseconds(self.clock.lock().read()))
    }

    pub async fn secret(&self, access: &Access, key: &str) -> Result<String, Fault> {
        self.text(access, Kind::Secret, json!({ "name": key }), access.secret(key), |value| {
            Some(scrub::stand_in(key, value))
        })
        .await
    }

    pub async fn variable(&self, access: &Access, name: &str) -> Result<String, Fault> {
        let stand_in = |value: &str| {
            let has_password = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
            (looks_secret(name) || has_password).then(|| {
                self.mask_in_case(vec![value.into()]);
                scrub::stand_in(name, value)
            })
        };
        self.text(access, Kind::Variable, json!({ "name": name }), access.variable(name), stand_in).await
    }

    pub async fn ask_client(&self, access: &Access, method: &str, params: &str) -> Result<String, Fault> {
        let request = json!({ "method": method, "params": content::encode(params.as_bytes()) });
        self.text(access, Kind::Client, request, access.ask_client(method, params), |_| None).await
    }

    /// `real` is awaited only while recording.
    pub(super) async fn text(
        &self,
        access: &Access,
        kind: Kind,
        request: Value,
        real: impl Future<Output = Result<String, Fault>>,
        stand_in: impl FnOnce(&str) -> Option<String>,
    ) -> Result<String, Fault> {
        if self.is_replay() {
            let (_, response) = self.take(&access.ledger, kind, request).await?;
            return self.recorded_text(&response).ok_or_else(|| self.malformed("text"));
        }
        let slot = self.begin(kind, request);
        let outcome = real.await;
        self.settle(slot, &outcome, |text| {
            stand_in(text).map_or_else(|| self.content(text.as_bytes()), |text| json!({ "standIn": text }))
        });
        outcome
    }

    fn recorded_text(&self, response: &Value) -> Option<String> {
        match response["standIn"].as_str() {
            Some(stand_in) => {
                self.host.masker.add(stand_in);
                Some(stand_in.into())
            }
            None => String::from_utf8(content::decode(response).filter(|_| !response.is_null())?).ok(),
        }
    }

    pub(super) fn settle<T>(&self, slot: usize, outcome: &Result<T, Fault>, describe: impl FnOnce(&T) -> Value) {
        match outcome.as_ref().map(describe) {
            Ok(response) => self.amend(slot, |effect| effect.response = response),
            Err(fault) => self.amend(slot, |effect| effect.error = Some(fault.into())),
        }
    }

    /// A file or a socket. Only a denial can be replayed.
    pub async fn access(&self, access: &Access, need: Need, real: impl Future<Output = Answer>) -> Answer {
        let request = json!({ "need": need.to_string() });
        if self.is_replay() {
            self.take(&access.ledger, Kind::Access, request).await?;
            return Err(self.malformed("denied"));
        }
        let answer = real.await;
        if let Err(Fault::Denied(_)) = answer {
            self.settle(self.begin(Kind::Access, request), &answer, |_| Value::Null);
        }
        answer
    }

    /// While recording, the sandbox has performed the operation and reports how it went.
    pub async fn vault(&self, access: &Access, call: VaultCall) -> Answer {
        let tagged = serde_json::to_value(&call.op).unwrap_or_default();
        let (operation, fields) =
            tagged.as_object().and_then(|tagged| tagged.iter().next()).expect("each operation has fields");
        let mut request = json!({ "operation": operation });
        fields.as_object().into_iter().flatten().for_each(|(name, value)| request[name] = value.clone());
        if matches!(call.op, VaultOp::Write { .. } | VaultOp::Append { .. }) {
            request["data"] = self.content(&call.data);
        }
        if self.is_replay() {
            let reply = match (call.op, self.take(&access.ledger, Kind::Vault, request).await?.1) {
                (VaultOp::Read { .. }, response) => content::decode(&response).map(VaultReply::Bytes),
                (_, Value::Null) => Some(VaultReply::Done),
                (_, response) => serde_json::from_value(response).ok(),
            };
            return reply.map(Reply::Vault).ok_or_else(|| self.malformed("vault"));
        }
        let outcome = call.outcome.unwrap_or(Ok(VaultReply::Done));
        self.settle(self.begin(Kind::Vault, request), &outcome, |reply| match reply {
            VaultReply::Done => Value::Null,
            VaultReply::Bytes(bytes) => self.content(bytes),
            other => serde_json::to_value(other).unwrap_or_default(),
        });
        outcome.map(Reply::Vault)
    }
}
