//! Which tools exist: keeps each file's description current, and publishes an immutable [`State`] for calls to use.
//!
//! Invariant: a description is only used while everything that it was computed from is unchanged.

mod assemble;
mod batch;
mod described;
mod diagnostics;
mod loading;
mod oversights;
mod state;
mod watcher;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures::Stream;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use toolhost_files::Observation;
use toolhost_policy::{FileKind, Policy, Project, Source};

pub use self::described::Described;
use self::described::{Freshness, Saved};
pub use self::diagnostics::code_frame;
pub use self::state::{Hook, Runs, State, Tool};
use crate::host::Inner;
use crate::{ExternalTool, LoadProblem, ServerTools, json};

/// A mounted server's tools, why it has none, or `None` while it starts.
type Offer = Option<Result<ServerTools, String>>;

pub struct Registry {
    files: Mutex<Files>,
    state: watch::Sender<Arc<State>>,
    /// Loads that may run at once.
    turns: Semaphore,
    needs_rewatch: Notify,
    needs_spare: Notify,
    /// Until then a listing relies on the first scan, and goes ahead of setting up watches.
    watch_from: OnceLock<Instant>,
    stopped: CancellationToken,
}

struct Files {
    policy: Arc<Policy>,
    policy_seen: Vec<Observation>,
    /// Strongest first.
    slots: IndexMap<PathBuf, Slot>,
    folder_problems: Vec<LoadProblem>,
    native: Vec<ExternalTool>,
    servers: IndexMap<String, Offer>,
}

struct Slot {
    kind: FileKind,
    source: Source,
    /// The newest attempt, whether or not it worked.
    latest: Option<Arc<Described>>,
    /// The newest that worked in this process.
    good: Option<Arc<Described>>,
    loading: Option<loading::Loading>,
    /// It keeps others waiting no longer, in this run or the next, until it has loaded.
    is_slow: bool,
    was_there_at_start: bool,
    /// When to try again after a failure that may pass.
    retry_at: Option<Instant>,
}

/// How long a listing waits for files that are still loading.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Patience {
    Brief,
    Full,
}

impl Registry {
    pub fn new(project: &Arc<Project>, native: Vec<ExternalTool>) -> Self {
        let (policy, policy_seen) = load_policy(project);
        let (slots, folder_problems, servers) = Default::default();
        Self {
            state: watch::Sender::new(Arc::new(State::empty(&policy))),
            files: Mutex::new(Files { policy, policy_seen, slots, folder_problems, native, servers }),
            turns: Semaphore::new(loading::MOST_AT_ONCE),
            needs_rewatch: Notify::new(),
            needs_spare: Notify::new(),
            watch_from: OnceLock::new(),
            stopped: CancellationToken::new(),
        }
    }

    pub fn start(host: &Arc<Inner>, expected_tool: Option<&str>) {
        let (began, files) = (Instant::now(), &mut *host.registry.files.lock());
        let saved = Saved::read(&host.project);
        let has_expected =
            |file: &&Arc<Described>| file.manifest.tools.iter().any(|tool| Some(&*tool.name) == expected_tool);
        if let Some(file) = saved.files.values().find(has_expected) {
            host.pool.warm(host, file.manifest.flavor, files.policy.config().limits.memory_mb);
        }
        files.scan(host, saved, None);
        files.publish(host);
        if host.is_long_lived {
            // A project that took long to scan also takes long to list.
            let from =
                *host.registry.watch_from.get_or_init(|| Instant::now() + watcher::START_DELAY + began.elapsed());
            let stopped = &host.registry.stopped;
            tokio::spawn(stopped.clone().run_until_cancelled_owned(loading::keep_a_spare(host.clone())));
            tokio::spawn(stopped.clone().run_until_cancelled_owned(watcher::watch(host.clone(), from)));
        }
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

    /// Catches up with the disk. With `changed`, only files that depend on those paths are looked at again.
    fn refresh(host: &Arc<Inner>, changed: Option<&HashSet<PathBuf>>) {
        let files = &mut *host.registry.files.lock();
        let has_new_policy = files.reload_policy(host);
        let has_new_files = files.scan(host, Saved::default(), changed.filter(|_| !has_new_policy));
        if has_new_policy || has_new_files || !host.pool.imported().iter().all(Observation::is_current) {
            files.publish(host);
        }
    }

    /// The policy as it is on disk now.
    pub fn current_policy(host: &Arc<Inner>) -> Arc<Policy> {
        if !host.registry.files.lock().policy_seen.iter().all(Observation::is_current) {
            Self::refresh(host, None);
        }
        host.registry.state().policy.clone()
    }

    pub async fn settled(host: &Arc<Inner>, patience: Patience) -> Arc<State> {
        // A client's first listing comes moments after the start, and the watcher will announce anything that it misses.
        if host.registry.watch_from.get().is_none_or(|from| *from <= Instant::now()) {
            Self::refresh(host, None);
        }
        host.registry.wait_for(|state| state.is_settled(patience)).await
    }

    /// The state in which to call `name`: one that has it loaded, or that shows there is no such tool.
    pub async fn find(host: &Arc<Inner>, name: &str) -> Arc<State> {
        match Self::find_now(host, name) {
            Some(state) => state,
            None => Self::wait_for_tool(host, name).await,
        }
    }

    /// The rest of [`find`](Self::find), after [`find_now`](Self::find_now) gave nothing.
    pub async fn wait_for_tool(host: &Inner, name: &str) -> Arc<State> {
        host.registry.wait_for(|state| state.is_ready_for(name)).await
    }

    /// [`find`](Self::find), unless it would have to wait.
    pub fn find_now(host: &Arc<Inner>, name: &str) -> Option<Arc<State>> {
        let state = host.registry.state();
        // A call right after a save must not outrun the watcher. Under load the next call is never far behind it.
        let is_alone = host.calls_running.load(Ordering::Relaxed) <= 1;
        let is_current = |tool: &Arc<Tool>| !is_alone || (tool.is_unedited() && host.registry.has_current_policy(host));
        if !state.tools.get(name).is_some_and(is_current) || state.broken_hook.is_some() {
            Self::refresh(host, None);
            return None;
        }
        state.is_ready_for(name).then_some(state)
    }

    /// A watched host hears of a new policy before whoever wrote it can go on to call.
    fn has_current_policy(&self, host: &Inner) -> bool {
        host.is_long_lived || self.files.lock().policy_seen.iter().all(Observation::is_current)
    }

    async fn wait_for(&self, is_ready: impl Fn(&State) -> bool) -> Arc<State> {
        let mut states = self.state.subscribe();
        let ready = states.wait_for(|state| is_ready(state)).await.map(|state| state.clone());
        ready.unwrap_or_else(|_| self.state())
    }

    /// `None` removes the server.
    pub fn set_server(host: &Arc<Inner>, name: &str, offer: Option<Offer>) {
        let files = &mut *host.registry.files.lock();
        match offer {
            Some(offer) => drop(files.servers.insert(name.into(), offer)),
            None => drop(files.servers.shift_remove(name)),
        }
        files.publish(host);
    }

    /// More files matter than the watcher knows of.
    pub fn rewatch(host: &Inner) {
        host.registry.needs_rewatch.notify_one();
    }

    /// The spare sandbox may have been taken.
    pub fn replace_spare(host: &Inner) {
        host.registry.needs_spare.notify_one();
    }
}

/// Files are stamped before they are read, so that a change in between is seen next time.
fn load_policy(project: &Arc<Project>) -> (Arc<Policy>, Vec<Observation>) {
    let usual = project.policy_files();
    let mut seen: Vec<_> = usual.iter().map(|file| Observation::stamp(file)).collect();
    let policy = Policy::load(project);
    seen.extend(policy.files().iter().filter(|file| !usual.contains(file)).map(|file| Observation::stamp(file)));
    (Arc::new(policy), seen)
}

impl Files {
    fn reload_policy(&mut self, host: &Inner) -> bool {
        let is_stale = !self.policy_seen.iter().all(Observation::is_current);
        if is_stale {
            (self.policy, self.policy_seen) = load_policy(&host.project);
            // A limit may have been the cause.
            self.slots.values_mut().filter_map(|slot| slot.retry_at.as_mut()).for_each(|time| *time = Instant::now());
        }
        is_stale
    }

