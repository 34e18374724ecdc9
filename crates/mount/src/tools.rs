//! Adapts a mounted server's tools to the pipeline, and forwards their calls to the server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use rmcp::model::{CallToolRequest, CallToolRequestParams, ErrorCode, Tool};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use toolhost_core::{CallError, Context, ExternalTool, Output, Runner, numbers};
use toolhost_policy::mounted_name;

use super::connection::Failure;
use super::handle::ServerHandle;
use super::inbound::relay;
use super::wire;

/// How many times a server may answer one call with `input_required`.
const MAX_ROUNDS: usize = 32;
/// The delay before repeating a call whose `input_required` answer had state but no question.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

pub fn adapt(handle: &Arc<ServerHandle>, listed: &Arc<[Tool]>) -> Vec<ExternalTool> {
    let adapt_one = |(index, tool): (usize, &Tool)| ExternalTool {
        name: mounted_name(&handle.name, &tool.name),
        title: tool.title.clone(),
        description: tool.description.as_deref().unwrap_or_default().into(),
        input_schema: json!(tool.input_schema),
        output_schema: tool.output_schema.as_ref().map(|schema| json!(schema)),
        annotations: tool.annotations.as_ref().map(|annotations| json!(annotations)),
        meta: tool.meta.as_ref().map(|meta| json!(meta)),
        runner: Arc::new(MountedTool { handle: handle.clone(), listed: listed.clone(), index }),
    };
    listed.iter().enumerate().map(adapt_one).collect()
}

struct MountedTool {
    handle: Arc<ServerHandle>,
    /// The server's list at the time that the call was validated and allowed. A call is not sent if the tool has since
    /// changed.
    listed: Arc<[Tool]>,
    index: usize,
}

/// A `tools/call` result. Content stays JSON, so that a kind of block that we do not know still passes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    result_type: Option<String>,
    content: Option<Vec<Value>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
    #[serde(rename = "_meta")]
    meta: Option<Map<String, Value>>,
    input_requests: BTreeMap<String, Value>,
    request_state: Option<String>,
}

impl Runner for MountedTool {
    fn run<'a>(&'a self, input: &'a RawValue, call: Context) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let _in_use = self.handle.in_use();
            let _attending = self.handle.program.as_ref().map(|program| {
                program.follow_policy();
                program.calls.attach_call(&call)
            });
            let Some(limit) = self.handle.timeout() else { return self.run_rounds(input, &call).await };
            tokio::select! {
                result = self.run_rounds(input, &call) => result,
                () = call.time_passes(limit) => Err(CallError::TimedOut(format!(
                    "the server `{}` did not answer within its time limit of {} ms", self.handle.name, limit.as_millis()
                ))),
            }
        })
    }
}

impl MountedTool {
    /// Sends the call until it has a result. Since revision 2026-07-28, a server asks questions by ending the request,
    /// and expects it to be repeated with the answers.
    async fn run_rounds(&self, input: &RawValue, call: &Context) -> Result<Output, CallError> {
        let (mut responses, mut state) = (None, None);
        for round in 0..MAX_ROUNDS {
            let params = || {
                let mut params = CallToolRequestParams::new(self.listed[self.index].name.clone());
                let arguments = serde_json::from_str(&numbers::protect(input.get()));
                params.arguments = Some(arguments.map_err(|error| CallError::Invalid(error.to_string()))?);
                (params.input_responses, params.request_state) = (Option::clone(&responses), Option::clone(&state));
                Ok(params)
            };
            let answer = self.send(params, call, round == 0).await?;
            match answer.result_type.as_deref() {
                None | Some("complete") => return answer.into_output(),
                Some("input_required") if !answer.input_requests.is_empty() => {}
                Some("input_required") if answer.request_state.is_some() => {
                    tokio::time::sleep(PAUSE_BETWEEN_ROUNDS).await
                }
                Some(other) => return Err(self.failed(&format!("answered `{other}`, which toolhost cannot follow"))),
            }
            let asked = answer
                .input_requests
                .into_iter()
                .map(async |(key, request)| relay(call, request, Some(&key)).await.map(|response| (key, response)));
            let answered = try_join_all(asked).await.map_err(|why| self.failed(&format!("needs input: {why}")))?;
            responses = (!answered.is_empty()).then(|| answered.into_iter().collect());
            state = answer.request_state;
        }
        Err(self.failed(&format!("still wanted input after {MAX_ROUNDS} rounds")))
    }

