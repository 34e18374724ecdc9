//! Stand-ins for granted paths that do not exist yet, since only what exists can be mounted.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use toolhost_policy::resolve_path;

/// Shared, so that one program's end does not pull the path from under another.
static HELD: Mutex<BTreeMap<PathBuf, Weak<Placeholder>>> = Mutex::new(BTreeMap::new());
static AT_EXIT: Once = Once::new();

/// An empty file or folder, removed again unless something wrote to it.
pub struct Placeholder {
    path: PathBuf,
    /// The outermost folder that was made for it, or the path itself.
    outermost: PathBuf,
}

impl Placeholder {
    /// Makes `path` if it is missing.
    pub fn hold(path: &Path, is_file: bool) -> Option<Arc<Self>> {
        let mut held = HELD.lock();
        held.retain(|_, placeholder| placeholder.strong_count() > 0);
        let is_missing = |path: &&Path| path.symlink_metadata().is_err();
        let Some(outermost) = path.ancestors().take_while(is_missing).last() else {
            return held.get(path)?.upgrade();
        };
        if resolve_path(path) != path {
            return None;
        }
        let made = match is_file {
            true => fs::create_dir_all(path.parent()?).and_then(|()| File::create_new(path)),
            false => fs::create_dir_all(path).and_then(|()| File::open(path)),
        };
        // Any write changes this date.
        made.and_then(|made| made.set_modified(SystemTime::UNIX_EPOCH)).ok()?;
        let placeholder = Arc::new(Self { path: path.to_owned(), outermost: outermost.to_owned() });
        held.insert(path.to_owned(), Arc::downgrade(&placeholder));
        // SAFETY: the function takes nothing and does not unwind.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(remove_all) });
        Some(placeholder)
    }

    /// Keeps the stand-in, with at most `mode`, if it is the folder at `path` and still untouched.
    pub fn adopt_as_folder(&self, path: &Path, mode: u32) -> Option<()> {
        let folder = File::open(Some(path).filter(|path| *path == self.path)?).ok()?;
        let status = folder.metadata().ok().filter(|status| status.is_dir())?;
        status.modified().ok().filter(|time| *time == SystemTime::UNIX_EPOCH)?;
        folder.set_permissions(Permissions::from_mode(status.permissions().mode() & mode)).ok()?;
        folder.set_modified(SystemTime::now()).ok()
    }

    fn remove_if_untouched(&self) {
        let Ok(status) = self.path.symlink_metadata() else { return };
        if status.modified().is_ok_and(|time| time == SystemTime::UNIX_EPOCH) {
            if status.is_file() && status.len() == 0 {
                let _ = fs::remove_file(&self.path);
            }
            for folder in self.path.ancestors().take_while(|folder| folder.starts_with(&self.outermost)) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        self.remove_if_untouched();
    }
}

/// A host may exit while a program still runs, and then drops nothing.
extern "C" fn remove_all() {
    HELD.lock().values().filter_map(Weak::upgrade).for_each(|placeholder| placeholder.remove_if_untouched());
}
