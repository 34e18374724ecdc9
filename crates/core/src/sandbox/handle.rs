//! One running sandbox: what is sent to it, and what is waiting on it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use toolhost_files::Observation;
use toolhost_policy::FileKind;
use toolhost_protocol::{ActivityId, Load, Manifest, Start, ToSandbox, encode};

use super::fetches::Fetches;
use super::process::Process;
use super::programs::Programs;
use super::{Ended, Performer, Pool, inbound};
use crate::call::CallError;
use crate::permission::{Access, Instance, Ledger, Mode};
use crate::services::Services;
use crate::unit::{Described, Unit};

/// Loading only defines things, so this is far above real use, even for a large package.
const LOAD_LIMIT: Duration = Duration::from_secs(20);
/// How long a call has to heed its signal before its sandbox is killed.
const GRACE: Duration = Duration::from_secs(1);

pub struct Sandbox {
    pub(super) services: Arc<Services>,
    pub(super) pool: Weak<Pool>,
    pub instance: Arc<Instance>,
    pub(super) table: Mutex<Table>,
    pub(super) has_mail: Notify,
    /// Fires when the process is to be killed, or has gone.
    pub(super) stopped: CancellationToken,
    pub(super) fetches: Fetches,
    pub(super) programs: Programs,
    pub(super) performer: Arc<dyn Performer>,
}

pub(super) struct Table {
    /// Follows the policy, for effects outside any call.
    pub unit: Arc<Unit>,
    pub outbox: Vec<u8>,
    last_id: ActivityId,
    pub activities: HashMap<ActivityId, Activity>,
    /// Gathers what is done outside any call, for a short while.
    pub background: Option<Arc<Access>>,
    /// By the version of the file.
    loads: HashMap<u128, ActivityId>,
    /// Files that running calls imported, which no manifest lists.
    pub imported: Vec<Observation>,
    /// Its code is out of date: it ends with its last call.
    pub is_retired: bool,
    pub has_been_called: bool,
    pub cause_of_death: Option<String>,
}

