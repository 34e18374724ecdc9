//! Moves packages into and out of `node_modules`.
//!
//! Each dependency is one real folder with everything that it needs nested inside, as in npm's shallow layout, so
//! npm and Bun can take over at any time. It is built aside and renamed into place: it is never seen half written,
//! however an install ends. A marker file inside says that it is ours, and which lock file it came from. A
//! `file:` folder is a link instead.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::manifest::read_text;
use crate::{Error, commands};

/// The lock file's name. It is written beside `package.json`.
pub const LOCK_FILE: &str = toolhost_policy::LOCK_FILES[0];
const MARKER: &str = ".installed-by-toolhost";
const RECORD: &str = ".toolhost.json";

/// A project's `node_modules` folder and lock file.
pub(crate) struct Layout {
    folder: PathBuf,
    modules: PathBuf,
    pub record: Record,
}

/// What the last install did that the packages' own files do not show.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The specifier of each package that did not come from the registry.
    pub sources: BTreeMap<String, String>,
    /// The specifier of each optional dependency that could not be installed.
    pub left_out: BTreeMap<String, String>,
    /// The peers that are at the top although `package.json` does not list them.
    pub peers: BTreeSet<String>,
}

/// An exclusive lock on a project folder for one install. Dropping it releases the lock.
pub(crate) struct InstallLock(File);

impl Drop for InstallLock {
    fn drop(&mut self) {
        // Closing would not be enough, since a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

/// A temporary folder, where new packages are built and replaced ones are moved to be deleted.
pub(crate) struct Scratch(pub PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // If this fails, the next install removes the folder.
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Layout {
    pub fn new(folder: &Path) -> Self {
        let modules = folder.join("node_modules");
        let record = read_text(&modules.join(RECORD)).ok().flatten().and_then(|text| serde_json::from_str(&text).ok());
        Self { folder: folder.into(), modules, record: record.unwrap_or_default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits until no other install is at work in `path`. The kernel releases the lock, however its holder ends.
    pub async fn lock_folder(path: &Path) -> Result<InstallLock, Error> {
        let folder = File::open(path).map_err(Error::io(path))?;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(InstallLock(folder)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(25)).await,
                Err(TryLockError::Error(error)) => return Err(Error::io(path)(error)),
            }
        }
    }

    pub fn package(&self, name: &str) -> PathBuf {
        self.modules.join(name)
    }

    pub fn is_ours(&self, name: &str) -> bool {
        let package = self.package(name);
        if package.is_symlink() { self.record.sources.contains_key(name) } else { package.join(MARKER).is_file() }
    }

    /// Whether `node_modules` has an entry `name` that toolhost did not install.
    pub fn is_foreign(&self, name: &str) -> bool {
        self.package(name).symlink_metadata().is_ok() && !self.is_ours(name)
    }

    /// The names of the packages at the top of `node_modules`.
    pub fn packages(&self) -> Vec<String> {
        let entries = |folder: &Path| -> Vec<String> {
            let entries = is_real_folder(folder).then(|| fs::read_dir(folder).ok()).flatten().into_iter().flatten();
            let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            names.filter(|name| !name.starts_with('.')).collect()
        };
        let names = entries(&self.modules).into_iter().flat_map(|name| match name.starts_with('@') {
            true => entries(&self.modules.join(&name)).iter().map(|inner| format!("{name}/{inner}")).collect(),
            false => vec![name],
        });
        names.collect()
    }

    /// The marker for the current lock file, if there is one.
    pub fn current_marker(&self) -> Option<String> {
        read_text(&self.folder.join(LOCK_FILE)).ok().flatten().map(|lock| marker_for(&lock))
    }

    /// The marker of an installed package, if it is a folder of ours.
    pub fn marker(&self, name: &str) -> Option<String> {
        let package = Some(self.package(name)).filter(|package| is_real_folder(package))?;
        read_text(&package.join(MARKER)).ok().flatten()
    }

    pub fn scratch(&self) -> Result<Scratch, Error> {
        if make_folder(&self.modules)? {
            let ignore = self.modules.join(".gitignore");
            fs::write(&ignore, "*\n").map_err(Error::io(&ignore))?;
        }
        let path = self.modules.join(".toolhost");
        if !make_folder(&path)? {
            fs::remove_dir_all(&path).and_then(|()| fs::create_dir(&path)).map_err(Error::io(&path))?;
        }
        Ok(Scratch(path))
    }

    /// Installs the folder `built` as the package `name`, marked as coming from the lock file text `lock`.
    pub fn put(&self, name: &str, built: &Path, lock: &str, scratch: &Scratch) -> Result<(), Error> {
        fs::write(built.join(MARKER), marker_for(lock)).map_err(Error::io(built))?;
        self.switch(name, built, scratch)
    }

    /// Makes the package `name` a link to the folder `target`. It is relative, so that the project can be moved.
    pub fn link(&self, name: &str, target: &Path, scratch: &Scratch) -> Result<(), Error> {
        let (package, link) = (self.package(name), scratch.0.join("link"));
        let shared = package.components().zip(target.components()).take_while(|(here, there)| here == there).count();
        let up = package.components().skip(shared + 1).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(target.components().skip(shared)).collect();
        std::os::unix::fs::symlink(relative, &link).map_err(Error::io(&link))?;
        self.switch(name, &link, scratch)
    }

    fn switch(&self, name: &str, built: &Path, scratch: &Scratch) -> Result<(), Error> {
        if let Some((scope, _)) = name.split_once('/') {
            make_folder(&self.modules.join(scope))?;
        }
        if self.is_ours(name) {
            self.remove(name, scratch)?;
        }
        fs::rename(built, self.package(name)).map_err(Error::io(&self.package(name)))?;
        commands::link(&self.modules, name)
    }

    pub fn remove(&self, name: &str, scratch: &Scratch) -> Result<(), Error> {
        commands::unlink(&self.modules, name)?;
        let discarded = scratch.0.join(format!("old-{}", name.replace('/', "+")));
        fs::rename(self.package(name), discarded).map_err(Error::io(&self.package(name)))
    }

    pub fn save_lock(&self, lock: &str, scratch: &Scratch) -> Result<(), Error> {
        if self.current_marker() == Some(marker_for(lock)) {
            return Ok(());
        }
        scratch.replace(&self.folder.join(LOCK_FILE), lock)
    }

    pub fn save_record(&self, record: &Record, scratch: &Scratch) -> Result<(), Error> {
        scratch.replace(&self.modules.join(RECORD), &serde_json::json!(record).to_string())
    }
}

impl Scratch {
    fn replace(&self, path: &Path, text: &str) -> Result<(), Error> {
        let pending = self.0.join("pending");
        fs::write(&pending, text).and_then(|()| fs::rename(&pending, path)).map_err(Error::io(path))
    }
}

/// A marker file's content: a hash of the lock file. It ignores line endings, which git may convert.
fn marker_for(lock: &str) -> String {
    format!("1 {:032x}\n", twox_hash::XxHash3_128::oneshot(lock.replace('\r', "").as_bytes()))
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Creates a folder, and returns whether it is new. A symlink is refused, since a cloned repository could point it
/// anywhere.
pub(crate) fn make_folder(path: &Path) -> Result<bool, Error> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(false),
        Ok(_) => Err(Error::invalid(path, "is a link or a file, so packages are not written to it; remove it")),
        Err(_) => fs::create_dir(path).map(|()| true).map_err(Error::io(path)),
    }
}
