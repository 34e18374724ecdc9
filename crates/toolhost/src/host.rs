//! The handle that an embedding program holds: the engine, and the servers mounted in it.

use std::sync::Arc;

use futures::Stream;
use serde::Serialize;
use tokio::net::TcpListener;
use toolhost_core::{Call, CallError, Catalog, Level, Output, Reply, ToolInfo};
use toolhost_mcp::{HttpError, HttpOptions, ServeOptions};
use toolhost_mount::Mounts;

use crate::manage::{Cases, History, Permissions, Project};
use crate::{HostBuilder, Model, Run};

/// A project's tools, ready to be listed, called, served and given to a model.
///
/// Clones share one host, and dropping the last one ends its sandboxes and servers.
#[derive(Clone)]
pub struct Host {
    pub(crate) engine: toolhost_core::Host,
    pub(crate) mounts: Mounts,
}

impl Host {
    /// A builder with the default settings.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// The tools, once files that are quick to load have loaded. The rest arrive through [`Host::changes`].
    pub async fn list(&self) -> Arc<Catalog> {
        self.mounts.start_all();
        self.engine.list().await
    }

    /// The tools, once every file has loaded or failed and every mounted server has answered or failed.
    pub async fn list_complete(&self) -> Arc<Catalog> {
        self.mounts.start_all();
        self.engine.list_complete().await
    }

    /// Warnings about files and rules that have no effect, probably by mistake, such as a tool that is not exported.
    pub async fn oversights(&self) -> Vec<crate::LoadProblem> {
        self.list_complete().await;
        self.engine.lints()
    }

    /// Finds one tool. A mounted server is started only if the tool could belong to it.
    pub async fn tool(&self, name: &str) -> Option<Arc<ToolInfo>> {
        self.mounts.start_for(name).await;
        self.engine.tool(name).await
    }

    /// Each new list from now on. A slow reader skips to the newest. Saves are seen after [`HostBuilder::watch`].
    ///
    /// ```no_run
    /// use futures::StreamExt;
    ///
    /// # async fn example(host: toolhost::Host) {
    /// let mut changes = host.changes();
    /// while let Some(catalog) = changes.next().await {
    ///     println!("{} tools, {} problems", catalog.tools.len(), catalog.errors.len());
    /// }
    /// # }
    /// ```
    pub fn changes(&self) -> impl Stream<Item = Arc<Catalog>> + Send + Unpin + use<> {
        self.engine.changes()
    }

    /// Calls a tool on the program's own behalf, so a tool with no rule runs without the first-call prompt. Dropping
    /// the future cancels the call.
    ///
    /// ```no_run
    /// use toolhost::CallError;
    ///
    /// # async fn example(host: toolhost::Host) {
    /// match host.call("word_count", serde_json::json!({ "text": "one two" })).await {
    ///     Ok(output) => println!("{}", output.to_text()),
    ///     Err(CallError::Refused(why)) => eprintln!("not allowed: {why}"),
    ///     Err(other) => eprintln!("{other}"),
    /// }
    /// # }
    /// ```
    pub async fn call(&self, name: &str, arguments: impl Serialize) -> Result<Output, CallError> {
        self.mounts.start_for(name).await;
        self.engine.call(name, arguments).await
    }

    /// Runs a call for a front end of your own. To stop it, cancel its token and keep awaiting, so that it is audited.
    pub async fn submit(&self, call: Call) -> Reply {
        self.mounts.start_for(&call.name).await;
        self.engine.submit(call).await
    }

    /// Lets a model use the tools until it has an answer. Await the result, after setting any of [`Run`]'s options.
    pub fn run(&self, model: &Model, prompt: impl Into<String>) -> Run {
        Run::new(self, model, prompt.into())
    }

    /// Serves one MCP client on standard input and output, until its input ends. Print nothing there meanwhile.
    ///
    /// ```no_run
    /// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
    /// toolhost::Host::builder().watch().build()?.serve_stdio(Default::default()).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn serve_stdio(&self, options: ServeOptions) -> std::io::Result<()> {
        toolhost_mcp::serve_stdio(self.engine.clone(), self.mounts.clone(), options).await
    }

    /// Serves Streamable HTTP at `/mcp`, until `options.shutdown` and then until running calls are answered.
    pub async fn serve_http(
        &self,
        listener: TcpListener,
        options: ServeOptions,
        http: HttpOptions,
    ) -> Result<(), HttpError> {
        toolhost_mcp::serve_http(self.engine.clone(), self.mounts.clone(), listener, options, http).await
    }

    /// Adds a line to the host's log, with secrets masked. `origin` says who it is from.
    pub fn log(&self, level: Level, origin: &str, message: &str) {
        self.engine.log(level, origin, message);
    }

    /// The configured deadline of a call.
    pub fn call_timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.engine.policy().config().limits.timeout_ms)
    }

    /// The project's folders, and what is stored about it.
    pub fn project(&self) -> Project {
        Project(self.engine.project().clone())
    }

    /// What each tool may do, and changing that.
    pub fn permissions(&self) -> Permissions<'_> {
        Permissions(self)
    }

    /// Recording calls, and replaying them as tests.
    pub fn cases(&self) -> Cases<'_> {
        Cases(self)
    }

    /// Showing and undoing what calls changed.
    pub fn history(&self) -> History<'_> {
        History(self)
    }

    /// Ends the host, for every clone. Unlike dropping it, this gives mounted servers a moment to end by themselves.
    pub async fn close(&self) {
        self.mounts.shut_down().await;
        self.engine.shut_down();
    }
}
