//! The host's handle to one running sandbox: sends it loads and calls, and tracks those in progress.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rapidhash::RapidHashMap;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use toolhost_files::Observation;
use toolhost_policy::FileKind;
use toolhost_protocol::{ActivityId, Flavor, Load, Manifest, Start, ToSandbox, encode};

use super::fetches::Fetches;
use super::module_state::Holder;
use super::process::Process;
use super::programs::Programs;
use super::{Ended, Performer, Pool, inbound};
use crate::call::CallError;
use crate::permission::{Access, CallState, Instance, Mode};
use crate::services::Services;
use crate::unit::{FileDescription, Unit};

/// Loading only defines things, so this is far above real use, even for a large package.
const LOAD_LIMIT: Duration = Duration::from_secs(20);
/// How long a cancelled call has to stop before its sandbox is killed.
const GRACE: Duration = Duration::from_secs(1);

/// A running sandbox process that serves one unit.
pub struct Sandbox {
    pub holder: Holder,
    pub(super) services: Arc<Services>,
    pub(super) pool: Weak<Pool>,
    pub instance: Arc<Instance>,
    pub(super) state: Mutex<SandboxState>,
    pub(super) has_outgoing: Notify,
    /// Fires when the process is to be killed, or has gone.
    pub(super) stopped: CancellationToken,
    pub(super) fetches: Fetches,
    pub(super) programs: Programs,
    pub(super) performer: Arc<dyn Performer>,
}

/// The mutable part of a [`Sandbox`].
pub(super) struct SandboxState {
    /// The unit under the current policy, for effects outside any call.
    pub unit: Arc<Unit>,
    pub outbox: Vec<u8>,
    last_id: ActivityId,
    pub activities: RapidHashMap<ActivityId, Activity>,
    /// Collects the effects outside any call into one audit record, for a short while.
    pub background: Option<Arc<Access>>,
    /// The load of each file, by the file's version.
    loads: RapidHashMap<u128, ActivityId>,
    /// Files that running calls imported, which no manifest lists.
    pub imported: Vec<Observation>,
    /// The sandbox takes no new calls, and ends when its last call does.
    pub is_retired: bool,
    pub has_been_called: bool,
    pub exit_reason: Option<String>,
}

/// A load or a call that is in progress.
pub(super) struct Activity {
    pub access: Arc<Access>,
    pub waiter: Waiter,
    /// A hook's own log lines and progress are not passed through the hooks again.
    pub is_hook: bool,
}

pub(super) enum Waiter {
    Load(Option<oneshot::Sender<Manifest>>),
    Call(oneshot::Sender<Ended>),
}

/// Why a load has no manifest.
#[derive(Debug, thiserror::Error)]
pub enum LoadFailure {
    #[error("it did not finish loading within the limit of {} seconds", LOAD_LIMIT.as_secs())]
    TimedOut,
    #[error("{0}")]
    Died(String),
}

/// One call of one export.
pub struct Invocation<'a> {
    pub file: &'a FileDescription,
    pub entry: &'a str,
    pub input: &'a str,
    pub only_validate: bool,
}

impl Sandbox {
    pub(super) fn adopt(
        pool: &Arc<Pool>,
        process: Process,
        unit: &Arc<Unit>,
        performer: Arc<dyn Performer>,
    ) -> Arc<Self> {
        let mut start = start_message(&pool.services, unit);
        performer.prepare(&mut start);
        let sandbox = Arc::new(Self {
            holder: Holder::default(),
            services: pool.services.clone(),
            pool: Arc::downgrade(pool),
            instance: Arc::default(),
            state: Mutex::new(SandboxState {
                unit: unit.clone(),
                outbox: Vec::new(),
                last_id: 0,
                activities: RapidHashMap::default(),
                background: None,
                loads: RapidHashMap::default(),
                imported: Vec::new(),
                is_retired: false,
                has_been_called: false,
                exit_reason: None,
            }),
            has_outgoing: Notify::new(),
            stopped: CancellationToken::new(),
            fetches: Fetches::default(),
            programs: Programs::default(),
            performer,
        });
        sandbox.send(&ToSandbox::Start(Box::new(start)));
        tokio::spawn(inbound::supervise(sandbox.clone(), process, pool.services.temp.acquire(unit.temp())));
        sandbox
    }

    pub(super) fn send(&self, message: &ToSandbox) {
        self.queue(&mut self.state.lock(), message);
    }

