//! Carries a running call's questions, progress and log lines to its client.

use std::convert::Infallible;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use rmcp::task_manager::TaskContext;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use toolhost_core::{Caller, Choice, ClientMethod, Level, LogLine, Progress, Prompt, Session};

use super::client::{Ability, Client};
use super::connection::NoAnswer;
use super::progress::{HEARTBEAT, ProgressTracker, Update};
use super::request::Request;
use super::{Server, consent};

/// A retry's `inputResponses`, by key.
pub type Answers = Map<String, Value>;

/// The [`Caller`] of one MCP call. It outlives a request when the client retries or the call becomes a task.
pub struct Relay {
    pub server: Arc<Server>,
    /// Cancels the call itself, which may span several requests.
    pub cancel: CancellationToken,
    client: Arc<Client>,
    trace_parent: Option<String>,
    state: Mutex<State>,
    question_added: Notify,
}

struct State {
    /// `None` while the call is suspended, and after it ends.
    request: Option<Arc<Request>>,
    /// Set once the call has become a task.
    task: Option<TaskContext>,
    tracker: ProgressTracker,
    /// The questions that wait for a retry or a task. Only modern clients have these; older ones are asked directly.
    questions: Vec<Question>,
    /// Answers that came with the first request, before anything was asked. They can answer a tool, but never a
    /// permission prompt.
    early_answers: Answers,
}

/// A request for the client, and the channel for its answer.
pub struct Question {
    pub key: String,
    pub request: Value,
    pub asker: oneshot::Sender<Value>,
    /// The tool chose the key, so that clients can answer under it in a request's `inputResponses`.
    is_named: bool,
    was_sent: bool,
}

/// What a question is called in `inputRequests`.
#[derive(Clone, Copy)]
enum Key<'a> {
    Chosen(&'a str),
    Default(&'a str),
}

impl Relay {
    pub fn new(request: Arc<Request>, early_answers: Answers) -> Arc<Self> {
        Arc::new(Self {
            server: request.server.clone(),
            cancel: request.cancel.clone(),
            client: request.client.clone(),
            trace_parent: request.trace_parent.clone(),
            state: Mutex::new(State {
                request: Some(request),
                task: None,
                tracker: ProgressTracker::default(),
                questions: Vec::new(),
                early_answers,
            }),
            question_added: Notify::new(),
        })
    }

    /// Takes the request that should get the next response.
    pub fn detach(&self) -> Option<Arc<Request>> {
        self.state.lock().request.take()
    }

    /// Continues the call under a retry. A question that the retry does not answer stays open, and is asked again.
    pub fn attach(&self, request: Arc<Request>, mut answers: Answers) {
        let mut state = self.state.lock();
        state.request = Some(request);
        for question in std::mem::take(&mut state.questions) {
            match answers.remove(&question.key).filter(|answer| question.was_sent && answer.is_object()) {
                Some(answer) => drop(question.asker.send(answer)),
                None => state.questions.push(question),
            }
        }
    }

    /// Completes when some question is waiting for a retry.
    pub async fn has_questions(&self) {
        while self.state.lock().questions.iter().all(|question| question.asker.is_closed()) {
            self.question_added.notified().await;
        }
    }

    /// The open questions, as `inputRequests`.
    pub fn send_questions(&self) -> Map<String, Value> {
        let questions = &mut self.state.lock().questions;
        questions.retain(|question| !question.asker.is_closed());
        questions.iter_mut().for_each(|question| question.was_sent = true);
        questions.iter().map(|question| (question.key.clone(), question.request.clone())).collect()
    }

    /// Whether a tool chose the key of some open question. A retry keeps that key, but a task would change it.
    pub fn has_named_question(&self) -> bool {
        self.state.lock().questions.iter().any(|question| question.is_named && !question.asker.is_closed())
    }

    /// Takes the open questions, for a task to ask.
    pub fn take_questions(&self) -> Vec<Question> {
        std::mem::take(&mut self.state.lock().questions)
    }

    /// The protocol's own error for a call that failed with `message` because the client cannot answer it.
    pub fn missing_capability(&self, message: &str) -> Option<ErrorData> {
        let profile = &self.client.profile;
        let is_the_cause = |ability: &Ability| {
            profile.is_modern()
                && !profile.abilities.contains(ability)
                && message.contains(ability.unsupported_message())
        };
        [Ability::Form, Ability::Url, Ability::Sampling, Ability::Roots]
            .into_iter()
            .find(is_the_cause)
            .map(Ability::missing)
    }

    pub fn version(&self) -> &ProtocolVersion {
        &self.client.profile.version
    }

    /// Whether the call may be answered with a task.
    pub fn allows_tasks(&self) -> bool {
        let profile = &self.client.profile;
        profile.is_modern() && profile.abilities.contains(&Ability::Tasks) && !self.server.options.is_stateless
    }

    /// Makes the tool's progress the status of `task`.
    pub fn report_to(&self, task: TaskContext) {
        self.state.lock().task = Some(task);
    }

    /// Whether the client asked for progress. It may then give up on a call that sends none.
    pub fn wants_progress(&self) -> bool {
        self.state.lock().request.as_ref().is_some_and(|request| request.progress_token.is_some())
    }

    /// Sends progress whenever the tool has sent none for a while. Never completes.
    pub async fn send_heartbeats(&self) -> Infallible {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let heartbeat = self.state.lock().tracker.heartbeat();
            heartbeat.into_iter().for_each(|heartbeat| self.progress(heartbeat));
        }
    }

    fn current(&self) -> Option<Arc<Request>> {
        self.state.lock().request.clone()
    }

    /// Asks the client: directly if it has a handshake, else by queueing the question for a retry or a task.
    async fn ask_client(&self, ability: Ability, key: Key<'_>, params: Value) -> Result<Value, NoAnswer> {
        if !self.client.profile.abilities.contains(&ability) {
            return Err(NoAnswer::Unable(ability.unsupported_message()));
        }
        if self.server.options.is_stateless {
            return Err(NoAnswer::Stateless);
        }
        let answer = async {
            if self.client.profile.is_modern() {
                return self
                    .enqueue(key, json!({ "method": ability.method(), "params": params }))
                    .await
                    .map_err(|_| NoAnswer::Gone);
            }
            let request = self.current().ok_or(NoAnswer::Gone)?;
            request.connection.ask(&request.outbox, ability.method(), params).await
        };
        self.server.closing.run_until_cancelled(answer).await.unwrap_or_else(|| Err(NoAnswer::Gone))
    }

    fn enqueue(&self, key: Key, request: Value) -> oneshot::Receiver<Value> {
        let (Key::Chosen(wanted_key) | Key::Default(wanted_key), is_named) = (key, matches!(key, Key::Chosen(_)));
        let (asker, answer) = oneshot::channel();
        let questions = &mut self.state.lock().questions;
        let mut key = wanted_key.to_owned();
        if questions.iter().any(|question| question.key == key) {
            key = format!("{wanted_key}_{:016x}", rand::random::<u64>());
        }
        questions.push(Question { key, request, asker, is_named, was_sent: false });
        self.question_added.notify_one();
        answer
    }
}

