//! A tool-calling loop against an OpenAI-compatible endpoint.
//!
//! Invariant: a model's call needs the same permissions as an MCP client's, and the model never answers a permission
//! prompt.

mod endpoint;
mod model;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use toolhost_core::{Call, CallError, Caller, CancellationToken, Reply, Session};

pub use self::model::Model;
use self::turn::{ToolCall, Turn};
use crate::Host;

/// How long the first step waits for mounted servers and package installs. Tools that take longer join at a later step.
const WAIT_FOR_TOOLS: Duration = Duration::from_secs(10);
const DEFAULT_MAX_STEPS: usize = 20;

/// Made by [`Host::run`]. Awaiting it gives the model's last message, and dropping it cancels the running calls.
///
/// ```no_run
/// use toolhost::{Model, RunEvent};
///
/// # async fn example(host: toolhost::Host) -> Result<(), toolhost::RunError> {
/// let answer = host
///     .run(&Model::from_env(), "How is PROJ-456 doing?")
///     .max_steps(5)
///     .on_event(|event| {
///         if let RunEvent::Call { name, arguments } = event {
///             eprintln!("calling {name} with {arguments}");
///         }
///     })
///     .await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing happens until it is awaited"]
pub struct Run {
    host: Host,
    model: Model,
    messages: Vec<Value>,
    max_steps: usize,
    reasoning_effort: Option<String>,
    caller: Arc<dyn Caller>,
    cancel: CancellationToken,
    on_event: Box<dyn FnMut(RunEvent<'_>) + Send>,
}

/// What happens during a [`Run`].
#[derive(Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// The next piece of what the model says.
    Text(&'a str),
    /// The model chose a call.
    Call {
        /// The tool that it named, which need not exist.
        name: &'a str,
        /// As the model wrote them, which need not be JSON.
        arguments: &'a str,
    },
    /// A call ended. The model is told of a failure or refusal too, and goes on.
    Reply {
        /// The tool that the model named.
        name: &'a str,
        /// Its result or error.
        reply: &'a Reply,
    },
    /// The endpoint failed in a way that may pass, and will be asked again.
    Retry {
        /// What it said.
        cause: &'a str,
        /// How long until then.
        pause: Duration,
    },
}

/// Why a [`Run`] has no answer.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The [`Model`] lacks a setting, or has a wrong one.
    #[error("{0}")]
    Settings(String),
    /// It could not be reached or it refused, after up to three retries.
    #[error("the model's endpoint failed: {0}")]
    Endpoint(String),
    /// The answer broke off. None of the calls in it were run.
    #[error("the model's answer is incomplete: {0}")]
    Incomplete(String),
    /// The model still wanted tools in its last step. Those calls were not run.
    #[error("the model had no answer within the limit of {0} step(s)")]
    TooManySteps(usize),
    /// The token given to [`Run::cancel_on`] fired.
    #[error("the run was cancelled")]
    Cancelled,
}

impl Run {
    pub(crate) fn new(host: &Host, model: &Model, prompt: String) -> Self {
        Self {
            host: host.clone(),
            model: model.clone(),
            messages: vec![json!({ "role": "user", "content": prompt })],
            max_steps: DEFAULT_MAX_STEPS,
            reasoning_effort: None,
            caller: Arc::new(Session::new("run")),
            cancel: CancellationToken::new(),
            on_event: Box::new(|_| {}),
        }
    }

    /// Puts instructions before the prompt.
    pub fn system(mut self, instructions: impl Into<String>) -> Self {
        self.messages.insert(self.messages.len() - 1, json!({ "role": "system", "content": instructions.into() }));
        self
    }

    /// How many times the model may be asked. The default is 20.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Sent as `reasoning_effort`, such as `none` or `high`. Some models refuse tools without it.
    pub fn reasoning_effort(self, effort: impl Into<String>) -> Self {
        Self { reasoning_effort: Some(effort.into()), ..self }
    }

