//! Lists grants as rows for the page, and revokes them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolhost::manage::{self, Answer, CallAction, HolderState, Remembered, Rule};

use crate::{App, Failure};

/// A file, a server, or `*`.
#[derive(Serialize)]
pub struct Holder {
    source: String,
    state: HolderState,
    tools: Vec<String>,
    rows: Vec<Row>,
}

/// A rule about calls, a need, or another answer.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    kind: &'static str,
    text: String,
    origin: String,
    /// The id of the stored answer that the row comes from. `None` if it comes from a configuration file.
    answer: Option<String>,
    is_for_all_tools: bool,
}

impl Row {
    fn new(kind: &'static str, text: String, origin: &str, answer: Option<&Answer>) -> Self {
        let is_for_all_tools = answer.is_some_and(Answer::is_for_all_tools);
        Self { kind, text, origin: origin.into(), answer: answer.map(Answer::id), is_for_all_tools }
    }
}

/// The holders that have something to show.
pub fn shown(holders: &[manage::Holder]) -> Vec<Holder> {
    let holder = |holder: &manage::Holder| {
        let grants = holder
            .grants
            .iter()
            .map(|grant| Row::new(grant.need.kind(), grant.text.clone(), &grant.origin, grant.answer.as_ref()));
        let withheld = holder
            .withheld
            .iter()
            .map(|no| Row::new("deny", format!("may not {}", no.text), &no.origin, no.answer.as_ref()));
        let remembered = holder.remembered.iter().map(|Remembered { text, origin, is_yes, answer, .. }| {
            Row::new(if *is_yes { "call" } else { "deny" }, text.clone(), origin, Some(answer))
        });
        Holder {
            source: holder.source.clone(),
            state: holder.state,
            tools: holder.rules.iter().map(|rule| rule.tool.clone()).collect(),
            rows: holder.rules.iter().filter_map(about_calls).chain(grants).chain(withheld).chain(remembered).collect(),
        }
    };
    holders.iter().map(holder).filter(|holder| !holder.rows.is_empty()).collect()
}

fn about_calls(Rule { tool, action, reason, answer, .. }: &Rule) -> Option<Row> {
    let (kind, text) = match action {
        CallAction::Allow => ("call", format!("call {tool}")),
        CallAction::AskAlways => ("ask", format!("ask before each call of {tool}")),
        CallAction::Deny => ("deny", format!("never call {tool}")),
        CallAction::AskOnce => return None,
    };
    Some(Row::new(kind, text, reason, answer.as_ref()))
}

/// The row that the person chose.
#[derive(Deserialize)]
pub struct Chosen {
    source: String,
    answer: String,
}

/// Forgets the chosen answer, and describes any other rules or grants that still have the same effect.
pub async fn revoke(State(app): State<Arc<App>>, Json(chosen): Json<Chosen>) -> Result<Json<Vec<String>>, Failure> {
    let permissions = app.host.permissions();
    let holder = permissions.list().into_iter().find(|holder| holder.source == chosen.source);
    let answer = holder.as_ref().and_then(|holder| holder.answers().find(|answer| answer.id() == chosen.answer));
    let (Some(holder), Some(answer)) = (&holder, answer) else {
        return Err(Failure::gone("that answer is no longer stored"));
    };
    permissions.forget(answer).map_err(Failure::not_done)?;
    let remaining = permissions.remaining(holder, answer);
    let grants = remaining.grants.iter().map(|grant| format!("it may still {} ({})", grant.need, grant.origin));
    Ok(Json(remaining.rule.into_iter().chain(grants).collect()))
}
