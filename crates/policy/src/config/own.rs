//! toolhost's own `config.json`. The comments on these types are the descriptions in its JSON Schema.

use std::cmp::Reverse;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::reader::{Reader, Result};
use super::server::ServerEntry;
use super::{Limit, Provider, Setting};
use crate::rules::{Action, Condition, Rule, Selector};

/// Settings for toolhost, in .toolhost/config.json or ~/.config/toolhost/config.json.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
#[schemars(title = "toolhost configuration", extend("allowComments" = true, "allowTrailingCommas" = true))]
struct File {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The folder behind ctx.vault, from the root. The default is the root.
    vault: Option<String>,
    /// More folders of tools, from the root or from ~, such as eve's agent/tools.
    tools: Vec<String>,
    limits: Limits,
    permissions: Permissions,
    /// Routes for fetch, by a name of your choice.
    providers: IndexMap<String, ProviderEntry>,
    /// MCP servers to mount. Their tools are named server_tool.
    servers: IndexMap<String, ServerEntry>,
}

/// Bounds on one call. A project needs trust to raise one.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct Limits {
    /// The deadline of a call. The default is 600000.
    #[schemars(range(min = 1))]
    timeout_ms: Option<u64>,
    /// The memory of a sandbox. The default is 512.
    #[schemars(range(min = 16))]
    memory_mb: Option<u64>,
    /// The memory of a confined program, with all that it starts. The default is 8192.
    #[schemars(range(min = 1))]
    program_memory_mb: Option<u64>,
    /// The size of a tool's temp folder. The default is 1024.
    #[schemars(range(min = 1))]
    temp_mb: Option<u64>,
    /// Longer results are cut. The default is 2000.
    #[schemars(range(min = 1))]
    output_lines: Option<u64>,
    /// Larger results are cut. The default is 51200.
    #[schemars(range(min = 1))]
    output_bytes: Option<u64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Permissions {
    /// By tool name, where * spans anything. The most exact name decides calls; every match adds its grants.
    #[schemars(with = "IndexMap<String, ActionOrEntry>")]
    tools: IndexMap<String, Value>,
    /// By a file's stem or a server's name, what it goes on without instead of asking. The lists are those of grants.
    without: IndexMap<String, IndexMap<String, Vec<String>>>,
}

/// Describes the schema only: serde's errors for untagged enums name no cause.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(description = "allow, ask or deny, or an object with grants.")]
#[expect(dead_code)]
enum ActionOrEntry {
    Action(Action),
    Entry(Box<ToolEntry>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "`allow`, `ask`, `deny` or an object")]
