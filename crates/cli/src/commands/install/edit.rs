//! Sets the entry named `toolhost` in a JSON or TOML document. All else stays as written, the entry's other keys too.
//!
//! In the new entry, a number is a timeout and only ever raises the existing one, and null removes a key.

use anyhow::{anyhow, bail};
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table, TableLike};
use toolhost::text::parse_jsonc;

use crate::config_file::with_original_encoding;

const NAME: &str = "toolhost";
/// The keys that say how and whether to start a server. They are removed from an older entry, where they would
/// contradict ours.
const LAUNCH_KEYS: [&str; 5] = ["type", "command", "args", "enabled", "disabled"];
/// An entry with one of these keys is for a remote server, and may hold its credentials.
const REMOTE_KEYS: [&str; 2] = ["url", "httpUrl"];
const IS_REMOTE: &str = "its `toolhost` entry is for a remote server; rename or remove that entry first";
/// An unrelated gateway is also named `toolhost`, and starts with this option, which we have never had.
const GATEWAY_OPTION: &str = "--stdio";
const IS_GATEWAY: &str = "its `toolhost` entry is for the gateway of the same name; rename or remove that entry first";
/// The keys that are shown to the user when an entry is replaced.
const SHOWN_KEYS: [&str; 2] = ["command", "args"];
/// By default Codex starts its first turn without the tools of a server whose first list is slow, and ours may take 5 s.
const CODEX_STARTUP_WAIT: (&str, i64) = ("mcp_optional_startup_grace_ms", 10_000);

pub struct Edited {
    pub text: String,
    /// How the older entry started its server, if that was another way.
    pub replaced: Option<String>,
}

pub fn json(original: &str, keys: &[&str], entry: &Map<String, Value>) -> anyhow::Result<Edited> {
    let entry_in = |text: &str| -> anyhow::Result<Value> {
        let document: Value = parse_jsonc(text)?;
        Ok(keys.iter().fold(&document, |inside, key| &inside[key])[NAME].clone())
    };
    let before = entry_in(original)?;
    if REMOTE_KEYS.iter().any(|key| before.get(key).is_some()) {
        bail!(IS_REMOTE);
    }
    let mut words = SHOWN_KEYS.iter().filter_map(|key| before[key].as_array()).flatten();
    if words.any(|word| word == GATEWAY_OPTION) {
        bail!(IS_GATEWAY);
    }
    let (root, object) = json_object(original, &[keys, &[NAME]].concat())?;
    LAUNCH_KEYS
        .iter()
        .filter(|key| !entry.contains_key(**key))
        .filter_map(|key| object.get(key))
        .for_each(|old| old.remove());
    set_json(&object, entry);

    let text = with_original_encoding(original, &root.to_string());
    let after = entry_in(&text)?;
    if SHOWN_KEYS.iter().any(|key| entry.get(*key) != after.get(key)) {
        bail!("a key is written twice in it");
    }
    let is_other = before.get("command").is_some() && SHOWN_KEYS.iter().any(|key| before[key] != after[key]);
    let words = SHOWN_KEYS.iter().filter_map(|key| before.get(key)).map(Value::to_string);
    Ok(Edited { text, replaced: is_other.then(|| words.collect::<Vec<_>>().join(" ")) })
}

fn set_json(object: &CstObject, fields: &Map<String, Value>) {
    for (key, value) in fields {
        let old = object.get(key);
        match (value, old.as_ref().and_then(CstObjectProp::to_serde_value)) {
            (Value::Null, _) => old.into_iter().for_each(CstObjectProp::remove),
            (Value::Object(inner), None) if inner.values().all(Value::is_null) => {}
            (Value::Object(inner), _) => set_json(&object.object_value_or_set(key), inner),
            (Value::Number(ours), Some(theirs)) if theirs.as_f64() >= ours.as_f64() => {}
            // The person gave this variable a value, in place of forwarding it.
            (Value::String(ours), Some(_)) if ours.starts_with("${") => {}
            (_, Some(theirs)) if theirs == *value => {}
            _ => match old {
                Some(old) => old.set_value(json_input(value)),
                None => drop(object.append(key, json_input(value))),
            },
        }
    }
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(words) => CstInputValue::Array(words.iter().map(json_input).collect()),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), json_input(value))).collect())
        }
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        word => word.as_str().unwrap_or_default().into(),
    }
}

