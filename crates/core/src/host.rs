//! The engine's handle, which the `toolhost` crate wraps and the MCP crate holds, and the state behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use futures::{Stream, StreamExt};
use serde::Serialize;
use toolhost_policy::{CallRule, Grants, Need, Policy, Project, Source, Store, StoreError, Target, Template};
use toolhost_protocol::Level;

use crate::audit::AuditLog;
use crate::fetch::Fetcher;
use crate::mask::Masker;
use crate::options::{Asker, CallObserver, LogSink};
use crate::packages::Packages;
use crate::permission::FirstPrompts;
use crate::registry::{Patience, Registry};
use crate::replay::{self, Case, CaseError, Replayed};
use crate::sandbox::Pool;
use crate::secrets::Secrets;
use crate::{
    AfterHook, BeforeHook, BuildError, Call, CallError, Catalog, LogLine, Options, Output, Reply, ServerTools, Session,
    pipeline,
};

/// A project's tools, ready to be listed and called. Clones share one host.
#[derive(Clone)]
pub struct Host {
    inner: Arc<Inner>,
    /// Background tasks hold `inner`, so this is what notices that the last handle is gone.
    _stop: Arc<StopOnDrop>,
}

struct StopOnDrop(Arc<Inner>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub(crate) struct Inner {
    pub project: Arc<Project>,
    pub is_long_lived: bool,
    pub registry: Registry,
    pub pool: Pool,
    pub packages: Packages,
    pub first_prompts: FirstPrompts,
    pub audit: AuditLog,
    pub secrets: Secrets,
    pub masker: Arc<Masker>,
    pub fetcher: Fetcher,
    pub before_hooks: Vec<BeforeHook>,
    pub after_hooks: Vec<AfterHook>,
    pub on_ask: Option<Asker>,
    on_log: Option<LogSink>,
    pub on_call_end: Option<CallObserver>,
    /// For the embedding program's own calls, loads, and effects outside any call.
    pub session: Arc<Session>,
    pub calls_made: AtomicU64,
    pub calls_running: AtomicUsize,
}

/// A name that is no tool, file or hook of this project.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTool(String);

impl Host {
    /// Finds the project and starts loading its tools. Must be called inside a tokio runtime.
    pub fn start(options: Options) -> Result<Self, BuildError> {
        options.check_tools()?;
        let project = Arc::new(options.project()?);
        let inner = Arc::new(Inner {
            is_long_lived: options.is_long_lived,
            registry: Registry::new(&project, options.tools),
            pool: Pool::default(),
            packages: Packages::default(),
            first_prompts: FirstPrompts::default(),
            audit: if options.audits_to_stdout { AuditLog::stdout() } else { AuditLog::file(project.audit_log()) },
            secrets: Secrets::new(&project.dirs),
            masker: Arc::default(),
            fetcher: Fetcher::default(),
            before_hooks: options.before_hooks,
            after_hooks: options.after_hooks,
            on_ask: options.on_ask,
            on_log: options.on_log,
            on_call_end: options.on_call_end,
            session: Arc::new(Session::new("toolhost")),
            calls_made: AtomicU64::new(0),
            calls_running: AtomicUsize::new(0),
            project,
        });
        Registry::start(&inner, options.expected_tool.as_deref());
        Ok(Self { _stop: Arc::new(StopOnDrop(inner.clone())), inner })
    }

    /// The root and its folders.
    pub fn project(&self) -> &Arc<Project> {
        &self.inner.project
    }

    /// The configuration and grants in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.inner.registry.state().policy.clone()
    }

    /// Catches up with a change that was just stored, which the next call must not outrun.
    pub fn reload_policy(&self) -> Arc<Policy> {
        Registry::current_policy(&self.inner)
    }

    /// The tools, once files that are quick to load have loaded. Slow ones arrive through [`Host::changes`].
    pub async fn list(&self) -> Arc<Catalog> {
        Registry::settled(&self.inner, Patience::Brief).await.catalog.clone()
    }

    /// The tools, once every file has loaded or failed, packages have been installed and servers have answered.
    pub async fn list_complete(&self) -> Arc<Catalog> {
        Registry::settled(&self.inner, Patience::Full).await.catalog.clone()
    }

    /// One tool, without waiting for files that cannot affect it.
    pub async fn tool(&self, name: &str) -> Option<Arc<crate::ToolInfo>> {
        Registry::find(&self.inner, name).await.catalog.tool(name).cloned()
    }

    /// Each new catalog from now on. A slow reader skips to the newest.
    pub fn changes(&self) -> impl Stream<Item = Arc<Catalog>> + Send + Unpin + use<> {
        let mut seen = self.inner.registry.state().catalog.revision;
        self.inner.registry.states().filter_map(move |state| {
            let is_new = std::mem::replace(&mut seen, state.catalog.revision) != state.catalog.revision;
            std::future::ready(is_new.then(|| state.catalog.clone()))
        })
    }

    /// The policy each time that it may have changed.
    pub fn policy_changes(&self) -> impl Stream<Item = Arc<Policy>> + Send + Unpin + use<> {
        self.inner.registry.states().map(|state| state.policy.clone())
    }

    /// Calls a tool as the embedding program's own choice. Dropping the future cancels the call.
    pub async fn call(&self, name: &str, arguments: impl Serialize) -> Result<Output, CallError> {
        let arguments =
            serde_json::value::to_raw_value(&arguments).map_err(|error| CallError::Invalid(error.to_string()))?;
        let call = Call { is_direct: true, ..Call::new(name, arguments, self.inner.session.clone()) };
        let _cancel_if_dropped = call.cancel.clone().drop_guard();
        let host = self.clone();
        let reply = tokio::spawn(async move { host.submit(call).await }).await;
        let Reply { mut result, notices, .. } = reply.map_err(|error| CallError::Failed(error.to_string()))?;
        for notice in notices {
            match &mut result {
                Ok(_) => self.log(Level::Warn, name, &notice),
                Err(error) => *error.message_mut() += &format!("\n{notice}"),
            }
        }
        result
    }

    /// Runs a call through the whole pipeline. To stop it, cancel its token and keep awaiting, so that it is audited.
    pub async fn submit(&self, call: Call) -> Reply {
        pipeline::run(&self.inner, call, None).await
    }

    /// Like [`Host::submit`], in sandboxes of its own, and gives a case that can replay the call.
    pub async fn record(&self, call: Call) -> (Reply, Result<Case, CaseError>) {
        replay::record(&self.inner, call).await
    }

    /// Runs a case's tool as it is now against the recorded answers, with no grant, no effect and no audit record.
    pub async fn replay(&self, case: &Case) -> Result<Replayed, CaseError> {
        replay::replay(&self.inner, case).await
    }

    /// Says what a mounted server offers: its tools, why it has none, or `None` while it is starting.
    pub fn mount(&self, server: &str, tools: Option<Result<ServerTools, String>>) {
        Registry::set_server(&self.inner, server, Some(tools));
    }

    /// Removes a mounted server's tools.
    pub fn unmount(&self, server: &str) {
        Registry::set_server(&self.inner, server, None);
    }

    /// Fills in a configured string. The secrets in it are masked from now on.
    pub async fn render(&self, template: &Template) -> Result<String, String> {
        self.inner.render(template).await
    }

    /// Hides the secrets that this host has handed out.
    pub fn masker(&self) -> &Arc<Masker> {
        &self.inner.masker
    }

    /// Adds a line to the host's log, masked.
    pub fn log(&self, level: Level, origin: &str, message: &str) {
        self.inner.log(level, origin, message, "");
    }

    /// What `toolhost allow NAME` means: `*`, a tool, or all of a file or server, by the file's stem or the server's name.
    pub async fn target(&self, name: &str) -> Result<Target, UnknownTool> {
        if name == "*" {
            return Ok(Target::Folder);
        }
        let state = Registry::find(&self.inner, name).await;
        if let Some(tool) = state.tools.get(name) {
            return Ok(Target::Tool { source: tool.source.clone(), name: name.into() });
        }
        // From the folders, since a hook that waits for trust or was denied is not loaded.
        let file = self.project().folders().into_iter().find_map(|folder| {
            let is_named =
                |path: &std::path::PathBuf| path.file_stem().is_some_and(|stem| stem == name) || path.ends_with(name);
            Some(Source::File { path: folder.files().ok()?.into_iter().find(is_named)?, scope: folder.scope })
        });
        let server = || state.policy.config().servers.contains_key(name).then(|| Source::Server(name.into()));
        let source = file.or_else(server).ok_or_else(|| UnknownTool(state.unknown_tool(name)))?;
        Ok(Target::Tool { source, name: Target::WHOLE_SOURCE.into() })
    }

    /// Lets `target` be called with `needs`. A mounted tool is allowed as it is defined now.
    pub fn allow(&self, target: &Target, needs: &[Need]) -> Result<(), StoreError> {
        let store = Store::new(self.project());
        store.allow(target, needs)?;
        let Target::Tool { source, name } = target else { return Ok(()) };
        for (own_name, tool) in &self.inner.registry.state().tools {
            if let Some(hash) = tool.definition()
                && tool.source == *source
                && (own_name == name || name == Target::WHOLE_SOURCE)
            {
                store.pin_definition(source, own_name, hash)?;
            }
        }
        Ok(())
    }

    /// Files and rules that look meant to do something, and do nothing.
    pub fn oversights(&self) -> Vec<crate::LoadProblem> {
        self.inner.registry.state().oversights()
    }

    /// Every file, native tool and server, with the names of its tools.
    pub fn sources(&self) -> Vec<(Source, Vec<String>)> {
        self.inner.registry.state().sources()
    }

    /// The rule about calls of `source`'s `tool`. Unlike the policy's, it knows when a mounted tool's definition changed.
    pub fn call_rule(&self, source: &Source, tool: &str) -> CallRule {
        let state = self.inner.registry.state();
        let loaded = state.tools.get(tool).filter(|loaded| loaded.source == *source);
        loaded.map_or_else(|| state.policy.call_rule(source, tool), |loaded| loaded.rule.clone())
    }

    /// What a tool declares, or its code suggests, that it will need and has not been granted.
    pub fn ungranted_needs(&self, tool: &str) -> Vec<Need> {
        let state = self.inner.registry.state();
        state.tools.get(tool).map(|tool| tool.unit.anticipated(&Grants::default())).unwrap_or_default()
    }

    /// Stops watching and ends every sandbox, as dropping the last handle does.
    pub fn shut_down(&self) {
        self.inner.stop();
    }
}

