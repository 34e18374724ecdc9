//! The front end that a call came from, as the pipeline sees it.

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolhost_policy::Need;
use toolhost_protocol::Level;

use crate::audit::Effect;

/// A terminal, an MCP request or an embedding program. Everything passed to it is already masked.
pub trait Caller: Send + Sync {
    /// Who is calling.
    fn session(&self) -> &Session;

    /// Puts a question to a person, never to the model. `None` means that nobody answered.
    fn ask<'a>(&'a self, _prompt: &'a Prompt) -> BoxFuture<'a, Option<Choice>> {
        Box::pin(std::future::ready(None))
    }

    /// The W3C `traceparent` that came with the call.
    fn trace_parent(&self) -> Option<String> {
        None
    }

    /// The tool reported progress.
    fn progress(&self, _progress: Progress) {}

    /// The tool logged a line. The host's own log gets it too.
    fn log(&self, _line: &LogLine) {}

    /// Reports an audited effect, allowed or denied. It takes a closure, so that a caller which ignores effects does
    /// not pay for masking them.
    fn effect(&self, _effect: &dyn Fn() -> Effect) {}

    /// Relays `ctx.elicit`, `ctx.sample` or `ctx.roots`. The parameters and the answer have MCP's shape; `params` may
    /// add a `key`.
    fn request(&self, method: ClientMethod, _params: Value) -> BoxFuture<'_, Result<Value, String>> {
        Box::pin(std::future::ready(Err(format!(
            "this caller cannot answer ctx.{}(); call the tool from an MCP client that can",
            method.name()
        ))))
    }
}

/// A bare session is a caller that cannot show prompts.
impl Caller for Session {
    fn session(&self) -> &Session {
        self
    }
}

/// What tools see as `ctx.session`.
#[derive(Clone, Debug)]
pub struct Session {
    id: String,
    /// Serialised once, since every call sends it.
    json: String,
}

impl Session {
    /// A new session for the named client.
    pub fn new(client: &str) -> Self {
        let id = format!("{:016x}", rand::random::<u64>());
        let json = serde_json::json!({ "id": id, "agent": client, "client": client }).to_string();
        Self { id, json }
    }

    /// The session's id, as it appears in the audit log.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn json(&self) -> &str {
        &self.json
    }
}

/// A question for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The tool or hook that it is about.
    pub tool: String,
    /// The whole question, over several lines, with control characters escaped.
    pub text: String,
    /// What a yes would grant, besides the call itself.
    pub needs: Vec<Need>,
    /// The answers that make sense, in the order to offer them.
    pub choices: &'static [Choice],
}

/// A person's answer.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    /// For this call alone.
    Once,
    /// Always, for this tool.
    Always,
    /// Always, for every tool of this project.
    Folder,
    /// The tool goes on without what it asked for, now and in later calls.
    Without,
    /// No, for this once. The call is stopped.
    Deny,
    /// No, for good: the call is stopped, and nobody is asked again. To a tool's first prompt, this hides the tool.
    Never,
}

impl Choice {
    /// Every answer.
    pub const ALL: &[Self] = &[Self::Once, Self::Always, Self::Folder, Self::Without, Self::Deny, Self::Never];
    /// For a question that is asked every time.
    pub const YES_OR_NO: &[Self] = &[Self::Once, Self::Deny];

    /// The word that a person types to give this answer.
    pub fn name(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Always => "always",
            Self::Folder => "folder",
            Self::Without => "without",
            Self::Deny => "deny",
            Self::Never => "never",
        }
    }

    /// What it means, for a menu.
    pub fn label(self) -> &'static str {
        match self {
            Self::Once => "Allow once",
            Self::Always => "Always allow for this tool",
            Self::Folder => "Always allow for every tool in this project",
            Self::Without => "Go on without it, now and in later calls",
            Self::Deny => "No, this once: stop the call",
            Self::Never => "No, for good: stop it every time, until `toolhost revoke`",
        }
    }
}

/// From `ctx.progress` or opencode's `context.metadata`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Progress {
    /// How much is done.
    pub progress: Option<f64>,
    /// Out of how much.
    pub total: Option<f64>,
    /// What is happening.
    pub message: Option<String>,
}

/// From `ctx.log`, `console`, or the host itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogLine {
    /// How much it matters.
    pub level: Level,
    /// A tool, a file or `toolhost`.
    pub origin: String,
    /// It may have several lines.
    pub message: String,
    /// A JSON object.
    pub fields: Option<String>,
}

/// What a tool can ask of an MCP client.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ClientMethod {
    /// A form for the person to fill in.
    Elicit,
    /// An answer from the client's model.
    Sample,
    /// The folders that the client works in.
    Roots,
}

impl ClientMethod {
    /// Its name on `ctx`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Elicit => "elicit",
            Self::Sample => "sample",
            Self::Roots => "roots",
        }
    }
}
