//! `toolhost permissions`: each rule and grant, with where it came from.

use serde::Serialize;
use toolhost::manage::{self, CallAction, HolderState, Permissions, ProblemKind, Rule};

use crate::cli::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only this tool, file or server
    tool: Option<String>,
    /// Print as JSON
    #[arg(long)]
    json: bool,
    /// Write your answers into .toolhost/config.json, for teammates to trust
    #[arg(long, conflicts_with = "json")]
    save: bool,
}

/// One holder of grants: a file, a server or a tool of the embedding program.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Holder {
    source: String,
    state: HolderState,
    tools: Vec<Calls>,
    grants: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    remembered: Vec<Remembered>,
    /// Declared or found in its code, and not granted.
    will_ask: Vec<String>,
}

#[derive(Serialize)]
struct Calls {
    name: String,
    calls: &'static str,
    reason: String,
}

#[derive(Serialize)]
struct Grant {
    may: String,
    origin: String,
}

#[derive(Serialize)]
struct Remembered {
    answer: String,
    origin: String,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    if args.save {
        return super::save_permissions::run(global, args.tool.as_deref().unwrap_or("*")).await;
    }
    let host = global.host()?;
    let holders = host.permissions().of(args.tool.as_deref().unwrap_or("*")).await?;
    let holders: Vec<_> = holders.into_iter().map(|found| holder(host.permissions(), found)).collect();
    if args.json {
        output::print_json(&holders)?;
    } else if holders.is_empty() {
        output::tell("No tool or hook is loaded. `toolhost list` shows the files that did not load.");
    } else {
        output::print(&holders.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    for damaged in host.problems().problems.iter().filter(|problem| problem.kind == ProblemKind::Store) {
        output::tell(&format!("error: your answers are not shown: {}", damaged.message));
    }
    super::trust::note_if_waiting(&host);
    Ok(())
}

fn holder(permissions: Permissions, holder: manage::Holder) -> Holder {
    let manage::Holder { source, state, rules, grants, withheld, remembered, .. } = holder;
    // All of a file's tools have the same needs, so the first stands for the rest.
    let will_ask = rules.first().map(|rule| permissions.will_ask(&rule.tool)).unwrap_or_default();
    Holder {
        source,
        state,
        tools: rules.into_iter().map(calls).collect(),
        grants: grants.into_iter().map(|grant| Grant { may: grant.text, origin: grant.origin }).collect(),
        withheld: withheld.into_iter().map(|grant| Grant { may: grant.text, origin: grant.origin }).collect(),
        remembered: remembered.into_iter().map(|one| Remembered { answer: one.text, origin: one.origin }).collect(),
        will_ask: will_ask.iter().map(ToString::to_string).collect(),
    }
}

fn calls(rule: Rule) -> Calls {
    let calls = match rule.action {
        _ if rule.refusal.is_some() => "refused",
        _ if rule.by_arguments => "by its arguments",
        CallAction::Allow => "allowed",
        CallAction::AskOnce => "asks once",
        CallAction::AskAlways => "asks every time",
        CallAction::Deny => "denied",
    };
    Calls { name: rule.tool, calls, reason: rule.refusal.unwrap_or(rule.reason) }
}

fn describe(holder: &Holder) -> String {
    let calls = holder.tools.iter().map(|tool| [format!("  {}: {}", tool.name, tool.calls), tool.reason.clone()]);
    let grants = holder.grants.iter().map(|grant| [format!("  may {}", grant.may), grant.origin.clone()]);
    let withheld = holder.withheld.iter().map(|grant| [format!("  may not {}", grant.may), grant.origin.clone()]);
    let remembered = holder.remembered.iter().map(|one| [format!("  {}", one.answer), one.origin.clone()]);
    let asks = holder.will_ask.iter().map(|need| [format!("  will ask to {need}"), String::new()]);
    let rows: Vec<_> = calls.chain(grants).chain(withheld).chain(remembered).chain(asks).collect();
    let state = match holder.state {
        HolderState::Deleted => " (deleted; a new file of this name would get these)",
        HolderState::NotLoaded => " (not loaded)",
        _ => "",
    };
    format!("{}{state}\n{}", toolhost::text::printable_line(&holder.source), output::table(&rows))
}
