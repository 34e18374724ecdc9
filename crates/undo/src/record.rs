//! The record of one call, and the list of changes and the undo plan that are derived from it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolhost_files::sqlite_database_of;

use crate::node::{Identity, Node, Time, are_same};
use crate::{ChangeKind, Changes, FileChange, NotCovered, Reason, git, pack, sqlite};

/// One unit of metadata in a record's file. A change to any type in a frame needs a new version mark in `pack`.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    Start(Header),
    /// Replaces any earlier entry for the path.
    Entry(OsString, Box<Entry>),
    End(Footer),
    /// The hash of some content, and the byte range of its masked copy.
    Masked(u128, Range<u64>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub call: String,
    pub tool: String,
    pub started: Time,
    /// For an undo, the name of the record that it undoes.
    pub undoes: Option<String>,
    /// Whether this undo rolls a stopped call back.
    pub is_rollback: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Footer {
    /// When the states after the call were taken.
    pub ended: Time,
    /// If the host was killed, the latest time at which the call can have changed anything.
    pub killed_by: Option<Time>,
    /// Effects other than on files.
    pub not_covered: Vec<NotCovered>,
}

/// The states of one path before and after the call.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub before: Option<Node>,
    /// Means nothing until the record has its footer.
    pub after: Option<Node>,
    pub first_announced: Time,
    pub last_announced: Time,
    /// Times count as a change only when the call set attributes.
    pub sets_attributes: bool,
    /// Whether this is a cache folder with changes inside.
    pub has_unsaved_changes: bool,
}

/// All that is saved about one call or undo.
pub struct Record {
    /// The file's name in the store.
    pub name: String,
    pub header: Header,
    /// A folder sorts before what is in it.
    pub entries: BTreeMap<OsString, Entry>,
    /// Where the masked copies are, by the hash of what they stand for.
    pub masked: HashMap<u128, Range<u64>>,
    /// Missing while the call runs, and after its host was killed.
    pub footer: Option<Footer>,
}

/// How an undo would revert a record.
#[derive(Default)]
pub struct Plan<'a> {
    /// Paths that get their earlier state back.
    pub restores: Vec<(&'a Path, &'a Entry)>,
    /// Files and folders that were moved without being saved: the current path of each, then its original path.
    pub moves: Vec<(&'a Path, &'a Path)>,
    pub not_covered: Vec<(&'a Path, &'a Entry, Reason)>,
}

impl Entry {
    pub fn differs(&self) -> bool {
        let (before, after) = (self.before.as_ref(), self.after.as_ref());
        let times_differ = || before.map(|node| node.stat.modified) != after.map(|node| node.stat.modified);
        let was_replaced = || {
            before.zip(after).is_some_and(|(before, after)| {
                before.unsaved_reason().is_some() && before.stat.identity != after.stat.identity
            })
        };
        !are_same(before, after)
            || self.sets_attributes && times_differ()
            || was_replaced()
            || self.has_unsaved_changes && after.is_some()
    }

    pub fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        }
    }

    /// How `path` is shown.
    pub fn label(&self, path: &Path, root: &Path) -> String {
        let is_folder = self.after.as_ref().or(self.before.as_ref()).is_some_and(Node::is_folder);
        label(path, root) + if is_folder { "/" } else { "" }
    }
}

pub fn label(path: &Path, root: &Path) -> String {
    match path.strip_prefix(root).unwrap_or(path).to_string_lossy() {
        inside if inside.is_empty() => ".".into(),
        path => path.into(),
    }
}

impl Record {
    pub fn new(name: String, header: Header) -> Self {
        Self { name, header, entries: BTreeMap::new(), masked: HashMap::new(), footer: None }
    }

    /// The record in `file` and its length in bytes, unless not even its header is whole.
    pub fn read(name: &str, file: &File) -> io::Result<Option<(Self, u64)>> {
        let (frames, len) = pack::read_frames(file)?;
        let mut frames = frames.into_iter();
        let Some(Frame::Start(header)) = frames.next() else { return Ok(None) };
        let mut record = Self::new(name.into(), header);
        for frame in frames {
            match frame {
                Frame::Entry(path, entry) => drop(record.entries.insert(path, *entry)),
                Frame::End(footer) => record.footer = Some(footer),
                Frame::Masked(hash, place) => drop(record.masked.insert(hash, place)),
                Frame::Start(_) => {}
            }
        }
        Ok(Some((record, len)))
    }

