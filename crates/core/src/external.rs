//! Tools and hooks that do not come from files: an embedding program's, and those of mounted servers.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::call::{CallError, Output};
use crate::context::Context;

/// Runs one tool, after its input has been checked against its schema. Dropping the future cancels it.
pub trait Runner: Send + Sync {
    /// Fails with [`CallError::Invalid`] for input that passed the schema but that the tool cannot use, and otherwise
    /// with [`CallError::Failed`].
    fn run<'a>(&'a self, input: &'a RawValue, context: Context) -> BoxFuture<'a, Result<Output, CallError>>;
}

impl Context {
    /// Adds a notice to the call's reply, as the host does for a denial.
    pub fn notice(&self, notice: String) {
        self.0.call_state.notice(notice);
    }

    /// Reports that a mounted tool did not run because its definition has changed. The call is then checked against the
    /// new definition.
    #[doc(hidden)]
    pub fn report_outdated_definition(&self) {
        self.0.call_state.has_outdated_definition.store(true, Ordering::Relaxed);
    }
}

/// A tool that joins the same pipeline as those from files.
#[derive(Clone)]
pub struct ExternalTool {
    pub name: String,
    pub title: Option<String>,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub annotations: Option<Value>,
    /// MCP's `_meta`.
    pub meta: Option<Value>,
    pub runner: Arc<dyn Runner>,
}

/// What a mounted server lists.
pub struct ServerTools {
    pub tools: Vec<ExternalTool>,
    /// Why each of its other tools cannot be used.
    pub left_out: Vec<String>,
}

/// What a before hook decides.
#[derive(Clone, Debug, PartialEq)]
pub enum Before {
    Continue,
    /// Go on with these arguments, which are validated and checked again.
    Replace(Value),
    /// Refuse the call, for this reason.
    Refuse(String),
}

/// A hook written in Rust that runs before each call. It receives the tool's name and arguments.
pub type BeforeHook = Arc<dyn Fn(String, Value) -> BoxFuture<'static, Before> + Send + Sync>;

/// A hook written in Rust that runs after each call. It receives the tool's name, its arguments, and its result or
/// error message, and returns a replacement or `None`.
pub type AfterHook =
    Arc<dyn Fn(String, Value, Result<Value, String>) -> BoxFuture<'static, Option<Value>> + Send + Sync>;
