//! Drops optional arguments that are `null`. Models send `null` for an argument that they mean to leave out, and some
//! providers force them to.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::numbers;

/// Bounds the following of references, which may form a loop.
const MAX_SCHEMAS: usize = 1000;

/// `input` without the optional members that are `null` although `schema` does not let them be. `None` if it has none.
pub fn without_unset(input: &RawValue, schema: &RawValue) -> Option<Box<RawValue>> {
    memchr::memmem::find(input.get().as_bytes(), b"null")?;
    let root: Value = serde_json::from_str(schema.get()).ok()?;
    let mut value = serde_json::from_str(&numbers::protect(input.get())).ok()?;
    let has_dropped = drop_unset(&root, vec![&root], &mut value);
    has_dropped.then(|| RawValue::from_string(numbers::restore(&value.to_string()).into()).ok())?
}

/// Drops the unset members of `value`, which any of `schemas` may describe. Returns whether it dropped any.
fn drop_unset<'a>(root: &'a Value, schemas: Vec<&'a Value>, value: &mut Value) -> bool {
    if schemas.is_empty() || !(value.is_object() || value.is_array()) {
        return false;
    }
    let schemas = expanded(root, schemas, value);
    let mut has_dropped = false;
    match value {
        Value::Object(members) => members.retain(|name, member| {
            let declaring = || schemas.iter().filter(|schema| schema["properties"].get(name).is_some());
            let of_member = |schema: &&'a Value| schema["properties"].get(name).or(schema.get("additionalProperties"));
            if !member.is_null() {
                has_dropped |= drop_unset(root, schemas.iter().filter_map(of_member).collect(), member);
                return true;
            }
            let is_required = |schema: &&Value| list(schema, "required").iter().any(|required| required == name);
            let is_unset = match declaring().next() {
                // A client may have flattened a union, and so offered the fields of its other branches.
                None => schemas.iter().any(|schema| schema["additionalProperties"] == false),
                Some(_) => {
                    !declaring().all(is_required)
                        && !declaring()
                            .filter_map(of_member)
                            .any(|member| allows_null(root, member, &mut { MAX_SCHEMAS }))
                }
            };
            has_dropped |= is_unset;
            !is_unset
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let of_item = |schema: &&'a Value| {
                    let placed = schema["prefixItems"].get(index).or(schema["items"].get(index));
                    placed.or(schema.get("items"))
                };
                has_dropped |= drop_unset(root, schemas.iter().filter_map(of_item).collect(), item);
            }
        }
        _ => {}
    }
    has_dropped
}

/// `schemas` and all that they refer to or combine, less the branches whose tag is not `value`'s.
fn expanded<'a>(root: &'a Value, mut pending: Vec<&'a Value>, value: &Value) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    while let Some(schema) = pending.pop().filter(|_| found.len() < MAX_SCHEMAS) {
        let is_other_tag = |(name, property): (&String, &Value)| {
            value.get(name).is_some_and(|sent| !sent.is_null() && !is_listed(property, sent))
        };
        let is_other_branch =
            schema["properties"].as_object().is_some_and(|properties| properties.iter().any(is_other_tag));
        if !is_other_branch && !found.iter().any(|known| std::ptr::eq(*known, schema)) {
            pending.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| list(schema, key)));
            pending.extend(referred(root, schema));
            found.push(schema);
        }
    }
    found
}

/// Whether `schema` allows `null`. True when in doubt, so that an intended `null` is kept.
fn allows_null(root: &Value, schema: &Value, budget: &mut usize) -> bool {
    // `nullable` is OpenAPI's keyword for allowing `null`.
    if *budget == 0 || schema["nullable"] == true {
        return true;
    }
    *budget -= 1;
    let mut allows = |part: &Value| allows_null(root, part, budget);
    let has_type =
        schema.get("type").is_none_or(|kind| kind == "null" || list(schema, "type").iter().any(|kind| kind == "null"));
    has_type
        && *schema != false
        && is_listed(schema, &Value::Null)
        && ["anyOf", "oneOf"]
            .into_iter()
            .all(|key| schema.get(key).is_none() || list(schema, key).iter().any(&mut allows))
        && list(schema, "allOf").iter().chain(referred(root, schema)).all(allows)
}

/// Whether `value` is among those that `schema` lists, if it lists any.
fn is_listed(schema: &Value, value: &Value) -> bool {
    schema.get("const").is_none_or(|only| only == value)
        && schema["enum"].as_array().is_none_or(|all| all.contains(value))
}

fn referred<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn list<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::raw;

    fn cleaned(schema: Value, input: Value) -> Value {
        without_unset(&raw(&input), &raw(&schema)).map_or(input, |text| serde_json::from_str(text.get()).unwrap())
    }

    #[test]
    fn only_an_optional_member_that_cannot_be_null_is_dropped() {
        let properties = json!({
            "text": { "type": "string" }, "choice": { "enum": ["a"] }, "either": { "anyOf": [{ "type": "string" }, { "type": "number" }] },
            "needed": { "type": "string" }, "any": {}, "typed": { "type": ["string", "null"] },
            "union": { "anyOf": [{ "type": "string" }, { "type": "null" }] }, "loop": { "$ref": "#/properties/loop" },
        });
        let names = properties.as_object().unwrap().keys().map(String::as_str).chain(["undeclared"]);
        let input = names.map(|name| (name, Value::Null)).collect();
        let kept = cleaned(json!({ "properties": properties, "required": ["needed"] }), input);
        let kept: Vec<_> = kept.as_object().unwrap().keys().collect();
        assert_eq!(kept, ["needed", "any", "typed", "union", "loop", "undeclared"]);
    }

    #[test]
    fn lists_maps_references_and_tagged_unions_are_followed() {
        let branch =
            |kind: &str, note: Value| json!({ "properties": { "kind": { "const": kind }, "note": { "type": note } } });
        let schema = json!({
            "additionalProperties": { "items": { "$ref": "#/$defs/Step" } },
            "$defs": { "Step": { "oneOf": [branch("add", json!("string")), branch("set", json!(["string", "null"]))] } },
        });
        let input = json!({ "steps": [{ "kind": "add", "note": null }, { "kind": "set", "note": null }, null] });
        assert_eq!(
            cleaned(schema, input),
            json!({ "steps": [{ "kind": "add" }, { "kind": "set", "note": null }, null] })
        );
    }
}
