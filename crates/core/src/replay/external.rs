//! Replaying a mounted tool without its server.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::value::RawValue;

use super::case::Case;
use super::effect::Kind;
use crate::call::{CallError, Output};
use crate::context::Context;
use crate::external::{ExternalTool, Runner, ServerTools};
use crate::registry::Registry;

/// Lets a mounted tool's case resolve without its server being started.
pub fn list_recorded_tool(registry: &Registry, case: &Case) {
    let Some(effect) = case.effects.iter().find(|effect| effect.kind == Kind::Tool) else { return };
    let Some(server) = effect.request["source"].as_str().and_then(|source| source.strip_prefix("server:")) else {
        return;
    };
    if !registry.state().tools.contains_key(&case.tool) {
        let tool = ExternalTool {
            name: case.tool.clone(),
            title: None,
            description: "A recorded tool".into(),
            input_schema: effect.request["inputSchema"].clone(),
            output_schema: None,
            annotations: None,
            meta: None,
            runner: Arc::new(NotStarted),
        };
        registry.set_server(server, Some(Some(Ok(ServerTools { tools: vec![tool], left_out: Vec::new() }))));
    }
}

struct NotStarted;

impl Runner for NotStarted {
    fn run<'a>(&'a self, _: &'a RawValue, _: Context) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(std::future::ready(Err(CallError::Failed(
            "its server was not started; it can only be replayed".into(),
        ))))
    }
}
