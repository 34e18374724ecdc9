//! Installs the packages that a tool folder's `package.json` lists, when a file turns out to use one.
//!
//! Invariant: a file waits only for packages that it names, so a slow registry never holds up the other tools.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolhost_files::Observation;
use toolhost_npm::{Error, LOCK_FILE};
use toolhost_protocol::{Level, Manifest};

use crate::services::Services;

const TIME_LIMIT: Duration = Duration::from_secs(300);
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// Installs are retried because a long-lived host may have started before the network was up.
const SECONDS_BETWEEN_RETRIES: [u64; 5] = [5, 15, 60, 300, 900];

/// Runs one install at a time for each folder, however many files wait for it.
pub struct Packages {
    services: Arc<Services>,
    attempts: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<Option<Attempt>>>>>,
}

impl Packages {
    pub fn new(services: &Arc<Services>) -> Arc<Self> {
        Arc::new(Self { services: services.clone(), attempts: Mutex::default() })
    }
}

/// A folder's last install.
struct Attempt {
    ended: Instant,
    package_json: Observation,
    outcome: Result<(), Arc<Error>>,
}

/// Packages that a file uses and that are absent or out of date, with the folder that declares them.
pub struct MissingPackages {
    folder: PathBuf,
    names: Vec<String>,
}

/// The folders whose `package.json` applies to a tool file: its own folder and that folder's parent.
fn manifest_folders(file: &Path) -> impl Iterator<Item = &Path> {
    file.ancestors().skip(1).take(2)
}

/// Observes the files that determine which packages `file` gets.
pub fn observe(file: &Path) -> Vec<Observation> {
    let mut seen = Vec::new();
    for folder in manifest_folders(file) {
        let (package_json, lock) = (folder.join("package.json"), folder.join(LOCK_FILE));
        seen.push(Observation::content(&package_json));
        if package_json.exists() {
            seen.push(Observation::kind(&folder.join("node_modules")));
            seen.extend(lock.exists().then(|| Observation::content(&lock)));
        }
    }
    seen
}

/// What to install for `file`. A broken `package.json` is an error only for a file that wants a package.
pub fn wanted(file: &Path, manifest: &Manifest) -> Result<Option<MissingPackages>, Error> {
    let has_invalid_package_json =
        manifest.error.as_ref().is_some_and(|error| error.message.contains("ERR_INVALID_PACKAGE_CONFIG"));
    for folder in manifest_folders(file).filter(|folder| folder.join("package.json").exists()) {
        let mut names = match toolhost_npm::missing(folder) {
            Ok(names) if !names.is_empty() => names,
            Err(error) if !manifest.missing_packages.is_empty() || has_invalid_package_json => return Err(error),
            _ => continue,
        };
        // Searching the source also finds a package that loaded in the wrong version, or that only a call would import.
        let modules = manifest.modules.iter().filter_map(|module| std::fs::read_to_string(&module.path).ok());
        let code: String = modules.collect();
        let runs_one = code.contains("node_modules/.bin");
        names.retain(|name| runs_one || manifest.missing_packages.contains(name) || imports(&code, name));
        if !names.is_empty() {
            return Ok(Some(MissingPackages { folder: folder.into(), names }));
        }
    }
    Ok(None)
}

fn imports(code: &str, package: &str) -> bool {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    code.match_indices(package).any(|(start, _)| {
        let before =
            code[..start].strip_suffix(QUOTES).map(|before| before.trim_end().trim_end_matches('(').trim_end());
        before.is_some_and(|before| ["from", "import", "require"].iter().any(|word| before.ends_with(word)))
            && code[start + package.len()..].starts_with(|next| QUOTES.contains(&next) || next == '/')
    })
}

impl MissingPackages {
    /// Whether a package is missing altogether. A retry cannot help while some copy is in place, such as one from npm.
    pub fn is_absent(&self) -> bool {
        self.names.iter().any(|name| !self.folder.join("node_modules").join(name).exists())
    }

    /// Installs the folder's packages. A skipped package is an error only if this file uses it.
    pub async fn install(&self, packages: &Arc<Packages>) -> Result<(), Arc<Error>> {
        let Err(error) = install_or_join(packages, &self.folder).await else { return Ok(()) };
        let Error::Skipped(skipped) = &*error else { return Err(error) };
        let ours: Vec<_> = skipped.iter().filter(|(name, _)| self.names.contains(name)).cloned().collect();
        if ours.is_empty() { Ok(()) } else { Err(Error::Skipped(ours).into()) }
    }
}

/// Installs, or reuses the outcome of an install that ended during the wait, so that an unreachable registry delays the
/// files only once.
async fn install_or_join(packages: &Arc<Packages>, folder: &Path) -> Result<(), Arc<Error>> {
    let asked = Instant::now();
    let last = packages.attempts.lock().entry(folder.into()).or_default().clone();
    let mut last = last.lock().await;
    if let Some(attempt) = last.as_ref().filter(|attempt| attempt.ended > asked && attempt.package_json.is_current()) {
        return attempt.outcome.clone();
    }
    let package_json = Observation::content(&folder.join("package.json"));
    let outcome = install(&packages.services, folder).await.map_err(Arc::new);
    let had_failed = last.as_ref().is_some_and(|attempt| attempt.outcome.is_err());
    if outcome.is_err() && !had_failed && packages.services.is_long_lived {
        tokio::spawn(retry(Arc::downgrade(packages), folder.into()));
    }
    last.insert(Attempt { ended: Instant::now(), package_json, outcome }).outcome.clone()
}

/// Retries a failed install. The watcher then sees the packages arrive, and reloads the files that use them.
async fn retry(packages: Weak<Packages>, folder: PathBuf) {
    for seconds in SECONDS_BETWEEN_RETRIES {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let Some(packages) = packages.upgrade() else { return };
        if install(&packages.services, &folder).await.is_ok() {
            return;
        }
    }
}

/// Waits until `modules` stops changing. The watcher reports the first missing package while `rm` or another package
/// manager is still working on the rest.
async fn wait_until_quiet(modules: &Path) {
    let is_fresh = |path: PathBuf| {
        let age = path.symlink_metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age < QUIET_PERIOD)
    };
    let packages = || modules.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    while is_fresh(modules.into()) || packages().any(is_fresh) {
        tokio::time::sleep(QUIET_PERIOD / 10).await;
    }
}

async fn install(services: &Arc<Services>, folder: &Path) -> Result<(), Error> {
    if services.is_long_lived {
        tokio::time::timeout(TIME_LIMIT, wait_until_quiet(&folder.join("node_modules"))).await.ok();
    }
    let logger = services.clone();
    let install = toolhost_npm::Install {
        folder: folder.into(),
        cache: services.project.dirs.cache.join("npm"),
        trust: services.policy.recent().package_trust(folder),
        time_limit: TIME_LIMIT,
        progress: Arc::new(move |step| drop(logger.log(Level::Info, "packages", step, ""))),
    };
    let installed = tokio::task::spawn_blocking(|| toolhost_npm::install(install)).await;
    installed.unwrap_or_else(|crash| Err(Error::Registry(crash.to_string())))
}

#[cfg(test)]
mod tests {
    use super::imports;

    #[test]
    fn finds_imports_and_not_other_mentions() {
        for code in ["import a from 'pg'", "import\"pg\"", "await import( `pg/lib` )", "require(\"pg\")"] {
            assert!(imports(code, "pg"), "{code}");
        }
        for code in ["import a from 'pg-pool'", "const kind = 'pg'", "import './pg'", "pg"] {
            assert!(!imports(code, "pg"), "{code}");
        }
    }
}
