//! `--FIELD VALUE` pairs as JSON, typed by a tool's input schema.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::exit::Usage;

/// A flag's value. JSON stays as it was typed, since parsing it would round large numbers.
#[derive(serde::Serialize)]
#[serde(untagged)]
enum Field {
    Text(String),
    Json(Box<RawValue>),
    List(Vec<Field>),
}

/// `given` with the fields in `words` set on top.
pub fn merge(given: &RawValue, words: &[String], schema: &RawValue) -> Result<Box<RawValue>, Usage> {
    let schema: Value = serde_json::from_str(schema.get()).unwrap_or_default();
    let mut fields = IndexMap::new();
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        let flag = word.strip_prefix("--").ok_or_else(|| Usage::new(not_a_flag(word)))?;
        let (flag, attached) = flag.split_once('=').map_or((flag, None), |(flag, value)| (flag, Some(value)));
        let (flag, attached) = match switched_off(&schema, flag).filter(|_| attached.is_none()) {
            Some(switch) => (switch, Some("false")),
            None => (flag, attached),
        };
        let (name, property) = find_property(&schema, flag)?;
        let kinds = kinds_of(property);
        let is_switch = kinds.contains(&"boolean") && words.peek().is_none_or(|next| next.starts_with("--"));
        // Another of the tool's flags is not a value, but a sign that the value was left out.
        let is_value = |next: &&str| next.strip_prefix("--").is_none_or(|flag| declared(&schema, flag).is_none());
        let text = attached.or_else(|| if is_switch { Some("true") } else { words.next_if(is_value) });
        let value = typed(text.ok_or_else(|| Usage::new(format!("--{flag} needs a value")))?, property)
            .map_err(|cause| Usage::new(format!("--{flag}: {cause}")))?;
        match (fields.get_mut(name), value) {
            (None, value) => drop(fields.insert(name.to_owned(), value)),
            (Some(Field::List(earlier)), Field::List(more)) => earlier.extend(more),
            _ => return Err(Usage::new(format!("--{flag} is given twice, but is not a list"))),
        }
    }
    let mut merged: IndexMap<String, Box<RawValue>> =
        serde_json::from_str(given.get()).map_err(|_| Usage::new("--json must be an object"))?;
    merged.extend(fields.into_iter().filter_map(|(name, value)| Some((name, to_raw_value(&value).ok()?))));
    to_raw_value(&merged).map_err(Usage::new)
}

/// A line for each key of `given` that the schema has no place for. They are not refused, since a hook may use them.
pub fn unknown_keys(given: &RawValue, schema: &RawValue) -> Vec<String> {
    let schema: Value = serde_json::from_str(schema.get()).unwrap_or_default();
    let known = properties(&schema);
    let is_open = |part: &Value| {
        matches!(part["additionalProperties"], Value::Object(_) | Value::Bool(true))
            || ["patternProperties", "allOf", "$ref"].iter().any(|key| part.get(key).is_some())
    };
    if known.is_empty() || is_open(&schema) || alternatives(&schema).any(is_open) {
        return Vec::new();
    }
    let given: IndexMap<String, &RawValue> = serde_json::from_str(given.get()).unwrap_or_default();
    let worded = |key: &String| {
        let near = toolhost::text::nearest(key, known.keys().copied()).map(|near| format!(". Did you mean `{near}`?"));
        format!("--json has `{key}`, which is not a field of this tool{}", near.unwrap_or_default())
    };
    given.keys().filter(|key| !known.contains_key(key.as_str())).map(worded).collect()
}

/// A line for each field, with its type, whether it is needed, and its description.
pub fn describe(schema: &RawValue) -> String {
    let schema: Value = serde_json::from_str(schema.get()).unwrap_or_default();
    let row = |(name, property): (&str, &Value)| {
        let kinds = placeholders(property).join("|");
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name));
        let need = match property.get("default") {
            Some(default) => format!("[default: {default}]"),
            None if is_required => "[required]".into(),
            None => String::new(),
        };
        let description = property["description"].as_str().unwrap_or_default();
        let about: Vec<_> = description.split_whitespace().chain([need.as_str()]).collect();
        [format!("  --{name} <{}>", if kinds.is_empty() { "value" } else { &kinds }), about.join(" ")]
    };
    match properties(&schema).into_iter().map(row).collect::<Vec<_>>() {
        rows if rows.is_empty() => "It names no fields.".into(),
        rows => format!("Fields:\n{}", crate::output::table(&rows)),
    }
}

fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn not_a_flag(word: &str) -> String {
    match word.starts_with('{') {
        true => "put --json before a JSON object".into(),
        false => format!("expected --FIELD before `{word}`; quote a value that has spaces"),
    }
}

/// The schema's fields by name, including those of each branch of a top-level union.
fn properties(schema: &Value) -> IndexMap<&str, &Value> {
    let branches =
        std::iter::once(schema).chain(alternatives(schema)).filter_map(|branch| branch["properties"].as_object());
    let followed = |property: &Value| schema.pointer(property["$ref"].as_str()?.strip_prefix('#')?);
    branches.flatten().map(|(name, property)| (name.as_str(), followed(property).unwrap_or(property))).collect()
}

