//! Turns file system events into refreshes.
//!
//! Folders are watched, never files, so that rename-over saves are seen. For a path that does not exist yet, the
//! nearest folder that does is watched.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use toolhost_files::{Fingerprint, Observation};
use toolhost_protocol::Level;

use super::Registry;

/// How long to wait when a changed file is missing or empty, since editors save in several steps.
const SAVE_GRACE: Duration = Duration::from_millis(25);
/// How often files are polled if they cannot be watched, as when the kernel has no watches left.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Shared with the thread that `notify` calls back on.
#[derive(Default)]
struct Shared {
    interest: Mutex<Interest>,
    changes: Mutex<Changes>,
    has_changes: Notify,
}

#[derive(Default)]
struct Interest {
    /// The paths that matter, and the folders above them.
    paths: HashSet<PathBuf>,
    /// Folders whose every entry matters.
    listings: HashSet<PathBuf>,
}

#[derive(Default)]
struct Changes {
    paths: HashSet<PathBuf>,
    /// Events were lost.
    is_unknown: bool,
}

pub async fn watch(registry: Arc<Registry>, from: Instant) {
    tokio::time::sleep_until(from.into()).await;
    if let Err(error) = follow_events(&registry).await {
        registry.services.log(
            Level::Warn,
            "toolhost",
            &format!("files cannot be watched ({error}), so they are polled instead"),
            "",
        );
    }
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        registry.refresh(None);
    }
}

async fn follow_events(registry: &Arc<Registry>) -> notify::Result<()> {
    let shared = Arc::new(Shared::default());
    let receiver = shared.clone();
    // On Linux, wait for a file to be closed. Reacting to each write would load half a file, and wake us for every
    // audit record.
    let mut kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
    kinds.set(EventKindMask::MODIFY_DATA, !cfg!(target_os = "linux"));
    let mut watcher =
        RecommendedWatcher::new(move |event| receiver.receive(event), Config::default().with_event_kinds(kinds))?;
    let mut watched = HashSet::new();
    loop {
        // Anything may have happened in a folder before it was watched.
        while rewatch(registry, &shared, &mut watcher, &mut watched).await? {
            registry.refresh(None);
        }
        tokio::select! {
            () = registry.needs_rewatch.notified() => continue,
            () = registry.pool.has_new_import.notified() => continue,
            () = shared.has_changes.notified() => {}
        }
        if shared.changes.lock().paths.iter().any(|path| !path.metadata().is_ok_and(|found| found.len() > 0)) {
            tokio::time::sleep(SAVE_GRACE).await;
        }
        let changes = std::mem::take(&mut *shared.changes.lock());
        // A folder that was replaced has lost its watch.
        watched.retain(|folder: &PathBuf| !folder.ancestors().any(|path| changes.paths.contains(path)));
        let has_link = changes.paths.iter().any(|path| path.is_symlink());
        registry.refresh((!changes.is_unknown && !has_link).then_some(&changes.paths));
    }
}

impl Shared {
    fn receive(&self, event: notify::Result<notify::Event>) {
        match event.ok().filter(|event| !event.need_rescan()) {
            Some(mut event) => {
                let interest = self.interest.lock();
                event.paths.retain(|path| {
                    interest.paths.contains(path) || path.parent().is_some_and(|up| interest.listings.contains(up))
                });
                if event.paths.is_empty() {
                    return;
                }
                self.changes.lock().paths.extend(event.paths);
            }
            None => self.changes.lock().is_unknown = true,
        }
        self.has_changes.notify_one();
    }
}

/// Updates the watches to match the paths that the tools depend on. Returns whether it added any.
async fn rewatch(
    registry: &Arc<Registry>,
    shared: &Shared,
    watcher: &mut RecommendedWatcher,
    watched: &mut HashSet<PathBuf>,
) -> notify::Result<bool> {
    // This looks at every path, which calls should not wait for.
    let registry = registry.clone();
    let found = tokio::task::spawn_blocking(move || folders_to_watch(&registry)).await;
    let (wanted, interest) = found.map_err(std::io::Error::from)?;
    // A new path counts as added even in a watched folder, since its earlier events were filtered out.
    let mut has_added = !interest.paths.is_subset(&shared.interest.lock().paths);
    *shared.interest.lock() = interest;

    for folder in watched.difference(&wanted) {
        watcher.unwatch(folder).ok();
    }
    for folder in wanted.difference(watched) {
        match watcher.watch(folder, RecursiveMode::NonRecursive) {
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => return Err(error),
            outcome => has_added |= outcome.is_ok(),
        }
    }
    *watched = wanted;
    Ok(has_added)
}

/// The folders to watch, and the events in them that matter.
fn folders_to_watch(registry: &Registry) -> (HashSet<PathBuf>, Interest) {
    let (files, listings) = paths_to_watch(registry);
    let nearest_folder = |path: &Path| path.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned);
    let parents: HashSet<&Path> = files.iter().chain(&listings).filter_map(|path| path.parent()).collect();
    let wanted = parents.into_iter().chain(listings.iter().map(PathBuf::as_path)).filter_map(nearest_folder).collect();
    let paths = files.iter().chain(&listings).flat_map(|path| path.ancestors()).collect::<HashSet<_>>();
    (wanted, Interest { paths: paths.into_iter().map(Path::to_owned).collect(), listings })
}

/// The files to watch, and the folders whose every entry is watched.
fn paths_to_watch(registry: &Registry) -> (HashSet<PathBuf>, HashSet<PathBuf>) {
    let project = &registry.services.project;
    let (policy, described) = {
        let files = registry.files.lock();
        (files.policy.clone(), Vec::from_iter(files.slots.values().filter_map(|slot| slot.latest.clone())))
    };
    let imported = registry.pool.imported();
    // Package lookups reach up to `/`, and packages have thousands of files, so those paths are not watched. The next
    // listing checks them.
    let is_worth_watching = |seen: &&Observation| {
        let in_packages = seen.path.components().filter(|part| part.as_os_str() == "node_modules").count();
        let is_absent = matches!(seen.seen, Fingerprint::Content(None) | Fingerprint::Stamp(None));
        (in_packages == 0 || (in_packages == 1 && seen.path.ends_with("package.json")))
            && (!is_absent
                || seen.path.starts_with(&project.worktree)
                || seen.path.starts_with(project.dirs.home.join(".config")))
    };
    let mut met = HashSet::new();
    let observed = described.iter().flat_map(|file| &file.manifest.observed).chain(&imported);
    let observed = observed.filter(|seen| met.insert(seen.key())).filter(is_worth_watching);
    let with_target = |path: PathBuf| [project.resolve(&path), path];
    let policy_files = registry.services.policy.files().into_iter().flat_map(with_target);
    let (mut listings, files): (HashSet<_>, HashSet<_>) =
        observed.map(|seen| seen.path.clone()).collect::<HashSet<_>>().into_iter().partition(|path| path.is_dir());
    listings.extend(policy.folders().iter().flat_map(|folder| with_target(folder.path.clone())));
    (files.into_iter().chain(policy_files).collect(), listings)
}
