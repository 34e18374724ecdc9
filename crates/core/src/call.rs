//! A request to run a tool, and its reply, output and errors.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use toolhost_undo::Changes;

use crate::audit::Status;
use crate::caller::Caller;
use crate::catalog::ToolInfo;

/// A request to run one tool.
pub struct Call {
    /// The tool.
    pub name: String,
    /// A JSON object.
    pub arguments: Box<RawValue>,
    /// The front end that shows the call's prompts, progress and logs.
    pub caller: Arc<dyn Caller>,
    /// Fires the tool's signal and ends its child programs.
    pub cancel: CancellationToken,
    /// A person or the embedding program chose this call, so a tool with no rule needs no first prompt. Otherwise a
    /// model did, and a long result is truncated for it.
    pub is_direct: bool,
}

impl Call {
    /// A call that a model chose.
    pub fn new(name: impl Into<String>, arguments: Box<RawValue>, caller: Arc<dyn Caller>) -> Self {
        Self { name: name.into(), arguments, caller, cancel: CancellationToken::new(), is_direct: false }
    }
}

/// The outcome of a call. It is already masked and recorded in the audit log.
#[derive(Debug)]
pub struct Reply {
    /// The `id` of its audit record.
    pub id: String,
    /// `None` when no tool has that name.
    pub tool: Option<Arc<ToolInfo>>,
    /// What the tool returned, or why it did not.
    pub result: Result<Output, CallError>,
    /// Messages from the host, such as a denial that the tool caught. Show these to the caller beside the result.
    pub notices: Vec<String>,
    /// The files that the call changed, if any. `toolhost undo` can restore them, unless they were rolled back.
    pub changes: Option<Changes>,
    /// How long the call took, excluding time spent waiting for answers.
    pub duration: std::time::Duration,
}

/// What a tool returned.
#[derive(Clone, Debug)]
pub struct Output {
    /// A string or any other JSON.
    pub value: Box<RawValue>,
    /// The text to show where it is not simply `value`: a truncated result, or a mounted tool's own wording.
    pub text: Option<String>,
    /// Whether `text` leaves part of `value` out.
    pub is_truncated: bool,
    /// The MCP content blocks that follow the text: images, audio, resources, and any text between them.
    pub attachments: Vec<Value>,
    /// opencode's `title`.
    pub title: Option<String>,
    /// opencode's `metadata`.
    pub metadata: Option<Value>,
}

impl Output {
    /// A result that is only a value.
    pub fn new(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(Self::from)
    }

    /// Whether `value` is a JSON string.
    pub fn is_string(&self) -> bool {
        self.value.get().starts_with('"')
    }

    /// The result as text: `text` if it is set, else a string value unquoted, or any other value as JSON.
    pub fn to_text(&self) -> Cow<'_, str> {
        match &self.text {
            Some(text) => text.into(),
            None if self.is_string() => self.parse::<String>().map_or(self.value.get().into(), Cow::Owned),
            None => self.value.get().into(),
        }
    }

    /// `value` as a Rust type.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.value.get())
    }
}

impl From<Box<RawValue>> for Output {
    fn from(value: Box<RawValue>) -> Self {
        Self { value, text: None, is_truncated: false, attachments: Vec::new(), title: None, metadata: None }
    }
}

/// Why a call has no result. Each holds the whole message.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No tool has that name.
    #[error("{0}")]
    UnknownTool(String),
    /// The arguments do not fit the schema or a limit. The tool did not run.
    #[error("{0}")]
    Invalid(String),
    /// A rule, a person or a hook said no, or the tool failed after something was denied to it.
    #[error("{0}")]
    Refused(String),
    /// It ran past its deadline.
    #[error("{0}")]
    TimedOut(String),
    /// The caller gave up.
    #[error("{0}")]
    Cancelled(String),
    /// The tool threw or returned an error, or its sandbox died.
    #[error("{0}")]
    Failed(String),
}

impl CallError {
    pub(crate) fn message_mut(&mut self) -> &mut String {
        let (Self::UnknownTool(message)
        | Self::Invalid(message)
        | Self::Refused(message)
        | Self::TimedOut(message)
        | Self::Cancelled(message)
        | Self::Failed(message)) = self;
        message
    }

    pub(crate) fn cancelled() -> Self {
        Self::Cancelled("the call was cancelled".into())
    }

    pub(crate) fn timed_out(limit_ms: u64) -> Self {
        Self::TimedOut(format!("the call ran past its time limit of {limit_ms} ms (`limits.timeoutMs`)"))
    }

    /// How the audit log records it.
    pub fn status(&self) -> Status {
        match self {
            Self::UnknownTool(_) | Self::Invalid(_) => Status::Invalid,
            Self::Refused(_) => Status::Refused,
            Self::TimedOut(_) => Status::TimedOut,
            Self::Cancelled(_) => Status::Cancelled,
            Self::Failed(_) => Status::Failed,
        }
    }
}
