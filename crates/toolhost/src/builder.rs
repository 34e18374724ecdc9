//! [`HostBuilder`], which configures and starts a host.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolhost_core::audit::Record;
use toolhost_core::{Before, BuildError, Choice, Context, LogLine, Options, Prompt};
use toolhost_mount::Mounts;

use crate::manage::Project;
use crate::{Host, native};

/// Made by [`Host::builder`].
#[derive(Default)]
#[must_use]
pub struct HostBuilder(Options);

impl HostBuilder {
    /// The project's folder. By default it is found from the working directory, as the command line finds it.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.root = Some(folder.into());
        self
    }

    /// Adds a tool folder, whose tools override those of all other folders.
    pub fn tool_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.tool_folder = Some(folder.into());
        self
    }

    /// Keeps grants, trust, caches and tools for every project beneath `folder`, apart from the user's own.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.home = Some(folder.into());
        self
    }

    /// For a host that outlives a few calls: reloads files as they are saved, keeps a spare sandbox started, and starts
    /// mounted servers at once instead of on first use.
    pub fn watch(mut self) -> Self {
        self.0.is_long_lived = true;
        self
    }

    /// For a host made for one call: starts this tool's sandbox while the project is still being read.
    pub fn expect_call(mut self, tool: &str) -> Self {
        self.0.expected_tool = Some(tool.into());
        self
    }

    /// Leaves out the servers in opencode's files, for a host that is served to opencode, which starts them itself.
    pub fn without_opencode_servers(mut self) -> Self {
        self.0.is_served_to_opencode = true;
        self
    }

    /// Writes audit records to standard output instead of the project's log.
    pub fn audit_to_stdout(mut self) -> Self {
        self.0.audits_to_stdout = true;
        self
    }

    /// Adds a tool written in Rust. A file tool of the same name overrides it.
    ///
    /// The argument struct gives the input schema, and its doc comments describe the tool and each field. A result that
    /// is a struct gives an output schema. An error fails the call with its message and causes; return a
    /// [`CallError`](crate::CallError) to choose the kind.
    ///
    /// ```
    /// use toolhost::{Context, ContextError, Host};
    ///
    /// /// Reads one note. Use it when the user names a note.
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct ReadNote {
    ///     /// The note's path in the vault, such as `inbox/today.md`.
    ///     path: String,
    /// }
    ///
    /// async fn read_note(args: ReadNote, ctx: Context) -> Result<String, ContextError> {
    ///     ctx.vault().read_file(&args.path).await
    /// }
    ///
    /// let builder = Host::builder().tool("read_note", read_note);
    /// ```
    pub fn tool<A, R, E, F>(mut self, name: &str, run: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        E: Into<Box<dyn Error + Send + Sync>>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        self.0.tools.push(native::tool(name, run));
        self
    }

    /// Runs before every call, with the tool's name and arguments. Hooks run in the order added, ahead of hooks from
    /// files, and each sees the arguments that the one before it left. One that panics refuses the call.
    ///
    /// ```
    /// use toolhost::{Before, Host};
    ///
    /// let builder = Host::builder().before_tool(|name, args| async move {
    ///     if name == "deploy" && args["target"] == "production" {
    ///         return Before::Refuse("production is frozen".into());
    ///     }
    ///     Before::Continue
    /// });
    /// ```
    pub fn before_tool<F>(mut self, hook: impl Fn(String, Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Before> + Send + 'static,
    {
        self.0.before_hooks.push(Arc::new(move |name, arguments| Box::pin(hook(name, arguments))));
        self
    }

    /// Runs after every call that ran, with the tool's name, its arguments, and its result or error message. Returning
    /// `Some` replaces the result or the message, but never changes whether the call succeeded. The order is as for
    /// [`HostBuilder::before_tool`]. A hook that panics withholds the result.
    ///
    /// ```
    /// let builder = toolhost::Host::builder().after_tool(|_name, _args, result| async move {
    ///     let said = result.unwrap_or_else(Into::into);
    ///     Some(said.as_str()?.replace("hunter2", "***").into())
    /// });
    /// ```
    pub fn after_tool<F>(
        mut self,
        hook: impl Fn(String, Value, Result<Value, String>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Value>> + Send + 'static,
    {
        self.0.after_hooks.push(Arc::new(move |name, arguments, result| Box::pin(hook(name, arguments, result))));
        self
    }

    /// Answers the permission prompts that a call's own front end does not. With `None`, or without this, the call is
    /// refused and its request waits for `toolhost approve`.
    ///
    /// ```
    /// use toolhost::{Choice, Host};
    ///
    /// // Tools may be called, but get no file, host, program or secret this way.
    /// let builder = Host::builder().on_ask(|prompt| async move { prompt.needs.is_empty().then_some(Choice::Once) });
    /// ```
    pub fn on_ask<F>(mut self, ask: impl Fn(Prompt) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Choice>> + Send + 'static,
    {
        self.0.on_ask = Some(Box::new(move |prompt| Box::pin(ask(prompt))));
        self
    }

    /// Receives every log line of tools and of the host, masked.
    pub fn on_log(mut self, sink: impl Fn(&LogLine) + Send + Sync + 'static) -> Self {
        self.0.on_log = Some(Box::new(sink));
        self
    }

    /// Receives each call's final audit record, with its caller's [`trace_parent`](crate::frontend::Caller::trace_parent).
    pub fn on_call_end(mut self, observer: impl Fn(&Record, Option<&str>) + Send + Sync + 'static) -> Self {
        self.0.on_call_end = Some(Box::new(observer));
        self
    }

    /// Finds the project and runs nothing of it, so it needs no runtime and no [`init`](crate::init).
    pub fn project(&self) -> Result<Project, BuildError> {
        Ok(Project(Arc::new(self.0.project()?)))
    }

    /// Finds the project and starts loading its tools. Call it inside a tokio runtime, after [`init`](crate::init).
    pub fn build(self) -> Result<Host, BuildError> {
        if !crate::is_initialized() {
            return Err(BuildError::NotInitialized);
        }
        let is_watching = self.0.is_long_lived;
        let engine = toolhost_core::Host::start(self.0)?;
        let mounts = if is_watching { Mounts::start(&engine) } else { Mounts::on_demand(&engine) };
        Ok(Host { engine, mounts })
    }
}
