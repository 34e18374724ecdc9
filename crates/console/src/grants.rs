//! What each file and server has been allowed, and taking it back.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolhost::manage::{self, Answer, CallAction, Rule};

use crate::{App, Failure};

/// A file or a server.
#[derive(Serialize)]
pub struct Holder {
    source: String,
    tools: Vec<String>,
    grants: Vec<Grant>,
}

/// A rule about calls, or one capability.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    kind: &'static str,
    text: String,
    origin: String,
    /// What revoking would do. `None` for what a configuration file says.
    revocation: Option<Revocation>,
}

#[derive(Serialize)]
struct Revocation {
    /// For the person to confirm, where it takes more than the one grant.
    warning: Option<&'static str>,
    #[serde(skip)]
    answer: Answer,
}

/// The holders that have something to show.
pub fn shown(holders: Vec<manage::Holder>) -> Vec<Holder> {
    let holder = |manage::Holder { source, rules, grants, .. }| {
        let tools = rules.iter().map(|rule| rule.tool.clone()).collect();
        let grants = rules.into_iter().filter_map(about_calls).chain(grants.into_iter().map(about_a_need)).collect();
        Holder { source, tools, grants }
    };
    holders.into_iter().map(holder).filter(|holder| !holder.grants.is_empty()).collect()
}

fn about_calls(Rule { tool, action, reason, answer, .. }: Rule) -> Option<Grant> {
    let (kind, text) = match action {
        CallAction::Allow => ("call", format!("call {tool}")),
        CallAction::AskAlways => ("ask", format!("ask before each call of {tool}")),
        CallAction::Deny => ("deny", format!("never call {tool}")),
        CallAction::AskOnce => return None,
    };
    let revocation = answer.map(|answer| {
        let warning = match answer.is_for_all_tools() {
            true => "This forgets every answer that you gave in this project.",
            false => "This also forgets the other grants that you gave to this source.",
        };
        Revocation { warning: Some(warning), answer }
    });
    Some(Grant { kind, text, origin: reason, revocation })
}

fn about_a_need(manage::Grant { need, text, origin, answer, .. }: manage::Grant) -> Grant {
    let revocation = answer.map(|answer| Revocation {
        warning: answer.is_for_all_tools().then_some("This takes it from every tool in this project."),
        answer,
    });
    Grant { kind: need.kind(), text, origin, revocation }
}

/// The row that the person chose. It is looked up again, so that a page that is behind revokes nothing else.
#[derive(Deserialize)]
pub struct Row {
    source: String,
    text: String,
    origin: String,
}

pub async fn revoke(State(app): State<Arc<App>>, Json(row): Json<Row>) -> Result<(), Failure> {
    let permissions = app.host.permissions();
    let holders = shown(permissions.list()).into_iter().filter(|holder| holder.source == row.source);
    let grant =
        holders.flat_map(|holder| holder.grants).find(|grant| grant.text == row.text && grant.origin == row.origin);
    let revocation =
        grant.and_then(|grant| grant.revocation).ok_or_else(|| Failure::gone("that grant is no longer stored"))?;
    permissions.forget(&revocation.answer).map_err(Failure::not_done)
}
