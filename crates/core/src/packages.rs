//! Installs the packages that a tool folder's `package.json` lists, when a file turns out to need one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolhost_protocol::Level;

use crate::host::Inner;

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// One install at a time for each folder, however many files wait for it.
#[derive(Default)]
pub struct Packages(Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>);

/// The folders whose `package.json` speaks for a tool file: beside its folder, and inside it.
pub fn manifest_folders(file: &Path) -> impl Iterator<Item = &Path> {
    file.ancestors().skip(1).take(2)
}

/// The folder that declares one of `wanted` without having it installed.
pub fn installable(file: &Path, wanted: &[String]) -> Result<Option<PathBuf>, String> {
    for folder in manifest_folders(file).filter(|folder| !wanted.is_empty() && folder.join("package.json").exists()) {
        if !toolhost_npm::missing(folder).map_err(|error| error.to_string())?.is_empty() {
            return Ok(Some(folder.into()));
        }
    }
    Ok(None)
}

pub async fn install(host: &Arc<Inner>, folder: PathBuf) -> Result<(), String> {
    let turn = host.packages.0.lock().entry(folder.clone()).or_default().clone();
    let _turn = turn.lock().await;
    if toolhost_npm::missing(&folder).is_ok_and(|missing| missing.is_empty()) {
        return Ok(());
    }
    let logger = host.clone();
    let install = toolhost_npm::Install {
        cache: host.project.dirs.cache.join("npm"),
        use_project_npmrc: host.registry.state().policy.is_trusted_file(&folder.join(".npmrc")),
        time_limit: TIME_LIMIT,
        progress: Arc::new(move |step| drop(logger.log(Level::Info, "packages", step, ""))),
        folder,
    };
    let installed = tokio::task::spawn_blocking(|| toolhost_npm::install(install)).await;
    installed.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
