//! Process-wide state: the configuration from the host's `Start` message, and the manifest of the file that is being
//! described.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::{Mutex, RwLock};
use toolhost_files::{Observation, Vault};
use toolhost_policy::ReadScope;
use toolhost_protocol::{FixedInputs, Manifest, Start};

/// The sandbox's configuration. The fields are those of [`Start`].
pub struct ProcessState {
    pub root: PathBuf,
    pub worktree: PathBuf,
    pub vault: Option<Vault>,
    pub temp: PathBuf,
    pub cache: PathBuf,
    pub readable: RwLock<ReadScope>,
    /// Kept apart from the real environment, where variables such as `SSLKEYLOGFILE` affect native code.
    pub variables: Mutex<BTreeMap<String, String>>,
    pub withheld: Mutex<BTreeSet<String>>,
    pub record_replay: Option<FixedInputs>,
}

static PROCESS_STATE: OnceLock<ProcessState> = OnceLock::new();
static DESCRIPTION: Mutex<Option<Manifest>> = Mutex::new(None);

pub fn enter(start: Start) -> std::io::Result<()> {
    std::env::set_current_dir(&start.root)?;
    PROCESS_STATE.get_or_init(|| ProcessState {
        root: start.root,
        worktree: start.worktree,
        vault: start.vault,
        temp: start.temp,
        cache: start.cache,
        readable: start.readable.into(),
        variables: Mutex::new(start.variables.into_iter().collect()),
        withheld: Mutex::new(start.withheld.into_iter().collect()),
        record_replay: start.record_replay,
    });
    Ok(())
}

/// `None` while V8 boots, before the host's first message.
pub fn try_process_state() -> Option<&'static ProcessState> {
    PROCESS_STATE.get()
}

pub fn process_state() -> &'static ProcessState {
    try_process_state().expect("the host sends Start before any code runs")
}

pub fn begin_description() {
    *DESCRIPTION.lock() = Some(Manifest::default());
}

pub fn is_describing() -> bool {
    DESCRIPTION.lock().is_some()
}

/// Adds to the manifest while a file is being described; otherwise does nothing.
pub fn note(add: impl FnOnce(&mut Manifest)) {
    if let Some(manifest) = DESCRIPTION.lock().as_mut() {
        add(manifest);
    }
}

/// Notes that the description depends on `path`.
pub fn observe(look: fn(&Path) -> Observation, path: &Path) {
    note(|manifest| manifest.observed.push(look(path)));
}

pub fn end_description() -> Manifest {
    fn tidy<T: Ord>(items: &mut Vec<T>) {
        items.sort();
        items.dedup();
    }
    let mut manifest = DESCRIPTION.lock().take().unwrap_or_default();
    tidy(&mut manifest.modules);
    tidy(&mut manifest.resolution_paths);
    tidy(&mut manifest.observed);
    tidy(&mut manifest.variables);
    tidy(&mut manifest.missing_packages);
    tidy(&mut manifest.hints);
    manifest
}
