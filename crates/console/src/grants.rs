//! What each file and server has been allowed, and taking it back.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolhost::Host;
use toolhost::policy::{CallAction, Need, Source, Store, Target};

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
    target: Target,
    #[serde(skip)]
    need: Option<Need>,
}

pub fn holders(host: &Host) -> Vec<Holder> {
    let policy = host.policy();
    let holder = |(source, tools): (Source, Vec<String>)| {
        let own = |name: &str| Target::Tool { source: source.clone(), name: name.into() };
        let calls = tools.iter().filter_map(|tool| {
            let rule = policy.call_rule(&source, tool);
            let (kind, text) = match rule.action {
                CallAction::Allow => ("call", format!("call {tool}")),
                CallAction::AskAlways => ("ask", format!("ask before each call of {tool}")),
                CallAction::Deny => ("deny", format!("never call {tool}")),
                CallAction::AskOnce => return None,
            };
            let revocation = stored_under(&rule.reason, own(tool)).map(|target| {
                let warning = match target {
                    Target::Folder => "This forgets every answer that you gave in this project.",
                    Target::Tool { .. } => "This also forgets the other grants that you gave to this source.",
                };
                Revocation { warning: Some(warning), target, need: None }
            });
            Some(Grant { kind, text, origin: rule.reason, revocation })
        });
        let needs = policy.explain(&source, &tools).into_iter().map(|(need, origin)| {
            let revocation = stored_under(&origin, own("")).map(|target| {
                let warning = (target == Target::Folder).then_some("This takes it from every tool in this project.");
                Revocation { warning, target, need: Some(need.clone()) }
            });
            Grant { kind: need.kind(), text: toolhost::explained(&need), origin, revocation }
        });
        let grants = calls.chain(needs).collect();
        let source = match &source {
            Source::File { path, .. } => host.project().display_path(path),
            Source::Native(name) => format!("native:{name}"),
            Source::Server(name) => format!("server:{name}"),
        };
        Holder { source, tools, grants }
    };
    host.sources().into_iter().map(holder).filter(|holder| !holder.grants.is_empty()).collect()
}

/// Where the store keeps an answer with this origin, if it is one of the person's.
fn stored_under(origin: &str, own: Target) -> Option<Target> {
    let answer = origin.split(';').next()?;
    let is_stored = answer.starts_with("you allowed ") || answer.starts_with("you denied ");
    is_stored.then(|| if answer.ends_with("'*'") { Target::Folder } else { own })
}

/// A grant, in the words that the page was shown.
#[derive(Deserialize)]
pub struct Shown {
    source: String,
    text: String,
    origin: String,
}

pub async fn revoke(State(app): State<Arc<App>>, Json(shown): Json<Shown>) -> Result<(), Failure> {
    let holders = holders(&app.host).into_iter().filter(|holder| holder.source == shown.source);
    let grant =
        holders.flat_map(|holder| holder.grants).find(|grant| grant.text == shown.text && grant.origin == shown.origin);
    let Revocation { target, need, .. } =
        grant.and_then(|grant| grant.revocation).ok_or_else(|| Failure::gone("that grant is no longer stored"))?;
    let store = Store::new(app.host.project());
    Ok(need.map_or_else(|| store.revoke(&target), |need| store.revoke_need(&target, &need))?)
}
