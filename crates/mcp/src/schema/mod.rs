//! Rewrites schemas into the subset that strict clients and model providers accept.
//!
//! Rules are only ever loosened, since clients validate results against the schema that they were shown. The pipeline
//! validates against the full schema.

mod fields;

use std::collections::BTreeSet;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::result::NOTICES;

type Object = Map<String, Value>;

/// Inlining can grow a schema exponentially, and nest it deeper than its text does.
const MAX_INLINED: usize = 2000;
const MAX_DEPTH: usize = 40;

/// Keywords that hold no schema and that clients take as they are.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "type", "title", "description", "default", "examples", "deprecated", "enum", "const", "required", "minimum", "maximum",
    "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern", "minItems", "maxItems",
    "uniqueItems", "minProperties", "contentEncoding", "contentMediaType",
];
const CONDITIONS: &[&str] =
    &["not", "if", "dependentSchemas", "dependentRequired", "dependencies", "contains", "patternProperties"];

const RECURSIVE: &str = "refers to itself, to another document or too often, so clients are shown only its outer part";
const COMBINED: &str = "combines schemas at its root, which clients reject, so they are shown one looser object";
const CONDITIONAL: &str =
    "has conditions (`if`, `not` and the like) that clients are not shown; state them in a description";
const TUPLE: &str = "has a tuple, which some clients reject, so they are shown a plain array";
const NOT_AN_OBJECT: &str = "is not of an object, but arguments always are";

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

pub struct Simplified {
    pub schema: Value,
    /// What the simplification lost, each worded to follow "the input schema" or "the output schema".
    pub losses: BTreeSet<&'static str>,
}

pub fn input(full: &RawValue) -> Simplified {
    let (root, mut losses) = simplify_root(full, Side::Input);
    if root.get("type").is_some_and(|kind| kind != "object") {
        losses.insert(NOT_AN_OBJECT);
    }
    let mut root = as_object_schema(root);
    fields::add_types_within(&mut root);
    Simplified { schema: root.into(), losses }
}

/// `None` unless every result is an object, since older revisions allow nothing else.
pub fn output(full: &RawValue) -> Option<Simplified> {
    let (root, losses) = simplify_root(full, Side::Output);
    let mut root = root.get("type").is_some_and(|kind| kind == "object").then(|| as_object_schema(root))?;
    let description = "Warnings from the host, such as something that the tool was denied";
    root["properties"][NOTICES] = json!({ "type": "array", "items": { "type": "string" }, "description": description });
    Some(Simplified { schema: root.into(), losses })
}

fn as_object_schema(mut root: Object) -> Object {
    root.retain(|keyword, _| keyword != "enum" && keyword != "const");
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| Object::new().into());
    root
}

fn simplify_root(full: &RawValue, side: Side) -> (Object, BTreeSet<&'static str>) {
    let full = serde_json::from_str(full.get()).unwrap_or_default();
    let mut walk = Walk { side, full: &full, inside: vec!["#"], inlined: 0, losses: BTreeSet::new() };
    let root = walk.simplify(&full, 0);
    if root.contains_key("anyOf") || root.contains_key("allOf") {
        walk.losses.insert(COMBINED);
    }
    (flatten(root, side), walk.losses)
}

/// The state of one schema's simplification.
struct Walk<'a> {
    side: Side,
    full: &'a Value,
    /// The references that are being inlined.
    inside: Vec<&'a str>,
    inlined: usize,
    losses: BTreeSet<&'static str>,
}