    fn queue(&self, state: &mut SandboxState, message: &ToSandbox) {
        match encode(message, &mut state.outbox) {
            Ok(()) => self.has_outgoing.notify_one(),
            Err(error) => self.stop(state, error.to_string()),
        }
    }

    /// Loads a file for the first time and reports what it holds.
    pub async fn describe(
        &self,
        file: &Path,
        kind: FileKind,
        only_if_inert: Option<Flavor>,
        placeholders: Vec<(String, String)>,
        access: Arc<Access>,
    ) -> Result<(ActivityId, Manifest), LoadFailure> {
        let (sender, receiver) = oneshot::channel();
        let load = Load { describe: true, only_if_inert, placeholders, ..load_of(file, kind) };
        let id = self.start_load(
            &mut self.state.lock(),
            load,
            Activity { access, waiter: Waiter::Load(Some(sender)), is_hook: false },
        );
        let manifest = tokio::time::timeout(LOAD_LIMIT, receiver).await.map_err(|_| LoadFailure::TimedOut)?;
        Ok((id, manifest.map_err(|_| LoadFailure::Died(self.exit_reason()))?))
    }

    /// Lets calls use the load that described a file.
    pub fn keep_load(&self, version: u128, load: ActivityId) {
        self.state.lock().loads.insert(version, load);
    }

    fn start_load(&self, state: &mut SandboxState, load: Load, activity: Activity) -> ActivityId {
        let id = state.begin(activity);
        self.queue(state, &ToSandbox::Load(id, Box::new(load)));
        id
    }

