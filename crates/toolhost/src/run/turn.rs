//! One streamed answer from the model. Chunks are read loosely, since compatible servers differ in what they leave out.

use std::time::Duration;

use futures::StreamExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::endpoint::{Endpoint, describe, error_in};
use super::{RunError, RunEvent};

/// The timeout for the answer to start, retries included, and between two chunks. A local model can take minutes over a
/// prompt.
const MAX_SILENCE: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_CALLS: usize = 128;
/// The `finish_reason`s that mean that the model itself ended its answer.
const FINISHED: [&str; 8] =
    ["stop", "tool_calls", "function_call", "stop_sequence", "end_turn", "eos", "eos_token", "completed"];

#[derive(Default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    finish_reason: String,
    /// The model's reasoning, which reasoning models need sent back with their calls.
    reasoning: String,
    /// The reasoning in OpenRouter's format, with signatures.
    reasoning_details: Vec<Value>,
    reasoning_details_bytes: usize,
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
        on_event: &mut (dyn FnMut(RunEvent<'_>) + Send),
    ) -> Result<Self, RunError> {
        let silent = |_| RunError::Endpoint(format!("it was silent for {} minutes", MAX_SILENCE.as_secs() / 60));
        let mut on_retry = |cause: &str, pause| on_event(RunEvent::Retry { cause, pause });
        let mut chunks = timeout(MAX_SILENCE, endpoint.open(request, &mut on_retry)).await.map_err(silent)??;
        let mut turn = Self::default();
        while turn.finish_reason.is_empty() {
            let chunk = timeout(MAX_SILENCE, chunks.next()).await.map_err(silent)?;
            let chunk = chunk
                .ok_or_else(|| RunError::Incomplete("the stream ended early, or was not an event stream".into()))??;
            if !error_in(&chunk).is_null() {
                return Err(RunError::Incomplete(describe(error_in(&chunk))));
            }
            turn.add(&chunk["choices"][0], &mut |text| on_event(RunEvent::Text(text)));
            let bytes = turn.text.len()
                + turn.reasoning.len()
                + turn.reasoning_details_bytes
                + turn.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            if bytes > MAX_ANSWER_BYTES || turn.calls.len() > MAX_CALLS {
                return Err(RunError::Incomplete(format!(
                    "it is over {} MB or {MAX_CALLS} calls",
                    MAX_ANSWER_BYTES >> 20
                )));
            }
        }
        match turn.finish_reason.as_str() {
            "length" => Err(RunError::Incomplete("the model reached its limit of tokens".into())),
            reason if FINISHED.iter().any(|finished| reason.eq_ignore_ascii_case(finished)) => Ok(turn),
            reason => Err(RunError::Incomplete(format!("it ended with `{reason}`"))),
        }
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
        delta["reasoning_details"].as_array().into_iter().flatten().for_each(|piece| self.add_to_reasoning(piece));
        let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) else { return };
        // OpenRouter may say `stop` where the provider's own reason explains why the answer is empty.
        let is_empty = self.text.is_empty() && self.calls.is_empty();
        self.finish_reason = choice["native_finish_reason"].as_str().filter(|_| is_empty).unwrap_or(reason).into();
    }

    /// A block of text arrives in pieces, and its signature fits only the whole. Encrypted blocks arrive whole.
    fn add_to_reasoning(&mut self, piece: &Value) {
        self.reasoning_details_bytes += piece.to_string().len();
        let text_key = match piece["type"].as_str() {
            Some("reasoning.text") => "text",
            Some("reasoning.summary") => "summary",
            _ => return self.reasoning_details.push(piece.clone()),
        };
        let is_open = |block: &&mut Value| {
            (&block["type"], &block["index"]) == (&piece["type"], &piece["index"])
                && block["signature"].as_str().is_none_or(str::is_empty)
        };
        let Some(block) = self.reasoning_details.last_mut().filter(is_open) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (key, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (&mut block[key], value) {
                (Value::String(text), Value::String(more)) if key == text_key => *text += more,
                (old, new) => old.clone_from(new),
            }
        }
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
        if !self.reasoning_details.is_empty() {
            message["reasoning_details"] = self.reasoning_details.as_slice().into();
        }
        message
    }
}

impl ToolCall {
    pub fn parsed_arguments(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}
