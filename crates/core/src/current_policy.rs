//! The policy in force, read again whenever one of its files changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolhost_files::Observation;
use toolhost_policy::{Policy, Project};

/// The longest that a change goes unseen where the file system reports none, as over a network.
const MAX_AGE: Duration = Duration::from_millis(100);

pub struct CurrentPolicy(Mutex<Loaded>);

struct Loaded {
    policy: Arc<Policy>,
    files: Vec<Observation>,
    /// The file that `allow`, `deny` and `revoke` write.
    answers: Observation,
    checked: Instant,
}

impl CurrentPolicy {
    pub fn new(project: &Arc<Project>) -> Self {
        Self(Mutex::new(Loaded::new(project)))
    }

    /// Looks at every file.
    pub fn reload(&self) -> Arc<Policy> {
        self.get(|_| true)
    }

    /// For each effect: the person's answers count at once, since they are how a harmful call is stopped.
    pub fn now(&self) -> Arc<Policy> {
        self.get(|loaded| !loaded.answers.is_current())
    }

    /// For a busy host: makes no system call unless the last look is old.
    pub fn recent(&self) -> Arc<Policy> {
        self.get(|_| false)
    }

    /// The files that it was read from, existing or not.
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.lock().files.iter().map(|file| file.path.clone()).collect()
    }

    fn get(&self, must_check: impl FnOnce(&Loaded) -> bool) -> Arc<Policy> {
        let loaded = &mut *self.0.lock();
        if must_check(loaded) || loaded.checked.elapsed() > MAX_AGE {
            loaded.checked = Instant::now();
            if !loaded.files.iter().chain([&loaded.answers]).all(Observation::is_current) {
                *loaded = Loaded::new(loaded.policy.project());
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
        files.extend(policy.files().iter().filter(|file| !usual.contains(file)).map(|file| Observation::stamp(file)));
        Self { policy: Arc::new(policy), files, answers, checked: Instant::now() }
    }
}