impl<'a> Walk<'a> {
    /// A boolean schema becomes the empty one.
    fn simplify(&mut self, schema: &'a Value, depth: usize) -> Object {
        let Value::Object(schema) = schema else { return Object::new() };
        self.inlined += usize::from(self.inside.len() > 1);
        let mut simple = Object::new();
        for (keyword, value) in schema {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let allowed = properties.iter().filter(|(_, schema)| **schema != false);
                    (
                        "properties",
                        allowed
                            .map(|(name, schema)| (name.clone(), Value::from(self.simplify(schema, depth + 1))))
                            .collect(),
                    )
                }
                // `patternProperties` is dropped, so keeping this would reject the members that the patterns allow.
                ("additionalProperties", _) if schema.contains_key("patternProperties") => continue,
                ("additionalProperties", Value::Bool(_)) => ("additionalProperties", value.clone()),
                ("additionalProperties", _) => ("additionalProperties", self.simplify(value, depth + 1).into()),
                // Loosened branches may overlap, so `oneOf` becomes `anyOf`.
                ("anyOf" | "oneOf", Value::Array(branches)) => ("anyOf", self.each(branches, depth).into()),
                ("allOf", Value::Array(branches)) => ("allOf", self.each(branches, depth).into()),
                // Clients check results with their own regular expressions, and one that does not compile fails the list.
                ("pattern" | "format", _) if self.side == Side::Output => continue,
                ("pattern", pattern) if !pattern.as_str().is_some_and(fields::is_portable) => continue,
                ("format", format) if format == "date-time" => ("format", value.clone()),
                ("required", names) if !names.is_array() => continue,
                (keyword, _) if PLAIN.contains(&keyword) => (keyword, value.clone()),
                (keyword, _) => {
                    self.losses.extend(CONDITIONS.contains(&keyword).then_some(CONDITIONAL));
                    continue;
                }
            };
            simple.insert(keyword.into(), value);
        }
        // A format's name says more to a model than the pattern that checks it.
        let left_out =
            |keyword| Some((keyword, schema.get(keyword)?.as_str()?)).filter(|_| !simple.contains_key(keyword));
        let pattern = || left_out("pattern").filter(|_| self.side == Side::Input);
        if let Some((keyword, rule)) = left_out("format").or_else(pattern) {
            let description = match simple.get("description").and_then(Value::as_str) {
                Some(said) => format!("{said} ({keyword}: {rule})"),
                None => format!("{}{}: {rule}", keyword[..1].to_uppercase(), &keyword[1..]),
            };
            simple.insert("description".into(), description.into());
        }
        if let Some(items) = self.items(schema, depth) {
            simple.insert("items".into(), items);
        }
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
            simple = beside(self.inline(reference, depth), simple);
        }
        with_single_type(simple)
    }

    fn each(&mut self, schemas: &'a [Value], depth: usize) -> Vec<Value> {
        schemas.iter().map(|schema| self.simplify(schema, depth + 1).into()).collect()
    }

    fn items(&mut self, schema: &'a Object, depth: usize) -> Option<Value> {
        let (leading, rest) = match (schema.get("prefixItems"), schema.get("items")) {
            (Some(Value::Array(leading)), rest) => (leading, rest),
            (_, Some(Value::Array(leading))) => (leading, schema.get("additionalItems")),
            (_, items) => return items.map(|items| self.simplify(items, depth + 1).into()),
        };
        self.losses.insert(TUPLE);
        let is_closed = rest.is_some_and(|rest| *rest == false)
            || schema.get("maxItems").is_some_and(|most| *most == leading.len());
        let mut options = self.each(leading, depth);
        if !is_closed {
            options.push(self.simplify(rest.unwrap_or(&Value::Null), depth + 1).into());
        }
        Some(any_of(options))
    }

    fn inline(&mut self, reference: &'a str, depth: usize) -> Object {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.full.pointer(&pointer));
        let Some(target) =
            target.filter(|_| !self.inside.contains(&reference) && self.inlined < MAX_INLINED && depth < MAX_DEPTH)
        else {
            self.losses.insert(RECURSIVE);
            let kind = target.and_then(|target| target.get("type"));
            return kind.map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect();
        };
        self.inside.push(reference);
        let inlined = self.simplify(target, depth + 1);
        self.inside.pop();
        inlined
    }
}

/// A reference's target, with the keywords that stood beside the reference.
fn beside(mut target: Object, siblings: Object) -> Object {
    if siblings.contains_key("properties") || siblings.contains_key("additionalProperties") {
        return flatten(Object::from_iter([("allOf".into(), json!([target, siblings]))]), Side::Output);
    }
    target.extend(siblings);
    target
}