pub(super) struct Activity {
    pub access: Arc<Access>,
    pub waiter: Waiter,
    /// What a hook says is not put through the hooks again.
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
    pub file: &'a Described,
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
            services: pool.services.clone(),
            pool: Arc::downgrade(pool),
            instance: Arc::default(),
            table: Mutex::new(Table {
                unit: unit.clone(),
                outbox: Vec::new(),
                last_id: 0,
                activities: HashMap::new(),
                background: None,
                loads: HashMap::new(),
                imported: Vec::new(),
                is_retired: false,
                has_been_called: false,
                cause_of_death: None,
            }),
            has_mail: Notify::new(),
            stopped: CancellationToken::new(),
            fetches: Fetches::default(),
            programs: Programs::default(),
            performer,
        });
        sandbox.send(&ToSandbox::Start(Box::new(start)));
        tokio::spawn(inbound::supervise(sandbox.clone(), process, pool.services.temp.hold(unit.temp())));
        sandbox
    }

    pub(super) fn send(&self, message: &ToSandbox) {
        self.queue(&mut self.table.lock(), message);
    }

    fn queue(&self, table: &mut Table, message: &ToSandbox) {
        match encode(message, &mut table.outbox) {
            Ok(()) => self.has_mail.notify_one(),
            Err(error) => self.stop(table, error.to_string()),
        }
    }

    /// Loads a file for the first time and reports what it holds.
    pub async fn describe(
        &self,
        file: &Path,
        kind: FileKind,
        only_if_inert: bool,
        placeholders: Vec<(String, String)>,
        access: Arc<Access>,
    ) -> Result<(ActivityId, Manifest), LoadFailure> {
        let (sender, receiver) = oneshot::channel();
        let load = Load { describe: true, only_if_inert, placeholders, ..load_of(file, kind) };
        let id = self.start_load(
            &mut self.table.lock(),
            load,
            Activity { access, waiter: Waiter::Load(Some(sender)), is_hook: false },
        );
        let manifest = tokio::time::timeout(LOAD_LIMIT, receiver).await.map_err(|_| LoadFailure::TimedOut)?;
        Ok((id, manifest.map_err(|_| LoadFailure::Died(self.cause_of_death()))?))
    }

    /// Lets calls use the load that described a file.
    pub fn keep_load(&self, version: u128, load: ActivityId) {
        self.table.lock().loads.insert(version, load);
    }

    fn start_load(&self, table: &mut Table, load: Load, activity: Activity) -> ActivityId {
        let id = table.begin(activity);
        self.queue(table, &ToSandbox::Load(id, Box::new(load)));
        id
    }

    /// Sends a call at once, loading its file first if need be. The future gives its end, within the deadline.
    pub fn call(
        self: Arc<Self>,
        call: &Invocation,
        access: Arc<Access>,
    ) -> impl Future<Output = Result<Ended, CallError>> + use<> {
        let (sender, mut receiver) = oneshot::channel();
        if let Some(pool) = self.pool.upgrade().filter(|_| !call.only_validate) {
            let notice = pool.notices.lock().remove(&access.unit.members[0].label);
            notice.into_iter().for_each(|notice| access.ledger.notice(notice));
        }
        let id = {
            let table = &mut *self.table.lock();
            let load = table.loads.get(&call.file.version).copied().unwrap_or_else(|| {
                let ledger = Ledger::unattended(&self.services, &access.ledger.name);
                let loading = Access::new(&ledger, &access.unit, &self.instance, Mode::Loading, access.once());
                let (file, activity) =
                    (call.file, Activity { access: loading, waiter: Waiter::Load(None), is_hook: false });
                let load = self.start_load(
                    table,
                    Load { pinned: file.manifest.modules.clone(), ..load_of(&file.path, file.kind) },
                    activity,
                );
                table.loads.insert(file.version, load);
                load
            });
            table.has_been_called |= !call.only_validate;
            let id = table.begin(Activity {
                access: access.clone(),
                waiter: Waiter::Call(sender),
                is_hook: call.entry.starts_with('#'),
            });
            let Invocation { entry, input, only_validate, .. } = *call;
            let (number, session) = self.performer.identity(&access.ledger);
            self.queue(table, &ToSandbox::Call { id, load, entry, input, number, session, only_validate });
            id
        };
        async move {
            let limit = access.unit.policy.config().limits.timeout_ms;
            let interruption = tokio::select! {
                biased;
                ended = &mut receiver => {
                    // Its files may be rolled back next, and nothing may be writing them then.
                    if access.was_refused() || access.ledger.stopped.is_cancelled() || ended.is_err() {
                        Box::pin(self.programs.end_those_of(&access)).await;
                    }
                    self.programs.release_those_of(&access);
                    return ended.map_err(|_| CallError::Failed(self.cause_of_death()));
                }
                () = access.ledger.cancel.cancelled() => CallError::cancelled(),
                () = self.instance.clock.run_out(Duration::from_millis(limit)) => CallError::timed_out(limit),
            };
            self.send(&ToSandbox::Cancel(id));
            self.fetches.abort_those_of(&access);
            Box::pin(self.programs.end_those_of(&access)).await;
            let has_stopped = tokio::time::timeout(GRACE, receiver).await.is_ok();
            // It may have started more on its way out.
            Box::pin(self.programs.end_those_of(&access)).await;
            if !has_stopped {
                self.kill(format!(
                    "its sandbox was killed, because a call of {} in it would not stop",
                    access.ledger.name
                ));
            }
            Err(interruption)
        }
    }

    pub fn kill(&self, cause: String) {
        self.stop(&mut self.table.lock(), cause);
    }

    fn stop(&self, table: &mut Table, cause: String) {
        table.cause_of_death.get_or_insert(cause);
        self.stopped.cancel();
    }

    /// Lets running calls finish on the old code, then ends.
    pub fn retire(&self) {
        let mut table = self.table.lock();
        table.is_retired = true;
        self.stop_if_done(&mut table);
    }

    pub(super) fn finish(&self, id: ActivityId) -> Option<Activity> {
        let mut table = self.table.lock();
        let activity = table.activities.remove(&id);
        self.stop_if_done(&mut table);
        activity
    }

    fn stop_if_done(&self, table: &mut Table) {
        if table.is_retired && table.activities.is_empty() {
            let (running, label) = (self.programs.running(), &table.unit.members[0].label);
            if let Some(pool) = self.pool.upgrade().filter(|_| !running.is_empty() && table.cause_of_death.is_none()) {
                let notice = format!("{label} was loaded again, which ended {}", running.join(", "));
                self.services.log(toolhost_protocol::Level::Warn, label, &notice, "");
                pool.notices.lock().insert(label.clone(), notice);
            }
            self.stop(table, "its sandbox was replaced".into());
        }
    }

    pub fn is_usable(&self) -> bool {
        let table = self.table.lock();
        table.cause_of_death.is_none() && !table.is_retired
    }

    /// Whether ending it would interrupt nothing.
    pub fn is_idle(&self) -> bool {
        self.table.lock().activities.is_empty() && self.programs.running().is_empty()
    }

    pub fn has_been_called(&self) -> bool {
        self.table.lock().has_been_called
    }

    /// Moves to a newer policy. Tells whether it may take further calls, which it may not if it could still hold
    /// something that has been taken away.
    pub fn follow(&self, unit: &Arc<Unit>) -> bool {
        let table = &mut *self.table.lock();
        let before = std::mem::replace(&mut table.unit, unit.clone());
        let is_same = Arc::ptr_eq(&before.policy, &unit.policy) && before.grants == unit.grants;
        if !is_same && before.capabilities().read_scope() != unit.capabilities().read_scope() {
            self.queue(table, &ToSandbox::Readable(Box::new(unit.capabilities().read_scope().clone())));
        }
        (is_same || unit.capabilities().includes(before.capabilities()))
            && table.imported.iter().all(Observation::is_current)
    }

    pub fn unit(&self) -> Arc<Unit> {
        self.table.lock().unit.clone()
    }

    pub fn imported(&self) -> Vec<Observation> {
        self.table.lock().imported.clone()
    }

    fn cause_of_death(&self) -> String {
        self.table.lock().cause_of_death.clone().unwrap_or_else(|| "its sandbox stopped".into())
    }
}

impl Table {
    fn begin(&mut self, activity: Activity) -> ActivityId {
        // Ids stay within what JavaScript holds as a small integer.
        self.last_id = self.last_id % (1 << 30) + 1;
        // Otherwise the waiter is dropped here, and learns of the death at once.
        if self.cause_of_death.is_none() {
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
        hold: None,
        program: None,
        temp,
    }
}