    pub fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(&self.name)
    }

    /// Every path that an undo has to deal with.
    fn differing(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        let entries = self.entries.iter().map(|(path, entry)| (Path::new(path), entry));
        entries.filter(|(path, entry)| entry.differs() && !self.is_shared_git_object(path, entry))
    }

    /// The paths that count as changed.
    pub fn changed(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.differing().filter(|(path, entry)| !self.is_sqlite_scratch(path.as_os_str(), entry))
    }

    /// For an unfinished record: whether any path on disk is no longer as it was saved.
    pub fn has_touched_files(&self) -> bool {
        let stamp = |node: &Node| (node.stat.identity, node.stat.changed, node.stat.len);
        self.entries.iter().filter(|(path, _)| !sqlite::is_shared_memory(path)).any(|(path, entry)| {
            Node::inspect(path.as_ref()).ok().flatten().as_ref().map(stamp) != entry.before.as_ref().map(stamp)
        })
    }

    /// Whether `path` is a git object that an undo must keep. Later commits may share an object, so it stays unless the
    /// call created its whole repository.
    fn is_shared_git_object(&self, path: &Path, entry: &Entry) -> bool {
        let is_new = |store: &Path| self.entries.get(store.as_os_str()).is_some_and(|store| store.before.is_none());
        entry.after.is_some() && git::object_store_of(path).is_some_and(|store| !is_new(store))
    }

    /// Whether `path` is one of the files that SQLite creates and removes beside a database even when only reading it.
    pub fn is_sqlite_scratch(&self, path: &OsStr, entry: &Entry) -> bool {
        let is_empty = |node: &Option<Node>| node.as_ref().is_none_or(|node| node.stat.len == 0);
        let is_database = |path: &Path| self.entries.contains_key(path.as_os_str()) || path.is_file();
        sqlite_database_of(path.as_ref()).is_some_and(is_database)
            && (sqlite::is_shared_memory(path) || is_empty(&entry.before) && is_empty(&entry.after))
    }

    /// The paths of each hard-linked file before the call. Only paths that the call touched are known.
    pub fn hard_links(&self) -> HashMap<Identity, Vec<&Path>> {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (path, entry) in &self.entries {
            if let Some(node) = entry.before.as_ref().filter(|node| node.has_other_names()) {
                names.entry(node.stat.identity).or_default().push(Path::new(path));
            }
        }
        names
    }

    pub fn plan(&self) -> Plan<'_> {
        let mut plan = Plan::default();
        let now_at: HashMap<_, _> =
            self.differing().filter_map(|(path, entry)| Some((entry.after.as_ref()?.stat.identity, path))).collect();
        let mut moved_to = HashSet::new();
        let mut reasons = HashMap::new();
        for (path, entry) in self.differing() {
            let Some((before, reason)) = entry.before.as_ref().and_then(|node| Some((node, node.unsaved_reason()?)))
            else {
                continue;
            };
            let mut is_intact = false;
            if let Some(&now) = now_at.get(&before.stat.identity).filter(|now| **now != path)
                && moved_to.insert(now)
            {
                plan.moves.push((now, path));
                let there = &self.entries[now.as_os_str()];
                is_intact = are_same(Some(before), there.after.as_ref()) && !there.has_unsaved_changes;
            }
            reasons.insert(path, (!is_intact || entry.has_unsaved_changes).then_some(reason));
        }
        for (path, entry) in self.differing() {
            // An undo can save a large file that it removes, but not a cache or what it cannot read.
            let irremovable = entry.after.as_ref().and_then(Node::unsaved_reason).filter(|reason| {
                !matches!(reason, Reason::FileTooLarge | Reason::CallTooLarge) && !moved_to.contains(path)
            });
            // Putting back only a part of a database would corrupt it.
            let of_database = sqlite_database_of(path).and_then(|database| *reasons.get(database)?);
            match reasons.get(path).copied().flatten().or(irremovable).or(of_database) {
                Some(reason) => plan.not_covered.push((path, entry, reason)),
                None if reasons.contains_key(path) => {}
                None => plan.restores.push((path, entry)),
            }
        }
        // Drop the moves whose destination holds an unsaved folder that has to stay.
        let is_vacated = |path: &Path| {
            let after = self.entries[path.as_os_str()].after.as_ref();
            moved_to.contains(path) || after.is_none_or(|node| !node.is_folder() || node.unsaved_reason().is_none())
        };
        plan.moves.retain(|(_, was)| is_vacated(was));
        plan
    }

    pub fn changes(&self, root: &Path) -> Changes {
        let files =
            self.changed().map(|(path, entry)| FileChange { path: entry.label(path, root), kind: entry.kind() });
        let paths = self.plan().not_covered.into_iter();
        let paths = paths.map(|(path, entry, reason)| NotCovered { what: entry.label(path, root), reason });
        let others = self.footer.iter().flat_map(|footer| footer.not_covered.iter().cloned());
        Changes::new(files.collect(), paths.chain(others).collect())
    }
}
