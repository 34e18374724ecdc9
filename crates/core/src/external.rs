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
    /// [`CallError::Invalid`] for input that the schema let through but the tool cannot use; else `Failed`.
    fn run<'a>(&'a self, input: &'a RawValue, context: Context) -> BoxFuture<'a, Result<Output, CallError>>;
}

impl Context {
    /// Says something beside the call's result, as the host does for a denial.
    pub fn notice(&self, notice: String) {
        self.0.ledger.notice(notice);
    }

    /// For a mounted tool that did not run because its definition has changed. The call is then checked against the new one.
    #[doc(hidden)]
    pub fn report_outdated_definition(&self) {
        self.0.ledger.has_outdated_definition.store(true, Ordering::Relaxed);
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

/// Given the tool's name and arguments.
pub type BeforeHook = Arc<dyn Fn(String, Value) -> BoxFuture<'static, Before> + Send + Sync>;

/// Given the tool's name, its arguments, and its result or error message. Returns a replacement for that, or `None`.
pub type AfterHook =
    Arc<dyn Fn(String, Value, Result<Value, String>) -> BoxFuture<'static, Option<Value>> + Send + Sync>;
