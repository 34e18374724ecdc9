//! `toolhost add --from CLIENT`: moves a client's MCP servers into toolhost's configuration.
//!
//! Invariant: a server leaves the client's file only once it works behind toolhost, and with all of its settings.

use anyhow::{anyhow, bail};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use toolhost::Host;
use toolhost::manage::Scope;
use toolhost::text::{parse_jsonc, printable_line};

use super::add;
use super::settings::{NewSecrets, Settings};
use crate::cli::Global;
use crate::commands::install::{self, Client, edit};
use crate::config_file::{ConfigFile, with_original_encoding};
use crate::exit::SilentExit;
use crate::output;

/// Client settings that are dropped in the move: metadata, and the client's approvals and timeouts, which toolhost
/// replaces.
const IGNORED_KEYS: [&str; 9] = [
    "alwaysAllow",
    "autoApprove",
    "description",
    "gallery",
    "startup_timeout_sec",
    "timeout",
    "tool_timeout_sec",
    "trust",
    "version",
];

/// A server as any of the clients writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type")]
    transport: String,
    /// The program, or in opencode a list of the program and its arguments.
    command: Value,
    args: Vec<String>,
    #[serde(alias = "environment")]
    env: IndexMap<String, String>,
    env_vars: Vec<String>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: IndexMap<String, String>,
    bearer_token_env_var: Option<String>,
    enabled: Option<bool>,
    disabled: bool,
    #[serde(flatten)]
    others: IndexMap<String, Value>,
}

/// Moves the client's servers for this project into the project's configuration, or its global servers into the user's.
pub async fn run(global: &Global, host: &Host, client: Client, scope: Scope) -> anyhow::Result<()> {
    let project = host.project();
    let scope = if client.is_global() { Scope::User } else { scope };
    let open = |path: std::path::PathBuf| ConfigFile::new(&project, &path, "Fix that first");
    let mut places = Vec::new();
    match scope {
        Scope::User => places.push((open(client.user_file(&project)), None)),
        Scope::Project => {
            let file = open(client.file(&project));
            file.check_is_within(project.worktree())?;
            places.push((file, None));
            // By default `claude mcp add` keeps a project's servers in the user's file.
            let in_user_file = project.root().to_str().filter(|_| client == Client::ClaudeCode);
            places.extend(in_user_file.map(|root| (open(client.user_file(&project)), Some(root))));
        }
    }

    let (mut has_moved, mut has_stayed, mut has_entry) = (false, false, false);
    for (file, root) in &places {
        let text = file.read()?;
        let keys = root.map_or_else(|| client.servers_key(&text).to_vec(), |root| vec!["projects", root, "mcpServers"]);
        let servers = servers_in(client, &text, &keys).map_err(|error| file.unchanged(error))?;
        has_entry |= servers.contains_key("toolhost");
        for (name, entry) in servers.into_iter().filter(|(name, _)| name != "toolhost") {
            let moved = async {
                let secrets = NewSecrets::new(&name, &project.secrets())?;
                add::add(host, &name, settings_of(&name, entry, client)?, secrets, scope).await
            };
            match moved.await {
                Ok(added @ add::Added::NeedsGrant(_)) => {
                    let step = add::next_step(&name, &added);
                    output::tell(&format!("{step}\nIt also stays in {}; take it out there once it works.", file.shown));
                    has_stayed = true;
                }
                Ok(added) => {
                    file.replace(&without(client, &file.read()?, &keys, &name)?)?;
                    output::tell(&add::next_step(&name, &added));
                    has_moved = true;
                }
                Err(error) => {
                    output::tell(&format!("error: `{}` stays in {}: {error:#}", printable_line(&name), file.shown));
                    has_stayed = true;
                }
            }
        }
    }
    match (has_moved, scope) {
        (true, Scope::User) if has_entry => {}
        (true, Scope::User) => install::into_user_file(host, client)?,
        (true, Scope::Project) => install::into_client(global, client).await?,
        (false, _) if has_stayed => {}
        (false, Scope::Project) => {
            output::tell(&format!("{} has no server to move. For your own, add --global.", places[0].0.shown));
        }
        (false, Scope::User) => output::tell(&format!("{} has no server to move.", places[0].0.shown)),
    }
    if has_stayed { Err(SilentExit(1).into()) } else { Ok(()) }
}

