//! Setting a host up.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use toolhost_policy::{Project, ProjectError, UserDirs};

use crate::audit::Record;
use crate::{AfterHook, BeforeHook, Choice, ExternalTool, Host, LogLine, Prompt};

pub(crate) type LogSink = Box<dyn Fn(&LogLine) + Send + Sync>;
pub(crate) type CallObserver = Box<dyn Fn(&Record, Option<&str>) + Send + Sync>;
pub(crate) type Asker = Box<dyn Fn(Prompt) -> BoxFuture<'static, Option<Choice>> + Send + Sync>;

/// Made by [`Host::builder`].
#[derive(Default)]
pub struct HostBuilder {
    root: Option<PathBuf>,
    tool_folder: Option<PathBuf>,
    home: Option<PathBuf>,
    pub(crate) is_long_lived: bool,
    pub(crate) expected_tool: Option<String>,
    pub(crate) audits_to_stdout: bool,
    pub(crate) tools: Vec<ExternalTool>,
    pub(crate) before_hooks: Vec<BeforeHook>,
    pub(crate) after_hooks: Vec<AfterHook>,
    pub(crate) on_log: Option<LogSink>,
    pub(crate) on_call_end: Option<CallObserver>,
    pub(crate) on_ask: Option<Asker>,
}

/// Why there is no host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// Each sandbox would run the program's own `main`.
    #[error("call `toolhost::init()` first in `main`, before a runtime starts; inside `#[tokio::main]` is too late")]
    NotInitialized,
    /// A tool of the program's own that no client could use.
    #[error("the tool `{name}` cannot be added: {why}")]
    Tool { name: String, why: &'static str },
    /// The root or the tool folder cannot be used.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// The root is found from it.
    #[error("cannot read the working directory: {0}")]
    WorkingDirectory(std::io::Error),
}

impl HostBuilder {
    /// The project's folder. By default it is found from the working directory.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.root = Some(folder.into());
        self
    }

    /// One more tool folder, stronger than all others.
    pub fn tool_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.tool_folder = Some(folder.into());
        self
    }

    /// Stands in for the user's home folder, whatever the XDG variables say.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Reloads files as they are saved, and keeps a spare sandbox started. For a host that outlives a few calls.
    pub fn watch(mut self) -> Self {
        self.is_long_lived = true;
        self
    }

    /// Starts a sandbox for this tool while the project is still being read. For a host made for one call.
    pub fn expect_call(mut self, tool: &str) -> Self {
        self.expected_tool = Some(tool.into());
        self
    }

    /// Writes audit records to standard output instead of the project's log.
    pub fn audit_to_stdout(mut self) -> Self {
        self.audits_to_stdout = true;
        self
    }

    /// Adds a tool of the program's own. A file tool of the same name overrides it.
    pub fn tool(mut self, tool: impl Into<ExternalTool>) -> Self {
        self.tools.push(tool.into());
        self
    }

    /// Runs before every call, in the order added and ahead of hooks from files.
    pub fn before_hook(mut self, hook: BeforeHook) -> Self {
        self.before_hooks.push(hook);
        self
    }

    /// Runs after every call that ran, in the order added and ahead of hooks from files.
    pub fn after_hook(mut self, hook: AfterHook) -> Self {
        self.after_hooks.push(hook);
        self
    }

    /// Receives every log line, masked.
    pub fn on_log(mut self, sink: impl Fn(&LogLine) + Send + Sync + 'static) -> Self {
        self.on_log = Some(Box::new(sink));
        self
    }

    /// Receives each call's final audit record, with its caller's [`trace_parent`](crate::Caller::trace_parent).
    pub fn on_call_end(mut self, observer: impl Fn(&Record, Option<&str>) + Send + Sync + 'static) -> Self {
        self.on_call_end = Some(Box::new(observer));
        self
    }

    /// Answers the prompts that a call's own [`Caller`](crate::Caller) does not. `None` refuses.
    pub fn on_ask<F>(mut self, ask: impl Fn(Prompt) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Choice>> + Send + 'static,
    {
        self.on_ask = Some(Box::new(move |prompt| Box::pin(ask(prompt))));
        self
    }

    /// Finds the project and starts loading its tools. Must be called inside a tokio runtime.
    pub fn build(self) -> Result<Host, BuildError> {
        self.check_tools()?;
        let here = std::env::current_dir().map_err(BuildError::WorkingDirectory)?;
        let dirs = self.home.as_ref().map_or_else(UserDirs::from_env, |home| UserDirs::under(&here.join(home)));
        let (root, tools) = (self.root.as_deref(), self.tool_folder.as_deref());
        let project = Project::discover(root, tools, &here, dirs)?;
        Ok(Host::start(Arc::new(project), self))
    }

    fn check_tools(&self) -> Result<(), BuildError> {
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
