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
use toolhost::{Host, LoadProblem, ToolInfo};

use crate::{App, approvals, grants};

/// Requests and audit records come from other processes, through files.
const LOOK_EVERY: Duration = Duration::from_millis(400);

pub async fn stream(State(app): State<Arc<App>>) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let host = app.host.clone();
    let reloads = stream::once(async {}).chain(host.permissions().changes()).then(move |()| project(host.clone()));
    let looks = stream::unfold(Duration::ZERO, |pause| async move {
        tokio::time::sleep(pause).await;
        Some(((), LOOK_EVERY))
    });
    let looks = looks.flat_map(move |()| {
        let log = app.host.project().audit_file();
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
    untrusted: Vec<String>,
}

async fn project(host: Host) -> String {
    let catalog = host.list().await;
    let holders = host.permissions().list();
    let saved_at =
        holders.iter().filter_map(|holder| Some((holder.source.clone(), modified_ms(holder.file.as_ref()?))));
    text_of(&Project {
        root: host.project().root().display().to_string(),
        tools: &catalog.tools,
        errors: &catalog.errors,
        saved_at: saved_at.collect(),
        holders: grants::shown(holders),
        untrusted: host.permissions().untrusted(),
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
