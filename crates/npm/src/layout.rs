//! Where installed packages live, and how they are switched in.
//!
//! Each install fills a new tree, `node_modules/.toolhost/TREE`, then points `node_modules/NAME` into it with one
//! rename per dependency. So a package is never seen half written, a killed install leaves only an unused tree, and
//! whatever is not such a link belongs to another package manager and is left alone.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::Error;
use crate::manifest::read_text;

pub(crate) const LOCK_FILE: &str = "toolhost.lock";
const TREES: &str = ".toolhost";

pub(crate) struct Layout {
    folder: PathBuf,
    modules: PathBuf,
}

/// The right to install in one folder.
pub(crate) struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not be enough, since a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

impl Layout {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), modules: folder.join("node_modules") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits until no other install is at work here. The kernel releases the lock, however its holder ends.
    pub async fn take_turn(&self) -> Result<Turn, Error> {
        let folder = File::open(&self.folder).map_err(Error::io(&self.folder))?;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Turn(folder)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(25)).await,
                Err(TryLockError::Error(error)) => return Err(Error::io(&self.folder)(error)),
            }
        }
    }

    /// Whether something that we did not make stands where `name` goes.
    pub fn is_foreign(&self, name: &str) -> bool {
        self.modules.join(name).symlink_metadata().is_ok() && self.tree_of(name).is_none()
    }

    /// Our links, by package name.
    pub fn linked(&self) -> Vec<String> {
        let entries = |folder: &Path| {
            let is_real = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
            let entries = is_real.then(|| fs::read_dir(folder).ok()).flatten().into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect::<Vec<_>>()
        };
        let names = entries(&self.modules).into_iter().flat_map(|name| match name.starts_with('@') {
            true => entries(&self.modules.join(&name)).iter().map(|inner| format!("{name}/{inner}")).collect(),
            false => vec![name],
        });
        names.filter(|name| self.tree_of(name).is_some()).collect()
    }

    /// Tells whether a package was installed from a lock file other than today's, as happens after a pull.
    pub fn lock_watcher(&self) -> impl Fn(&str) -> bool {
        let read_lock = |folder: &Path| read_text(&folder.join(LOCK_FILE)).ok().flatten();
        let lock = read_lock(&self.folder);
        move |name| lock.is_some() && self.tree_of(name).is_some_and(|tree| read_lock(&tree) != lock)
    }

    /// An empty tree. The trees in use stay, for running calls that have yet to import from them; older ones go.
    pub fn new_tree(&self) -> Result<TempDir, Error> {
        if make_folder(&self.modules)? {
            let ignore = self.modules.join(".gitignore");
            fs::write(&ignore, "*\n").map_err(Error::io(&ignore))?;
        }
        let trees = self.modules.join(TREES);
        make_folder(&trees)?;
        let in_use: Vec<_> = self.linked().iter().filter_map(|name| self.tree_of(name)).collect();
        for tree in fs::read_dir(&trees).map_err(Error::io(&trees))?.flatten().map(|entry| entry.path()) {
            if !in_use.contains(&tree) {
                // Leftovers cost only space, so they are no reason to fail.
                let _ = fs::remove_dir_all(tree);
            }
        }
        tempfile::Builder::new().prefix("tree-").tempdir_in(&trees).map_err(Error::io(&trees))
    }

    /// Makes `name` resolve to `package`, a folder inside `tree`. The link is relative, so the project can be moved.
    pub fn link(&self, name: &str, tree: &Path, package: &Path) -> Result<(), Error> {
        let link = self.modules.join(name);
        let mut target = PathBuf::new();
        if let Some((scope, _)) = name.split_once('/') {
            make_folder(&self.modules.join(scope))?;
            target.push("..");
        }
        target.extend([Path::new(TREES), Path::new(tree.file_name().unwrap_or_default()), package]);
        let pending = tree.join("link");
        std::os::unix::fs::symlink(target, &pending).and_then(|()| fs::rename(pending, &link)).map_err(Error::io(&link))
    }

    pub fn unlink(&self, name: &str) -> Result<(), Error> {
        let link = self.modules.join(name);
        fs::remove_file(&link).map_err(Error::io(&link))
    }

    /// Records `text` as the project's lock file, and as the one that `tree` was made from.
    pub fn save_lock(&self, tree: &Path, text: &str) -> Result<(), Error> {
        let path = self.folder.join(LOCK_FILE);
        let write = |path: &Path| {
            let pending = tree.join("lock");
            File::create(&pending)?.write_all(text.as_bytes())?;
            fs::rename(pending, path)
        };
        write(&tree.join(LOCK_FILE)).map_err(Error::io(tree))?;
        if read_text(&path)?.as_deref() != Some(text) {
            write(&path).map_err(Error::io(&path))?;
        }
        Ok(())
    }

    fn tree_of(&self, name: &str) -> Option<PathBuf> {
        let target = self.modules.join(name).read_link().ok()?;
        let mut parts = target.components().skip(name.matches('/').count());
        match (parts.next()?, parts.next()?) {
            (Component::Normal(trees), Component::Normal(tree)) if trees == TREES => {
                Some(self.modules.join(TREES).join(tree))
            }
            _ => None,
        }
    }
}

/// Returns whether the folder is new. A link is refused, since a clone could point it anywhere.
fn make_folder(path: &Path) -> Result<bool, Error> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(false),
        Ok(_) => Err(Error::invalid(path, "is a link or a file, so packages are not written to it; remove it")),
        Err(_) => fs::create_dir(path).map(|()| true).map_err(Error::io(path)),
    }
}
