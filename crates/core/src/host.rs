//! [`Host`], the engine's entry point, which wires the other modules together. The `toolhost` and MCP crates use it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::{Stream, StreamExt};
use serde::Serialize;
use toolhost_policy::{
    CallRule, Grants, LocalServer, Need, Policy, Project, Source, Store, StoreError, Target, Template,
};
use toolhost_protocol::Level;
use toolhost_undo::{Diff, UndoError, Undone};

use crate::audit::{AuditError, AuditLog};
use crate::call::{Call, CallError, Output, Reply};
use crate::caller::Session;
use crate::catalog::{Catalog, LoadProblem, ToolInfo};
use crate::current_policy::CurrentPolicy;
use crate::external::ServerTools;
use crate::fetch::Fetcher;
use crate::history;
use crate::login::Login;
use crate::mask::Masker;
use crate::options::{BuildError, Options};
use crate::pipeline::Pipeline;
use crate::registry::{Registry, WaitMode};
use crate::replay::{self, Case, CaseError, Replayed};
use crate::sandbox::{Live, Performer, Pool};
use crate::secrets::Secrets;
use crate::server::{ServerCalls, ServerProgram};
use crate::services::{Services, ValueError};
use crate::targets::{self, TargetError};
use crate::temp::TempFolders;

/// A project's tools, ready to be listed and called. Clones share one host, which ends with the last of them.
#[derive(Clone)]
pub struct Host(Arc<Parts>);

struct Parts {
    pipeline: Pipeline,
    live: Arc<dyn Performer>,
}

impl Parts {
    fn stop(&self) {
        self.pipeline.registry.stop();
        self.pipeline.pool.stop();
        // The process may exit before the sandboxes' own tasks remove their temp folders.
        self.pipeline.services.temp.remove_all();
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Host {
    /// Finds the project and starts loading its tools. Must be called inside a tokio runtime.
    pub fn start(options: Options) -> Result<Self, BuildError> {
        options.check_tools()?;
        let project = Arc::new(options.project()?);
        let masker = Arc::<Masker>::default();
        let services = Arc::new(Services {
            policy: CurrentPolicy::new(&project),
            is_long_lived: options.is_long_lived,
            audit: if options.audits_to_stdout { AuditLog::stdout() } else { AuditLog::file(project.audit_log()) },
            undo: history::store(&project, &masker),
            secrets: Secrets::new(&project.dirs),
            logins: Default::default(),
            masker,
            temp: TempFolders::new(&project.dirs.state),
            fetcher: Fetcher::default(),
            on_ask: options.on_ask,
            on_log: options.on_log,
            on_call_end: options.on_call_end,
            session: Arc::new(Session::new("toolhost")),
            calls_made: AtomicU64::new(0),
            importers: Default::default(),
            project,
        });
        let pool = Pool::new(&services);
        let (has_after_hooks, expected_tool) = (!options.after_hooks.is_empty(), options.expected_tool.as_deref());
        let registry = Registry::start(&services, &pool, options.tools, has_after_hooks, expected_tool);
        let pipeline = Pipeline::new(services, registry, pool, options.before_hooks, options.after_hooks);
        Ok(Self(Arc::new(Parts { pipeline, live: Arc::new(Live) })))
    }

    fn services(&self) -> &Arc<Services> {
        &self.0.pipeline.services
    }

    fn registry(&self) -> &Arc<Registry> {
        &self.0.pipeline.registry
    }

    /// The root and its folders.
    pub fn project(&self) -> &Arc<Project> {
        &self.services().project
    }

    /// The configuration and grants in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.registry().state().policy.clone()
    }

    /// Reloads the policy at once, so that the next call sees a change that was just stored.
    pub fn reload_policy(&self) -> Arc<Policy> {
        self.registry().reload_policy()
    }

    /// The tools, once files that are quick to load have loaded. Slow ones arrive through [`Host::changes`].
    pub async fn list(&self) -> Arc<Catalog> {
        self.registry().settled(WaitMode::Brief).await.catalog.clone()
    }

    /// The tools, once every file has loaded or failed, packages have been installed and servers have answered.
    pub async fn list_complete(&self) -> Arc<Catalog> {
        self.registry().settled(WaitMode::Full).await.catalog.clone()
    }

    /// The tools that have loaded so far.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.registry().state().catalog.clone()
    }

