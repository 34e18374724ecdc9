//! The audit log for the page: the newest records, and a summary for each tool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolhost::audit::{self, AuditError, AuditReader, Entry, Status};

use crate::{App, Failure};

/// The page looks no further back than this many calls.
const MAX_CALLS: usize = 5000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    tool: Option<String>,
    failed: bool,
    last_seconds: Option<u32>,
    rows: usize,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    tool: &'a str,
    calls: usize,
    errors: usize,
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
}

pub async fn read(State(app): State<Arc<App>>, Query(filter): Query<Filter>) -> Result<Json<Value>, Failure> {
    let reader = app.host.project().audit();
    Ok(Json(tokio::task::spawn_blocking(move || report(&reader, filter)).await??))
}

fn report(reader: &AuditReader, filter: Filter) -> Result<Value, AuditError> {
    let since = filter.last_seconds.map(|seconds| jiff::Timestamp::now() - Duration::from_secs(seconds.into()));
    let query = audit::Query { tool: filter.tool, failed: filter.failed, since, limit: Some(MAX_CALLS) };
    let calls = reader.newest(&query)?;
    Ok(json!({
        "summaries": summarise(&calls),
        "total": calls.len(),
        "isPartial": calls.len() == MAX_CALLS,
        "records": calls.iter().rev().take(filter.rows).map(record).collect::<Vec<_>>(),
        "hasMore": calls.len() > filter.rows,
    }))
}

/// A call's duration without the time that it waited for a person. `None` for a `started` record, which has only the
/// time up to its first effect.
fn own_time_ms(entry: &Entry) -> Option<f64> {
    (entry.status != Status::Started).then(|| entry.duration_ms - entry.waited_ms.unwrap_or_default())
}

/// Input and output go as text, because JavaScript would round large numbers.
fn record(entry: &Entry) -> Value {
    json!({
        "id": entry.id,
        "time": entry.time,
        "session": entry.session,
        "tool": entry.tool,
        "source": entry.source,
        "status": entry.status,
        "durationMs": own_time_ms(entry),
        "waitedMs": entry.waited_ms,
        "hasChanges": entry.changes.is_some(),
        "decision": entry.decision,
        "input": entry.input.get(),
        "rewrittenInput": entry.rewritten_input.as_ref().map(|input| input.get()),
        "output": entry.output.as_ref().map(|output| output.get()),
        "error": entry.error,
        "effects": entry.effects,
    })
}

/// The busiest tool first.
fn summarise(calls: &[Entry]) -> Vec<Summary<'_>> {
    let mut by_tool = BTreeMap::<&str, Vec<&Entry>>::new();
    for call in calls {
        by_tool.entry(&call.tool).or_default().push(call);
    }
    let summary = |(tool, calls): (_, Vec<&Entry>)| {
        let mut times: Vec<_> =
            calls.iter().filter(|call| is_timed(call)).filter_map(|call| own_time_ms(call)).collect();
        times.sort_by(f64::total_cmp);
        let percentile = |rank: usize| times.get((times.len() * rank).div_ceil(100).saturating_sub(1)).copied();
        let errors = calls.iter().filter(|call| call.status != Status::Ok).count();
        Summary { tool, calls: calls.len(), errors, median_ms: percentile(50), p95_ms: percentile(95) }
    };
    let mut summaries: Vec<_> = by_tool.into_iter().map(summary).collect();
    summaries.sort_by_key(|summary| std::cmp::Reverse(summary.calls));
    summaries
}

/// Whether a call ran to its end, and its own time is known. Older records do not say how long a prompt took.
fn is_timed(call: &Entry) -> bool {
    matches!(call.status, Status::Ok | Status::Failed | Status::TimedOut)
        && (call.waited_ms.is_some() || !call.decision.starts_with("asked"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(tool: &str, status: &str, decision: &str, duration_ms: u32) -> Entry {
        let line = json!({
            "v": 1, "id": "", "time": "", "session": "", "source": "", "input": {},
            "tool": tool, "status": status, "decision": decision, "durationMs": duration_ms,
        });
        serde_json::from_str(&line.to_string()).unwrap()
    }

    #[test]
    fn latency_leaves_out_calls_that_never_ran_or_waited_for_a_person() {
        let mut calls: Vec<_> = (1..=20).rev().map(|ms| call("search", "ok", "allow", ms)).collect();
        calls.extend([
            call("search", "ok", "asked: once", 9000),
            call("search", "invalid", "allow", 0),
            call("search", "started", "allow", 0),
            call("deploy", "refused", "refused", 1),
        ]);
        assert_eq!(
            summarise(&calls),
            [
                Summary { tool: "search", calls: 23, errors: 2, median_ms: Some(10.0), p95_ms: Some(19.0) },
                Summary { tool: "deploy", calls: 1, errors: 1, median_ms: None, p95_ms: None },
            ]
        );
    }
}