fn servers_in(client: Client, text: &str, keys: &[&str]) -> anyhow::Result<serde_json::Map<String, Value>> {
    let document: Value = match client {
        Client::Codex => from_toml(edit::parse_toml(text)?.as_item()),
        _ => parse_jsonc(text)?,
    };
    Ok(keys.iter().fold(&document, |inside, key| &inside[key]).as_object().cloned().unwrap_or_default())
}

fn from_toml(item: &toml_edit::Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, from_toml(item))).collect();
    }
    match item.as_array() {
        Some(items) => items.iter().map(|item| from_toml(&item.clone().into())).collect(),
        None => item.as_bool().map_or_else(|| item.as_str().into(), Value::Bool),
    }
}

fn without(client: Client, text: &str, keys: &[&str], name: &str) -> anyhow::Result<String> {
    if client == Client::Codex {
        let mut document = edit::parse_toml(text)?;
        document.get_mut(keys[0]).and_then(toml_edit::Item::as_table_like_mut).map(|servers| servers.remove(name));
        return Ok(with_original_encoding(text, &document.to_string()));
    }
    edit::json_member(text, keys, name, None)
}

fn settings_of(name: &str, entry: Value, client: Client) -> anyhow::Result<Settings> {
    // serde's own message could quote a credential.
    let entry: Entry = serde_json::from_value(entry).map_err(|_| anyhow!("one of its settings has the wrong type"))?;
    if entry.disabled || entry.enabled == Some(false) {
        bail!("it is switched off");
    }
    if let Some(key) = entry.others.keys().find(|key| !IGNORED_KEYS.contains(&key.as_str())) {
        bail!("toolhost has no setting like `{}`; add this server by hand", printable_line(key));
    }
    let convert = |text: String| in_our_syntax(name, &text, client);
    let pairs = |pairs: IndexMap<String, String>| pairs.into_iter().map(|(key, value)| (key, convert(value)));
    let command: Vec<String> = match entry.command {
        Value::String(program) => vec![program],
        words => serde_json::from_value(words).unwrap_or_default(),
    };
    let mut words = command.into_iter().chain(entry.args).map(convert);
    let passed = entry.env_vars.into_iter().map(|name| (name.clone(), format!("${{env:{name}:-}}")));
    let bearer = entry.bearer_token_env_var.map(|name| ("Authorization".into(), format!("Bearer ${{env:{name}}}")));
    Ok(Settings {
        transport: (entry.transport == "sse").then_some("sse"),
        command: words.next(),
        args: words.collect(),
        env: pairs(entry.env).chain(passed).collect(),
        cwd: entry.cwd.map(convert),
        url: entry.url.map(convert),
        headers: pairs(entry.headers).chain(bearer).collect(),
        ..Settings::default()
    })
}

/// Rewrites the client's ways to name a variable, a folder or a prompted value.
fn in_our_syntax(server: &str, text: &str, client: Client) -> String {
    let pattern = match client {
        Client::Codex | Client::ClaudeDesktop => return text.replace("${", "$${"),
        Client::Opencode => r"\{(env:[^{}]+)\}",
        Client::Gemini => r"\$\{([^{}]+)\}|\$([A-Za-z_][A-Za-z0-9_]*)",
        _ => r"\$\{([^{}]+)\}",
    };
    let rewrite = |found: &regex::Captures| {
        let inside = found.get(1).or(found.get(2)).map_or("", |inside| inside.as_str());
        match (inside, inside.strip_prefix("input:")) {
            (_, Some(input)) => format!("${{secret:{server}.{input}}}"),
            ("workspaceFolder" | "workspaceRoot", _) => ".".into(),
            ("userHome", _) => "${env:HOME}".into(),
            _ => format!("${{env:{}}}", inside.trim_start_matches("env:")),
        }
    };
    regex::Regex::new(pattern).expect("a literal pattern").replace_all(text, rewrite).into_owned()
}
