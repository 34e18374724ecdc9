//! The policy in force, read again whenever one of its files changes.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolhost_files::Observation;
use toolhost_policy::{Policy, Project};

/// The longest that a change goes unnoticed on a file system without change events, such as a network mount.
const MAX_AGE: Duration = Duration::from_millis(100);

/// A cached [`Policy`]. Its accessors differ in how many of the policy's files they check for changes.
pub struct CurrentPolicy {
    project: Arc<Project>,
    /// Read at first use, so that a sandbox can start booting before that.
    loaded: OnceLock<Mutex<Loaded>>,
}

struct Loaded {
    policy: Arc<Policy>,
    files: Vec<Observation>,
    /// The file that `allow`, `deny` and `revoke` write.
    answers: Observation,
    checked: Instant,
}

impl CurrentPolicy {
    pub fn new(project: &Arc<Project>) -> Self {
        Self { project: project.clone(), loaded: OnceLock::new() }
    }

    /// Checks every policy file for changes.
    pub fn reload(&self) -> Arc<Policy> {
        self.get(|_| true)
    }

    /// Checks the file of stored answers. Each effect uses this, because `deny` and `revoke` must stop a harmful call
    /// at once.
    pub fn now(&self) -> Arc<Policy> {
        self.get(|loaded| !loaded.answers.is_current())
    }

    /// Checks nothing, and so makes no system call, unless the last check is older than [`MAX_AGE`].
    pub fn recent(&self) -> Arc<Policy> {
        self.get(|_| false)
    }

    /// The files that the policy depends on, whether or not they exist.
    pub fn files(&self) -> Vec<PathBuf> {
        self.loaded().lock().files.iter().map(|file| file.path.clone()).collect()
    }

    fn loaded(&self) -> &Mutex<Loaded> {
        self.loaded.get_or_init(|| Mutex::new(Loaded::new(&self.project)))
    }

    fn get(&self, must_check: impl FnOnce(&Loaded) -> bool) -> Arc<Policy> {
        let loaded = &mut *self.loaded().lock();
        if must_check(loaded) || loaded.checked.elapsed() > MAX_AGE {
            loaded.checked = Instant::now();
            if !loaded.files.iter().chain([&loaded.answers]).all(Observation::is_current) {
                *loaded = Loaded::new(&self.project);
            }
        }
        loaded.policy.clone()
    }
}

impl Loaded {
    /// Files are stamped before they are read, so that a change in between is seen next time.
    fn new(project: &Arc<Project>) -> Self {
        let (answers, usual) = (Observation::stamp(&project.dirs.grants_file()), project.policy_files());
        let mut files: Vec<_> = usual.iter().map(|file| Observation::stamp(file)).collect();
        let policy = Policy::load(project);
        let is_new = |file: &&PathBuf| usual.iter().all(|known| known.as_os_str() != file.as_os_str());
        files.extend(policy.other_files().iter().filter(is_new).map(|file| Observation::stamp(file)));
        Self { policy: Arc::new(policy), files, answers, checked: Instant::now() }
    }
}