/// `original` with the member `name` of the object at `keys` replaced by `value`, or removed.
pub fn json_member(original: &str, keys: &[&str], name: &str, value: Option<&Value>) -> anyhow::Result<String> {
    let (root, object) = json_object(original, keys)?;
    object.get(name).into_iter().for_each(CstObjectProp::remove);
    value.map(|value| object.append(name, json_input(value)));
    Ok(with_original_encoding(original, &root.to_string()))
}

/// The document, and its object at `keys`, which is made if need be.
pub fn json_object(text: &str, keys: &[&str]) -> anyhow::Result<(CstRootNode, CstObject)> {
    let root = CstRootNode::parse(text.trim_start_matches('\u{feff}'), &Default::default())?;
    let mut object = root.object_value_or_create().ok_or_else(|| anyhow!("it does not hold an object"))?;
    for key in keys {
        object = object.object_value_or_create(key).ok_or_else(|| anyhow!("`{key}` is not an object"))?;
    }
    Ok((root, object))
}

/// Parses TOML. The error gives only the line's number, since the parser's own message quotes the line, which may hold
/// a token.
pub fn parse_toml(text: &str) -> anyhow::Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.split('\n').count(), error.message().trim())
    })
}

pub fn toml_has_entry(text: &str, key: &str) -> bool {
    text.parse::<DocumentMut>().is_ok_and(|document| document.get(key).and_then(|servers| servers.get(NAME)).is_some())
}

pub fn toml(original: &str, key: &str, entry: &Map<String, Value>) -> anyhow::Result<Edited> {
    let mut document = parse_toml(original)?;
    let table = table_in(table_in(document.as_table_mut(), key)?, NAME)?;
    let words = |table: &dyn TableLike| -> Vec<String> {
        SHOWN_KEYS
            .iter()
            .filter_map(|key| table.get(key)?.as_value())
            .map(|value| value.clone().decorated("", "").to_string())
            .collect()
    };
    if REMOTE_KEYS.iter().any(|key| table.contains_key(key)) {
        bail!(IS_REMOTE);
    }
    let arguments = table.get("args").and_then(Item::as_array);
    if arguments.is_some_and(|words| words.iter().any(|word| word.as_str() == Some(GATEWAY_OPTION))) {
        bail!(IS_GATEWAY);
    }
    let before = words(table);
    LAUNCH_KEYS.iter().filter(|key| !entry.contains_key(**key)).for_each(|key| drop(table.remove(key)));
    set_toml(table, entry);
    let replaced = (!before.is_empty() && before != words(table)).then(|| before.join(" "));
    document.entry(CODEX_STARTUP_WAIT.0).or_insert(toml_edit::value(CODEX_STARTUP_WAIT.1));
    Ok(Edited { text: with_original_encoding(original, &document.to_string()), replaced })
}

fn table_in<'a>(parent: &'a mut dyn TableLike, key: &str) -> anyhow::Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or_else(|| anyhow!("`{key}` is not a table"))
}

fn set_toml(table: &mut dyn TableLike, fields: &Map<String, Value>) {
    for (key, value) in fields {
        let old = table.get_mut(key).and_then(Item::as_value_mut);
        let mut new: toml_edit::Value = match (value, old.as_deref()) {
            (Value::Array(names), Some(toml_edit::Value::Array(theirs))) if key == "env_vars" => {
                let is_new = |name: &&str| !theirs.iter().any(|listed| listed.as_str() == Some(name));
                let mut all = theirs.clone();
                all.extend(names.iter().filter_map(Value::as_str).filter(is_new));
                all.into()
            }
            (Value::Array(words), _) => words.iter().filter_map(Value::as_str).collect(),
            (Value::Number(ours), theirs) => {
                let theirs =
                    theirs.and_then(|theirs| theirs.as_integer().or(theirs.as_float().map(|float| float as i64)));
                if theirs >= ours.as_i64() {
                    continue;
                }
                ours.as_i64().unwrap_or_default().into()
            }
            (word, _) => word.as_str().unwrap_or_default().into(),
        };
        match old {
            Some(old) => {
                new.decor_mut().clone_from(old.decor());
                *old = new;
            }
            None => drop(table.insert(key, new.into())),
        }
    }
}
