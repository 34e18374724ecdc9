//! Kition's `permissions.json`, `hooks.json` and `mcp.json`. Its documents disagree on shapes, so all are read.

use std::cmp::Reverse;

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::model::Matcher;
use super::reader::{Reader, Result};
use super::server::{ServerEntry, Transport};
use super::{CommandHook, HookEvent, Setting};
use crate::glob::Glob;
use crate::paths::{absolute, normalize};
use crate::project::Scope;
use crate::rules::{Action, Condition, Rule, Selector};
use crate::text::{nearest, shell_quote};

const HOOK_TIMEOUT_MS: u64 = 60_000;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "`allow`, `ask`, `deny` or an object")]
struct ToolEntry {
    default: Option<Action>,
    rules: Vec<ArgumentRule>,
    #[serde(rename = "network.fetch", alias = "net")]
    hosts: Vec<String>,
    network: Network,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Network {
    fetch: Vec<String>,
}

/// Strict, since a condition that is not understood would make the rule apply to the wrong calls.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ArgumentRule {
    path: Option<String>,
    command_matches: Option<String>,
    decision: Action,
    #[serde(rename = "reason", alias = "description", alias = "comment")]
    _reason: Option<String>,
}

pub(super) fn read_permissions(reader: &mut Reader<'_>) -> Result<()> {
    let (mut keys, top) = unwrap(reader, "permissions")?;
    reader.refuse_miscased(&keys, top, &["tools"])?;
    let Some(tools) = top.get("tools") else { return Ok(()) };
    keys.push("tools");
    let mut rules = Vec::new();
    for (name, value) in &reader.read::<Map<String, Value>>(&keys, tools)? {
        let (keys, tools) = ([&keys[..], &[name]].concat(), Selector::new(name));
        reader.refuse_miscased(&keys, value, &["default", "rules"])?;
        let entry: ToolEntry = match value {
            Value::String(_) => ToolEntry { default: Some(reader.read(&keys, value)?), ..ToolEntry::default() },
            _ => reader.read(&keys, value)?,
        };
        for rule in &entry.rules {
            rules.push(Rule { tools: tools.clone(), when: condition(reader, &keys, rule)?, action: rule.decision });
        }
        rules.extend(entry.default.map(|action| Rule { tools: tools.clone(), when: Condition::Always, action }));
        reader.grants(&keys, &tools, "net", &[entry.hosts, entry.network.fetch].concat())?;
    }
    // A deny rule beats the rest. Then the most exact name decides, by its first matching rule or else its default.
    rules.sort_by_key(|rule| {
        Reverse((rule.action == Action::Deny && !matches!(rule.when, Condition::Always), rule.tools.exactness()))
    });
    reader.settings.extend(rules.into_iter().map(Setting::Rule));
    Ok(())
}

fn condition(reader: &Reader<'_>, keys: &[&str], rule: &ArgumentRule) -> Result<Condition> {
    let keys = [keys, &["rules"]].concat();
    let glob = |pattern: &String| {
        let pattern = match pattern.strip_prefix("~/") {
            Some(rest) => format!("{}/{rest}", globset::escape(&reader.project.dirs.home.to_string_lossy())),
            None => pattern.trim_start_matches("./").to_owned(),
        };
        let strict = rule.decision != Action::Allow;
        Glob::with_case(&pattern, strict).map_err(|cause| reader.error(&keys, cause))
    };
    let regex =
        |pattern: &String| Regex::new(pattern).map_err(|cause| reader.error(&keys, regex_problem(pattern, &cause)));
    Ok(Condition::Arguments {
        path: rule.path.as_ref().map(glob).transpose()?,
        command: rule.command_matches.as_ref().map(regex).transpose()?,
    })
}

/// A one-line message for an invalid pattern. The `regex` crate's errors span several lines, of which the last is the
/// cause.
fn regex_problem(pattern: &str, cause: &regex::Error) -> String {
    let cause = cause.to_string();
    format!(
        "`{pattern}` is not a regular expression: {}",
        cause.lines().last().unwrap_or("").trim_start_matches("error: ")
    )
}

