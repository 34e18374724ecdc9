//! Keeps an open page up to date. Each event replaces the last of its name.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::response::Sse;
use axum::response::sse::Event;
use futures::{Stream, StreamExt, stream};
use serde::Serialize;
use toolhost::policy::Source;
use toolhost::{Host, LoadProblem, ToolInfo};

use crate::{App, approvals, grants};

/// Requests and audit records come from other processes, through files.
const LOOK_EVERY: Duration = Duration::from_millis(400);

pub async fn stream(State(app): State<Arc<App>>) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let host = app.host.clone();
    let reloads = stream::once(async {}).chain(host.policy_changes().map(drop)).then(move |()| project(host.clone()));
    let looks = stream::unfold(Duration::ZERO, |pause| async move {
        tokio::time::sleep(pause).await;
        Some(((), LOOK_EVERY))
    });
    let looks = looks.flat_map(move |()| {
        let log = app.host.project().audit_log();
        stream::iter([("approvals", text_of(&approvals::waiting(&app.host))), ("audit", text_of(&modified_ms(&log)))])
    });

    let mut sent = HashMap::new();
    Sse::new(stream::select(reloads.map(|project| ("project", project)), looks).filter_map(move |(name, text)| {
        let is_new = sent.insert(name, text.clone()).as_ref() != Some(&text);
        std::future::ready(is_new.then(|| Ok(Event::default().event(name).data(text))))
    }))
}

/// Everything that a save or an answer can change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Project<'a> {
    root: String,
    tools: &'a [Arc<ToolInfo>],
    errors: &'a [LoadProblem],
    saved_at: BTreeMap<String, Option<f64>>,
    holders: Vec<grants::Holder>,
    untrusted: Vec<&'a str>,
}

async fn project(host: Host) -> String {
    let catalog = host.list().await;
    let (project, policy) = (host.project(), host.policy());
    let saved_at = host.sources().into_iter().filter_map(|(source, _)| match source {
        Source::File { path, .. } => Some((project.display_path(&path), modified_ms(&path))),
        Source::Native(_) | Source::Server(_) => None,
    });
    text_of(&Project {
        root: project.root.display().to_string(),
        tools: &catalog.tools,
        errors: &catalog.errors,
        saved_at: saved_at.collect(),
        holders: grants::holders(&host),
        untrusted: policy.waiting_for_trust().iter().map(|item| item.summary.as_str()).collect(),
    })
}

fn text_of(event: &impl Serialize) -> String {
    serde_json::to_string(event).expect("events hold only strings, numbers and JSON")
}

fn modified_ms(path: &std::path::Path) -> Option<f64> {
    Some(epoch_ms(path.metadata().ok()?.modified().ok()?))
}

/// A time as JavaScript counts it.
pub fn epoch_ms(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64() * 1e3
}