/// Finds the field that `flag` names. `--split-on-punctuation` also names `splitOnPunctuation` and
/// `split_on_punctuation`.
fn declared<'a>(schema: &'a Value, flag: &str) -> Option<(&'a str, &'a Value)> {
    let (properties, plain) = (properties(schema), |name: &str| name.replace(['-', '_'], "").to_lowercase());
    let found =
        properties.get_key_value(flag).or_else(|| properties.iter().find(|(name, _)| plain(name) == plain(flag)));
    found.map(|(name, property)| (*name, *property))
}

/// The boolean that `--no-NAME` sets to false, unless a field has that whole name.
fn switched_off<'a>(schema: &'a Value, flag: &str) -> Option<&'a str> {
    let (name, property) = declared(schema, flag.strip_prefix("no-")?)?;
    (declared(schema, flag).is_none() && kinds_of(property).contains(&"boolean")).then_some(name)
}

fn find_property<'a>(schema: &'a Value, flag: &'a str) -> Result<(&'a str, &'a Value), Usage> {
    let properties = properties(schema);
    if properties.is_empty() && schema.get("properties").is_none() {
        return Ok((flag, &schema["additionalProperties"]));
    }
    match (declared(schema, flag), &schema["additionalProperties"]) {
        (Some(found), _) => Ok(found),
        (None, others @ (Value::Object(_) | Value::Bool(true))) => Ok((flag, others)),
        (None, _) => Err(Usage::new(match toolhost::text::nearest(flag, properties.keys().copied()) {
            Some(near) => format!("this tool has no field `{flag}`. Did you mean --{near}?"),
            None if properties.is_empty() => format!("this tool has no field `{flag}`; it takes no arguments"),
            None => format!(
                "this tool has no field `{flag}`; it takes --{}",
                properties.keys().copied().collect::<Vec<_>>().join(", --")
            ),
        })),
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

fn own_kinds(schema: &Value) -> impl Iterator<Item = &str> {
    let own = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    own.iter().filter_map(Value::as_str)
}

fn kinds_of(schema: &Value) -> Vec<&str> {
    own_kinds(schema).chain(alternatives(schema).flat_map(kinds_of)).collect()
}

/// The few values that `schema` allows, if it lists them.
fn choices(schema: &Value) -> Option<&[Value]> {
    schema["enum"].as_array().map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref))
}

/// What to write after the flag, such as `number|high|low` or `string...`.
fn placeholders(schema: &Value) -> Vec<String> {
    let of_kind = |kind: &str| match placeholders(&schema["items"]).join("|") {
        items if kind == "array" && !items.is_empty() => format!("{items}..."),
        _ => kind.into(),
    };
    match choices(schema) {
        Some(choices) => choices.iter().map(plain_text).collect(),
        None => own_kinds(schema).map(of_kind).chain(alternatives(schema).flat_map(placeholders)).collect(),
    }
}

fn takes_as_text(schema: &Value, text: &str) -> bool {
    let is_listed = choices(schema).is_none_or(|choices| choices.iter().any(|choice| choice == text));
    is_listed && own_kinds(schema).any(|kind| kind == "string")
        || alternatives(schema).any(|branch| takes_as_text(branch, text))
}

/// Converts a flag's text to the schema's type. Text stays text wherever the schema takes a string, so `--zip 01234`
/// keeps its zero.
fn typed(text: &str, schema: &Value) -> Result<Field, Usage> {
    let kinds = kinds_of(schema);
    let takes = |kind| kinds.is_empty() || kinds.contains(&kind);
    let lowered = text.to_lowercase();
    let written = if matches!(lowered.as_str(), "true" | "false") { &lowered } else { text };
    let parsed = serde_json::from_str::<Box<RawValue>>(written).ok();
    match parsed.map(|json| (json.get().as_bytes()[0], json)) {
        Some((b'[', list)) if takes("array") => {
            let items: Vec<Box<RawValue>> = serde_json::from_str(list.get()).map_err(Usage::new)?;
            Ok(Field::List(items.into_iter().map(Field::Json).collect()))
        }
        Some((b'{', object)) if takes("object") => Ok(Field::Json(object)),
        _ if takes_as_text(schema, text) => Ok(Field::Text(text.into())),
        Some((b'-' | b'0'..=b'9', number)) if takes("number") || takes("integer") => Ok(Field::Json(number)),
        Some((b't' | b'f', flag)) if takes("boolean") => Ok(Field::Json(flag)),
        Some((b'n', null)) if takes("null") => Ok(Field::Json(null)),
        // The text is not one of the choices. Pass it on, since the tool's validation error will list them.
        _ if kinds.contains(&"string") => Ok(Field::Text(text.into())),
        _ if kinds.contains(&"array") => {
            let items = std::iter::once(schema).chain(alternatives(schema)).find_map(|list| list.get("items"));
            Ok(Field::List(vec![typed(text, items.unwrap_or(&Value::Null))?]))
        }
        _ if kinds.is_empty() => Ok(Field::Text(text.into())),
        _ => Err(Usage::new(format!("expected {}, but got `{text}`", kinds.join(" or ")))),
    }
}
