//! What loads, but would serve a model badly: descriptions, names, schemas and grants.

use serde_json::Value;
use toolhost::policy::allow_command;
use toolhost::{Catalog, Host, ToolInfo};

use super::{Diagnostic, Severity};

/// Providers allow 64 characters, and clients spend some on a prefix.
const MOST_NAME_BYTES: usize = 40;
const MOST_DESCRIPTION_BYTES: usize = 2048;

/// Whether every client takes this name as it is.
pub fn is_portable_name(name: &str) -> bool {
    (1..=MOST_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

pub(super) fn review(host: &Host, catalog: &Catalog) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    // A mounted server's definitions are not this project's to mend.
    for tool in catalog.visible().filter(|tool| !tool.source.starts_with("server:")) {
        let mut faults = faults_of(tool);
        let needs = host.ungranted_needs(&tool.name);
        if !needs.is_empty() {
            let command = allow_command(&tool.name, &needs, &host.project().root);
            faults.push(("grant", format!("will have to ask for what it needs. To grant it now:\n  {command}")));
        }
        found.extend(faults.into_iter().map(|(code, fault)| {
            Diagnostic::new(Severity::Warning, code, &tool.source, format!("`{}` {fault}", tool.name))
        }));
    }
    if !host.policy().waiting_for_trust().is_empty() {
        let message = "part of the configuration is not in force; review it with `toolhost trust`".into();
        found.push(Diagnostic::new(Severity::Warning, "trust", ".", message));
    }
    found
}

fn faults_of(tool: &ToolInfo) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    if tool.description.trim().is_empty() {
        faults.push(("description", "has no description, so a model cannot tell when to call it".into()));
    } else if tool.description.len() > MOST_DESCRIPTION_BYTES {
        faults.push((
            "description",
            format!("has a description that some clients cut at {MOST_DESCRIPTION_BYTES} bytes"),
        ));
    }
    if !is_portable_name(&tool.name) {
        let rule = format!("use up to {MOST_NAME_BYTES} letters, digits, `_` and `-`");
        faults.push(("name", format!("is a name that some clients reject; {rule}")));
    }
    faults.extend(tool.warnings.iter().map(|warning| ("name", format!("may not work as meant: {warning}"))));
    faults.extend(tool.shadows.iter().map(|source| ("name", format!("shadows the tool in {source}"))));

    let schema: Value = serde_json::from_str(tool.input_schema.get()).unwrap_or_default();
    let fields = schema["properties"].as_object().into_iter().flatten();
    let bare: Vec<_> = fields.filter(|(_, field)| !is_described(field)).map(|(name, _)| format!("`{name}`")).collect();
    if !bare.is_empty() {
        faults.push(("description", format!("has no description for {}", bare.join(", "))));
    }
    let mut rejected = Vec::new();
    if ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some()) {
        rejected.push("a union or intersection at the top; use one object with optional fields".into());
    }
    find_rejected(&schema, "input", &mut rejected);
    faults
        .extend(rejected.into_iter().map(|what| ("schema", format!("has a schema that some clients reject: {what}"))));
    faults
}

/// The description of a nullable or shared field sits one level down.
fn is_described(field: &Value) -> bool {
    field.get("description").or(field.get("$ref")).is_some()
        || field["anyOf"].as_array().is_some_and(|options| options.iter().any(is_described))
}

fn find_rejected(schema: &Value, path: &str, rejected: &mut Vec<String>) {
    if schema["$ref"] == "#" {
        rejected.push(format!("`{path}` is recursive; give it a fixed depth"));
    }
    if schema["type"] == "array" && !schema["items"].is_object() {
        rejected.push(format!("`{path}` is an array with no one type for its items"));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if name.len() > 64 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            rejected.push(format!("the field `{path}.{name}` should be named with letters, digits, `_`, `.` and `-`"));
        }
        find_rejected(field, &format!("{path}.{name}"), rejected);
    }
    if let Some(items) = schema.get("items") {
        find_rejected(items, &format!("{path}[]"), rejected);
    }
    for option in ["oneOf", "anyOf", "allOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten() {
        find_rejected(option, path, rejected);
    }
    for (name, shared) in schema["$defs"].as_object().into_iter().flatten() {
        if shared.to_string().contains(&format!("\"#/$defs/{name}\"")) {
            rejected.push(format!("part of `{path}` is recursive; give it a fixed depth"));
        }
        find_rejected(shared, name, rejected);
    }
}
