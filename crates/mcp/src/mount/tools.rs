//! A server's tools as the pipeline's own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use rmcp::model::{CallToolRequest, CallToolRequestParams, ErrorCode, Tool};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_core::{CallError, Context, ExternalTool, Host, Output, Runner};
use toolhost_policy::mounted_name;

use super::connection::Failure;
use super::inbound::relay;
use super::offers::masked;
use super::supervisor::Link;

/// How many times one call may come back for input.
const MOST_ROUNDS: usize = 32;
/// Before going on with a call that came back with state and no question.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

pub fn adapt(host: &Host, link: &Arc<Link>, listed: &Arc<[Tool]>) -> Vec<ExternalTool> {
    let adapt_one = |(index, tool): (usize, &Tool)| {
        let shown: Tool = masked(host, tool).ok()?;
        Some(ExternalTool {
            name: mounted_name(&link.name, &shown.name),
            title: shown.title,
            description: shown.description.unwrap_or_default().into_owned(),
            input_schema: json!(shown.input_schema),
            output_schema: shown.output_schema.map(|schema| json!(schema)),
            annotations: shown.annotations.map(|annotations| json!(annotations)),
            runner: Arc::new(MountedTool { link: link.clone(), listed: listed.clone(), index }),
        })
    };
    listed.iter().enumerate().filter_map(adapt_one).collect()
}

struct MountedTool {
    link: Arc<Link>,
    /// The list that it was in when it was validated against and allowed.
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
    input_requests: BTreeMap<String, Value>,
    request_state: Option<String>,
}

impl Runner for MountedTool {
    fn run<'a>(&'a self, input: &'a RawValue, call: Context) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let Some(limit) = self.link.timeout() else { return self.converse(input, &call).await };
            tokio::select! {
                result = self.converse(input, &call) => result,
                () = call.time_passes(limit) => Err(CallError::TimedOut(format!(
                    "the server `{}` did not answer within its time limit of {} ms", self.link.name, limit.as_millis()
                ))),
            }
        })
    }
}

impl MountedTool {
    /// Since 2026-07-28 a server asks its questions by ending the request, and expects it again with the answers.
    async fn converse(&self, input: &RawValue, call: &Context) -> Result<Output, CallError> {
        let (mut responses, mut state) = (None, None);
        for _ in 0..MOST_ROUNDS {
            let params = || {
                let mut params = CallToolRequestParams::new(self.listed[self.index].name.clone());
                params.arguments =
                    Some(serde_json::from_str(input.get()).map_err(|error| CallError::Invalid(error.to_string()))?);
                (params.input_responses, params.request_state) = (Option::clone(&responses), Option::clone(&state));
                Ok(params)
            };
            let answer = self.send(params, call).await?;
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
        Err(self.failed(&format!("still wanted input after {MOST_ROUNDS} rounds")))
    }

    async fn send(
        &self,
        params: impl Fn() -> Result<CallToolRequestParams, CallError>,
        call: &Context,
    ) -> Result<Answer, CallError> {
        for _ in 0..2 {
            let (connection, listed) = self.link.connected().await.map_err(CallError::Failed)?;
            if !Arc::ptr_eq(&listed, &self.listed) && !listed.contains(&self.listed[self.index]) {
                return Err(
                    self.failed("changed this tool's definition while the call waited, so it was not run; try again")
                );
            }
            return match connection.request(CallToolRequest::new(params()?).into(), Some(call)).await {
                Ok(result) => serde_json::from_value(json!(result))
                    .map_err(|error| self.failed(&format!("gave a malformed result: {error}"))),
                Err(Failure::SessionExpired) => continue,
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
        CallError::Failed(format!("the server `{}` {what}", self.link.name))
    }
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
            let said = Some(text)
                .filter(|text| !text.is_empty())
                .or_else(|| self.structured_content.map(|value| value.to_string()));
            return Err(CallError::Failed(
                said.unwrap_or_else(|| "the tool failed, and its server did not say why".into()),
            ));
        }
        let (value, text) = match self.structured_content {
            Some(structured) => (Output::new(&structured), Some(leading).filter(|text| !text.is_empty())),
            None if !has_text && !attachments.is_empty() => (Output::new(&attachments), Some(text)),
            None => (Output::new(&text), Some(leading).filter(|leading| *leading != text)),
        };
        value.map(|value| Output { text, attachments, ..value }).map_err(|error| CallError::Failed(error.to_string()))
    }
}
