//! MCP Apps: a mounted server's page, which a client shows beside a result and which calls that server's tools.

use std::collections::HashSet;

use serde_json::Value;
use toolhost_core::{Catalog, ToolInfo};
use toolhost_policy::mounted_name;

/// The name of the server that a mounted tool is from.
pub fn server_of(tool: &ToolInfo) -> Option<&str> {
    tool.source.strip_prefix("server:")
}

/// False for a tool that only its server's page may call.
pub fn is_for_models(tool: &ToolInfo) -> bool {
    ui(tool).and_then(|ui| ui["visibility"].as_array()).is_none_or(|shown_to| shown_to.iter().any(|who| who == "model"))
}

/// The tools that an app's page can call, each with its name on the mounted server, since the page does not know our
/// prefix.
pub fn unprefixed(catalog: &Catalog) -> impl Iterator<Item = (&str, &std::sync::Arc<ToolInfo>)> {
    let with_pages: HashSet<_> = catalog.visible().filter(|tool| ui(tool).is_some()).map(|tool| &tool.source).collect();
    let tools = catalog.visible().filter(move |tool| with_pages.contains(&tool.source));
    tools.filter_map(|tool| Some((tool.name.strip_prefix(&mounted_name(server_of(tool)?, ""))?, tool)))
}

fn ui(tool: &ToolInfo) -> Option<&Value> {
    tool.meta.as_ref()?.get("ui")
}