    /// Receives the answer as it streams, and each call.
    pub fn on_event(self, listener: impl FnMut(RunEvent<'_>) + Send + 'static) -> Self {
        Self { on_event: Box::new(listener), ..self }
    }

    /// The front end that gets the calls' prompts and progress, ahead of [`on_ask`](crate::HostBuilder::on_ask).
    pub fn caller(self, caller: Arc<dyn Caller>) -> Self {
        Self { caller, ..self }
    }

    /// Ends the run when `token` fires, once its running calls are cancelled and audited.
    pub fn cancel_on(self, token: &CancellationToken) -> Self {
        Self { cancel: token.child_token(), ..self }
    }

    async fn run_steps(&mut self) -> Result<String, RunError> {
        let cancel = self.cancel.clone();
        let _cancel_if_dropped = cancel.clone().drop_guard();
        let endpoint = self.model.connect(&self.host.engine).await?;
        cancel.run_until_cancelled(tokio::time::timeout(WAIT_FOR_TOOLS, self.host.list_complete())).await;
        for step in 1..=self.max_steps {
            let Some(catalog) = cancel.run_until_cancelled(self.host.list()).await else {
                return Err(RunError::Cancelled);
            };
            let listed: Vec<_> = toolhost_mcp::as_listed(&catalog).collect();
            let asked = async {
                let mut request = json!({ "model": endpoint.model, "messages": self.messages, "stream": true });
                let tools: Vec<_> = listed.iter().map(|(_, entry)| function(entry)).collect();
                if !tools.is_empty() {
                    request["tools"] = tools.into();
                }
                if let Some(effort) = &self.reasoning_effort {
                    request["reasoning_effort"] = effort.as_str().into();
                }
                let masker = self.host.engine.masker();
                let mut on_event = |event: RunEvent<'_>| match event {
                    RunEvent::Retry { cause, pause } => {
                        (self.on_event)(RunEvent::Retry { cause: &masker.text(cause), pause })
                    }
                    event => (self.on_event)(event),
                };
                Turn::take(&endpoint, &request, &mut on_event).await
            };
            let mut turn = cancel.run_until_cancelled(asked).await.ok_or(RunError::Cancelled)??;
            if turn.calls.is_empty() {
                return Ok(turn.text);
            }
            if step == self.max_steps {
                break;
            }
            self.messages.push(turn.as_message(step));
            for call in &mut turn.calls {
                if let Some((tool, _)) = listed.iter().find(|(_, entry)| entry["name"] == call.name) {
                    call.name.clone_from(&tool.name);
                }
            }
            let results = self.call_all(&turn.calls).await;
            self.messages.extend(results);
        }
        Err(RunError::TooManySteps(self.max_steps))
    }

    /// Runs the calls side by side, and gives a message for each in their order.
    async fn call_all(&mut self, calls: &[ToolCall]) -> Vec<Value> {
        let mut running = FuturesUnordered::new();
        for (position, chosen) in calls.iter().enumerate() {
            (self.on_event)(RunEvent::Call {
                name: &chosen.name,
                arguments: &self.host.engine.masker().text(&chosen.arguments),
            });
            // Pass invalid JSON on as a string, so that the pipeline refuses and audits it like any other non-object.
            let (arguments, json_error) = match chosen.parsed_arguments() {
                Ok(arguments) => (arguments, None),
                Err(json_error) => (to_raw_value(&chosen.arguments).unwrap_or_default(), Some(json_error)),
            };
            let call =
                Call { cancel: self.cancel.child_token(), ..Call::new(&chosen.name, arguments, self.caller.clone()) };
            let host = self.host.clone();
            // In a task of its own, so that it is audited even if the run is dropped.
            let submitted = tokio::spawn(async move { host.submit(call).await });
            running.push(async move { (position, json_error, submitted.await) });
        }
        let mut messages = vec![Value::Null; calls.len()];
        while let Some((position, json_error, ended)) = running.next().await {
            let content = ended.map_or_else(
                |error| format!("Error: {error}"),
                |mut reply| {
                    if let (Err(CallError::Invalid(message)), Some(json_error)) = (&mut reply.result, json_error) {
                        *message += &format!(", and these are not valid JSON: {json_error}");
                    }
                    (self.on_event)(RunEvent::Reply { name: &calls[position].name, reply: &reply });
                    tool_message(&reply)
                },
            );
            messages[position] = json!({ "role": "tool", "tool_call_id": calls[position].id, "content": content });
        }
        messages
    }
}

impl IntoFuture for Run {
    type Output = Result<String, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut outcome = self.run_steps().await;
            // An endpoint may quote the key that it refuses.
            if let Err(RunError::Endpoint(message) | RunError::Incomplete(message)) = &mut outcome {
                *message = self.host.engine.masker().text(message).into_owned();
            }
            outcome
        })
    }
}

fn function(listed: &Value) -> Value {
    json!({ "type": "function", "function": { "name": listed["name"], "description": listed["description"], "parameters": listed["inputSchema"] } })
}

/// What the model is told of a call.
fn tool_message(reply: &Reply) -> String {
    let mut text = match &reply.result {
        Ok(output) if output.attachments.is_empty() => output.to_text().into_owned(),
        Ok(output) => {
            let rest = output
                .attachments
                .iter()
                .map(|block| block["text"].as_str().unwrap_or("[an attachment that cannot be shown here]"));
            std::iter::once(&*output.to_text()).chain(rest).collect::<Vec<_>>().join("\n")
        }
        Err(error) => format!("Error: {error}"),
    };
    for notice in reply.notices.iter().cloned().chain(reply.changes.as_ref().map(ToString::to_string)) {
        if !text.contains(&notice) {
            text += &format!("\n\nNote from toolhost: {notice}");
        }
    }
    text
}
