//! Which tools exist: keeps each file's description current, and publishes an immutable [`State`] for calls to use.
//!
//! Invariant: a description is only used while everything that it was computed from is unchanged.

mod assemble;
mod batch;
mod diagnostics;
mod freshness;
mod lints;
mod loading;
mod placeholders;
mod spare;
mod state;
mod watcher;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::Stream;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use toolhost_files::Observation;
use toolhost_policy::{FileKind, Policy, Source};

pub use self::diagnostics::code_frame;
use self::freshness::{DescriptionCache, Freshness};
pub use self::state::{Hook, Implementation, State, Tool};
use crate::catalog::LoadProblem;
use crate::external::{ExternalTool, ServerTools};
use crate::packages::Packages;
use crate::sandbox::Pool;
use crate::services::Services;
use crate::unit::FileDescription;
use crate::{json, temp};

/// For this long after the start, a listing relies on the first scan.
const FIRST_SCAN_LIFETIME: Duration = Duration::from_millis(15);
/// The watcher and the spare sandbox start after this, so that a client's first listing is answered first.
const BACKGROUND_DELAY: Duration = Duration::from_millis(50);

/// A mounted server's tools, why it has none, or `None` while it starts.
type ServerStatus = Option<Result<ServerTools, String>>;

/// The set of tools and hooks, kept in step with the files, the policy and the mounted servers.
pub struct Registry {
    services: Arc<Services>,
    pool: Arc<Pool>,
    packages: Arc<Packages>,
    /// The embedding program has after hooks.
    has_own_after_hooks: bool,
    files: Mutex<Files>,
    state: watch::Sender<Arc<State>>,
    /// Loads that may run at once.
    load_permits: Semaphore,
    needs_rewatch: Notify,
    /// Set only where a watcher will report whatever the first scan missed.
    first_scan_expires: OnceLock<Instant>,
    stopped: CancellationToken,
}

/// The mutable inputs from which each [`State`] is assembled.
struct Files {
    policy: Arc<Policy>,
    /// In order of precedence, highest first.
    slots: IndexMap<PathBuf, Slot>,
    folder_problems: Vec<LoadProblem>,
    native: Vec<ExternalTool>,
    servers: IndexMap<String, ServerStatus>,
}

/// The load state of one tool, hook or plugin file.
struct Slot {
    kind: FileKind,
    source: Source,
    /// The newest attempt, whether or not it worked.
    latest: Option<Arc<FileDescription>>,
    /// The newest that worked in this process.
    good: Option<Arc<FileDescription>>,
    /// The description that an earlier process cached, even if it is stale.
    saved: Option<Arc<FileDescription>>,
    loading: Option<loading::Loading>,
    /// Listings do not wait for this file, in this process or the next, until it has loaded.
    is_slow: bool,
    was_there_at_start: bool,
    /// When to retry after a transient failure.
    retry_at: Option<Instant>,
}

/// How long a listing waits for files that are still loading.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum WaitMode {
    Brief,
    Full,
}

impl Registry {
    /// Finds the tools, and starts loading those that have no cached description.
    pub fn start(
        services: &Arc<Services>,
        pool: &Arc<Pool>,
        native: Vec<ExternalTool>,
        has_own_after_hooks: bool,
        expected_tool: Option<&str>,
    ) -> Arc<Self> {
        let (began, saved) = (Instant::now(), DescriptionCache::read(&services.project));
        // V8 boots while the policy and the files are read. If the memory limit has changed, the pool starts another.
        if let Some(flavor) = saved.flavor_of(expected_tool) {
            pool.warm(flavor, saved.memory_mb);
        }
        let policy = services.policy.recent();
        let (slots, folder_problems, servers) = Default::default();
        let registry = Arc::new(Self {
            services: services.clone(),
            pool: pool.clone(),
            packages: Packages::new(services),
            has_own_after_hooks,
            state: watch::Sender::new(Arc::new(State::empty(&policy))),
            files: Mutex::new(Files { policy, slots, folder_problems, native, servers }),
            load_permits: Semaphore::new(loading::MAX_CONCURRENT_LOADS),
            needs_rewatch: Notify::new(),
            first_scan_expires: OnceLock::new(),
            stopped: CancellationToken::new(),
        });
        {
            let files = &mut *registry.files.lock();
            files.scan(&registry, saved, None);
            files.publish(&registry);
        }
        if services.is_long_lived {
            // A project that took long to scan also takes long to list.
            let listed = Instant::now() + began.elapsed();
            registry.first_scan_expires.get_or_init(|| listed + FIRST_SCAN_LIFETIME);
            let (stopped, from) = (|| registry.stopped.clone(), listed + BACKGROUND_DELAY);
            tokio::spawn(stopped().run_until_cancelled_owned(spare::keep_one(registry.clone(), from)));
            tokio::spawn(stopped().run_until_cancelled_owned(watcher::watch(registry.clone(), from)));
        }
        registry
    }

