//! The pool of live sandboxes: one for each unit in use, plus a spare. The least recently used is evicted first.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rapidhash::RapidHashMap;
use tokio::sync::Notify;
use toolhost_files::Observation;
use toolhost_policy::{Grants, Policy};
use toolhost_protocol::Flavor;

use super::launcher::Launcher;
use super::module_state::Holders;
use super::process::Process;
use super::{Live, Performer, Sandbox};
use crate::lazy_mutex::LazyMutex;
use crate::platform;
use crate::services::Services;
use crate::unit::Unit;

/// Past this, idle sandboxes are evicted. One with a running call or program never is.
const MAX_LIVE: usize = if platform::CAN_FORK_SANDBOXES { 128 } else { 32 };

pub struct Pool {
    pub(super) services: Arc<Services>,
    state: Mutex<PoolState>,
    /// Notified when the spare may have been taken.
    pub needs_spare: Notify,
    /// A running call has imported one more file.
    pub has_new_import: Notify,
    /// By file label, a notice for the file's next call that names the programs which a reload ended.
    pub(super) notices: LazyMutex<HashMap<String, String>>,
    pub holders: Holders,
}

#[derive(Default)]
struct PoolState {
    by_key: RapidHashMap<u128, Entry>,
    /// Retired, but still finishing calls, which a revoke must reach too.
    draining: Vec<Weak<Sandbox>>,
    launcher: Launcher,
    spare: Option<Process>,
    uses: u64,
    is_stopped: bool,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    last_use: u64,
}

/// Where a unit's sandbox came from.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    Running,
    Started,
}

/// Why there is no sandbox.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the host has shut down")]
    ShutDown,
    #[error("cannot start a sandbox: {0}")]
    Spawn(#[from] io::Error),
}

impl Pool {
    pub fn new(services: &Arc<Services>) -> Arc<Self> {
        let (state, needs_spare, has_new_import, notices, holders) = Default::default();
        Arc::new(Self { services: services.clone(), state, needs_spare, has_new_import, notices, holders })
    }

    /// The unit's sandbox, started if need be.
    pub fn sandbox_for(self: &Arc<Self>, unit: &Arc<Unit>) -> Result<(Arc<Sandbox>, Origin), StartError> {
        {
            let state = &mut *self.state.lock();
            state.uses += 1;
            if let Some(Entry { sandbox, last_use }) = state.by_key.get_mut(&unit.key()) {
                if sandbox.instance.has_stale_database(&self.services.undo) {
                    sandbox.retire_as_chosen();
                } else if sandbox.is_usable() {
                    *last_use = state.uses;
                    return Ok((sandbox.clone(), Origin::Running));
                }
            }
        }
        // A call is waiting, so it does not wait for a template too.
        let started = self.launch(unit, unit.flavor(), Arc::new(Live))?;
        Ok((self.keep(unit.key(), started), Origin::Started))
    }

    /// A sandbox that the pool does not hold. Retire it, or [`keep`](Self::keep) it.
    pub fn start(
        self: &Arc<Self>,
        unit: &Arc<Unit>,
        flavor: Flavor,
        performer: Arc<dyn Performer>,
    ) -> Result<Arc<Sandbox>, StartError> {
        self.expect_many_if_long_lived();
        self.launch(unit, flavor, performer)
    }

    fn expect_many_if_long_lived(&self) {
        if self.services.is_long_lived {
            self.state.lock().launcher.expect_many();
        }
    }

    fn launch(
        self: &Arc<Self>,
        unit: &Arc<Unit>,
        flavor: Flavor,
        performer: Arc<dyn Performer>,
    ) -> Result<Arc<Sandbox>, StartError> {
        let memory_mb = unit.policy.config().limits.memory_mb;
        let mut state = self.state.lock();
        if state.is_stopped {
            return Err(StartError::ShutDown);
        }
        state.spare.take_if(|spare| spare.options.memory_mb != memory_mb || spare.has_ended());
        // V8 takes its locale when it starts, so a spare has the host's.
        let locale = performer.locale();
        let spare = state.spare.take_if(|spare| spare.options.flavor >= flavor && locale.is_none());
        let process = spare.map_or_else(|| state.launcher.start(&self.services, flavor, memory_mb, locale), Ok)?;
        drop(state);
        self.needs_spare.notify_one();
        Ok(Sandbox::adopt(self, process, unit, performer))
    }

