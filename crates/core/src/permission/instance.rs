//! One running copy of a unit's code: a sandbox, or one call of a Rust tool.

use std::sync::OnceLock;
use std::time::SystemTime;

use parking_lot::Mutex;
use toolhost_policy::{Endpoint, Need};

use super::clock::Clock;
use super::question::PendingRequest;
use crate::lazy_mutex::LazyMutex;

/// More would add nothing to a message, and one is enough to stop the code.
const MAX_UNDECIDED: usize = 20;

/// The permission state of one running copy of a unit, shared by all calls that share its module state.
#[derive(Default)]
pub struct Instance {
    pub clock: Clock,
    /// The confined programs that it has started.
    pub programs: std::sync::Arc<toolhost_confine::ProcessFamily>,
    undecided: LazyMutex<Vec<Undecided>>,
    /// The addresses of its own servers.
    listening: Mutex<Vec<Endpoint>>,
    first_opened_database: OnceLock<SystemTime>,
}

/// Something that the code was refused without anyone having decided about it. It may have caught the error and
/// stored a wrong value, so it must not act until it has been loaded again.
#[derive(Clone)]
pub(super) struct Undecided {
    pub needs: Vec<Need>,
    /// The pending request. A refusal during a load has none, because it is asked about before each call.
    pub request: Option<PendingRequest>,
}

impl Instance {
    /// Whether the code was refused an undecided need, and so may not act.
    pub fn has_undecided(&self) -> bool {
        self.undecided.lock_if_used().is_some_and(|undecided| !undecided.is_empty())
    }

    pub fn note_database(&self) {
        self.first_opened_database.get_or_init(SystemTime::now);
    }

    /// Whether an undo has run since the code first opened a database, and so may have replaced its pages or log.
    pub fn has_stale_database(&self, store: &toolhost_undo::Store) -> bool {
        self.first_opened_database.get().is_some_and(|opened| store.last_undo().is_some_and(|undone| undone > *opened))
    }

    pub(super) fn undecided(&self) -> Vec<Undecided> {
        self.undecided.lock().clone()
    }

    pub(super) fn add_undecided(&self, new: Undecided) {
        let undecided = &mut *self.undecided.lock();
        if undecided.len() < MAX_UNDECIDED && !undecided.iter().any(|known| known.needs == new.needs) {
            undecided.push(new);
        }
    }

    pub(super) fn add_server(&self, endpoint: &Endpoint) {
        let listening = &mut *self.listening.lock();
        listening.extend((!listening.contains(endpoint)).then(|| endpoint.clone()));
    }

    pub(super) fn has_server(&self, endpoint: &Endpoint) -> bool {
        self.listening.lock().iter().any(|own| own.reach(endpoint).is_some())
    }
}
