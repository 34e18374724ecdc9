//! One streamed answer from the model. Chunks are read loosely, since compatible servers differ in what they leave out.

use std::time::Duration;

use async_openai::error::OpenAIError;
use futures::StreamExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::RunError;
use super::model::Endpoint;

/// Before the answer starts, retries included, and between two chunks. A local model can take minutes over a prompt.
const MOST_SILENCE: Duration = Duration::from_secs(600);
const MOST_ANSWER_BYTES: usize = 32 << 20;
const MOST_CALLS: usize = 128;
const MOST_QUOTED_BYTES: usize = 500;

#[derive(Default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub finish_reason: String,
    /// Thinking models want this back with their calls.
    reasoning: String,
}

#[derive(Default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    index: Option<u64>,
    /// Gemini's signature for the call, which it wants back.
    extra_content: Value,
}

impl Turn {
    /// Fails unless the model says that it has finished, so that half a call is never run.
    pub async fn take(
        endpoint: &Endpoint,
        request: &Value,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Self, RunError> {
        let silent = |_| RunError::Endpoint(format!("it was silent for {} minutes", MOST_SILENCE.as_secs() / 60));
        let chat = endpoint.client.chat();
        let opened = timeout(MOST_SILENCE, chat.create_stream_byot::<_, Value>(request)).await.map_err(silent)?;
        let mut chunks = opened.map_err(|error| RunError::Endpoint(describe(error)))?;
        let mut turn = Self::default();
        while turn.finish_reason.is_empty() {
            let chunk = timeout(MOST_SILENCE, chunks.next()).await.map_err(silent)?;
            let chunk = chunk
                .ok_or_else(|| RunError::Incomplete("the stream ended early, or was not an event stream".into()))?;
            let chunk = chunk.map_err(|error| RunError::Incomplete(describe(error)))?;
            if !chunk["error"].is_null() {
                return Err(RunError::Incomplete(message_in(&chunk.to_string())));
            }
            turn.add(&chunk["choices"][0], on_text);
            let bytes = turn.text.len()
                + turn.reasoning.len()
                + turn.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            if bytes > MOST_ANSWER_BYTES || turn.calls.len() > MOST_CALLS {
                return Err(RunError::Incomplete(format!(
                    "it is over {} MB or {MOST_CALLS} calls",
                    MOST_ANSWER_BYTES >> 20
                )));
            }
        }
        Ok(turn)
    }

    fn add(&mut self, choice: &Value, on_text: &mut dyn FnMut(&str)) {
        let delta = &choice["delta"];
        for text in
            [&delta["content"], &delta["refusal"]].into_iter().filter_map(Value::as_str).filter(|text| !text.is_empty())
        {
            self.text += text;
            on_text(text);
        }
        self.reasoning += delta["reasoning_content"].as_str().unwrap_or_default();
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|piece| self.add_to_call(piece));
        self.finish_reason = choice["finish_reason"].as_str().unwrap_or_default().into();
    }

    /// Some servers give every call index 0, or none, so a new id, or a name after a finished call, starts a new call too.
    fn add_to_call(&mut self, piece: &Value) {
        let (index, id) = (piece["index"].as_u64(), piece["id"].as_str().unwrap_or_default());
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        let is_unfinished = |call: &ToolCall| {
            call.name.is_empty() || (call.name == name && serde_json::from_str::<Value>(&call.arguments).is_err())
        };
        let is_same = |call: &ToolCall| {
            call.index == index && (name.is_empty() || if id.is_empty() { is_unfinished(call) } else { call.id == id })
        };
        let position = self.calls.iter().rposition(is_same).unwrap_or_else(|| {
            self.calls.push(ToolCall { index, id: id.into(), ..ToolCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(text) => call.arguments += text,
            whole => call.arguments = whole.to_string(),
        }
        if !piece["extra_content"].is_null() {
            call.extra_content = piece["extra_content"].clone();
        }
    }

    /// The assistant's message for the history. Calls that came without an id get one.
    pub fn as_message(&mut self, step: usize) -> Value {
        let calls = self.calls.iter_mut().enumerate().map(|(position, call)| {
            if call.id.is_empty() {
                call.id = format!("call_{step}_{position}");
            }
            // Several servers refuse a history that holds arguments they cannot parse.
            let arguments = call.parsed_arguments().ok().filter(|json| json.get().starts_with('{'));
            let function = json!({ "name": call.name, "arguments": arguments.as_deref().map_or("{}", RawValue::get) });
            let mut message = json!({ "id": call.id, "type": "function", "function": function });
            if !call.extra_content.is_null() {
                message["extra_content"] = call.extra_content.clone();
            }
            message
        });
        let mut message = json!({ "role": "assistant", "content": self.text, "tool_calls": calls.collect::<Vec<_>>() });
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.as_str().into();
        }
        message
    }
}

impl ToolCall {
    pub fn parsed_arguments(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}

fn describe(error: OpenAIError) -> String {
    match error {
        OpenAIError::ApiError(said) => format!("{}: {}", said.status_code, message_in(&said.api_error.message)),
        OpenAIError::JSONDeserialize(_, body) if body.trim().is_empty() => {
            "it answered with nothing; check the base URL".into()
        }
        OpenAIError::JSONDeserialize(_, body) if serde_json::from_str::<Value>(&body).is_err() => {
            format!("its answer is not JSON; check the base URL, which usually ends in /v1: {}", message_in(&body))
        }
        OpenAIError::JSONDeserialize(_, body) => message_in(&body),
        OpenAIError::Reqwest(error) => crate::with_causes(&error),
        other => other.to_string(),
    }
}

/// The message of an error body, or the start of a body that is something else, such as a proxy's page.
fn message_in(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let message = parsed["error"]["message"].as_str().or(parsed["error"].as_str()).unwrap_or(body).trim();
    message[..message.floor_char_boundary(MOST_QUOTED_BYTES)].into()
}
