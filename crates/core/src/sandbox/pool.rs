//! Which sandboxes are alive: one for each unit in use, least recently used out first, and a spare.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use toolhost_files::Observation;
use toolhost_protocol::Flavor;

use super::Sandbox;
use super::process::Process;
use crate::host::Inner;
use crate::permission::Unit;
use crate::registry::{Registry, State};
use crate::replay::Tape;

/// Past this, idle sandboxes make way. Busy ones never do: the limit on calls bounds those.
const MOST_LIVE: usize = 32;

#[derive(Default)]
pub struct Pool(Mutex<Live>);

#[derive(Default)]
struct Live {
    by_key: HashMap<u128, Entry>,
    spare: Option<Process>,
    uses: u64,
    is_stopped: bool,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    last_use: u64,
}

impl Pool {
    /// The unit's sandbox, and whether it had to be started.
    pub fn sandbox_for(&self, host: &Arc<Inner>, unit: &Arc<Unit>) -> Result<(Arc<Sandbox>, bool), String> {
        {
            let live = &mut *self.0.lock();
            live.uses += 1;
            if let Some(entry) = live.by_key.get_mut(&unit.key()).filter(|entry| entry.sandbox.is_usable()) {
                entry.last_use = live.uses;
                return Ok((entry.sandbox.clone(), false));
            }
        }
        let started = self.start(host, unit, unit.flavor(), None)?;
        Ok((self.keep(unit.key(), started), true))
    }

    /// A sandbox that the pool does not hold. Retire it, or [`keep`](Self::keep) it.
    pub fn start(
        &self,
        host: &Arc<Inner>,
        unit: &Arc<Unit>,
        flavor: Flavor,
        tape: Option<Arc<Tape>>,
    ) -> Result<Arc<Sandbox>, String> {
        let memory_mb = unit.policy.config().limits.memory_mb;
        let mut live = self.0.lock();
        if live.is_stopped {
            return Err("the host has shut down".into());
        }
        live.spare.take_if(|spare| spare.options.memory_mb != memory_mb || !matches!(spare.child.try_wait(), Ok(None)));
        // V8 takes its locale when it starts, so a spare has the host's.
        let locale = tape.as_deref().and_then(Tape::foreign_locale);
        let spare = live.spare.take_if(|spare| spare.options.flavor >= flavor && locale.is_none());
        drop(live);
        Registry::replace_spare(host);
        let process = spare.map_or_else(|| Process::start(&host.project, flavor, memory_mb, locale), Ok);
        Ok(Sandbox::adopt(host, process.map_err(|error| format!("cannot start a sandbox: {error}"))?, unit, tape))
    }

    /// Gives the sandbox that now serves `key`, which is an earlier one if two were started at once.
    pub fn keep(&self, key: u128, sandbox: Arc<Sandbox>) -> Arc<Sandbox> {
        let live = &mut *self.0.lock();
        live.by_key.retain(|_, entry| entry.sandbox.is_usable());
        if let Some(earlier) = live.by_key.get(&key) {
            sandbox.retire();
            return earlier.sandbox.clone();
        }
        while live.by_key.len() >= MOST_LIVE {
            let idle = live.by_key.iter().filter(|(_, entry)| entry.sandbox.is_idle());
            let Some(oldest) = idle.min_by_key(|(_, entry)| entry.last_use).map(|(key, _)| *key) else { break };
            live.by_key.remove(&oldest).inspect(|entry| entry.sandbox.retire());
        }
        live.by_key.insert(key, Entry { sandbox: sandbox.clone(), last_use: live.uses });
        sandbox
    }

    /// Starts a process ahead of need, unless one is waiting.
    pub fn warm(&self, host: &Inner, flavor: Flavor, memory_mb: u64) {
        let mut live = self.0.lock();
        if !live.is_stopped && live.spare.as_ref().is_none_or(|spare| spare.options.flavor < flavor) {
            live.spare = Process::start(&host.project, flavor, memory_mb, None).ok();
        }
    }

    /// Retires every sandbox whose code or grants are out of date, or whose tools are all denied.
    pub fn reconcile(&self, state: &State) {
        let mut live = self.0.lock();
        if live.by_key.is_empty() {
            return;
        }
        let units: HashMap<u128, _> = state.usable_units().map(|unit| (unit.key(), unit)).collect();
        live.by_key.retain(|key, entry| {
            let stays = units.get(key).is_some_and(|unit| entry.sandbox.follow(unit));
            if !stays {
                entry.sandbox.retire();
            }
            stays
        });
    }

    /// The files that running calls have imported.
    pub fn imported(&self) -> Vec<Observation> {
        self.0.lock().by_key.values().flat_map(|entry| entry.sandbox.imported()).collect()
    }

    /// A sandbox's successor has the same temp folder.
    pub fn uses_temp(&self, temp: &std::path::Path) -> bool {
        self.0.lock().by_key.values().any(|entry| entry.sandbox.is_usable() && entry.sandbox.temp() == temp)
    }

    pub fn stop(&self) {
        let mut live = self.0.lock();
        live.is_stopped = true;
        live.spare = None;
        for (_, Entry { sandbox, .. }) in live.by_key.drain() {
            sandbox.kill("the host has shut down".into());
            // The process may exit before the sandbox's own task gets to this.
            std::fs::remove_dir(sandbox.temp()).ok();
        }
    }
}