    async fn send(
        &self,
        params: impl Fn() -> Result<CallToolRequestParams, CallError>,
        call: &Context,
        is_first_round: bool,
    ) -> Result<Answer, CallError> {
        for _ in 0..2 {
            let connected = self.handle.connected().await;
            let (connection, listed) = connected.map_err(|why| CallError::Failed(self.handle.unavailable(why)))?;
            if !Arc::ptr_eq(&listed, &self.listed) && !listed.contains(&self.listed[self.index]) {
                if is_first_round {
                    call.report_outdated_definition();
                }
                return Err(
                    self.failed("has changed or removed this tool, so the call was not run; list its tools again")
                );
            }
            self.handle.report_restart(&connection, call);
            if let Some(process) = connection.process() {
                process.running.save_open_files().await?;
            }
            return match connection.request(CallToolRequest::new(params()?).into(), Some(call)).await {
                Ok(result) => serde_json::from_value(json!(result))
                    .map_err(|error| self.failed(&format!("ran the tool, but its result is malformed: {error}"))),
                Err(Failure::SessionExpired) => continue,
                Err(Failure::Unauthorized(why)) => Err(self.failed(&format!("did not run the call: {why}"))),
                Err(Failure::Answered(said)) if said.code == ErrorCode::INVALID_PARAMS => {
                    Err(CallError::Invalid(said.message.into()))
                }
                Err(Failure::Answered(said)) => Err(CallError::Failed(said.message.into())),
                Err(Failure::Broken(why)) => {
                    Err(self.failed(&format!("gave no result, and the call may or may not have run: {why}")))
                }
            };
        }
        Err(self.failed("forgets each session at once, so the call was not run"))
    }

    fn failed(&self, what: &str) -> CallError {
        CallError::Failed(format!("the server `{}` {what}", self.handle.name))
    }
}

/// `value` as an output, with its numbers exactly as the server wrote them.
fn exact(value: &impl Serialize) -> serde_json::Result<Output> {
    RawValue::from_string(wire::encode(value)?).map(Output::from)
}

impl Answer {
    /// The value is the structured content, else the text, else the content list.
    fn into_output(self) -> Result<Output, CallError> {
        let is_text = |block: &Value| block["type"] == "text";
        let mut content: Vec<_> = self.content.into_iter().flatten().collect();
        let join = |blocks: &[Value]| {
            blocks
                .iter()
                .filter(|block| is_text(block))
                .filter_map(|block| block["text"].as_str())
                .collect::<Vec<_>>()
                .join("\n")
        };
        let (text, has_text) = (join(&content), content.iter().any(is_text));
        // Text that follows an image stays behind it, since it is often that image's caption.
        let attachments = content.split_off(content.iter().take_while(|block| is_text(block)).count());
        let leading = join(&content);
        if self.is_error == Some(true) {
            let said =
                Some(text).filter(|text| !text.is_empty()).or_else(|| wire::encode(&self.structured_content?).ok());
            return Err(CallError::Failed(
                said.unwrap_or_else(|| "the tool failed, and its server did not say why".into()),
            ));
        }
        let (value, text) = match self.structured_content {
            Some(structured) => (exact(&structured), Some(leading).filter(|text| !text.is_empty())),
            None if !has_text && !attachments.is_empty() => (exact(&attachments), Some(text)),
            None => (Output::new(&text), Some(leading).filter(|leading| *leading != text)),
        };
        let attachments = attachments.iter().map(wire::to_value).collect();
        // The protocol's own keys, and ours, describe one connection and not the result.
        let mut meta = self.meta.unwrap_or_default();
        meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/") && !key.starts_with("toolhost/"));
        let metadata = (!meta.is_empty()).then(|| wire::to_value(&meta));
        value
            .map(|value| Output { text, attachments, metadata, ..value })
            .map_err(|error| CallError::Failed(error.to_string()))
    }
}