impl Caller for Relay {
    fn session(&self) -> &Session {
        &self.client.session
    }

    fn trace_parent(&self) -> Option<String> {
        self.trace_parent.clone()
    }

    fn ask<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Option<Choice>> {
        Box::pin(async move {
            consent::choice(
                &self.ask_client(Ability::Form, Key::Default("permission"), consent::form(prompt)).await.ok()?,
            )
        })
    }

    fn request(&self, method: ClientMethod, params: Value) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(async move {
            let mut params = if let Value::Object(params) = params { params } else { Map::new() };
            let key = params.shift_remove("key");
            let key = key.as_ref().and_then(Value::as_str);
            if let Some(answer) =
                key.and_then(|key| self.state.lock().early_answers.remove(key)).filter(Value::is_object)
            {
                return Ok(answer);
            }
            // MCP allows only these keywords in a form's schema, but validation libraries add others.
            if let Some(Value::Object(form)) = params.get_mut("requestedSchema") {
                form.retain(|keyword, _| ["type", "properties", "required"].contains(&keyword.as_str()));
            }
            let ability = match method {
                ClientMethod::Elicit if params.get("mode").is_some_and(|mode| mode == "url") => Ability::Url,
                ClientMethod::Elicit => Ability::Form,
                ClientMethod::Sample => Ability::Sampling,
                ClientMethod::Roots => Ability::Roots,
            };
            let key = key.map_or(Key::Default(method.name()), Key::Chosen);
            self.ask_client(ability, key, params.into()).await.map_err(|error| error.to_string())
        })
    }

    fn progress(&self, progress: Progress) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Notification<'a> {
            progress_token: &'a RawValue,
            #[serde(flatten)]
            update: Update,
        }
        let state = &mut *self.state.lock();
        if let (Some(task), Some(message)) = (&state.task, &progress.message) {
            task.set_status_message(message);
        }
        if let Some(request) = &state.request
            && let Some(progress_token) = &request.progress_token
            && let Some(update) = state.tracker.advance(progress)
        {
            request.notify("notifications/progress", &Notification { progress_token, update });
        }
    }

    fn log(&self, line: &LogLine) {
        let Some(request) =
            self.current().filter(|request| request.log_threshold().is_some_and(|least| line.level >= least))
        else {
            return;
        };
        let level = if line.level == Level::Warn { json!("warning") } else { json!(line.level) };
        let data = match line.fields.as_deref().and_then(|fields| serde_json::from_str::<Value>(fields).ok()) {
            Some(fields) => json!({ "message": line.message, "fields": fields }),
            None => json!(line.message),
        };
        request.notify("notifications/message", &json!({ "level": level, "logger": line.origin, "data": data }));
    }
}