impl Inner {
    /// Masks a line, logs it, and returns it for the caller's own log.
    pub fn log(&self, level: Level, origin: &str, message: &str, fields: &str) -> LogLine {
        let fields = (!fields.is_empty()).then(|| self.masker.json(fields).into_owned());
        let line = LogLine { level, origin: origin.into(), message: self.masker.text(message).into_owned(), fields };
        if let Some(sink) = &self.on_log {
            sink(&line);
        }
        line
    }

    /// A stored secret, masked from now on.
    pub async fn secret(self: &Arc<Self>, key: &str) -> Result<String, String> {
        let (host, name) = (self.clone(), key.to_owned());
        let found =
            tokio::task::spawn_blocking(move || host.secrets.get(&name)).await.map_err(|error| error.to_string())?;
        let value = found.map_err(|error| error.to_string())?.ok_or_else(|| {
            format!(
                "the secret `{key}` is not set; set it with `toolhost secrets set {}`",
                toolhost_policy::shell_quote(key)
            )
        })?;
        self.masker.add(&value);
        Ok(value)
    }

    /// A variable of the host's, masked from now on if it looks secret.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok()?;
        self.masker.add_variable(name, &value);
        Some(value)
    }

    pub async fn render(self: &Arc<Self>, template: &Template) -> Result<String, String> {
        let mut secrets = std::collections::HashMap::new();
        for key in template.secrets().map(str::to_owned).collect::<Vec<_>>() {
            let value = self.secret(&key).await?;
            secrets.insert(key, value);
        }
        let rendered = template.render(&mut |variable| match variable {
            toolhost_policy::Variable::Env(name) => Ok(self.variable(name)),
            toolhost_policy::Variable::Secret(key) => Ok(secrets.get(key).cloned()),
        });
        rendered.map_err(|error| error.to_string())
    }

    fn stop(&self) {
        self.registry.stop();
        self.pool.stop();
    }
}