    /// Lists the folders and starts loading whatever is new or stale. Tells whether anything was.
    fn scan(&mut self, host: &Arc<Inner>, mut saved: Saved, changed: Option<&HashSet<PathBuf>>) -> bool {
        let is_start = host.registry.state().catalog.revision == 0;
        let mut before = std::mem::take(&mut self.slots);
        let problems_before = std::mem::take(&mut self.folder_problems);
        let (mut freshness, mut stale) = (Freshness::new(host, &self.policy, changed), Vec::new());
        for folder in host.project.folders() {
            let listed = folder.files().unwrap_or_else(|error| {
                let source = host.project.display_path(&folder.path);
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
                    let latest = saved
                        .files
                        .remove(&path)
                        .filter(|file| file.kind == folder.kind && freshness.holds(file, &source));
                    let good = latest.clone().filter(|file| file.manifest.error.is_none());
                    Slot {
                        kind: folder.kind,
                        source,
                        latest,
                        good,
                        loading: None,
                        is_slow: saved.slow.contains(&path),
                        was_there_at_start: is_start,
                        retry_at: None,
                    }
                }));
                let is_current = match (&slot.loading, &slot.latest) {
                    (Some(loading), _) => loading.is_of_current_text(),
                    (None, _) if slot.retry_at.is_some_and(|time| time <= Instant::now()) => false,
                    (None, latest) => latest.as_ref().is_some_and(|file| freshness.holds(file, &slot.source)),
                };
                stale.extend((!is_current).then_some(path));
            }
        }
        let sources: Vec<_> = stale.iter().map(|path| (path.clone(), self.slots[path].source.clone())).collect();
        for (path, batch) in stale.iter().zip(batch::Batch::share_out(host, &self.policy, &sources)) {
            loading::begin(host, path, &mut self.slots[path], batch, stale.len() == 1);
        }
        !stale.is_empty() || !before.is_empty() || problems_before != self.folder_problems
    }

    fn publish(&self, host: &Arc<Inner>) {
        if host.registry.stopped.is_cancelled() {
            return;
        }
        let state = assemble::assemble(host, self, &host.registry.state());
        let state = Arc::new(state);
        host.registry.state.send_replace(state.clone());
        host.pool.reconcile(&state);
        Registry::rewatch(host);
    }

    fn save(&self, host: &Inner) {
        // The next host would not know what to mask, and the secret would be on disk.
        let shows_secret = |file: &Described| {
            let said = json::raw(&(&file.manifest.tools, &file.manifest.error));
            host.masker.json(said.get()) != said.get()
        };
        let described = self.slots.iter().filter_map(|(path, slot)| Some((path.clone(), slot.latest.clone()?)));
        let kept = described
            .filter(|(_, file)| !file.is_transient && (file.manifest.variables.is_empty() || !shows_secret(file)));
        let slow = self.slots.iter().filter(|(_, slot)| slot.is_slow).map(|(path, _)| path.clone()).collect();
        Saved { files: kept.collect(), slow }.write(&host.project);
    }
}
