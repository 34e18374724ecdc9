//! Tools that `opencode.json` switches off, and one of its agents switches on again.
//!
//! toolhost cannot tell which agent is calling. Such a tool is therefore treated like one with no rule: a person can
//! allow it.

use std::path::{Path, PathBuf};

use saphyr_parser::{Event, Parser};
use serde_json::{Map, Value};

use super::read_text;
use crate::rules::{Action, Condition, Rule, Selector};

const MAX_DEPTH: usize = 16;

/// The rules to append to `rules` for the tools that an agent enables. `rules` are those of the file `config`, in
/// written order.
pub(super) fn exemptions(rules: &[Rule], inline_agents: &Value, config: &Path) -> Vec<Rule> {
    if rules.is_empty() {
        return Vec::new();
    }
    let is_switched_off = |name: &str| {
        let mut deciding = rules.iter().rev().filter(|rule| matches!(rule.when, Condition::Always));
        deciding.find(|rule| rule.tools.selects(name, None)).is_some_and(|rule| rule.action == Action::Deny)
    };
    let inline = inline_agents.as_object().into_iter().flat_map(Map::values).cloned();
    let agents: Vec<Value> = inline.chain(agent_files(config).iter().filter_map(|file| front_matter(file))).collect();
    let settings = agents.iter().flat_map(|agent| [&agent["tools"], &agent["permission"]]).filter_map(Value::as_object);
    let enabled = settings.flatten().filter(|(_, value)| is_on(value));
    let exemptions = enabled.filter_map(|(name, value)| {
        let when = match name.starts_with("toolhost") {
            // opencode itself hides these from its other agents.
            true => Condition::Exempt,
            false if name == "*" || !is_switched_off(name) => return None,
            false if value == "ask" || value.is_object() => Condition::Always,
            false => Condition::Exempt,
        };
        Some(Rule { tools: Selector::new(name), when, action: Action::Ask })
    });
    exemptions.collect()
}

/// Whether an agent's setting enables a tool. An object of patterns counts as enabling it, with a prompt.
fn is_on(setting: &Value) -> bool {
    setting.is_object() || *setting == true || matches!(setting.as_str(), Some("true" | "allow" | "ask"))
}

/// The Markdown agents that go with a configuration file.
fn agent_files(config: &Path) -> Vec<PathBuf> {
    let folders = ["agent", "agents", ".opencode/agent", ".opencode/agents"].map(|name| config.with_file_name(name));
    let is_opencodes =
        |folder: &&PathBuf| folder.parent().is_some_and(|up| up.ends_with(".opencode") || up.ends_with("opencode"));
    let entries = folders.iter().filter(is_opencodes).flat_map(|folder| folder.read_dir()).flatten().flatten();
    let mut files: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
    files.sort();
    files
}

/// The maps and strings of a file's YAML header. One that cannot be read enables nothing.
fn front_matter(file: &Path) -> Option<Value> {
    let text = read_text(file).ok()??;
    let (header, _) = text.trim_start_matches('\u{feff}').strip_prefix("---")?.split_once("\n---")?;
    // The items of each open collection. Those of a map are its keys and values in turn.
    let mut open: Vec<Vec<Value>> = vec![Vec::new()];
    for event in Parser::new_from_str(header) {
        let value = match event.ok()?.0 {
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                open.push(Vec::new());
                if open.len() > MAX_DEPTH { return None } else { continue }
            }
            Event::MappingEnd => {
                let items = open.pop()?;
                items.chunks_exact(2).filter_map(|pair| Some((pair[0].as_str()?, pair[1].clone()))).collect()
            }
            Event::SequenceEnd => open.pop()?.into(),
            Event::Scalar(text, ..) => text.into(),
            Event::Alias(_) => return None,
            _ => continue,
        };
        open.last_mut()?.push(value);
    }
    open.pop()?.pop()
}
