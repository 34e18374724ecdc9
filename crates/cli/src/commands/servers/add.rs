//! `toolhost add`: adds an MCP server to the configuration, and checks that it starts.
//!
//! Invariant: a server that fails to start leaves the configuration and the secrets as they were.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;
use toolhost::Host;
use toolhost::manage::{Project, Scope, StartError};
use toolhost::text::{printable_line, shell_quote};

use super::config::Config;
use super::settings::{NewSecrets, Settings};
use super::{from_client, login, server_json};
use crate::cli::Global;
use crate::commands::install::Client;
use crate::commands::secrets::read_value;
use crate::exit::{SilentExit, Usage};
use crate::{output, signals};

const MAX_NAME_BYTES: usize = 40;

#[derive(clap::Args)]
#[command(
    override_usage = "toolhost add [OPTIONS] NAME -- COMMAND...\n       toolhost add [OPTIONS] NAME SOURCE [-- ARGUMENTS...]\n       toolhost add [OPTIONS] --from CLIENT"
)]
pub struct Args {
    /// What to call the server. Its tools become NAME_tool
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// npm:PACKAGE, an address, or a server.json
    source: Vec<String>,
    /// The program and its arguments, or more arguments for SOURCE
    #[arg(last = true)]
    command: Vec<String>,
    /// A variable, or an input of a server.json. With no value, it is read from a hidden prompt and kept as a secret
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A header for a remote server
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The program keeps state in memory, so never stop it for being idle
    #[arg(long)]
    stateful: bool,
    /// Run the program with all of your access
    #[arg(long)]
    unconfined: bool,
    /// Add it to your own configuration, for every project
    #[arg(long)]
    global: bool,
    /// Move this client's servers behind toolhost
    #[arg(long, value_name = "CLIENT", ignore_case = true, conflicts_with_all = ["name", "command", "env", "header", "stateful", "unconfined"])]
    from: Option<Client>,
}

/// The state of a server that was added to the configuration.
pub enum Added {
    Working {
        tools: usize,
    },
    NeedsLogin,
    /// Holds the refusal's message and its remedy.
    NeedsGrant(String),
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let (host, scope) = (global.host()?, super::scope(args.global));
    let Some(name) = args.name.clone() else {
        return from_client::run(global, &host, args.from.expect("clap requires one of the two"), scope).await;
    };
    let mut secrets = NewSecrets::new(&name, &host.project().secrets())?;
    let settings = settings_from(args, &mut secrets)?;
    let added = match add(&host, &name, settings, secrets, scope).await? {
        Added::NeedsLogin if login::is_interactive() => {
            login::sign_in(&host, &name).await?;
            Added::Working { tools: super::start(&host, &name).await? }
        }
        added => added,
    };
    output::tell(&next_step(&name, &added));
    if matches!(added, Added::NeedsGrant(_)) { Err(SilentExit(3).into()) } else { Ok(()) }
}

pub fn next_step(name: &str, added: &Added) -> String {
    match added {
        Added::Working { tools } => {
            let noun = if *tools == 1 { "tool" } else { "tools" };
            format!(
                "It has {tools} {noun}. A client's first call of each asks you, unless you run `toolhost allow {name}`."
            )
        }
        Added::NeedsGrant(refusal) => format!("It cannot start yet: {refusal}"),
        Added::NeedsLogin => format!("It wants you to sign in: run `toolhost login {name}`."),
    }
}

