//! JSON as people save it: with a byte order mark, comments and trailing commas.

use std::collections::HashSet;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::text::{nearest, printable_line};

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
};

/// What is wrong with a document, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct JsoncError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// Parses `text`. A document that is empty, or all comments, is an empty object.
pub fn parse_jsonc<T: DeserializeOwned>(text: &str) -> Result<T, JsoncError> {
    Document::parse(text)?.read()
}

/// `text` as plain JSON. Unlike parsing it, this keeps every digit of its numbers.
pub fn strict_json(text: &str) -> Result<String, JsoncError> {
    fn write(node: &Node<'_>) -> String {
        match node {
            Node::NumberLit(number) => number.value.into(),
            Node::Array(array) => format!("[{}]", array.elements.iter().map(write).collect::<Vec<_>>().join(",")),
            Node::Object(object) => {
                let members = object
                    .properties
                    .iter()
                    .map(|member| format!("{}:{}", Value::from(member.name.as_str()), write(&member.value)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            other => Value::from(other.clone()).to_string(),
        }
    }
    Ok(Document::parse(text)?.tree.as_ref().map_or_else(|| "{}".into(), write))
}

/// A parsed document that can still point at its text.
pub(crate) struct Document<'a> {
    text: &'a str,
    tree: Option<Node<'a>>,
    pub value: Value,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, JsoncError> {
        let text = text.trim_start_matches('\u{feff}');
        let tree = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
            .map_err(|error| error_at(text, error.range().start, &error.kind().to_string()))?
            .value;
        let value = tree.clone().map_or_else(|| Value::Object(Default::default()), Value::from);
        Ok(Self { text, tree, value })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, JsoncError> {
        self.read_at(&[], &self.value)
    }

    /// Deserializes `value`, which stands at `keys`.
    pub fn read_at<T: DeserializeOwned>(&self, keys: &[&str], value: &Value) -> Result<T, JsoncError> {
        let cause = match serde_path_to_error::deserialize(value) {
            Ok(read) => return Ok(read),
            Err(cause) => cause,
        };
        let inner: Vec<String> = cause
            .path()
            .iter()
            .filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            })
            .collect();
        let keys: Vec<&str> = keys.iter().copied().chain(inner.iter().map(String::as_str)).collect();
        Err(self.error(&keys, reword(&cause.inner().to_string())))
    }

    /// An error that points at the value under `keys`, or as near to it as they lead.
    pub fn error(&self, keys: &[&str], message: impl ToString) -> JsoncError {
        let mut node = self.tree.as_ref();
        let mut offset = node.map_or(0, |node| node.start());
        for key in keys {
            let next = match node {
                Some(Node::Object(object)) => object.get(key).map(|property| (property.start(), &property.value)),
                Some(Node::Array(array)) => key
                    .parse::<usize>()
                    .ok()
                    .and_then(|index| array.elements.get(index))
                    .map(|item| (item.start(), item)),
                _ => None,
            };
            let Some((start, value)) = next else { break };
            (offset, node) = (start, Some(value));
        }
        let place = if keys.is_empty() { String::new() } else { format!("{}: ", keys.join(".")) };
        error_at(self.text, offset, &(place + &message.to_string()))
    }

    /// Refuses a key that stands twice in one object, where the later would silently erase the earlier.
    pub fn refuse_duplicate_keys(&self) -> Result<(), JsoncError> {
        let mut pending: Vec<&Node<'_>> = self.tree.iter().collect();
        while let Some(node) = pending.pop() {
            match node {
                Node::Array(array) => pending.extend(&array.elements),
                Node::Object(object) => {
                    let mut seen = HashSet::new();
                    for property in &object.properties {
                        let key = property.name.as_str();
                        if !seen.insert(key) {
                            let message = format!("`{key}` is given twice; keep one");
                            return Err(error_at(self.text, property.start(), &message));
                        }
                        pending.push(&property.value);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn error_at(text: &str, offset: usize, message: &str) -> JsoncError {
    let before = text.get(..offset).unwrap_or(text);
    JsoncError {
        line: before.matches('\n').count() + 1,
        column: before.chars().rev().take_while(|c| *c != '\n').count() + 1,
        message: printable_line(message).into(),
    }
}

/// serde's message in the words of JSON, with a suggestion for a misspelt key or value.
fn reword(message: &str) -> String {
    let message = message
        .replace("unknown field", "unknown key")
        .replace("missing field", "missing key")
        .replace("unknown variant", "unknown value")
        .replace("a sequence", "a list")
        .replace("a map", "an object")
        .replace("invalid type: sequence", "invalid type: list")
        .replace("invalid type: map", "invalid type: object")
        .replace("expected u64", "expected a whole number")
        .replace("expected u32", "expected a whole number");
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| message.starts_with("unknown"));
    match unknown.and_then(|word| nearest(word, quoted)) {
        Some(suggestion) => {
            format!("{}; did you mean `{suggestion}`?", message.split(", expected").next().unwrap_or(""))
        }
        None => message.clone(),
    }
}
