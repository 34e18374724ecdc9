//! Sends a request to the model's endpoint, and reads its failures.
//!
//! Services agree on HTTP statuses but not on error bodies, so the status decides whether to try again.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use sse_stream::SseStream;

use super::RunError;
use crate::with_causes;

const MAX_RETRIES: u32 = 3;
/// Each pause is four times the last, so three of these span most of a rate limit's minute.
const INITIAL_BACKOFF: Duration = Duration::from_secs(2);
/// A wrong address should be reported soon.
const INITIAL_BACKOFF_IF_UNREACHABLE: Duration = Duration::from_millis(100);
/// An endpoint that asks for a longer pause is not tried again.
const MAX_BACKOFF: Duration = Duration::from_secs(120);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_QUOTED_BYTES: usize = 500;

pub struct Endpoint {
    pub client: reqwest::Client,
    /// Ends in `/chat/completions`.
    pub url: Url,
    pub key: String,
    pub model: String,
}

/// The JSON of each event in an answer.
pub type Chunks = BoxStream<'static, Result<Value, RunError>>;

/// An attempt that gave no part of an answer.
struct Failure {
    message: String,
    /// `None` if trying again cannot help.
    initial_backoff: Option<Duration>,
    retry_after: Option<Duration>,
}

impl Endpoint {
    /// Sends the request, with retries, and returns the answer's stream. `on_retry` gets the cause and the length of
    /// each pause.
    pub async fn open(
        &self,
        request: &Value,
        on_retry: &mut (dyn FnMut(&str, Duration) + Send),
    ) -> Result<Chunks, RunError> {
        let mut retries = 0;
        loop {
            let Failure { message, initial_backoff, retry_after } = match self.attempt(request).await {
                Ok(chunks) => return Ok(chunks),
                Err(failure) => failure,
            };
            let pause = initial_backoff.map(|first| retry_after.unwrap_or(first * 4u32.pow(retries)));
            let Some(pause) = pause.filter(|pause| retries < MAX_RETRIES && *pause <= MAX_BACKOFF) else {
                let asked = retry_after.filter(|pause| *pause > MAX_BACKOFF);
                let advice = asked.map(|pause| format!("; it asks for a pause of {} s", pause.as_secs()));
                return Err(RunError::Endpoint(message + advice.as_deref().unwrap_or_default()));
            };
            on_retry(&message, pause);
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    async fn attempt(&self, request: &Value) -> Result<Chunks, Failure> {
        let sent = self.client.post(self.url.clone()).bearer_auth(&self.key).json(request).send().await;
        let response = sent.map_err(|error| Failure {
            message: with_causes(&error),
            initial_backoff: Some(INITIAL_BACKOFF_IF_UNREACHABLE),
            retry_after: None,
        })?;
        let (status, retry_after) = (response.status(), toolhost_core::fetch::retry_after(response.headers()));
        let media_type = response.headers().get("content-type").and_then(|value| value.to_str().ok());
        // OpenRouter may answer 200 and put the error in the body.
        if !status.is_success() || media_type.is_some_and(|media_type| !media_type.contains("event-stream")) {
            let failure = Failure::of(status, &start_of(response).await);
            return Err(Failure { retry_after: retry_after.or(failure.retry_after), ..failure });
        }
        let mut chunks = chunks(response);
        match chunks.next().await {
            Some(Ok(chunk)) if !error_in(&chunk).is_null() => Err(Failure::of(status, &chunk.to_string())),
            first => Ok(futures::stream::iter(first).chain(chunks).boxed()),
        }
    }
}

fn chunks(response: reqwest::Response) -> Chunks {
    let events = SseStream::from_bytes_stream(response.bytes_stream());
    let events = events.map_err(|error| RunError::Incomplete(with_causes(&error)));
    let chunks = events.try_filter_map(|event| async move {
        let Some(data) = event.data.filter(|data| !["", "[DONE]"].contains(&data.trim())) else { return Ok(None) };
        let unreadable = |_| RunError::Incomplete(format!("an event is not JSON: {}", quoted(&data)));
        serde_json::from_str(&data).map(Some).map_err(unreadable)
    });
    chunks.boxed()
}

async fn start_of(mut response: reqwest::Response) -> String {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend(bytes);
    }
    String::from_utf8_lossy(&body).into_owned()
}

impl Failure {
    fn of(status: StatusCode, body: &str) -> Self {
        let parsed = serde_json::from_str::<Value>(body).ok();
        let error = parsed.as_ref().map_or(&Value::Null, error_in);
        let status = status_in(error).filter(|_| status.is_success()).unwrap_or(status);
        // OpenAI also answers 429 for an account with no credit.
        let is_transient =
            (matches!(status.as_u16(), 408 | 429) || status.is_server_error()) && error["code"] != "insufficient_quota";
        let said = match parsed {
            None if !is_transient => {
                format!("its answer is not JSON; check the base URL, which usually ends in /v1: {}", quoted(body))
            }
            _ if error.is_null() && status.is_success() => format!("its answer is not a stream: {}", quoted(body)),
            _ if error.is_null() => quoted(body).into(),
            _ => message_of(error),
        };
        // Gemini's `RetryInfo`, as in "7.5s".
        let delays =
            error["details"].as_array().into_iter().flatten().filter_map(|detail| detail["retryDelay"].as_str());
        let retry_after =
            delays.filter_map(|delay| Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()).max();
        Self {
            message: format!("{status}: {said}"),
            initial_backoff: is_transient.then_some(INITIAL_BACKOFF),
            retry_after,
        }
    }
}

/// The error in a body or a chunk, or null. Gemini wraps its body in a list, and OpenRouter may put it in the choice.
pub fn error_in(body: &Value) -> &Value {
    let places = [&body["error"], &body[0]["error"], &body["choices"][0]["error"]];
    places.into_iter().find(|error| !error.is_null()).unwrap_or(&Value::Null)
}

/// An error that broke off an answer, with its status where it has one.
pub fn describe(error: &Value) -> String {
    status_in(error).map_or_else(|| message_of(error), |status| format!("{status}: {}", message_of(error)))
}

fn status_in(error: &Value) -> Option<StatusCode> {
    StatusCode::from_u16(error["code"].as_u64()?.try_into().ok()?).ok()
}

/// OpenRouter's own message says little, and `metadata.raw` has the provider's.
fn message_of(error: &Value) -> String {
    let as_text = |value: &Value| quoted(&value.as_str().map_or_else(|| value.to_string(), Into::into)).to_owned();
    let message = as_text(error.get("message").unwrap_or(error));
    match &error["metadata"]["raw"] {
        Value::Null => message,
        raw => format!("{message}: {}", as_text(raw)),
    }
}

fn quoted(text: &str) -> &str {
    let text = text.trim();
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}