/// The object under `wrapper` if there is one, else the whole document, and the keys that lead to it.
fn unwrap<'a>(reader: &Reader<'a>, wrapper: &'static str) -> Result<(Vec<&'a str>, &'a Value)> {
    let top = &reader.document.value;
    reader.refuse_miscased(&[], top, &[wrapper])?;
    match top.get(wrapper) {
        Some(inner) if inner.is_object() => Ok((vec![wrapper], inner)),
        Some(_) => Err(reader.error(&[wrapper], "expected an object")),
        None => Ok((Vec::new(), top)),
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct HookGroup {
    #[serde(default)]
    matcher: String,
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Hook {
    command: String,
    timeout_ms: Option<u64>,
}

pub(super) fn read_hooks(reader: &mut Reader<'_>) -> Result<()> {
    reader.document.refuse_duplicate_keys()?;
    let (keys, events) = unwrap(reader, "hooks")?;
    for (name, value) in events.as_object().into_iter().flatten() {
        let keys = [&keys[..], &[name]].concat();
        let misspelt = |meant| reader.error(&keys, format!("unknown event; did you mean `{meant}`?"));
        let Some(event) = event(name).map_err(misspelt)? else { continue };
        let groups: Vec<HookGroup> = match value.is_object() {
            false => reader.read(&keys, value)?,
            true => (reader.read::<IndexMap<String, String>>(&keys, value)?.into_iter())
                .map(|(matcher, script)| HookGroup {
                    matcher,
                    hooks: vec![Hook { command: script_command(reader, &script), timeout_ms: None }],
                })
                .collect(),
        };
        for HookGroup { matcher, hooks } in groups {
            let matcher =
                Matcher::new(&matcher).map_err(|cause| reader.error(&keys, regex_problem(&matcher, &cause)))?;
            for Hook { command, timeout_ms } in hooks {
                let timeout_ms = reader.in_range(&keys, timeout_ms, 1)?.unwrap_or(HOOK_TIMEOUT_MS);
                let (source, matcher) = (reader.file.path.clone(), matcher.clone());
                reader.settings.push(Setting::Hook(CommandHook { event, command, timeout_ms, source, matcher }));
            }
        }
    }
    Ok(())
}

/// Parses an event's name. Gives `None` for events of Kition's own agent, such as `Stop`. A likely typo is an error
/// that holds the intended name, since ignoring it would drop a hook that guards calls.
fn event(name: &str) -> Result<Option<HookEvent>, &'static str> {
    match name.to_lowercase().replace(['_', '-'], "").as_str() {
        "pretooluse" => Ok(Some(HookEvent::Before)),
        "posttooluse" => Ok(Some(HookEvent::After)),
        "precompact" | "postcompact" | "posttoolusefailure" => Ok(None),
        other => nearest(other, ["PreToolUse", "PostToolUse"]).map_or(Ok(None), Err),
    }
}

/// A script's path as a command. The person's own scripts are never looked for in the project.
fn script_command(reader: &Reader<'_>, script: &str) -> String {
    let (project, folder) = (reader.project, reader.file.path.parent());
    let base = if reader.file.scope == Scope::User { &project.dirs.home } else { &project.root };
    let candidates =
        [Some(base.as_path()), folder].into_iter().flatten().map(|base| absolute(script, base, &project.dirs.home));
    match candidates.clone().find(|path| path.is_file()).or(candidates.clone().next().filter(|_| !script.contains(' ')))
    {
        Some(path) => shell_quote(&normalize(&path).to_string_lossy()).into_owned(),
        None => script.to_owned(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Server {
    #[serde(rename = "type", alias = "transport")]
    transport: Option<Transport>,
    command: Option<String>,
    args: Vec<String>,
    env: IndexMap<String, String>,
    cwd: Option<String>,
    url: Option<String>,
    headers: IndexMap<String, String>,
    timeout: Option<u64>,
    enabled: Option<bool>,
    disabled: Option<bool>,
}

pub(super) fn read_servers(reader: &mut Reader<'_>) -> Result<()> {
    const KEYS: [&str; 2] = ["servers", "mcpServers"];
    let top = &reader.document.value;
    reader.refuse_miscased(&[], top, &KEYS)?;
    for (key, servers) in KEYS.into_iter().filter_map(|key| Some((key, top.get(key)?))) {
        for (name, value) in &reader.read::<Map<String, Value>>(&[key], servers)? {
            let entry = reader.read(&[key, name], value).map(|server: Server| {
                let Server { transport, command, args, env, cwd, url, headers, timeout, enabled, disabled } = server;
                let enabled = disabled.map(|disabled| !disabled).or(enabled);
                ServerEntry {
                    transport,
                    command,
                    args,
                    env,
                    cwd,
                    url,
                    headers,
                    timeout_ms: timeout,
                    enabled,
                    ..ServerEntry::default()
                }
            });
            reader.foreign_server(&[key, name], name, entry);
        }
    }
    Ok(())
}
