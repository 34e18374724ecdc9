//! Keeps an open page up to date. Each event replaces the last of its name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::stream::{self, BoxStream, Stream, StreamExt};
use serde::Serialize;
use toolhost::{Host, ToolInfo, manage};

use crate::{approvals, grants};

/// Requests and audit records come from other processes, through files.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// Some problems come with no reload, such as an audit log that can no longer be written.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Messages for a page: the present state at once, and then each part again whenever it differs.
pub fn changes(host: &Host) -> BoxStream<'static, String> {
    let (host, polled) = (host.clone(), host.clone());
    let reloads = stream::select(host.permissions().changes(), ticks(RECHECK_INTERVAL));
    let reloads = reloads.then(move |()| project(host.clone()));
    let polls = ticks(POLL_INTERVAL).flat_map(move |()| {
        let log = polled.project().audit_file();
        stream::iter([("approvals", text_of(&approvals::waiting(&polled))), ("audit", text_of(&modified_ms(&log)))])
    });

    let mut sent = HashMap::new();
    let only_new = move |(name, text): (&'static str, String)| {
        let is_new = sent.insert(name, text.clone()).as_ref() != Some(&text);
        std::future::ready(is_new.then(|| format!(r#"{{"type":"{name}","value":{text}}}"#)))
    };
    stream::select(reloads.map(|project| ("project", project)), polls).filter_map(only_new).boxed()
}

/// One item at once, and another after each `interval`.
fn ticks(interval: Duration) -> impl Stream<Item = ()> {
    stream::unfold(Duration::ZERO, move |pause| async move {
        tokio::time::sleep(pause).await;
        Some(((), interval))
    })
}

/// Everything that a save or an answer can change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Project<'a> {
    root: String,
    /// `toolhost`, with the options that lead it to this project.
    command: String,
    tools: &'a [Arc<ToolInfo>],
    #[serde(flatten)]
    problems: manage::Problems,
    saved_at: BTreeMap<String, Option<f64>>,
    holders: Vec<grants::Holder>,
}

async fn project(host: Host) -> String {
    let catalog = host.list().await;
    let holders = host.permissions().list();
    let saved_at =
        holders.iter().filter_map(|holder| Some((holder.source.clone(), modified_ms(holder.file.as_ref()?))));
    text_of(&Project {
        root: host.project().root().display().to_string(),
        command: command(&host.project()),
        tools: &catalog.tools,
        problems: host.problems(),
        saved_at: saved_at.collect(),
        holders: grants::shown(&holders),
    })
}

/// The `toolhost` command with absolute paths to this project, since the page cannot know where it will be pasted.
fn command(project: &manage::Project) -> String {
    let folders = [("--root", Some(project.root())), ("--tools", project.tool_folder())];
    let options = folders.into_iter().filter_map(|(option, folder)| {
        Some(format!(" {option} {}", toolhost::text::shell_quote(&folder?.to_string_lossy())))
    });
    format!("toolhost{}", options.collect::<String>())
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
