//! What a host starts from. `toolhost::HostBuilder` fills it in, and documents each part.

use std::collections::HashSet;
use std::path::PathBuf;

use toolhost_policy::{Project, UserDirs};

use crate::external::{AfterHook, BeforeHook, ExternalTool};
use crate::services::{CallObserver, LogSink, PromptHandler};

/// The settings of one [`Host`](crate::Host).
#[derive(Default)]
pub struct Options {
    pub root: Option<PathBuf>,
    pub tool_folder: Option<PathBuf>,
    /// Replaces the user's home folder, and overrides the XDG variables.
    pub home: Option<PathBuf>,
    /// Reloads files as they are saved, and keeps a spare sandbox started.
    pub is_long_lived: bool,
    /// The tool that is about to be called. Its sandbox starts while the project is still being read.
    pub expected_tool: Option<String>,
    pub audits_to_stdout: bool,
    pub is_served_to_opencode: bool,
    pub tools: Vec<ExternalTool>,
    pub before_hooks: Vec<BeforeHook>,
    pub after_hooks: Vec<AfterHook>,
    pub on_log: Option<LogSink>,
    pub on_call_end: Option<CallObserver>,
    pub on_ask: Option<PromptHandler>,
}

/// Why a host could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// Each sandbox would run the program's own `main`.
    #[error("call `toolhost::init()` first in `main`, before a runtime starts; inside `#[tokio::main]` is too late")]
    NotInitialized,
    /// A Rust tool has a name or an input schema that no client could use.
    #[error("the tool `{name}` cannot be added: {why}")]
    Tool { name: String, why: &'static str },
    /// The working directory, the root or the tool folder cannot be used.
    #[error("{0}")]
    Folder(String),
}

impl Options {
    /// Finds the project that these options describe.
    pub fn project(&self) -> Result<Project, BuildError> {
        let here = std::env::current_dir()
            .map_err(|cause| BuildError::Folder(format!("cannot read the working directory: {cause}")))?;
        let dirs = self.home.as_ref().map_or_else(UserDirs::from_env, |home| UserDirs::under(&here.join(home)));
        Project::discover(self.root.as_deref(), self.tool_folder.as_deref(), &here, dirs)
            .map(|project| Project { is_served_to_opencode: self.is_served_to_opencode, ..project })
            .map_err(|error| BuildError::Folder(error.to_string()))
    }

    pub(crate) fn check_tools(&self) -> Result<(), BuildError> {
        let mut names = HashSet::new();
        for ExternalTool { name, input_schema, .. } in &self.tools {
            let why =
                if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
                    "its name must be ASCII letters, digits, `_` and `-`"
                } else if !names.insert(name) {
                    "it is added twice"
                } else if input_schema["type"] != "object" {
                    "its arguments must be a struct with named fields; for none, write `struct Args {}`"
                } else {
                    continue;
                };
            return Err(BuildError::Tool { name: name.clone(), why });
        }
        Ok(())
    }
}
