//! `toolhost call`: calls one tool and prints its result.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::Arc;

use serde_json::value::RawValue;
use toolhost::frontend::{Call, Reply};
use toolhost::{CallError, Host, Output};

use super::fields;
use crate::cli::Global;
use crate::exit::{self, SilentExit, Usage};
use crate::terminal::Terminal;
use crate::{input, output, signals};

/// The flags of `call` itself, each with a value. A field of the same name goes after `--`.
const OWN_FLAGS: [&str; 5] = ["--json", "--record", "--root", "--tools", "--log-level"];

#[derive(clap::Args)]
#[command(override_usage = "toolhost call <NAME> [--json <OBJECT>] [--<FIELD> <VALUE>]... [--record <CASE>]")]
pub struct Args {
    /// The tool. With `--help` after it, its description and fields are shown
    name: String,
    /// The arguments as a JSON object; `-` reads it from standard input
    #[arg(long, value_name = "OBJECT")]
    json: Option<String>,
    /// Save the call as a case for `toolhost test` to replay
    #[arg(long, value_name = "CASE")]
    record: Option<String>,
    /// What `--help` becomes after the tool's name
    #[arg(long, hide = true, overrides_with = "describe")]
    describe: bool,
    /// Arguments one by one, as in `--text hello --count 3`, typed by the tool's schema
    #[arg(last = true, value_name = "FIELDS")]
    fields: Vec<String>,
}

/// Moves a call's `--FIELD VALUE` pairs behind `--`, where clap takes flags that it does not know.
pub fn set_fields_aside(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut ours, mut fields, mut words) = (Vec::new(), Vec::new(), Vec::new());
    let mut rest = arguments.into_iter();
    ours.extend(rest.next());
    while let Some(argument) = rest.next() {
        let text = argument.to_string_lossy().into_owned();
        let has_name =
            matches!(words.iter().map(String::as_str).collect::<Vec<_>>()[..], ["call", _] | ["tools", "call", _]);
        if OWN_FLAGS.contains(&text.split('=').next().unwrap_or_default()) {
            ours.push(argument);
            ours.extend((!text.contains('=')).then(|| rest.next()).flatten());
        } else if has_name && text == "--" {
            fields.extend(rest.by_ref());
        } else if has_name && text == "--help" {
            ours.push("--describe".into());
        } else if has_name {
            fields.push(argument);
        } else {
            ours.push(argument);
            words.push(text);
        }
    }
    let separator = (!fields.is_empty()).then(|| "--".into());
    ours.into_iter().chain(separator).chain(fields).collect()
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    if args.describe {
        return describe(&global.host()?, &args.name).await;
    }
    let host = global.open(global.builder().expect_call(&args.name))?;
    let arguments = arguments(&host, &args).await?;
    let call = Call::new(args.name, arguments, Arc::new(Terminal::new()));
    let call = Call { is_direct: true, cancel: signals::cancellation()?, ..call };
    let Some(case) = args.record else {
        let reply = host.submit(call).await;
        // The call may have failed because a provider or a vault is not trusted yet.
        let has_failed = matches!(reply.result, Err(CallError::Failed(_)));
        let shown = show(reply);
        if has_failed {
            super::trust::note_if_waiting(&host);
        }
        return shown;
    };
    let (reply, saved) = super::test::record(&host, call, &case).await?;
    let shown = show(reply);
    shown.and(saved.map_err(|error| SilentExit(exit::report(Err(error))).into()))
}

async fn describe(host: &Host, name: &str) -> anyhow::Result<()> {
    let Some(tool) = host.tool(name).await else {
        // Called for its error, which suggests similar names and mentions files that did not load.
        host.permissions().of(name).await?;
        return Err(Usage::new(format!("`{name}` is not one tool; `toolhost list` shows their names")).into());
    };
    let (description, fields) = (tool.description.trim(), fields::describe(&tool.input_schema));
    let usage = format!("Usage: toolhost call {name} [--json <OBJECT>] [--<FIELD> <VALUE>]... [--record <CASE>]");
    Ok(output::print(format!("{description}\n\n{usage}\n\n{fields}").trim_start())?)
}

async fn arguments(host: &Host, args: &Args) -> anyhow::Result<Box<RawValue>> {
    let text = match args.json.as_deref().unwrap_or("{}") {
        "-" => input::text(input::MAX_BYTES, "give a JSON object")?,
        text => text.into(),
    };
    // Strict JSON passes through as written; comments and trailing commas take the slower way.
    let given = match serde_json::from_str::<Box<RawValue>>(&text) {
        Ok(given) => given,
        Err(error) if text.trim().is_empty() => return Err(Usage::new(format!("--json is empty: {error}")).into()),
        Err(_) => RawValue::from_string(toolhost::text::strict_json(&text).map_err(|error| {
            Usage::new(format!(
                "--json is not valid JSON: {error}. Give an object, as in --json '{{\"text\": \"hi\"}}'"
            ))
        })?)?,
    };
    if args.fields.is_empty() && args.json.is_none() {
        return Ok(given);
    }
    // The pipeline reports an unknown tool.
    let Some(tool) = host.tool(&args.name).await else { return Ok(given) };
    fields::unknown_keys(&given, &tool.input_schema).iter().for_each(|note| output::tell(&format!("note: {note}")));
    if args.fields.is_empty() {
        return Ok(given);
    }
    Ok(fields::merge(&given, &args.fields, &tool.input_schema)?)
}

fn show(reply: Reply) -> anyhow::Result<()> {
    let (said, outcome) = match &reply.result {
        Ok(output) => (String::new(), print(output)),
        Err(error) => {
            output::tell(&format!("error: {error}"));
            (error.to_string(), Err(SilentExit(exit::code_of(error)).into()))
        }
    };
    reply
        .notices
        .iter()
        .filter(|notice| !said.contains(*notice))
        .for_each(|notice| output::tell(&format!("note: {notice}")));
    // After a success, mention changes only if undo cannot cover them. `toolhost diff` shows the rest.
    if let Some(changes) =
        reply.changes.as_ref().filter(|changes| reply.result.is_err() || changes.leaves_files_uncovered())
    {
        output::tell(&format!("note: {changes}"));
    }
    outcome
}

fn print(output: &Output) -> anyhow::Result<()> {
    if output.is_string() {
        output::print(&output.parse::<String>()?)?;
    } else if std::io::stdout().is_terminal() {
        output::print_json(&output.value)?;
    } else {
        output::print(output.value.get())?;
    }
    let texts: Vec<_> = output.attachments.iter().filter_map(|block| block["text"].as_str()).collect();
    // After a JSON value, more text would spoil it for a pipe.
    let shown = if output.is_string() { &texts[..] } else { &[] };
    shown.iter().try_for_each(|text| output::print(text))?;
    if let left_out @ 1.. = output.attachments.len() - shown.len() {
        output::tell(&format!("note: the result has {left_out} attachment(s), which only an MCP client shows"));
    }
    Ok(())
}
