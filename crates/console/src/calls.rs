//! Runs a call for the page, and streams its events, each with the time since the call began.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::watch;
use toolhost::frontend::{Call, Caller, ClientMethod, Session};
use toolhost::{CallError, CancellationToken, Choice, LogLine, Progress, Prompt, audit};

use crate::approvals;
use crate::tab::Tab;

/// The limit on a call's log lines sent to the page. The terminal still gets every line.
const MAX_LOG_LINES: usize = 1000;
/// Progress that comes faster than this is replaced by the next report.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// The [`Caller`] for one call from the page.
pub struct PageCall {
    tab: Arc<Tab>,
    /// The id that the page gave the call.
    number: u64,
    started: Instant,
    lines_logged: AtomicUsize,
    progress: watch::Sender<Progress>,
}

impl PageCall {
    pub async fn run(tab: Arc<Tab>, number: u64, tool: String, input: String, cancel: CancellationToken) {
        let (lines_logged, progress) = Default::default();
        let call = Arc::new(Self { tab, number, started: Instant::now(), lines_logged, progress });
        let done = match RawValue::from_string(input) {
            Ok(input) => {
                let submitted = Call { is_direct: true, cancel, ..Call::new(tool, input, call.clone()) };
                tokio::select! { biased; never = call.forward_progress() => never, done = call.submit(submitted) => done }
            }
            Err(error) => {
                json!({ "type": "done", "status": audit::Status::Invalid, "durationMs": null, "error": error.to_string() })
            }
        };
        call.send(done);
        call.tab.app.stored.mask_again();
    }

    async fn submit(&self, call: Call) -> Value {
        let reply = self.tab.app.host.submit(call).await;
        let mut done = json!({
            "type": "done",
            "id": reply.id,
            "status": reply.result.as_ref().map_or_else(CallError::status, |_| audit::Status::Ok),
            "durationMs": reply.duration.as_secs_f64() * 1e3,
            "hasChanges": reply.changes.is_some(),
            "notices": reply.notices,
            "error": reply.result.as_ref().err().map(CallError::to_string),
        });
        if let Ok(output) = reply.result {
            // As text, because JavaScript would round large numbers.
            done["output"] = output.value.get().into();
            done["attachments"] = output.attachments.into();
        }
        done
    }

    async fn forward_progress(&self) -> Value {
        let mut reports = self.progress.subscribe();
        while reports.changed().await.is_ok() {
            let Progress { progress, total, message } = reports.borrow_and_update().clone();
            self.send(json!({ "type": "progress", "progress": progress, "total": total, "message": message }));
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
        std::future::pending().await
    }

    fn send(&self, event: Value) {
        self.tab.send(self.stamped(event));
    }

    fn stamped(&self, mut event: Value) -> Value {
        event["call"] = self.number.into();
        event["atMs"] = (self.started.elapsed().as_secs_f64() * 1e3).into();
        event
    }
}

impl Caller for PageCall {
    fn session(&self) -> &Session {
        &self.tab.app.session
    }

    fn ask<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Option<Choice>> {
        let question = json!({ "type": "prompt", "text": prompt.text, "choices": approvals::menu(prompt.choices) });
        Box::pin(async { serde_json::from_value(self.tab.ask(self.stamped(question)).await?).ok() })
    }

    fn progress(&self, progress: Progress) {
        self.progress.send_replace(progress);
    }

    fn log(&self, line: &LogLine) {
        let (level, message, fields) = match self.lines_logged.fetch_add(1, Ordering::Relaxed) {
            ..MAX_LOG_LINES => (line.level, line.message.as_str(), line.fields.as_deref()),
            MAX_LOG_LINES => (toolhost::Level::Warn, "further lines go only to the terminal", None),
            _ => return,
        };
        self.send(json!({ "type": "log", "level": level, "message": message, "fields": fields }));
    }

    fn effect(&self, effect: &dyn Fn() -> audit::Effect) {
        let effect = effect();
        let (kind, target) = (effect.need.kind(), effect.target());
        self.send(json!({ "type": "effect", "kind": kind, "target": target, "allowed": effect.allowed }));
    }

    fn request(&self, method: ClientMethod, params: Value) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(async move {
            match method {
                ClientMethod::Elicit => {
                    let form =
                        json!({ "type": "form", "text": params["message"], "schema": params["requestedSchema"] });
                    self.tab.ask(self.stamped(form)).await.ok_or_else(|| "the console was closed".into())
                }
                ClientMethod::Roots => {
                    let root = url::Url::from_file_path(self.tab.app.host.project().root()).ok();
                    Ok(json!({ "roots": root.iter().map(|uri| json!({ "uri": uri })).collect::<Vec<_>>() }))
                }
                ClientMethod::Sample => Err("the console has no model to answer ctx.sample()".into()),
            }
        })
    }
}