    pub fn stop(&self) {
        self.stopped.cancel();
        // Tools of the embedding program may hold a handle to this host.
        let mut files = self.files.lock();
        files.native.clear();
        files.servers.clear();
        self.state.send_replace(Arc::new(State::empty(&files.policy)));
    }

    pub fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    /// Each state after the present one.
    pub fn states(&self) -> impl Stream<Item = Arc<State>> + Send + Unpin + use<> {
        Box::pin(futures::stream::unfold(self.state.subscribe(), |mut states| async {
            states.changed().await.ok()?;
            let state = states.borrow_and_update().clone();
            Some((state, states))
        }))
    }

    /// Rescans the disk. With `changed`, only files that depend on those paths are checked again.
    fn refresh(self: &Arc<Self>, changed: Option<&HashSet<PathBuf>>) {
        let files = &mut *self.files.lock();
        let has_new_policy = files.take_policy(self.services.policy.reload());
        let has_new_files = files.scan(self, DescriptionCache::default(), changed.filter(|_| !has_new_policy));
        if has_new_policy || has_new_files || !self.pool.imported().iter().all(Observation::is_current) {
            files.publish(self);
        }
    }

    /// Moves to the policy as it is on disk now.
    pub fn reload_policy(self: &Arc<Self>) -> Arc<Policy> {
        if !Arc::ptr_eq(&self.services.policy.reload(), &self.state().policy) {
            self.refresh(None);
        }
        self.state().policy.clone()
    }

    pub async fn settled(self: &Arc<Self>, mode: WaitMode) -> Arc<State> {
        // A client's first listing comes moments after the start, and the watcher reports anything that it misses.
        if self.first_scan_expires.get().is_none_or(|time| *time <= Instant::now()) {
            self.refresh(None);
        }
        self.wait_for(|state| state.is_settled(mode)).await
    }

    /// The state in which to call `name`: one that has it loaded, or that shows there is no such tool.
    pub async fn find(self: &Arc<Self>, name: &str) -> Arc<State> {
        match self.find_now(name, true) {
            Some(state) => state,
            None => self.wait_for_tool(name).await,
        }
    }

    /// The rest of [`find`](Self::find), after [`find_now`](Self::find_now) gave nothing.
    pub async fn wait_for_tool(&self, name: &str) -> Arc<State> {
        self.wait_for(|state| state.is_ready_for(name)).await
    }

    /// [`find`](Self::find), unless it would have to wait. `is_alone` says that no other call is running.
    pub fn find_now(self: &Arc<Self>, name: &str, is_alone: bool) -> Option<Arc<State>> {
        let (state, policy) = (self.state(), &self.services.policy);
        // A call right after a save may come before the watcher's event, so a lone call checks the disk itself.
        // Concurrent calls skip that check for speed.
        let policy = match (is_alone, self.services.is_long_lived) {
            (false, _) => policy.recent(),
            (true, true) => policy.now(),
            (true, false) => policy.reload(),
        };
        let is_current = |tool: &Arc<Tool>| Arc::ptr_eq(&policy, &state.policy) && (!is_alone || tool.is_unedited());
        if !state.tools.get(name).is_some_and(is_current) || state.broken_hook.is_some() {
            self.refresh(None);
            return None;
        }
        state.is_ready_for(name).then_some(state)
    }

    async fn wait_for(&self, is_ready: impl Fn(&State) -> bool) -> Arc<State> {
        let mut states = self.state.subscribe();
        let ready = states.wait_for(|state| is_ready(state)).await.map(|state| state.clone());
        ready.unwrap_or_else(|_| self.state())
    }

    /// `None` removes the server.
    pub fn set_server(&self, name: &str, status: Option<ServerStatus>) {
        let files = &mut *self.files.lock();
        match status {
            Some(status) => drop(files.servers.insert(name.into(), status)),
            None => drop(files.servers.shift_remove(name)),
        }
        files.publish(self);
    }

    /// Retires the sandboxes whose code or grants are out of date, or whose tools are all denied.
    pub fn reconcile_pool(&self) {
        let state = self.state();
        self.pool.reconcile(&state.policy, state.usable_units());
    }
}

