//! What runs outside any sandbox is taped as a whole: mounted tools, Rust tools and command hooks.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_protocol::Fault;

use super::case::Case;
use super::effect::Kind;
use super::{Tape, content};
use crate::host::Inner;
use crate::permission::Ledger;
use crate::registry::Registry;
use crate::{CallError, Context, ExternalTool, Output, Runner, ServerTools};

impl Tape {
    /// `real` is awaited only while recording.
    pub async fn run_tool(
        &self,
        ledger: &Ledger,
        input: &RawValue,
        real: impl Future<Output = Result<Output, CallError>>,
    ) -> Result<Output, CallError> {
        let (source, schema) = ledger.tool.as_ref().map(|tool| (&tool.source, &tool.input_schema)).unzip();
        let input = serde_json::from_str::<Value>(input.get()).ok();
        // With the schema, a replay fills in the same defaults and refuses the same input.
        let request = json!({ "name": ledger.name, "source": source, "input": input, "inputSchema": schema });
        if self.is_replay() {
            let (_, response) =
                self.take(ledger, Kind::Tool, request).await.map_err(|fault| CallError::Failed(fault.to_string()))?;
            if let Some(message) = response["invalid"].as_str() {
                return Err(CallError::Invalid(message.into()));
            }
            let attachments = response["attachments"].as_array().cloned().unwrap_or_default();
            return Ok(Output { attachments, ..crate::json::raw(&response["value"]).into() });
        }
        let slot = self.begin(Kind::Tool, request);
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
            Err(error) if ledger.has_denial() => Err(Fault::Denied(error.to_string())),
            Err(error) => Err(Fault::Failed(error.to_string())),
        };
        self.settle(slot, &outcome, Value::clone);
        result
    }

    /// `real` gives a replacement or none, or a reason to refuse.
    pub async fn run_command_hook(
        &self,
        ledger: &Ledger,
        command: &str,
        real: impl Future<Output = Result<Option<Box<RawValue>>, String>>,
    ) -> Result<Option<Box<RawValue>>, String> {
        let request = json!({ "name": command });
        if self.is_replay() {
            let (_, response) = self.take(ledger, Kind::Hook, request).await.map_err(|fault| fault.to_string())?;
            return Ok(content::decode(&response).and_then(|json| serde_json::from_slice(&json).ok()));
        }
        let slot = self.begin(Kind::Hook, request);
        let verdict = real.await;
        let describe = |replacement: &Option<Box<RawValue>>| {
            replacement.as_ref().map(|json| self.content(json.get().as_bytes())).into()
        };
        self.settle(slot, &verdict.clone().map_err(Fault::Failed), describe);
        verdict
    }
}

/// Lets a mounted tool's case resolve without its server being started.
pub fn stand_in_for_server(host: &Arc<Inner>, case: &Case) {
    let Some(effect) = case.effects.iter().find(|effect| effect.kind == Kind::Tool) else { return };
    let Some(server) = effect.request["source"].as_str().and_then(|source| source.strip_prefix("server:")) else {
        return;
    };
    if !host.registry.state().tools.contains_key(&case.tool) {
        let tool = ExternalTool {
            name: case.tool.clone(),
            title: None,
            description: "A recorded tool".into(),
            input_schema: effect.request["inputSchema"].clone(),
            output_schema: None,
            annotations: None,
            runner: Arc::new(NotStarted),
        };
        Registry::set_server(host, server, Some(Some(Ok(ServerTools { tools: vec![tool], left_out: Vec::new() }))));
    }
}

struct NotStarted;

impl Runner for NotStarted {
    fn run<'a>(&'a self, _: &'a RawValue, _: Context) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(std::future::ready(Err(CallError::Failed(
            "its server was not started; it can only be replayed".into(),
        ))))
    }
}