struct ToolEntry {
    default: Option<Action>,
    /// Files and folders to read, from the root or from ~.
    read: Vec<String>,
    /// Files and folders to write and read.
    write: Vec<String>,
    /// HOST, HOST:PORT, *.DOMAIN, or * for every public address.
    net: Vec<String>,
    /// Kition's spelling of net.
    #[serde(rename = "network.fetch")]
    network_fetch: Vec<String>,
    /// Programs to run, confined to the tool's other grants.
    run: Vec<String>,
    /// Programs to run with all of your access.
    #[serde(rename = "runUnconfined")]
    run_unconfined: Vec<String>,
    /// Variables to read. A name may end in *.
    env: Vec<String>,
    /// Secrets to use. A key may end in *.
    secrets: Vec<String>,
    /// All that toolhost allow --develop grants.
    develop: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct ProviderEntry {
    /// Requests whose URL starts with this take the route.
    #[serde(rename = "match")]
    prefix: String,
    /// Takes the place of the matched start.
    base_url: Option<String>,
    /// Added by the host and never shown to the tool. Values may hold ${secret:KEY} and ${env:NAME}.
    #[serde(default)]
    headers: IndexMap<String, String>,
    /// The deadline of each attempt.
    timeout_ms: Option<u64>,
    retry: Option<Retry>,
    /// Adds the token of toolhost login NAME to each request. The tool never sees it.
    oauth: Option<super::OAuth>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Retry {
    /// How often a request that is safe to repeat is tried in all. The default is 3.
    #[schemars(range(min = 1))]
    attempts: Option<u64>,
}

/// The JSON Schema of `config.json`.
pub fn config_schema() -> Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().to_value()
}

pub(super) fn read(reader: &mut Reader<'_>) -> Result<()> {
    reader.document.refuse_duplicate_keys()?;
    let file: File = reader.document.read()?;
    if let Some(written) = file.vault {
        reader.settings.push(Setting::Vault { path: reader.path(&["vault"], &written)?, written });
    }
    for written in file.tools {
        reader.settings.push(Setting::ToolFolder { path: reader.path(&["tools"], &written)?, written });
    }
    reader.limit(&["limits", "timeoutMs"], Limit::TimeoutMs, file.limits.timeout_ms)?;
    reader.limit(&["limits", "memoryMb"], Limit::MemoryMb, file.limits.memory_mb)?;
    reader.limit(&["limits", "programMemoryMb"], Limit::ProgramMemoryMb, file.limits.program_memory_mb)?;
    reader.limit(&["limits", "tempMb"], Limit::TempMb, file.limits.temp_mb)?;
    reader.limit(&["limits", "outputLines"], Limit::OutputLines, file.limits.output_lines)?;
    reader.limit(&["limits", "outputBytes"], Limit::OutputBytes, file.limits.output_bytes)?;
    read_permissions(reader, &file.permissions)?;
    for (name, entry) in file.providers {
        reader.settings.push(provider(reader, name, entry)?);
    }
    for (name, entry) in file.servers {
        reader.settings.push(reader.server(&["servers", &name], &name, entry)?);
    }
    Ok(())
}

fn read_permissions(reader: &mut Reader<'_>, permissions: &Permissions) -> Result<()> {
    let mut rules = Vec::new();
    for (name, value) in &permissions.tools {
        let (keys, tools) = (["permissions", "tools", name], Selector::new(name));
        let entry: ToolEntry = match value {
            Value::String(_) => ToolEntry { default: Some(reader.read(&keys, value)?), ..ToolEntry::default() },
            _ => reader.read(&keys, value)?,
        };
        rules.extend(entry.default.map(|action| Rule { tools: tools.clone(), when: Condition::Always, action }));
        for (key, texts) in [
            ("read", &entry.read),
            ("write", &entry.write),
            ("net", &entry.net),
            ("network.fetch", &entry.network_fetch),
            ("run", &entry.run),
            ("runUnconfined", &entry.run_unconfined),
            ("env", &entry.env),
            ("secrets", &entry.secrets),
            ("develop", &Vec::from_iter(entry.develop.then(|| "true".into()))),
        ] {
            reader.grants(&[&keys[..], &[key]].concat(), &tools, key, texts)?;
        }
    }
    for (name, lists) in &permissions.without {
        for (kind, written) in lists.iter().flat_map(|(kind, list)| list.iter().map(move |written| (kind, written))) {
            let need = reader.need(&["permissions", "without", name, kind], kind, written)?;
            reader.settings.push(Setting::Waiver { name: name.clone(), need, written: written.clone() });
        }
    }
    rules.sort_by_key(|rule| Reverse((rule.tools.exactness(), rule.action)));
    reader.settings.extend(rules.into_iter().map(Setting::Rule));
    Ok(())
}

fn provider(reader: &Reader<'_>, name: String, entry: ProviderEntry) -> Result<Setting> {
    let url = |key: &str, written: &str| {
        let keys = ["providers", &name, key];
        let url =
            Url::parse(&reader.expand(&keys, written)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| reader.error(&keys, format!("`{written}` is not an http or https URL")))
    };
    let attempts = entry.retry.and_then(|retry| retry.attempts);
    let provider = Provider {
        prefix: url("match", &entry.prefix)?,
        base_url: entry.base_url.as_ref().map(|written| url("baseUrl", written)).transpose()?,
        headers: reader.headers(&["providers", &name], &entry.headers)?,
        timeout_ms: reader.in_range(&["providers", &name, "timeoutMs"], entry.timeout_ms, 1)?,
        attempts: reader.in_range(&["providers", &name, "retry", "attempts"], attempts, 1)?.map(|count| count as u32),
        oauth: entry.oauth.map(|oauth| reader.oauth(&["providers", &name], oauth)).transpose()?,
        name,
    };
    let written = match entry.base_url {
        Some(base_url) => format!("{} to {base_url}", entry.prefix),
        None => entry.prefix,
    };
    Ok(Setting::Provider { provider: Box::new(provider), written })
}