impl Files {
    /// Switches to `policy`. Returns whether it differs from the current one.
    fn take_policy(&mut self, policy: Arc<Policy>) -> bool {
        let is_new = !Arc::ptr_eq(&policy, &self.policy);
        if is_new {
            self.policy = policy;
            // A limit in the old policy may have caused a transient failure, so retry those files at once.
            self.slots.values_mut().filter_map(|slot| slot.retry_at.as_mut()).for_each(|time| *time = Instant::now());
        }
        is_new
    }

    /// Lists the folders, and starts loading each new or stale file. Returns whether anything changed.
    fn scan(
        &mut self,
        registry: &Arc<Registry>,
        mut saved: DescriptionCache,
        changed: Option<&HashSet<PathBuf>>,
    ) -> bool {
        let is_start = registry.state().catalog.revision == 0;
        let mut before = std::mem::take(&mut self.slots);
        let problems_before = std::mem::take(&mut self.folder_problems);
        let (mut freshness, mut stale) = (Freshness::new(registry, &self.policy, changed), Vec::new());
        for folder in self.policy.clone().folders() {
            let listed = folder.files().unwrap_or_else(|error| {
                let source = registry.services.project.display_path(&folder.path);
                self.folder_problems
                    .push(LoadProblem { source, message: format!("the folder cannot be read: {error}") });
                Vec::new()
            });
            for path in
                listed.into_iter().filter(|path| folder.kind == FileKind::Tool || self.policy.is_trusted_file(path))
            {
                // `--tools` may name one of the usual folders.
                let indexmap::map::Entry::Vacant(place) = self.slots.entry(path.clone()) else { continue };
                let slot = place.insert(before.swap_remove(&path).unwrap_or_else(|| {
                    let source = Source::File { path: path.clone(), scope: folder.scope };
                    let saved_file = saved.files.remove(&path).filter(|file| file.kind == folder.kind);
                    let latest = saved_file.clone().filter(|file| freshness.is_fresh(file, &source));
                    let good = latest.clone().filter(|file| file.manifest.error.is_none());
                    Slot {
                        kind: folder.kind,
                        source,
                        latest,
                        good,
                        saved: saved_file,
                        loading: None,
                        is_slow: saved.slow.contains(&path),
                        was_there_at_start: is_start,
                        retry_at: None,
                    }
                }));
                let is_current = match (&slot.loading, &slot.latest) {
                    (Some(loading), _) => loading.is_of_current_text(),
                    (None, _) if slot.retry_at.is_some_and(|time| time <= Instant::now()) => false,
                    (None, latest) => latest.as_ref().is_some_and(|file| freshness.is_fresh(file, &slot.source)),
                };
                stale.extend((!is_current).then_some(path));
            }
        }
        let sources: Vec<_> = stale.iter().map(|path| (path.clone(), self.slots[path].source.clone())).collect();
        for (path, batch) in stale.iter().zip(batch::Batch::assign(&registry.services, &self.policy, &sources)) {
            loading::begin(registry, path, &mut self.slots[path], batch, stale.len() == 1);
        }
        !stale.is_empty() || !before.is_empty() || problems_before != self.folder_problems
    }

    fn publish(&self, registry: &Registry) {
        if registry.stopped.is_cancelled() {
            return;
        }
        registry.state.send_replace(Arc::new(assemble::assemble(registry, self, &registry.state())));
        registry.reconcile_pool();
        registry.needs_rewatch.notify_one();
    }

    fn save(&self, registry: &Registry) {
        // A description that contains a secret is not cached: the secret would be on disk, and the next host would not
        // mask it.
        let shows_secret = |file: &FileDescription| {
            let said = json::raw(&(&file.manifest.tools, &file.manifest.error));
            registry.services.masker.json(said.get()) != said.get()
        };
        let described = self.slots.iter().filter_map(|(path, slot)| Some((path.clone(), slot.latest.clone()?)));
        let kept = described
            .filter(|(_, file)| !file.is_transient && !temp::is_named_in(&file.manifest))
            .filter(|(_, file)| file.manifest.variables.is_empty() || !shows_secret(file));
        let slow = self.slots.iter().filter(|(_, slot)| slot.is_slow).map(|(path, _)| path.clone()).collect();
        let memory_mb = self.policy.config().limits.memory_mb;
        DescriptionCache { files: kept.collect(), slow, memory_mb }.write(&registry.services.project);
    }
}
