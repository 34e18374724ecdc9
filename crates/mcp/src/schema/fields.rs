//! What model providers demand of each field of an input schema: a type, and a pattern that they can compile.

use serde_json::{Value, json};

use super::Object;

/// Whether providers' engines take the pattern. RE2 has no lookaround or backreference, and Python's has no Unicode
/// property and another syntax for named groups.
pub fn is_portable(pattern: &str) -> bool {
    !["\\p{", "\\P{", "(?<"].iter().any(|syntax| pattern.contains(syntax))
        && regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// Gives a type to every schema inside `schema` that has none.
pub fn add_types_within(schema: &mut Object) {
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(add_type),
            ("anyOf" | "allOf", Value::Array(branches)) => branches.iter_mut().for_each(add_type),
            ("items", items) => add_type(items),
            // The empty schema only says that the object is open.
            ("additionalProperties", open) if *open == json!({}) => *open = true.into(),
            ("additionalProperties", values) => add_type(values),
            _ => {}
        }
    }
}

fn add_type(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    let types = implied_types(schema);
    add_types_within(schema);
    if schema.contains_key("type") || schema.contains_key("anyOf") {
        return;
    }
    let alone = |kind: &&str| match *kind {
        // No finite schema gives a type to the items of an array that may nest to any depth.
        "array" => json!({ "type": "array", "items": schema.get("items").unwrap_or(&json!({})) }),
        kind => json!({ "type": kind }),
    };
    let typed = match &types[..] {
        [only] => alone(only),
        several => json!({ "anyOf": several.iter().map(alone).collect::<Vec<_>>() }),
    };
    schema.extend(typed.as_object().cloned().unwrap_or_default());
}

/// The types that the schema's other keywords are about, or all of them.
fn implied_types(schema: &Object) -> Vec<&'static str> {
    const ALL: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];
    let listed = schema.get("enum").and_then(Value::as_array).into_iter().flatten().chain(schema.get("const"));
    let parts = schema.get("allOf").and_then(Value::as_array).into_iter().flatten();
    let mut implied: Vec<_> = listed.map(type_of).collect();
    implied.extend(parts.filter_map(|part| part["type"].as_str()).map(|kind| match kind {
        "integer" => "number",
        kind => kind,
    }));
    implied.extend(schema.contains_key("properties").then_some("object"));
    implied.extend(schema.contains_key("items").then_some("array"));
    ALL.into_iter().filter(|kind| implied.is_empty() || implied.contains(kind)).collect()
}

fn type_of(value: &Value) -> &str {
    match value {
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::Null => "null",
    }
}
