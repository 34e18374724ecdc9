//! Carries a running call's questions, progress and log lines to its client.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use toolhost_core::{Caller, Choice, ClientMethod, Level, LogLine, Progress, Prompt, Session};

use super::client::{Ability, Client};
use super::connection::GONE;
use super::request::Request;
use super::{Server, consent};

/// A retry's `inputResponses`, by key.
pub type Answers = Map<String, Value>;

pub struct Relay {
    pub server: Arc<Server>,
    /// The call's own, which outlasts each request that carries it.
    pub cancel: CancellationToken,
    client: Arc<Client>,
    trace_parent: Option<String>,
    state: Mutex<State>,
    question_added: Notify,
}

struct State {
    /// `None` while the call is parked, and after its end.
    request: Option<Arc<Request>>,
    last_progress: Option<f64>,
    /// Only modern clients have these; older ones are asked directly.
    questions: Vec<Question>,
    /// Sent with the first request, before anything was asked. They can answer a tool, but never a permission prompt.
    unasked: Answers,
}

struct Question {
    key: String,
    request: Value,
    was_sent: bool,
    asker: oneshot::Sender<Value>,
}

impl Relay {
    pub fn new(request: Request, unasked: Answers) -> Arc<Self> {
        Arc::new(Self {
            server: request.server.clone(),
            cancel: request.cancel.clone(),
            client: request.client.clone(),
            trace_parent: request.trace_parent.clone(),
            state: Mutex::new(State {
                request: Some(Arc::new(request)),
                last_progress: None,
                questions: Vec::new(),
                unasked,
            }),
            question_added: Notify::new(),
        })
    }

    /// Takes the request that is owed the next response.
    pub fn detach(&self) -> Option<Arc<Request>> {
        self.state.lock().request.take()
    }

    /// Goes on with a retry. A question that it does not answer stays open, and is put again.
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

    /// The protocol's own error for a call that failed with `message` because the client cannot answer it.
    pub fn missing_capability(&self, message: &str) -> Option<ErrorData> {
        let profile = &self.client.profile;
        let is_the_cause = |ability: &Ability| {
            profile.is_modern() && !profile.abilities.contains(ability) && message.contains(ability.lack())
        };
        let ability =
            [Ability::Form, Ability::Url, Ability::Sampling, Ability::Roots].into_iter().find(is_the_cause)?;
        let data = json!({ "requiredCapabilities": ability.capability() });
        Some(ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, ability.lack(), Some(data)))
    }

    fn current(&self) -> Option<Arc<Request>> {
        self.state.lock().request.clone()
    }

    async fn put(&self, ability: Ability, key: &str, params: Value) -> Result<Value, String> {
        if !self.client.profile.abilities.contains(&ability) {
            return Err(ability.lack().into());
        }
        if self.server.options.is_stateless {
            return Err("this server is stateless, so it cannot wait for an answer from the MCP client".into());
        }
        let answer = async {
            if self.client.profile.is_modern() {
                return self
                    .enqueue(key, json!({ "method": ability.method(), "params": params }))
                    .await
                    .map_err(|_| GONE.into());
            }
            let request = self.current().ok_or(GONE)?;
            request.connection.ask(&request.outlet, ability.method(), params).await
        };
        self.server.closing.run_until_cancelled(answer).await.unwrap_or_else(|| Err(GONE.into()))
    }

    fn enqueue(&self, wanted_key: &str, request: Value) -> oneshot::Receiver<Value> {
        let (asker, answer) = oneshot::channel();
        let questions = &mut self.state.lock().questions;
        let mut key = wanted_key.to_owned();
        if questions.iter().any(|question| question.key == key) {
            key = format!("{wanted_key}_{:016x}", rand::random::<u64>());
        }
        questions.push(Question { key, request, was_sent: false, asker });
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
        Box::pin(
            async move { consent::choice(&self.put(Ability::Form, "permission", consent::form(prompt)).await.ok()?) },
        )
    }

    fn request(&self, method: ClientMethod, params: Value) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(async move {
            let mut params = if let Value::Object(params) = params { params } else { Map::new() };
            let key = params.shift_remove("key");
            let key = key.as_ref().and_then(Value::as_str);
            if let Some(answer) = key.and_then(|key| self.state.lock().unasked.remove(key)).filter(Value::is_object) {
                return Ok(answer);
            }
            // A form's schema has a fixed set of keywords, and validators add others.
            if let Some(Value::Object(form)) = params.get_mut("requestedSchema") {
                form.retain(|keyword, _| ["type", "properties", "required"].contains(&keyword.as_str()));
            }
            let ability = match method {
                ClientMethod::Elicit if params.get("mode").is_some_and(|mode| mode == "url") => Ability::Url,
                ClientMethod::Elicit => Ability::Form,
                ClientMethod::Sample => Ability::Sampling,
                ClientMethod::Roots => Ability::Roots,
            };
            self.put(ability, key.unwrap_or(method.name()), params.into()).await
        })
    }

    fn progress(&self, Progress { progress, total, message }: Progress) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Update<'a> {
            progress_token: &'a RawValue,
            progress: serde_json::Number,
            #[serde(skip_serializing_if = "Option::is_none")]
            total: Option<serde_json::Number>,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<String>,
        }
        let Some(request) = self.current() else { return };
        let Some(progress_token) = &request.progress_token else { return };
        // The protocol wants each figure above the one before, and a bare message has none.
        let last = &mut self.state.lock().last_progress;
        let wanted = progress.unwrap_or(last.unwrap_or(0.0) + 1.0);
        let sent = *last.insert(last.map_or(wanted, |last| wanted.max(last.next_up())));
        // What is left to do stays as the tool said, so a raised figure does not fill the bar.
        let total = total.map(|total| total + (sent - wanted).floor());
        if let Some(progress) = number(sent) {
            request.notify(
                "notifications/progress",
                &Update { progress_token, progress, total: total.and_then(number), message },
            );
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

/// Written as JavaScript wrote it: 3, not 3.0.
fn number(value: f64) -> Option<serde_json::Number> {
    let whole = value as i64;
    if whole as f64 == value { Some(whole.into()) } else { serde_json::Number::from_f64(value) }
}
