//! The npm package of a server whose command is `npm:PACKAGE`.
//!
//! It is installed in the server's own folder. Only the lock file is beside the configuration, to be committed with it.
//!
//! Invariant: an installed copy is never changed or replaced. Some servers keep their data beside their code, and the
//! installer must not work in a folder that a server can write.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use serde_json::json;
use toolhost_npm::LOCK_FILE;
use toolhost_policy::{Package, ServerFolders, digest, resolve_path, write_atomic};
use toolhost_protocol::Level;

use crate::services::Services;

const TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    #[error("its package cannot be installed: {0}")]
    Install(#[from] toolhost_npm::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the package {0} has no `bin`, or several of which none has its name; run it with npx instead")]
    NoCommand(String),
}

/// Installs `package` unless that has been done with its present lock file, and gives its `node_modules`.
pub async fn install(
    services: &Arc<Services>,
    folders: &ServerFolders,
    package: &Package,
) -> Result<PathBuf, PackageError> {
    let (parent, logger, package) = (folders.packages(), services.clone(), package.clone());
    let install = toolhost_npm::Install {
        cache: services.project.dirs.cache.join("npm"),
        trust: services.policy.now().package_trust(&parent),
        time_limit: TIME_LIMIT,
        progress: Arc::new(move |step| drop(logger.log(Level::Info, "packages", step, ""))),
        folder: parent.clone(),
    };
    let installed = tokio::task::spawn_blocking(move || install_locked(&package, install)).await;
    Ok(installed.map_err(|crash| failed(&parent)(crash.into()))??.join("node_modules"))
}

fn install_locked(package: &Package, install: toolhost_npm::Install) -> Result<PathBuf, PackageError> {
    let (parent, lock_file) = (install.folder.clone(), &package.lock_file);
    let folder_for =
        |lock: &[u8]| parent.join(&digest(&[package.name.as_bytes(), package.version.as_bytes(), lock])[..12]);
    // A cloned project could contain a link to any of the user's files.
    if resolve_path(lock_file) != *lock_file {
        return Err(failed(lock_file)(io::Error::other("it is, or is behind, a link")));
    }
    let locked = lock_file.is_file().then(|| fs::read(lock_file)).transpose().map_err(failed(lock_file))?;
    if let Some(folder) = locked.as_deref().map(folder_for).filter(|folder| folder.exists()) {
        return Ok(folder);
    }

    let manifest = json!({ "private": true, "dependencies": { &package.name: package.version } }).to_string();
    let prepare = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&parent)?;
        let draft = tempfile::tempdir_in(&parent)?;
        fs::write(draft.path().join("package.json"), manifest)?;
        locked.iter().try_for_each(|lock| fs::write(draft.path().join(LOCK_FILE), lock))?;
        Ok(draft)
    };
    let draft = prepare().map_err(failed(&parent))?;
    toolhost_npm::install(toolhost_npm::Install { folder: draft.path().into(), ..install })?;
    let lock = fs::read(draft.path().join(LOCK_FILE)).map_err(failed(draft.path()))?;
    let folder = folder_for(&lock);
    // Another host may have been quicker.
    fs::rename(draft.path(), &folder)
        .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })
        .map_err(failed(&folder))?;
    if locked.as_ref() != Some(&lock) {
        write_atomic(lock_file, &lock).map_err(failed(lock_file))?;
    }
    Ok(folder)
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> PackageError {
    |cause| PackageError::File { path: path.into(), cause }
}

/// The file that `npx` would run.
pub fn script(modules: &Path, package: &Package) -> Result<PathBuf, PackageError> {
    toolhost_npm::main_command(&modules.join(&package.name))
        .ok_or_else(|| PackageError::NoCommand(package.name.clone()))
}

/// Suggests running a package with the real Node, after it failed to start in the sandbox.
pub fn advice(modules: &Path, package: &Package) -> String {
    let is_add_on = |file: &Path| file.ends_with("binding.gyp") || file.extension().is_some_and(|end| end == "node");
    let add_on = walkdir::WalkDir::new(modules).into_iter().flatten().find(|entry| is_add_on(entry.path()));
    let cause = match add_on.as_ref().and_then(|entry| entry.path().strip_prefix(modules).ok()) {
        Some(file) => format!("It has a native add-on ({}), which needs Node", file.display()),
        None => "If it needs the real Node".into(),
    };
    format!("{cause}: use the command `npx -y {}@{}` instead.", package.name, package.version)
}
