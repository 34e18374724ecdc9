//! Warns about tools that load but would be hard for a model to use: descriptions, names, schemas and grants.

use serde_json::Value;
use toolhost::mcp::client_warnings;
use toolhost::{Catalog, Host, ToolInfo};

use super::{Diagnostic, Severity};

pub(super) fn review(host: &Host, catalog: &Catalog) -> Vec<Diagnostic> {
    let (permissions, mut found) = (host.permissions(), Vec::new());
    // What waits for trust may hold the missing grants, and has its own warning.
    let is_trusted = permissions.untrusted().is_empty();
    // Skip mounted servers, whose definitions this project cannot fix.
    for tool in catalog.visible().filter(|tool| !tool.source.starts_with("server:")) {
        let mut faults = faults_of(tool);
        let needs = permissions.will_ask(&tool.name);
        if !needs.is_empty() && is_trusted {
            let command = permissions.allow_command(&tool.name, &needs);
            faults.push(("grant", format!("it will have to ask for what it needs. To grant it now:\n  {command}")));
        }
        found.extend(faults.into_iter().map(|(code, fault)| {
            Diagnostic::new(Severity::Warning, code, &tool.source, format!("`{}`: {fault}", tool.name))
        }));
    }
    found
}

fn faults_of(tool: &ToolInfo) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    if tool.description.trim().is_empty() {
        faults.push(("description", "it has no description, so a model cannot tell when to call it".into()));
    }
    faults.extend(client_warnings(tool).into_iter().map(|warning| ("client", warning)));
    faults.extend(tool.warnings.iter().map(|warning| ("name", warning.clone())));
    faults.extend(tool.shadows.iter().map(|source| ("name", format!("it shadows the tool in {source}"))));

    let schema: Value = serde_json::from_str(tool.input_schema.get()).unwrap_or_default();
    let fields = schema["properties"].as_object().into_iter().flatten();
    let bare: Vec<_> = fields.filter(|(_, field)| !is_described(field)).map(|(name, _)| format!("`{name}`")).collect();
    if !bare.is_empty() {
        faults.push(("description", format!("there is no description for {}", bare.join(", "))));
    }
    faults
}

/// The description of a nullable or shared field sits one level down.
fn is_described(field: &Value) -> bool {
    field.get("description").or(field.get("$ref")).is_some()
        || field["anyOf"].as_array().is_some_and(|options| options.iter().any(is_described))
}
