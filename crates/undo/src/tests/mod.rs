//! The store, driven the way a host drives it: announce a change, then make it.

mod conflicts;
mod coverage;
mod crashes;
mod diff;
mod random;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use toolhost_files::Change;

use crate::{Changes, Journal, Store};

struct Fixture {
    _scratch: tempfile::TempDir,
    root: PathBuf,
    store: Store,
}

/// A call in progress. A change that the system refuses is simply not made.
struct Call<'a> {
    fixture: &'a Fixture,
    journal: Journal,
}

impl Fixture {
    fn with(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let root = base.join("project");
        fs::create_dir(&root).unwrap();
        let fixture = Self { store: Store::new(base.join("state/undo"), root.clone()), root, _scratch: scratch };
        files.iter().for_each(|(path, text)| fixture.put(path, text));
        fixture
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// A change by someone other than a call.
    fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// A file that takes no room.
    fn put_sparse(&self, path: &str, len: u64) {
        self.put(path, "start");
        fs::File::options().write(true).open(self.path(path)).unwrap().set_len(len).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn call(&self, id: &str) -> Call<'_> {
        Call { fixture: self, journal: self.store.journal(id, "tool") }
    }

    fn records(&self) -> Vec<PathBuf> {
        let paths = self.store.folder().read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut records: Vec<_> = paths.filter(|path| path.extension().is_some_and(|end| end == "pack")).collect();
        records.sort();
        records
    }

    fn stored_bytes(&self) -> u64 {
        self.records().iter().map(|record| record.metadata().unwrap().len()).sum()
    }

    /// The mode and the content of everything in the project.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut tree, mut pending) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(path) = pending.pop() {
            let found = path.symlink_metadata().unwrap();
            let content = if found.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                String::new()
            } else if found.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else if found.len() > 100 {
                let start = crate::node::read_range(&fs::File::open(&path).unwrap(), 0, found.len().min(1 << 20));
                format!("{} bytes, {:x}", found.len(), toolhost_files::content_hash(&start.unwrap()))
            } else {
                String::from_utf8_lossy(&fs::read(&path).unwrap()).into()
            };
            tree.insert(path.strip_prefix(&self.root).unwrap().into(), (found.mode(), content));
        }
        tree
    }
}

impl Call<'_> {
    fn announce(&self, change: fn(PathBuf) -> Change, path: &str) -> PathBuf {
        self.journal.save(&change(self.fixture.path(path))).unwrap();
        self.fixture.path(path)
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.announce(Change::Write, path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).ok();
        self
    }

    fn append(&self, path: &str, text: &str) -> &Self {
        let file = fs::File::options().create(true).append(true).open(self.announce(Change::Append, path));
        file.and_then(|mut file| file.write_all(text.as_bytes())).ok();
        self
    }

    fn remove(&self, path: &str) -> &Self {
        let path = self.announce(Change::Remove, path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        self
    }

    fn rename(&self, from: &str, to: &str) -> &Self {
        let (from, to) = (self.fixture.path(from), self.fixture.path(to));
        self.journal.save(&Change::Rename { from: from.clone(), to: to.clone() }).unwrap();
        fs::rename(from, to).ok();
        self
    }

    fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.announce(Change::Attributes, path), fs::Permissions::from_mode(mode)).ok();
        self
    }

    fn finish(&self) -> Changes {
        self.journal.finish()
    }
}

fn git(folder: &Path, arguments: &str) -> String {
    let mut command = std::process::Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args(arguments.split(' '));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
