//! One effect of a recorded call, and the rule for matching a replayed request to it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolhost_protocol::Fault;

/// A recorded request. It has a response or an error, unless the call ended first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Effect {
    pub kind: Kind,
    pub request: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub response: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Fetch,
    Vault,
    /// An operation of `node:fs` or the Bun layer on a file that the call changes.
    File,
    Program,
    Secret,
    Variable,
    Client,
    /// A mounted or Rust tool, as a whole.
    Tool,
    /// A command hook.
    Hook,
    /// A file or socket that was denied. An allowed socket, or read outside the project, cannot be replayed.
    Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Failure {
    Denied(String),
    NotFound(String),
    Failed(String),
    System { code: String, message: String },
}

impl Effect {
    /// The first version of a case's format that can hold this effect.
    pub fn oldest_format(&self) -> u32 {
        match (self.kind, &self.error) {
            (Kind::File, _) | (_, Some(Failure::System { .. })) => 2,
            _ => 1,
        }
    }
}

impl Kind {
    /// Whether repeating the request gives the same answer, so that it is recorded only once.
    pub fn is_lookup(self) -> bool {
        matches!(self, Self::Secret | Self::Variable | Self::Access)
    }

    /// The fields of a request that decide its answer.
    pub fn identity(self) -> &'static [&'static str] {
        match self {
            Self::Fetch => &["method", "url"],
            Self::Vault => &["operation", "path", "pattern"],
            Self::File => &["operation", "path", "to"],
            Self::Program => &["program", "args"],
            Self::Secret | Self::Variable | Self::Tool | Self::Hook => &["name"],
            Self::Client => &["method"],
            Self::Access => &["need"],
        }
    }

    pub fn is_same_request(self, a: &Value, b: &Value) -> bool {
        self.identity().iter().all(|field| a[field] == b[field])
    }

    pub fn describe_missing(self, request: &Value) -> String {
        let fields = self.identity().iter().map(|field| &request[field]);
        let words = fields.flat_map(|field| field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice));
        let what = words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
        let kind = match self {
            Self::Access => {
                return format!(
                    "cannot replay: {what}; it is new, or it is a socket, SQLite or a read that needs a grant"
                );
            }
            Self::Fetch => "fetch",
            Self::Vault => "vault",
            Self::File => "file",
            Self::Program => "run",
            Self::Secret => "secret",
            Self::Variable => "variable",
            Self::Client => "client request",
            Self::Tool => "call",
            Self::Hook => "hook",
        };
        format!("not in the recording: {kind} {what}")
    }
}

impl From<&Fault> for Failure {
    fn from(fault: &Fault) -> Self {
        match fault.clone() {
            Fault::Denied(message) => Self::Denied(message),
            Fault::NotFound(message) => Self::NotFound(message),
            Fault::Failed(message) => Self::Failed(message),
            Fault::System { code, message } => Self::System { code, message },
        }
    }
}

impl Failure {
    pub fn message_mut(&mut self) -> &mut String {
        let (Self::Denied(message) | Self::NotFound(message) | Self::Failed(message) | Self::System { message, .. }) =
            self;
        message
    }
}