/// `type: [a, b]` becomes `anyOf`, and every array says what its items are.
fn with_single_type(mut schema: Object) -> Object {
    match schema.get("type").cloned() {
        Some(Value::Array(types)) => {
            let items = schema.shift_remove("items").unwrap_or_else(|| json!({}));
            let branch =
                |kind| if kind == "array" { json!({ "type": kind, "items": items }) } else { json!({ "type": kind }) };
            schema.shift_remove("type");
            schema.entry("anyOf").or_insert_with(|| types.into_iter().map(branch).collect());
        }
        Some(kind) if kind == "array" => drop(schema.entry("items").or_insert_with(|| json!({}))),
        _ => {}
    }
    schema
}

fn any_of(mut options: Vec<Value>) -> Value {
    let mut seen = std::collections::HashSet::new();
    options.retain(|option| seen.insert(option.to_string()));
    match options.len() {
        _ if options.contains(&json!({})) => json!({}),
        0 => json!({}),
        1 => options.remove(0),
        _ => json!({ "anyOf": options }),
    }
}

/// Merges the branches of `allOf` and `anyOf` into one open object schema.
fn flatten(mut root: Object, side: Side) -> Object {
    let mut branches = |keyword| match root.shift_remove(keyword) {
        Some(Value::Array(branches)) => branches
            .into_iter()
            .filter_map(|branch| serde_json::from_value(branch).ok())
            .map(|branch| flatten(branch, side))
            .collect(),
        _ => Vec::<Object>::new(),
    };
    let (mut parts, options) = (branches("allOf"), branches("anyOf"));
    parts.extend((!options.is_empty()).then(|| union(&options, side)));
    for part in parts {
        root.shift_remove("additionalProperties");
        for (keyword, value) in part {
            match (root.get_mut(&keyword), value) {
                (Some(Value::Object(ours)), Value::Object(theirs)) if keyword == "properties" => ours.extend(theirs),
                (Some(Value::Array(ours)), Value::Array(mut theirs)) if keyword == "required" => {
                    theirs.retain(|name| !ours.contains(name));
                    ours.extend(theirs);
                }
                (None, value) if ["type", "description", "properties", "required"].contains(&keyword.as_str()) => {
                    drop(root.insert(keyword, value))
                }
                _ => {}
            }
        }
    }
    root
}

/// One object schema that accepts what any of the options does.
///
/// An open option takes any value for a member that only the others name. Clients check results, so an output schema
/// has to allow that. In an input schema the member keeps its type, which is what a model needs to know.
fn union(options: &[Object], side: Side) -> Object {
    fn field<'a>(option: &'a Object, keyword: &str) -> &'a Value {
        option.get(keyword).unwrap_or(&Value::Null)
    }
    let mut properties = Object::new();
    for name in options.iter().filter_map(|option| field(option, "properties").as_object()).flat_map(Object::keys) {
        properties.entry(name).or_insert_with(|| {
            let is_open = |option: &Object| {
                field(option, "properties").get(name).is_none() && *field(option, "additionalProperties") != false
            };
            match side == Side::Output && options.iter().any(is_open) {
                true => json!({}),
                false => {
                    any_of(options.iter().filter_map(|option| field(option, "properties").get(name).cloned()).collect())
                }
            }
        });
    }
    let is_required = |name: &&Value| {
        options.iter().all(|option| field(option, "required").as_array().is_some_and(|names| names.contains(name)))
    };
    let required: Vec<_> =
        field(&options[0], "required").as_array().into_iter().flatten().filter(is_required).cloned().collect();
    let mut merged =
        Object::from_iter([("properties".into(), properties.into()), ("required".into(), required.into())]);
    if options.iter().all(|option| field(option, "type") == "object") {
        merged.insert("type".into(), "object".into());
    }
    merged
}

#[cfg(test)]
mod tests;