    /// One tool, without waiting for files that cannot affect it.
    pub async fn tool(&self, name: &str) -> Option<Arc<ToolInfo>> {
        self.registry().find(name).await.catalog.tool(name).cloned()
    }

    /// Each new catalog from now on. A slow reader skips to the newest.
    pub fn changes(&self) -> impl Stream<Item = Arc<Catalog>> + Send + Unpin + use<> {
        let mut seen = self.registry().state().catalog.revision;
        self.registry().states().filter_map(move |state| {
            let is_new = std::mem::replace(&mut seen, state.catalog.revision) != state.catalog.revision;
            std::future::ready(is_new.then(|| state.catalog.clone()))
        })
    }

    /// Yields the policy whenever it may have changed.
    pub fn policy_changes(&self) -> impl Stream<Item = Arc<Policy>> + Send + Unpin + use<> {
        self.registry().states().map(|state| state.policy.clone())
    }

    /// Calls a tool as the embedding program's own choice. Dropping the future cancels the call.
    pub async fn call(&self, name: &str, arguments: impl Serialize) -> Result<Output, CallError> {
        let arguments =
            serde_json::value::to_raw_value(&arguments).map_err(|error| CallError::Invalid(error.to_string()))?;
        let call = Call { is_direct: true, ..Call::new(name, arguments, self.services().session.clone()) };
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
        self.0.pipeline.run(call, &self.0.live).await
    }

    /// Like [`Host::submit`], but runs in dedicated sandboxes and also returns a case that can replay the call.
    pub async fn record(&self, call: Call) -> (Reply, Result<Case, CaseError>) {
        replay::record(&self.0.pipeline, call).await
    }

    /// Runs a case's tool as it is now against the recorded answers, with no grant, no effect and no audit record.
    pub async fn replay(&self, case: &Case) -> Result<Replayed, CaseError> {
        replay::replay(&self.0.pipeline, case).await
    }

    /// What the call with this id changed, or else the last call that changed files.
    pub async fn diff(&self, call: Option<&str>) -> Result<Diff, UndoError> {
        history::diff(self.services(), call).await
    }

    /// Undoes the call with this id, or else the last call that changed files, and audits the undo.
    pub async fn undo(&self, call: Option<&str>) -> Result<Undone, UndoError> {
        history::undo(self.services(), call).await
    }

    /// Sets a mounted server's tools, the reason that it has none, or `None` while it is starting.
    pub fn mount(&self, server: &str, tools: Option<Result<ServerTools, String>>) {
        self.registry().set_server(server, Some(tools));
    }

    /// The launcher for the program of the mounted server `name`.
    pub fn server_program(&self, name: &str, settings: &LocalServer) -> ServerProgram {
        let calls = ServerCalls::new(self.services(), self.registry(), name);
        ServerProgram::new(calls, settings.clone(), self.0.pipeline.pool.clone())
    }

    /// Removes a mounted server's tools.
    pub fn unmount(&self, server: &str) {
        self.registry().set_server(server, None);
    }

    /// Fills in a configured string. The secrets in it are masked from now on.
    pub async fn render(&self, template: &Template) -> Result<String, ValueError> {
        self.services().render(template).await
    }

    /// The person's login at `address`.
    pub fn login(&self, address: &url::Url) -> Login {
        self.services().login(address)
    }

    /// Adds every granted secret to [`Host::masker`], for text that is sent outside any call.
    pub async fn mask_granted(&self) {
        let Services { secrets, masker, .. } = &**self.services();
        self.0.pipeline.granted_secrets.mask(&self.reload_policy(), secrets, masker).await;
    }