    /// Adds `sandbox` to the pool, and returns the one that serves `key`. That is the earlier one if two were started
    /// at once.
    pub fn keep(&self, key: u128, sandbox: Arc<Sandbox>) -> Arc<Sandbox> {
        let PoolState { by_key, draining, uses, .. } = &mut *self.state.lock();
        draining.retain(|sandbox| sandbox.strong_count() > 0);
        let retired = by_key.extract_if(|_, entry| !entry.sandbox.is_usable());
        draining.extend(retired.map(|(_, entry)| Arc::downgrade(&entry.sandbox)));
        if let Some(earlier) = by_key.get(&key) {
            sandbox.retire();
            return earlier.sandbox.clone();
        }
        while by_key.len() >= MAX_LIVE {
            let idle = by_key.iter().filter(|(_, entry)| entry.sandbox.is_idle());
            let ranked = idle.map(|(key, entry)| (entry.sandbox.unit().keeps_state(), entry.last_use, *key));
            let Some((_, _, oldest)) = ranked.min() else { break };
            by_key.remove(&oldest).inspect(|entry| entry.sandbox.retire());
        }
        by_key.insert(key, Entry { sandbox: sandbox.clone(), last_use: *uses });
        sandbox
    }

    /// Starts a process ahead of need, unless one is waiting.
    pub fn warm(&self, flavor: Flavor, memory_mb: u64) {
        self.expect_many_if_long_lived();
        let mut state = self.state.lock();
        let is_unfit = |spare: &Process| spare.options.flavor < flavor || spare.options.memory_mb != memory_mb;
        if !state.is_stopped && state.spare.as_ref().is_none_or(is_unfit) {
            state.spare = state.launcher.start(&self.services, flavor, memory_mb, None).ok();
        }
    }

    /// Stops the spare and the templates, unless some sandbox is running. The next call then has to boot V8.
    pub fn stop_if_idle(&self) {
        let state = &mut *self.state.lock();
        if !state.by_key.values().any(|entry| entry.sandbox.is_usable()) {
            (state.spare, state.launcher) = Default::default();
        }
    }

    /// Moves every sandbox to `policy`, and retires those whose code or grants are not among `usable`.
    pub fn reconcile<'a>(&self, policy: &Arc<Policy>, usable: impl Iterator<Item = &'a Arc<Unit>>) {
        let PoolState { by_key, draining, .. } = &mut *self.state.lock();
        let units: HashMap<u128, _> =
            usable.take_while(|_| !by_key.is_empty()).map(|unit| (unit.key(), unit)).collect();
        let outdated = by_key.extract_if(|key, Entry { sandbox, .. }| {
            let has_new_policy = !Arc::ptr_eq(&sandbox.unit().policy, policy);
            let is_outdated = !units.get(key).is_some_and(|unit| sandbox.update_policy(unit));
            if is_outdated && has_new_policy {
                sandbox.holder.expect_loss();
            }
            is_outdated
        });
        draining.extend(outdated.map(|(_, entry)| Arc::downgrade(&entry.sandbox)));
        for sandbox in draining.iter().filter_map(Weak::upgrade) {
            sandbox.retire();
            let unit = sandbox.unit();
            if !Arc::ptr_eq(&unit.policy, policy) {
                sandbox.update_policy(&Arc::new(unit.under(policy, &Grants::default())));
            }
        }
    }

    /// Takes the notice that waits for `unit`'s next call.
    pub fn take_notice(&self, unit: &Unit) -> Option<String> {
        self.notices.lock_if_used()?.remove(&unit.members[0].label)
    }

    /// The files that running calls have imported.
    pub fn imported(&self) -> Vec<Observation> {
        self.state.lock().by_key.values().flat_map(|entry| entry.sandbox.imported()).collect()
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        (state.spare, state.launcher) = Default::default();
        let PoolState { by_key, draining, .. } = &mut *state;
        let retired = draining.drain(..).filter_map(|sandbox| sandbox.upgrade());
        for sandbox in by_key.drain().map(|(_, entry)| entry.sandbox).chain(retired) {
            sandbox.kill(StartError::ShutDown.to_string());
        }
    }
}