fn settings_from(args: Args, secrets: &mut NewSecrets) -> anyhow::Result<Settings> {
    let mut env = IndexMap::new();
    for text in args.env {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => (text.clone(), secrets.keep(&text, &read_value(&text)?)),
        };
        env.insert(name, value);
    }
    let header = |text: &String| text.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    let headers: Option<IndexMap<String, String>> = args.header.iter().map(header).collect();
    let headers = headers.ok_or_else(|| Usage::new("write a header as --header 'NAME: VALUE'"))?;

    let is_source = !args.source.is_empty();
    let mut words = args.source.into_iter().chain(args.command);
    let first =
        words.next().ok_or_else(|| Usage::new("give npm:PACKAGE, an address, a server.json, or `--` and a command"))?;
    let (mut settings, lower) = (Settings::default(), first.to_lowercase());
    if lower.starts_with("http://") || lower.starts_with("https://") {
        (settings.url, settings.headers) = (Some(first), headers);
    } else if is_source && lower.ends_with(".json") {
        env.extend(headers);
        let values = server_json::Values { given: &mut env, secrets, missing: Vec::new() };
        settings = server_json::read(Path::new(&first), values)?;
    } else {
        (settings.command, settings.headers) = (Some(first), headers);
    }
    settings.args.extend(words);
    settings.env.extend(env);
    (settings.stateful, settings.unconfined) = (args.stateful, args.unconfined);
    match settings.url {
        Some(_) if !settings.args.is_empty() || !settings.env.is_empty() => {
            Err(Usage::new("a remote server takes no arguments or variables; pass a key with --header").into())
        }
        None if !settings.headers.is_empty() => Err(Usage::new("a program takes no headers; use --env").into()),
        _ => Ok(settings),
    }
}

/// Writes the server into the configuration, trusts it and starts it.
pub async fn add(
    host: &Host,
    name: &str,
    mut settings: Settings,
    mut secrets: NewSecrets,
    scope: Scope,
) -> anyhow::Result<Added> {
    let project = host.project();
    let config = Config::read(&project, scope)?;
    check_name(&project, name, &config)?;
    settings.move_credentials_to(&mut secrets);
    let (before, interrupted) = (project.trust(), signals::cancellation()?);
    if let Some(problem) = before.problems().first().filter(|_| before.is_broken()) {
        return Err(Usage::new(format!("fix {} first: {}", problem.source, problem.message)).into());
    }
    config.write_with(name, Some(&json!(settings)))?;

    let attempt = async {
        let after = project.trust();
        if let Some(problem) = after.problems().first().filter(|_| after.is_broken()) {
            return Err(Usage::new(&problem.message).into());
        }
        for (key, value) in &secrets.values {
            project.secrets().set(key, value)?;
        }
        after.accept_since(&before)?;
        match interrupted.run_until_cancelled(super::start(host, name)).await {
            Some(Ok(tools)) => Ok(Added::Working { tools }),
            Some(Err(StartError::NeedsLogin(_))) => Ok(Added::NeedsLogin),
            Some(Err(StartError::Refused(refusal))) => Ok(Added::NeedsGrant(refusal)),
            Some(Err(error)) => Err(anyhow::Error::from(error)),
            None => Err(anyhow::anyhow!("interrupted")),
        }
    };
    match attempt.await {
        Ok(added) => {
            output::tell(&format!("Added `{name}` to {}: {}", config.file.shown, printable_line(&settings.summary())));
            secrets.values.iter().for_each(|(key, _)| output::tell(&format!("Stored the secret {key}.")));
            Ok(added)
        }
        Err(error) => {
            host.servers().forget(name)?;
            config.restore()?;
            secrets.values.iter().for_each(|(key, _)| drop(project.secrets().remove(key)));
            Err(error.context(format!("`{name}` was not added")))
        }
    }
}

fn check_name(project: &Project, name: &str, config: &Config) -> anyhow::Result<()> {
    let is_usable = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_usable {
        let rule = format!("up to {MAX_NAME_BYTES} ASCII letters, digits, `_`, `-` and `.`");
        return Err(Usage::new(format!("{} cannot name a server; use {rule}", shell_quote(name))).into());
    }
    // Check the project too, since its server of that name would override the user's.
    let stronger = Config::read(project, Scope::Project).ok();
    for config in [config].into_iter().chain(&stronger) {
        if config.server(name)?.is_some() {
            return Err(
                Usage::new(format!("{} has a server named `{name}`; remove it first", config.file.shown)).into()
            );
        }
    }
    Ok(())
}