    /// Sends a call at once, loading its file first if need be. The future gives its end, within the deadline.
    pub fn call<'a>(
        &'a self,
        call: &Invocation,
        access: &'a Arc<Access>,
    ) -> impl Future<Output = Result<Ended, CallError>> + use<'a> {
        let (sender, mut receiver) = oneshot::channel();
        let id = {
            let state = &mut *self.state.lock();
            let load = state.loads.get(&call.file.version).copied().unwrap_or_else(|| {
                let call_state = CallState::unattended(&self.services, &access.call_state.name);
                let loading = Access::new(&call_state, &access.unit, &self.instance, Mode::Loading, access.once());
                let (file, activity) =
                    (call.file, Activity { access: loading, waiter: Waiter::Load(None), is_hook: false });
                let load = self.start_load(
                    state,
                    Load { pinned: file.manifest.modules.clone(), ..load_of(&file.path, file.kind) },
                    activity,
                );
                state.loads.insert(file.version, load);
                load
            });
            state.has_been_called |= !call.only_validate;
            let id = state.begin(Activity {
                access: access.clone(),
                waiter: Waiter::Call(sender),
                is_hook: call.entry.starts_with('#'),
            });
            let Invocation { entry, input, only_validate, .. } = *call;
            let (number, session) = self.performer.identity(&access.call_state);
            self.queue(state, &ToSandbox::Call { id, load, entry, input, number, session, only_validate });
            id
        };
        async move {
            let limit = access.unit.policy.config().limits.timeout_ms;
            let interruption = tokio::select! {
                biased;
                ended = &mut receiver => {
                    // The call's files may be rolled back next, so its programs must stop writing first.
                    if access.was_refused() || access.call_state.has_signalled_stop() || ended.is_err() {
                        Box::pin(self.programs.end_for_call(access)).await;
                    }
                    self.programs.release_for_call(access);
                    return ended.map_err(|_| CallError::Failed(self.exit_reason()));
                }
                () = access.call_state.cancel.cancelled() => CallError::cancelled(),
                () = self.instance.clock.sleep(Duration::from_millis(limit)) => CallError::timed_out(limit),
            };
            self.send(&ToSandbox::Cancel(id));
            self.fetches.abort_for_call(access);
            Box::pin(self.programs.end_for_call(access)).await;
            // The clock pauses while another call's question blocks the sandbox.
            let has_stopped = tokio::select! {
                biased;
                _ = receiver => true,
                () = self.instance.clock.sleep(GRACE) => false,
            };
            // The call may have started more programs while it was stopping.
            Box::pin(self.programs.end_for_call(access)).await;
            if !has_stopped {
                self.kill(format!(
                    "its sandbox was killed, because a call of {} in it would not stop",
                    access.call_state.name
                ));
            }
            Err(interruption)
        }
    }

    pub fn kill(&self, cause: String) {
        self.stop(&mut self.state.lock(), cause);
    }

    fn stop(&self, state: &mut SandboxState, cause: String) {
        state.exit_reason.get_or_insert(cause);
        self.stopped.cancel();
    }

    /// Lets running calls finish on the old code, then ends.
    pub fn retire(&self) {
        let mut state = self.state.lock();
        state.is_retired = true;
        self.stop_if_done(&mut state);
    }

    /// [`retire`](Self::retire), as the result of something that a person chose.
    pub fn retire_as_chosen(&self) {
        self.holder.expect_loss();
        self.retire();
    }

    pub(super) fn finish(&self, id: ActivityId) -> Option<Activity> {
        let mut state = self.state.lock();
        let activity = state.activities.remove(&id);
        self.stop_if_done(&mut state);
        activity
    }

    fn stop_if_done(&self, state: &mut SandboxState) {
        if state.is_retired && state.activities.is_empty() {
            let (running, label) = (self.programs.running(), &state.unit.members[0].label);
            if let Some(pool) = self.pool.upgrade().filter(|_| !running.is_empty() && state.exit_reason.is_none()) {
                let notice = format!("{label} was loaded again, which ended {}", running.join(", "));
                self.services.log(toolhost_protocol::Level::Warn, label, &notice, "");
                pool.notices.lock().insert(label.clone(), notice);
            }
            self.stop(state, "its sandbox was replaced".into());
        }
    }

    pub fn is_usable(&self) -> bool {
        let state = self.state.lock();
        state.exit_reason.is_none() && !state.is_retired
    }

    /// Whether ending it would interrupt nothing.
    pub fn is_idle(&self) -> bool {
        self.state.lock().activities.is_empty() && self.programs.running().is_empty()
    }

    pub fn has_been_called(&self) -> bool {
        self.state.lock().has_been_called
    }

    /// Moves the sandbox to `unit`'s policy. Returns whether it may take more calls: not if it lost a capability that
    /// it may still be using, or if a file that it imported has changed.
    pub fn update_policy(&self, unit: &Arc<Unit>) -> bool {
        let state = &mut *self.state.lock();
        let before = std::mem::replace(&mut state.unit, unit.clone());
        let is_same = Arc::ptr_eq(&before.policy, &unit.policy) && before.grants == unit.grants;
        if !is_same && before.capabilities().read_scope() != unit.capabilities().read_scope() {
            self.queue(state, &ToSandbox::Readable(Box::new(unit.capabilities().read_scope().clone())));
        }
        (is_same || unit.capabilities().includes(before.capabilities()))
            && state.imported.iter().all(Observation::is_current)
    }

    pub fn unit(&self) -> Arc<Unit> {
        self.state.lock().unit.clone()
    }

    pub fn imported(&self) -> Vec<Observation> {
        self.state.lock().imported.clone()
    }

    fn exit_reason(&self) -> String {
        self.state.lock().exit_reason.clone().unwrap_or_else(|| "its sandbox stopped".into())
    }
}

impl SandboxState {
    fn begin(&mut self, activity: Activity) -> ActivityId {
        // Ids stay within what JavaScript holds as a small integer.
        self.last_id = self.last_id % (1 << 30) + 1;
        // If the sandbox is dead, the activity is dropped here, which wakes its waiter at once.
        if self.exit_reason.is_none() {
            self.activities.insert(self.last_id, activity);
        }
        self.last_id
    }
}

fn load_of(file: &Path, kind: FileKind) -> Load {
    Load { file: file.into(), kind: kind.name().into(), ..Load::default() }
}

fn start_message(services: &Services, unit: &Unit) -> Start {
    let temp = unit.temp();
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let replaced = [("TMPDIR", &temp), ("PWD", &services.project.root)];
    let names = names.filter(|name| !replaced.iter().any(|(ours, _)| ours == name));
    let (held, withheld): (Vec<_>, Vec<_>) = names.partition(|name| unit.holds_variable(name));
    let held = held.into_iter().filter_map(|name| services.variable(&name).map(|value| (name, value)));
    Start {
        root: services.project.root.clone(),
        worktree: services.project.worktree.clone(),
        vault: unit.vault(),
        cache: services.project.dirs.cache.join("code"),
        readable: unit.capabilities().read_scope().clone(),
        variables: held.chain(replaced.map(|(name, path)| (name.into(), path.to_string_lossy().into()))).collect(),
        withheld,
        record_replay: None,
        program: None,
        temp,
    }
}
