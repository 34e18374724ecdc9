//! Tests of schema simplification.

use super::*;

fn raw(schema: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(schema).unwrap()
}

fn field(schema: Value) -> Value {
    input(&raw(&json!({ "type": "object", "properties": { "a": schema } }))).schema["properties"]["a"].take()
}

#[test]
fn an_ordinary_schema_loses_only_its_dialect() {
    let plain = json!({
        "type": "object",
        "properties": { "not": { "type": "string", "default": "x" }, "$ref": { "type": "object", "default": { "$schema": 1 } } },
        "required": ["not"],
        "additionalProperties": false,
    });
    let mut full = plain.clone();
    full["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    let simplified = input(&raw(&full));
    assert_eq!(simplified.schema, plain);
    assert!(simplified.losses.is_empty());
    assert_eq!(input(&raw(&json!({}))).schema, json!({ "type": "object", "properties": {} }));
}

#[test]
fn what_providers_reject_is_rewritten() {
    assert_eq!(field(json!({ "type": "array" })), json!({ "type": "array", "items": field(json!({})) }));
    assert_eq!(
        field(json!({ "type": ["string", "null"] })),
        json!({ "anyOf": [{ "type": "string" }, { "type": "null" }] })
    );
    assert_eq!(
        field(json!({ "type": "string", "format": "email", "description": "To" })),
        json!({ "type": "string", "description": "To (format: email)" })
    );
    let pair = json!({ "type": "array", "prefixItems": [{ "type": "number" }, { "type": "number" }], "items": false });
    assert_eq!(field(pair), json!({ "type": "array", "items": { "type": "number" } }));
}

#[test]
fn every_field_has_a_type_that_refuses_no_value_of_its_own() {
    let anything = field(json!(true));
    assert!(anything["anyOf"].as_array().unwrap().iter().all(|branch| branch["type"].is_string()));
    for value in [json!("a"), json!(1.5), json!(false), json!(null), json!({ "a": 1 }), json!([[1], "a"])] {
        assert!(jsonschema::is_valid(&anything, &value), "{value}");
    }
    assert_eq!(field(json!({ "enum": ["a", "b"] }))["type"], "string");
    assert_eq!(field(json!({ "enum": [1, null] }))["anyOf"], json!([{ "type": "number" }, { "type": "null" }]));
    assert_eq!(field(json!({ "allOf": [{ "type": "string" }, { "minLength": 1 }] }))["type"], "string");
    let nested = field(json!({ "properties": { "b": { "items": { "const": 1 } } } }));
    let list = json!({ "type": "array", "items": { "const": 1, "type": "number" } });
    assert_eq!(nested, json!({ "type": "object", "properties": { "b": list } }));
}

#[test]
fn a_pattern_that_providers_cannot_compile_moves_to_the_description() {
    for pattern in ["^(?=.{1,9}$)a", "a(?!b)", "(?<=a)b", "(?<!a)b", r"(a)\1", r"^\p{L}+$", "(?<year>a)"] {
        let shown = field(json!({ "type": "string", "pattern": pattern }));
        assert_eq!(shown, json!({ "type": "string", "description": format!("Pattern: {pattern}") }));
    }
    let plain = json!({ "type": "string", "pattern": r"^(?:[a-z\-]+\/)?\d{2}[(?=]$" });
    assert_eq!(field(plain.clone()), plain);
}

#[test]
fn references_are_inlined_until_they_recur() {
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/a%20node" } } });
    let full = json!({ "type": "object", "properties": { "list": { "$ref": "#/$defs/a%20node" } }, "$defs": { "a node": node } });
    let simplified = input(&raw(&full));
    let list = json!({ "type": "object", "properties": { "next": { "type": "object" } } });
    assert_eq!(simplified.schema, json!({ "type": "object", "properties": { "list": list } }));
    assert_eq!(Vec::from_iter(simplified.losses), [RECURSIVE]);
}

#[test]
fn references_that_double_at_each_level_stay_small() {
    let level = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
    let levels: Object =
        (0..64).map(|n| (n.to_string(), json!({ "properties": { "a": level(n + 1), "b": level(n + 1) } }))).collect();
    assert!(input(&raw(&json!({ "$ref": "#/$defs/0", "$defs": levels }))).schema.to_string().len() < 400_000);
}

#[test]
fn a_union_at_the_root_becomes_one_object() {
    let option = |kind: &str, extra: &str| json!({ "type": "object", "properties": { "kind": { "const": kind }, extra: { "type": "string" } }, "required": ["kind", extra] });
    let simplified = input(&raw(&json!({ "oneOf": [option("add", "text"), option("remove", "id")] })));
    let kind = json!({ "anyOf": [{ "const": "add", "type": "string" }, { "const": "remove", "type": "string" }] });
    let properties = json!({ "kind": kind, "text": { "type": "string" }, "id": { "type": "string" } });
    assert_eq!(simplified.schema, json!({ "type": "object", "properties": properties, "required": ["kind"] }));
    assert_eq!(Vec::from_iter(simplified.losses), [COMBINED]);
}

#[test]
fn output_schemas_accept_every_valid_result_with_notices() {
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let object =
        |name: &str, schema: &Value| json!({ "type": "object", "properties": { name: schema }, "required": [name] });
    let cases = [
        (
            json!({ "type": "object", "properties": { "a": text }, "additionalProperties": false, "maxProperties": 1 }),
            json!({ "a": "x" }),
        ),
        (
            json!({ "type": "object", "propertyNames": { "enum": ["a"] }, "additionalProperties": number }),
            json!({ "a": 1 }),
        ),
        (
            json!({ "type": "object", "patternProperties": { "^a": number }, "additionalProperties": false }),
            json!({ "ab": 1 }),
        ),
        (json!({ "anyOf": [object("a", &text), object("b", &text)] }), json!({ "a": 1, "b": "x" })),
        (json!({ "allOf": [object("a", &text), object("b", &number)] }), json!({ "a": "x", "b": 1 })),
        (object("a", &json!({ "type": "array", "prefixItems": [text] })), json!({ "a": ["x", 1] })),
        (object("a", &json!({ "oneOf": [{ "not": text }, text] })), json!({ "a": "x" })),
    ];
    for (full, mut result) in cases {
        assert!(jsonschema::is_valid(&full, &result), "{full}");
        result[NOTICES] = json!(["denied"]);
        let shown = output(&raw(&full)).unwrap().schema;
        assert!(jsonschema::is_valid(&shown, &result), "{full} became {shown}");
    }
    assert!(output(&raw(&json!({ "type": "array" }))).is_none());
    assert!(output(&raw(&json!({ "anyOf": [{ "type": "object" }, { "type": "null" }] }))).is_none());
}
