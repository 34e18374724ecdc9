//! `toolhost permissions`: each rule and grant, with where it came from.

use serde::Serialize;
use toolhost::policy::{CallAction, Source, Target};
use toolhost::{Host, explained};

use crate::cli::Global;
use crate::exit::Usage;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only this tool, file or server
    tool: Option<String>,
    /// Print as JSON
    #[arg(long)]
    json: bool,
}

/// One holder of grants: a file, a server or a tool of the embedding program.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Holder {
    source: String,
    tools: Vec<Calls>,
    grants: Vec<Grant>,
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

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    host.list_complete().await;
    let mut sources = host.sources();
    if let Target::Tool { source, .. } = host.target(args.tool.as_deref().unwrap_or("*")).await.map_err(Usage::new)? {
        sources.retain(|(own, _)| *own == source);
    }
    let holders: Vec<_> = sources.iter().map(|(source, tools)| holder(&host, source, tools)).collect();
    if args.json {
        output::print_json(&holders)?;
    } else if holders.is_empty() {
        output::tell("No such tool or hook is loaded.");
    } else {
        output::print(&holders.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    if !host.policy().waiting_for_trust().is_empty() {
        output::tell("note: part of this project's configuration is not in force; review it with `toolhost trust`");
    }
    Ok(())
}

fn holder(host: &Host, source: &Source, tools: &[String]) -> Holder {
    let policy = host.policy();
    let calls = |name: &String| {
        let (rule, guard) = (policy.call_rule(source, name), policy.untrusted_guard(name));
        let calls = match rule.action {
            _ if guard.is_some() => "refused",
            _ if rule.by_arguments => "by its arguments",
            CallAction::Allow => "allowed",
            CallAction::AskOnce => "asks once",
            CallAction::AskAlways => "asks every time",
            CallAction::Deny => "denied",
        };
        Calls { name: name.clone(), calls, reason: guard.unwrap_or(rule.reason) }
    };
    let grants = policy.explain(source, tools).into_iter();
    Holder {
        source: match source {
            Source::File { path, .. } => host.project().display_path(path),
            Source::Server(name) => format!("server:{name}"),
            Source::Native(_) => "native".into(),
        },
        tools: tools.iter().map(calls).collect(),
        grants: grants.map(|(need, origin)| Grant { may: explained(&need), origin }).collect(),
        will_ask: tools
            .iter()
            .take(1)
            .flat_map(|tool| host.ungranted_needs(tool))
            .map(|need| need.to_string())
            .collect(),
    }
}

fn describe(holder: &Holder) -> String {
    let calls = holder.tools.iter().map(|tool| [format!("  {}: {}", tool.name, tool.calls), tool.reason.clone()]);
    let grants = holder.grants.iter().map(|grant| [format!("  may {}", grant.may), grant.origin.clone()]);
    let asks = holder.will_ask.iter().map(|need| [format!("  will ask to {need}"), String::new()]);
    let rows: Vec<_> = calls.chain(grants).chain(asks).collect();
    format!("{}\n{}", toolhost::policy::printable_line(&holder.source), output::table(&rows))
}
