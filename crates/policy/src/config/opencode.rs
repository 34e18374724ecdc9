//! `opencode.json`, in the shapes of opencode 1 and 2. Its rules decide calls, and never grant a capability.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::reader::{Reader, Result};
use super::server::{ServerEntry, Transport};
use super::{Limit, Setting, opencode_agents};
use crate::rules::{Action, Condition, Rule, Selector};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct File {
    tools: IndexMap<String, bool>,
    permission: Option<Value>,
    permissions: Vec<ListedRule>,
    agent: Value,
    mcp: Map<String, Value>,
    tool_output: ToolOutput,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct ListedRule {
    action: String,
    resource: Option<String>,
    effect: Action,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct ToolOutput {
    max_lines: Option<u64>,
    max_bytes: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Server {
    #[serde(rename = "type")]
    transport: Option<Transport>,
    command: Vec<String>,
    cwd: Option<String>,
    environment: IndexMap<String, String>,
    url: Option<String>,
    headers: IndexMap<String, String>,
    enabled: Option<bool>,
    disabled: Option<bool>,
    timeout: Value,
}

pub(super) fn read(reader: &mut Reader<'_>) -> Result<()> {
    reader.refuse_miscased(&[], &reader.document.value, &["tools", "permission", "permissions", "mcp"])?;
    let file: File = reader.document.read()?;
    let rules = rules(reader, &file)?;
    // In opencode the last match wins, and in our lists the first does.
    reader.settings.extend(rules.into_iter().rev().map(Setting::Rule));
    reader.limit(&["tool_output", "max_lines"], Limit::OutputLines, file.tool_output.max_lines)?;
    reader.limit(&["tool_output", "max_bytes"], Limit::OutputBytes, file.tool_output.max_bytes)?;
    if reader.project.is_served_to_opencode {
        return Ok(());
    }
    for (name, value) in &file.mcp {
        match value.as_object() {
            Some(servers) if name == "servers" && servers.values().all(Value::is_object) => {
                servers.iter().for_each(|(name, value)| server(reader, &["mcp", "servers", name], name, value));
            }
            // opencode 2's default for all servers.
            _ if name == "timeout" && value.get("type").is_none() => {}
            _ => server(reader, &["mcp", name], name, value),
        }
    }
    Ok(())
}

fn rules(reader: &Reader<'_>, file: &File) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    let mut add = |name: &str, pattern: &str, action: Action| {
        let when = match pattern.strip_prefix('~').or(pattern.strip_prefix("$HOME")) {
            _ if pattern == "*" => Condition::Always,
            Some(rest) => Condition::Asked(format!("{}{rest}", reader.project.dirs.home.display())),
            None => Condition::Asked(pattern.replace('\\', "/")),
        };
        let also: &[&str] = if name == "edit" && action != Action::Allow { &["write", "apply_patch"] } else { &[] };
        rules.extend([name].iter().chain(also).map(|name| Rule {
            tools: Selector::new(name),
            when: when.clone(),
            action,
        }));
    };
    for (name, enabled) in &file.tools {
        add(name, "*", if *enabled { Action::Allow } else { Action::Deny });
    }
    match &file.permission {
        None => {}
        Some(Value::Object(names)) => {
            for (name, value) in names {
                let Some(patterns) = value.as_object() else {
                    add(name, "*", action(reader, &["permission", name], value)?);
                    continue;
                };
                for (pattern, value) in patterns {
                    add(name, pattern, action(reader, &["permission", name, pattern], value)?);
                }
            }
        }
        Some(value) => add("*", "*", action(reader, &["permission"], value)?),
    }
    for rule in &file.permissions {
        add(&rule.action, rule.resource.as_deref().unwrap_or("*"), rule.effect);
    }
    rules.extend(opencode_agents::exemptions(&rules, &file.agent, &reader.file.path));
    Ok(rules)
}

fn action(reader: &Reader<'_>, keys: &[&str], value: &Value) -> Result<Action> {
    match value.is_string() {
        true => reader.read(keys, value),
        false => Err(reader.error(keys, "expected `allow`, `ask` or `deny`")),
    }
}

fn server(reader: &mut Reader<'_>, keys: &[&str], name: &str, value: &Value) {
    let entry = reader.read(keys, value).map(|server: Server| {
        let mut words = server.command.into_iter();
        ServerEntry {
            transport: server.transport,
            command: words.next(),
            args: words.collect(),
            env: server.environment,
            cwd: server.cwd,
            url: server.url,
            headers: server.headers,
            timeout_ms: server.timeout.as_u64().or(server.timeout["execution"].as_u64()),
            enabled: server.disabled.map(|disabled| !disabled).or(server.enabled),
            ..ServerEntry::default()
        }
    });
    reader.foreign_server(keys, name, entry);
}
