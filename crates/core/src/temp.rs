//! Tools' temp folders. Each is removed when its sandbox fails or its host ends, or by the next host after a kill.
//!
//! Each host lists its folders in a file that it keeps locked. If a list can be locked, its host has died.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolhost_files::Draft;
use toolhost_protocol::Manifest;
use walkdir::WalkDir;

/// How every temp folder's name starts. Nothing else is ever removed.
pub const PREFIX: &str = "toolhost-";
/// How many hexadecimal digits follow the prefix.
pub const NAME_DIGITS: usize = 16;
const MEASURE_EVERY: Duration = Duration::from_millis(250);
/// Even an empty file takes room.
const MIN_ENTRY_BYTES: u64 = 4096;

/// Whether a file's tools describe themselves with a temp folder's path. Such a description holds only for the unit and
/// the host that it was made by.
pub fn is_named_in(manifest: &Manifest) -> bool {
    let is_name = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == NAME_DIGITS;
    let mut texts = manifest.tools.iter().flat_map(|tool| [&tool.description, &tool.input_schema]);
    texts.any(|text| text.split(PREFIX).skip(1).any(is_name))
}

/// The temp folders of one host.
pub struct TempFolders {
    /// The folder that contains every host's list.
    lists: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Every folder in this host's list, with its reference count.
    users: HashMap<PathBuf, usize>,
    list: Option<File>,
    removals: Vec<JoinHandle<()>>,
}

/// Keeps a temp folder, which need not exist yet, from being removed.
pub struct TempFolder {
    all: Arc<TempFolders>,
    path: PathBuf,
    is_kept: bool,
}

impl TempFolders {
    /// Does not touch the disk. `state` is the user's state folder.
    pub fn new(state: &Path) -> Arc<Self> {
        Arc::new(Self { lists: state.join("temp"), state: Mutex::default() })
    }

    /// Takes a reference to the temp folder at `path`, and adds the folder to this host's list.
    pub fn acquire(self: &Arc<Self>, path: PathBuf) -> TempFolder {
        let state = &mut *self.state.lock();
        if state.users.is_empty() {
            let lists = self.lists.clone();
            state.in_background(move || remove_abandoned(&lists));
            // Without a list, as when the state folder is read-only, folders are left behind only if the host is
            // killed.
            state.list = self.create_list().ok();
        }
        if let (false, Some(list)) = (state.users.contains_key(&path), &mut state.list) {
            list.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat()).ok();
        }
        *state.users.entry(path.clone()).or_default() += 1;
        TempFolder { all: self.clone(), path, is_kept: false }
    }

    /// Removes every folder before the process exits. The list stays for the next host, since a sandbox that is being
    /// killed may still write.
    pub fn remove_all(&self) {
        let state = &mut *self.state.lock();
        state.removals.drain(..).for_each(|removal| drop(removal.join()));
        state.users.keys().for_each(|path| remove(path));
    }

    fn create_list(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.lists)?;
        let draft = Draft::new(&self.lists, 0o600)?;
        let list = draft.file().try_clone()?;
        list.lock()?;
        draft.publish(&self.lists.join(format!("{:016x}", rand::random::<u64>())))?;
        Ok(list)
    }
}

impl State {
    /// Renames the folder, so that a new sandbox can reuse its name at once, and deletes its files in the background.
    fn discard(&mut self, path: &Path) {
        if path.symlink_metadata().is_err() || fs::remove_dir(path).is_ok() {
            return;
        }
        let trash = trash_of(path);
        let aside = trash.join(format!("{:016x}", rand::random::<u64>()));
        DirBuilder::new().mode(0o700).create(&trash).ok();
        if fs::rename(path, &aside).is_err() {
            return remove_tree(path);
        }
        self.in_background(move || {
            remove_tree(&aside);
            fs::remove_dir(trash).ok();
        });
    }

    fn in_background(&mut self, removal: impl FnOnce() + Send + 'static) {
        self.removals.retain(|removal| !removal.is_finished());
        self.removals.extend(std::thread::Builder::new().spawn(removal));
    }
}

impl TempFolder {
    /// Releases the folder without removing it, so that the next sandbox can use its contents.
    pub fn keep(mut self) {
        self.is_kept = true;
    }

    /// Waits until the folder is larger than `max_mb()` megabytes, and then discards it.
    pub async fn wait_for_overflow(&self, max_mb: impl Fn() -> u64) {
        let mut pause = MEASURE_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            if !self.path.exists() {
                continue;
            }
            let (path, started) = (self.path.clone(), Instant::now());
            let bytes = tokio::task::spawn_blocking(move || size_of_tree(&path)).await.unwrap_or_default();
            if bytes > max_mb().saturating_mul(1 << 20) {
                return self.all.state.lock().discard(&self.path);
            }
            // A folder with many files is measured less often.
            pause = MEASURE_EVERY.max(started.elapsed() * 10);
        }
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        let state = &mut *self.all.state.lock();
        let users = state.users.entry(self.path.clone()).or_insert(1);
        *users -= 1;
        if *users == 0 && !self.is_kept {
            state.discard(&self.path);
        }
    }
}

fn remove_abandoned(lists: &Path) {
    for path in lists.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Some(_lock) = File::open(&path).ok().filter(|list| list.try_lock().is_ok()) else { continue };
        let names = fs::read(&path).unwrap_or_default();
        names.split(|byte| *byte == 0).for_each(|folder| remove(Path::new(OsStr::from_bytes(folder))));
        fs::remove_file(path).ok();
    }
}

fn remove(folder: &Path) {
    if folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes())) {
        remove_tree(folder);
        remove_tree(&trash_of(folder));
    }
}

fn trash_of(folder: &Path) -> PathBuf {
    folder.with_added_extension("trash")
}

fn remove_tree(folder: &Path) {
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        make_writable(folder);
        fs::remove_dir_all(folder).ok();
    }
}

/// Some programs, such as Go, make their folders read-only.
fn make_writable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
            pending.extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

fn size_of_tree(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|found| (found.blocks() * 512).max(MIN_ENTRY_BYTES)).sum()
}
