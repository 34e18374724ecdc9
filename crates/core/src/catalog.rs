//! The tools of a host at one moment.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

/// The tools of a host at one moment. Serialises as `toolhost list --json` prints it.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Catalog {
    /// Sorted by name. Denied tools are here too; hide them from clients.
    pub tools: Vec<Arc<ToolInfo>>,
    /// What did not load.
    pub errors: Vec<LoadProblem>,
    /// Some hook may replace results, which then need not fit their tools' output schemas.
    #[serde(skip)]
    pub has_after_hooks: bool,
    /// Increases whenever any other field differs from the previous catalog.
    #[serde(skip)]
    pub revision: u64,
}

impl Catalog {
    /// The tool of that name.
    pub fn tool(&self, name: &str) -> Option<&Arc<ToolInfo>> {
        self.tools.binary_search_by(|tool| tool.name.as_str().cmp(name)).ok().map(|index| &self.tools[index])
    }

    /// The tools that clients and models are shown.
    pub fn visible(&self) -> impl Iterator<Item = &Arc<ToolInfo>> {
        self.tools.iter().filter(|tool| tool.permission != Permission::Deny)
    }
}

/// One tool.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolInfo {
    /// What it is called by.
    pub name: String,
    /// A name for people.
    pub title: Option<String>,
    /// What a model is told of it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Box<RawValue>,
    /// The JSON Schema of its result.
    pub output_schema: Option<Box<RawValue>>,
    /// MCP's hints, such as `readOnlyHint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Box<RawValue>>,
    /// A mounted tool's `_meta`, such as what MCP Apps needs. Approvals are not bound to it.
    #[serde(skip)]
    pub meta: Option<serde_json::Value>,
    /// A file, relative to the root where it can be; `server:NAME`; or `native`.
    pub source: String,
    /// Whether a client may call it.
    pub permission: Permission,
    /// The sources of lower-precedence tools with the same name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<String>,
    /// Things that its author should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl PartialEq for ToolInfo {
    fn eq(&self, other: &Self) -> bool {
        fn json(tool: &ToolInfo) -> [Option<&str>; 3] {
            [Some(&tool.input_schema), tool.output_schema.as_ref(), tool.annotations.as_ref()]
                .map(|json| Some(json?.get()))
        }
        (&self.name, &self.title, &self.description, &self.source)
            == (&other.name, &other.title, &other.description, &other.source)
            && (self.permission, &self.shadows, &self.warnings) == (other.permission, &other.shadows, &other.warnings)
            && self.meta == other.meta
            && json(self) == json(other)
    }
}

/// What happens when a client calls a tool.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    /// It runs.
    Allow,
    /// A person is asked first.
    Ask,
    /// It is hidden and refused.
    Deny,
}

/// A file, a configuration or a server that is not working.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct LoadProblem {
    /// As in [`ToolInfo::source`].
    pub source: String,
    /// The cause, with the line and a code frame where they are known.
    pub message: String,
}
