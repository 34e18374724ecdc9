//! A call from the page. The response is one JSON line for each thing that happens, and closing it cancels the call.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use toolhost::frontend::{Call, Caller, ClientMethod, Session};
use toolhost::{CallError, Choice, LogLine, Progress, Prompt, audit};

use crate::{App, approvals};

/// The terminal still gets every line.
const MOST_LOG_LINES: usize = 1000;
/// Lines that the page has not read yet. Progress is dropped before it can crowd out a log line.
const MOST_QUEUED: usize = 2 * MOST_LOG_LINES;

#[derive(Deserialize)]
pub struct Callee {
    tool: String,
}

pub async fn start(
    State(app): State<Arc<App>>,
    Query(Callee { tool }): Query<Callee>,
    Json(arguments): Json<Box<RawValue>>,
) -> impl IntoResponse {
    let (events, mut queue) = mpsc::channel(MOST_QUEUED);
    let page = Arc::new(Page { app: app.clone(), events, started: Instant::now(), lines_logged: AtomicUsize::new(0) });
    app.calls.spawn(page.call(tool, arguments));
    let lines = futures::stream::poll_fn(move |context| {
        queue.poll_recv(context).map(|event| Some(Ok::<_, Infallible>(format!("{}\n", event?))))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines))
}

/// The page that made a call, as its caller.
struct Page {
    app: Arc<App>,
    events: mpsc::Sender<Value>,
    started: Instant,
    lines_logged: AtomicUsize,
}

impl Page {
    async fn call(self: Arc<Self>, tool: String, arguments: Box<RawValue>) {
        let host = &self.app.host;
        let from_now = audit::Query { tool: Some(tool.clone()), limit: Some(0), ..Default::default() };
        let log = host.project().audit().follow(&from_now);

        let cancel = self.app.stopping.child_token();
        let call = Call { is_direct: true, cancel: cancel.clone(), ..Call::new(tool, arguments, self.clone()) };
        let stopping = async {
            self.put(json!({ "type": "started" })).await;
            cancel.cancel();
            std::future::pending().await
        };
        let reply = tokio::select! { biased; never = stopping => never, reply = host.submit(call) => reply };

        // A log that cannot be used has refused the call, and the reply says so.
        let records = log.and_then(|(_, mut follower)| follower.poll()).unwrap_or_default();
        let record = records.into_iter().find(|record| record.id == reply.id);
        let mut done = json!({
            "type": "done",
            "status": record.as_ref().map_or(audit::Status::Refused, |record| record.status),
            "durationMs": record.as_ref().map_or(self.elapsed_ms(), |record| record.duration_ms),
            "effects": record.map(|record| record.effects).unwrap_or_default(),
            "notices": reply.notices,
            "error": reply.result.as_ref().err().map(CallError::to_string),
        });
        if let Ok(output) = reply.result {
            // As text, because JavaScript would round large numbers.
            done["output"] = output.value.get().into();
            done["attachments"] = output.attachments.into();
        }
        // A page that has stopped reading must not keep the console from stopping.
        self.app.stopping.run_until_cancelled(self.events.send(done)).await;
    }

    /// Sends a question and waits for its answer. `None` once the page has gone.
    async fn put(&self, mut question: Value) -> Option<Value> {
        let (id, answer) = self.app.questions.open();
        question["id"] = id.into();
        self.events.send(question).await.ok()?;
        tokio::select! { answer = answer => answer.ok(), () = self.events.closed() => None }
    }

    fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1e3
    }
}

impl Caller for Page {
    fn session(&self) -> &Session {
        &self.app.session
    }

    fn ask<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Option<Choice>> {
        let question = json!({ "type": "prompt", "text": prompt.text, "choices": approvals::menu(prompt.choices) });
        Box::pin(async { serde_json::from_value(self.put(question).await?).ok() })
    }

    fn progress(&self, Progress { progress, total, message }: Progress) {
        if self.events.capacity() > MOST_LOG_LINES {
            let event = json!({ "type": "progress", "progress": progress, "total": total, "message": message });
            self.events.try_send(event).ok();
        }
    }

    fn log(&self, line: &LogLine) {
        let (level, message, fields) = match self.lines_logged.fetch_add(1, Ordering::Relaxed) {
            ..MOST_LOG_LINES => (line.level, line.message.as_str(), line.fields.as_deref()),
            MOST_LOG_LINES => (toolhost::Level::Warn, "further lines go only to the terminal", None),
            _ => return,
        };
        let at_ms = self.elapsed_ms();
        let event = json!({ "type": "log", "atMs": at_ms, "level": level, "message": message, "fields": fields });
        self.events.try_send(event).ok();
    }

    fn request(&self, method: ClientMethod, params: Value) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(async move {
            match method {
                ClientMethod::Elicit => {
                    let form =
                        json!({ "type": "form", "text": params["message"], "schema": params["requestedSchema"] });
                    self.put(form).await.ok_or_else(|| "the console was closed".into())
                }
                ClientMethod::Roots => {
                    let root = url::Url::from_file_path(self.app.host.project().root()).ok();
                    Ok(json!({ "roots": root.iter().map(|uri| json!({ "uri": uri })).collect::<Vec<_>>() }))
                }
                ClientMethod::Sample => Err("the console has no model to answer ctx.sample()".into()),
            }
        })
    }
}