    /// Hides the secrets that this host knows of.
    pub fn masker(&self) -> &Arc<Masker> {
        &self.services().masker
    }

    /// Adds a line to the host's log, masked.
    pub fn log(&self, level: Level, origin: &str, message: &str) {
        self.services().log(level, origin, message, "");
    }

    /// Resolves the NAME of `toolhost allow NAME`: `*`, a tool, a whole file by its stem, or a whole server by its
    /// name.
    pub async fn target(&self, name: &str) -> Result<Target, TargetError> {
        Ok(self.candidates(name).await?.swap_remove(0).target)
    }

    /// Like [`Host::target`], but fails if `name` is ambiguous, since denying the wrong match would leave the other
    /// running.
    pub async fn only_target(&self, name: &str) -> Result<Target, TargetError> {
        let mut found = self.candidates(name).await?;
        if found.len() > 1 {
            return Err(TargetError::ambiguous(name, &found));
        }
        Ok(found.swap_remove(0).target)
    }

    async fn candidates(&self, name: &str) -> Result<Vec<targets::Candidate>, TargetError> {
        // Looking for a tool named `*` would wait for every file and package.
        let state = if name == "*" { self.registry().state() } else { self.registry().find(targets::bare(name)).await };
        targets::named(name, &state)
    }

    /// Lets `target` be called with `needs`. A mounted tool is allowed as it is defined now.
    pub fn allow(&self, target: &Target, needs: &[Need]) -> Result<(), StoreError> {
        let store = Store::new(self.project());
        store.allow(target, needs)?;
        let Target::Tool { source, name } = target else { return Ok(()) };
        for (own_name, tool) in &self.registry().state().tools {
            if let Some(hash) = tool.definition()
                && tool.source == *source
                && (own_name == name || name == Target::WHOLE_SOURCE)
            {
                store.pin_definition(source, own_name, hash)?;
            }
        }
        Ok(())
    }

    /// Files and rules that are probably mistakes, because they have no effect.
    pub fn lints(&self) -> Vec<LoadProblem> {
        self.registry().state().lints()
    }

    /// Why calls of `tool` are refused whatever its rule says: a file is broken, or a hook waits for trust.
    pub fn block_reason(&self, tool: &str) -> Option<String> {
        let state = self.registry().state();
        state.tools.get(tool)?.block_reason.clone().or_else(|| state.broken_hook.clone())
    }

    /// Whether the file `source` fails to load, so that its tools come from its last working version.
    pub fn serves_last_good(&self, source: &str) -> bool {
        self.registry().state().tools.values().any(|tool| tool.info.source == source && tool.is_outdated())
    }

    /// Fails while the audit log cannot be written, which refuses every call.
    pub fn check_audit_log(&self) -> Result<(), AuditError> {
        self.services().audit.check()
    }

    /// Every file, native tool and server, with the names of its tools.
    pub fn sources(&self) -> Vec<(Source, Vec<String>)> {
        self.registry().state().sources()
    }

    /// The rule for calls of `source`'s `tool`. Unlike the policy's, it accounts for a changed mounted definition.
    pub fn call_rule(&self, source: &Source, tool: &str) -> CallRule {
        let state = self.registry().state();
        let loaded = state.tools.get(tool).filter(|loaded| loaded.source == *source);
        loaded.map_or_else(|| state.policy.call_rule(source, tool), |loaded| loaded.rule.clone())
    }

    /// What a tool declares, or its code suggests, that it will need and has not been granted.
    pub fn ungranted_needs(&self, tool: &str) -> Vec<Need> {
        let state = self.registry().state();
        state.tools.get(tool).map(|tool| tool.unit.anticipated(&Grants::default())).unwrap_or_default()
    }

    /// Stops watching and ends every sandbox, as dropping the last handle does.
    pub fn shut_down(&self) {
        self.0.stop();
    }
}
