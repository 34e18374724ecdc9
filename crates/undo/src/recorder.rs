//! Writes one record: the state of each path before it changes, and again at the end of the call.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use toolhost_files::{Change, content_hash, sqlite_companions};

use crate::diff::MAX_SHOWN_BYTES;
use crate::node::{
    self, CLOCK_SLACK, Content, Digest, Identity, Kind, Node, Stat, Time, now, open_for_reading, read_range,
};
use crate::pack::Writer;
use crate::record::{Entry, Footer, Frame, Header, Record};
use crate::{MAX_CALL_BYTES, MAX_FILE_BYTES, NotCovered, Reason, Store, caches};

/// Files up to this size are always saved whole, and pass through memory.
pub const SMALL_FILE_BYTES: u64 = 64 << 10;
/// How often a running call updates the modification time of its record's file. If the host is killed, that time
/// separates the call's changes from later ones.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// Allows for a heartbeat that a busy machine delayed.
const HEARTBEAT_SLACK: Duration = Duration::from_millis(1500);

/// How much of a file has to be saved.
#[derive(Clone, Copy)]
pub enum Extent {
    /// The bytes from this offset on.
    From(u64),
    /// Only its length, since its bytes stay.
    Length,
    /// None of its content, for this reason. An undo can only move it back.
    Nothing(Reason),
}

const WHOLE: Extent = Extent::From(0);

/// A record that is being written.
pub struct Recorder {
    store: Store,
    pub record: Record,
    pack: Writer,
    /// How many more bytes may be saved. An undo has no limit.
    budget: Option<u64>,
    /// Changes beneath these are neither saved nor reported.
    ignored: Vec<PathBuf>,
    is_cache: HashMap<OsString, bool>,
    /// The state of each hard-linked file before the first change through any of its paths.
    hard_links: HashMap<Identity, Node>,
    /// Dropping it ends the heartbeat.
    _heartbeat: mpsc::Sender<()>,
}

impl Recorder {
    pub fn start(store: &Store, header: Header) -> io::Result<Self> {
        let (name, file) = store.create_record(header.started)?;
        let record = Record::new(name, header.clone());
        let mut recorder = Self::resume(store, record, file, 0)?;
        recorder.pack.push_frame(&Frame::Start(header));
        Ok(recorder)
    }

    /// Continues a record whose locked `file` is whole up to `len`.
    pub fn resume(store: &Store, record: Record, file: File, len: u64) -> io::Result<Self> {
        if len > 0 {
            file.set_len(len)?;
        }
        let (heartbeat, stopped) = mpsc::channel();
        let beating = file.try_clone()?;
        std::thread::Builder::new().name("undo heartbeat".into()).spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                beating.set_modified(SystemTime::now()).ok();
            }
        })?;
        Ok(Self {
            store: store.clone(),
            budget: record.header.undoes.is_none().then_some(MAX_CALL_BYTES),
            record,
            pack: Writer::new(file, len),
            ignored: vec![store.folder().into()],
            is_cache: HashMap::new(),
            hard_links: HashMap::new(),
            _heartbeat: heartbeat,
        })
    }

    /// The latest time at which the killed owner of `file` can have changed anything.
    pub fn killed_by(file: &File) -> io::Result<Time> {
        Ok(node::time_of(file.metadata()?.modified()? + HEARTBEAT_SLACK))
    }

    pub fn file(&self) -> &File {
        self.pack.file()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.pack.flush()
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignored.iter().any(|folder| path.starts_with(folder))
    }

    pub fn save(&mut self, change: &Change, scratch: Option<&Path>) -> io::Result<()> {
        if let Some(scratch) = scratch.filter(|scratch| !self.ignores(scratch)) {
            self.ignored.push(scratch.into());
        }
        match change {
            Change::Write(path) => self.save_path(path, WHOLE, false)?,
            Change::Append(path) => self.save_path(path, Extent::Length, false)?,
            Change::Attributes(path) => self.save_path(path, Extent::Length, true)?,
            Change::Create(path) | Change::Symlink(path) if matches!(Node::inspect(path), Ok(Some(_))) => {}
            Change::Create(path) | Change::Symlink(path) => self.save_path(path, WHOLE, false)?,
            Change::Database { database, file } => self.save_database(database, file)?,
            Change::Remove(path) => self.save_tree(path, None)?,
            Change::Rename { from, to } => self.save_tree(from, Some(to))?,
        }
        self.flush()
    }

    fn save_path(&mut self, path: &Path, extent: Extent, sets_attributes: bool) -> io::Result<()> {
        if self.ignores(path) {
            return Ok(());
        }
        if let Some(cache) = self.cache_around(path) {
            self.save_node(cache, Extent::Nothing(Reason::Cache), false)?;
            self.update(cache, |entry| !std::mem::replace(&mut entry.has_unsaved_changes, true));
            return Ok(());
        }
        self.save_node(path, extent, sets_attributes)?;
        // A new `CACHEDIR.TAG` takes effect at once only in a folder that this call created. Otherwise a tool could
        // switch undo off by writing one.
        if let Some(folder) = path.parent().filter(|_| path.ends_with(caches::TAG_NAME))
            && self.record.entries.get(folder.as_os_str()).is_some_and(|entry| entry.before.is_none())
        {
            self.is_cache.insert(folder.into(), true);
        }
        Ok(())
    }

    /// A large database is not copied while only its log is written. An undo just checks that it is still the same.
    fn save_database(&mut self, database: &Path, file: &Path) -> io::Result<()> {
        let [journal, log, shared_memory] = sqlite_companions(database);
        for path in [database, &journal, &log] {
            self.save_path(path, if path == file { WHOLE } else { Extent::Length }, false)?;
        }
        self.save_path(&shared_memory, WHOLE, false)
    }

    /// Saves `path` and all beneath it, and the places that they move to.
    fn save_tree(&mut self, path: &Path, to: Option<&Path>) -> io::Result<()> {
        let mut pending = vec![(path.to_owned(), to.map(Path::to_owned))];
        while let Some((path, to)) = pending.pop() {
            let mut save_both = |extent| {
                [Some(&path), to.as_ref()]
                    .into_iter()
                    .flatten()
                    .try_for_each(|path| self.save_path(path, extent, false))
            };
            if !matches!(Node::inspect(&path), Ok(Some(node)) if node.is_folder()) {
                save_both(WHOLE)?;
                continue;
            }
            let is_saved =
                |recorder: &mut Self, path: &Path| !recorder.ignores(path) && recorder.cache_around(path).is_none();
            let is_wanted = is_saved(self, &path) || to.as_ref().is_some_and(|to| is_saved(self, to));
            let names = match is_wanted && !self.is_cache(&path) {
                true => node::list(&path).map_err(|_| Reason::Unreadable),
                false => Err(Reason::Cache),
            };
            self.save_path(&path, names.as_ref().map_or_else(|reason| Extent::Nothing(*reason), |_| WHOLE), false)?;
            if let Some(to) = &to {
                self.save_path(to, WHOLE, false)?;
                if names.is_err() {
                    self.is_cache.insert(to.into(), true);
                }
            }
            let beneath = |name: OsString| (path.join(&name), to.as_ref().map(|to| to.join(&name)));
            pending.extend(names.into_iter().flatten().map(beneath));
        }
        Ok(())
    }

    /// Saves the state of one path, or more of a file than was saved so far.
    pub fn save_node(&mut self, path: &Path, extent: Extent, sets_attributes: bool) -> io::Result<()> {
        let time = now();
        if let Some(entry) = self.record.entries.get_mut(path.as_os_str()) {
            entry.last_announced = time;
            let lacks_bytes = |node: &&Node| matches!((node.content(), extent), (Some(saved), Extent::From(start)) if start < saved.start);
            if let Some(mut before) = entry.before.as_ref().filter(lacks_bytes).cloned() {
                self.save_content(path, &mut before, extent)?;
                self.update(path, |entry| entry.before.replace(before).is_some());
            }
            self.update(path, |entry| sets_attributes && !std::mem::replace(&mut entry.sets_attributes, true));
            return Ok(());
        }
        let mut before = match Node::inspect(path) {
            // The change itself will fail on this path too, so there is nothing to save.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
            found => found?,
        };
        match &mut before {
            Some(node) => self.save_first_content(path, node, extent)?,
            // The change may create missing parent folders too.
            None => {
                let is_known = |parent: &&Path| self.record.entries.contains_key(parent.as_os_str());
                if let Some(parent) = path.parent().filter(|parent| !is_known(parent))
                    && Node::inspect(parent)?.is_none()
                {
                    self.save_node(parent, WHOLE, false)?;
                }
            }
        }
        let entry = Entry {
            before,
            after: None,
            first_announced: time,
            last_announced: time,
            sets_attributes,
            has_unsaved_changes: false,
        };
        self.record.entries.insert(path.into(), entry);
        self.update(path, |_| true);
        Ok(())
    }

    /// Writes the entry again if `edit` says that it changed it.
    fn update(&mut self, path: &Path, edit: impl FnOnce(&mut Entry) -> bool) {
        if let Some(entry) = self.record.entries.get_mut(path.as_os_str())
            && edit(entry)
        {
            self.pack.push_frame(&Frame::Entry(path.into(), Box::new(entry.clone())));
        }
    }

    fn save_first_content(&mut self, path: &Path, node: &mut Node, extent: Extent) -> io::Result<()> {
        if let Some(earlier) = self.hard_links.get(&node.stat.identity) {
            *node = earlier.clone();
            return Ok(());
        }
        let has_other_names = node.has_other_names();
        let whole_up_to = if has_other_names { MAX_FILE_BYTES } else { SMALL_FILE_BYTES };
        let extent = if matches!(extent, Extent::Length) && node.stat.len <= whole_up_to { WHOLE } else { extent };
        self.save_content(path, node, extent)?;
        if has_other_names && !matches!(extent, Extent::Length) {
            self.hard_links.insert(node.stat.identity, node.clone());
        }
        Ok(())
    }

    /// Copies bytes of the file at `path` into the pack, up to the length that `node` has.
    fn save_content(&mut self, path: &Path, node: &mut Node, extent: Extent) -> io::Result<()> {
        let start = match (extent, &node.kind) {
            (Extent::Nothing(reason), Kind::File(_) | Kind::Folder) => {
                node.leave_unsaved(reason);
                return Ok(());
            }
            (Extent::From(start), Kind::File(content)) if start < content.start => start,
            _ => return Ok(()),
        };
        let len = node.stat.len - start;
        let source = match self.budget {
            Some(_) if len > MAX_FILE_BYTES => Err(Reason::FileTooLarge),
            Some(left) if len > left => Err(Reason::CallTooLarge),
            budget => match open_for_reading(path, &node.stat) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && budget.is_some() => {
                    Err(Reason::Unreadable)
                }
                opened => Ok(opened?),
            },
        };
        match source {
            Ok(source) => node.kind = Kind::File(self.copy(path, &source, start, len)?),
            Err(reason) => node.leave_unsaved(reason),
        }
        Ok(())
    }

    fn copy(&mut self, path: &Path, source: &File, start: u64, len: u64) -> io::Result<Content> {
        let (offset, digest, bytes) = if len <= SMALL_FILE_BYTES {
            let bytes = read_range(source, start, len)?;
            let digest = Digest::of_bytes(path, &bytes);
            (self.pack.push_bytes(&bytes, digest.bytes)?, digest, Some(bytes))
        } else {
            let offset = self.pack.push_range(source, start, len)?;
            let bytes = (len <= MAX_SHOWN_BYTES).then(|| read_range(self.pack.file(), offset, len)).transpose()?;
            let from_pack = || Digest::of_range(path, self.pack.file(), offset, len);
            (offset, bytes.as_ref().map_or_else(from_pack, |bytes| Ok(Digest::of_bytes(path, bytes)))?, bytes)
        };
        if let Some(masked) = bytes.filter(|bytes| !bytes.contains(&0)).and_then(|bytes| self.store.mask(&bytes)) {
            self.add_masked_copy(digest.bytes, &masked)?;
        }
        self.budget = self.budget.map(|left| left - len);
        Ok(Content { start, digest, offset })
    }

    pub fn add_masked_copy(&mut self, of: u128, masked: &[u8]) -> io::Result<()> {
        let offset = self.pack.push_bytes(masked, content_hash(masked))?;
        let place = offset..offset + masked.len() as u64;
        self.pack.push_frame(&Frame::Masked(of, place.clone()));
        self.record.masked.insert(of, place);
        Ok(())
    }

    fn is_cache(&mut self, folder: &Path) -> bool {
        if let Some(known) = self.is_cache.get(folder.as_os_str()) {
            return *known;
        }
        let is_cache = self.store.is_cache(folder);
        self.is_cache.insert(folder.into(), is_cache);
        is_cache
    }

    /// The outermost cache folder above `path`.
    fn cache_around<'a>(&mut self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().skip(1).filter(|folder| self.is_cache(folder)).last()
    }

    /// Takes the state of every path after the call. A record in which nothing changed is dropped.
    ///
    /// If the store has no room, the record stays unfinished, and is finished when it is next used.
    pub fn finish(mut self, killed_by: Option<Time>, not_covered: Vec<NotCovered>) -> Record {
        self.budget = Some(MAX_CALL_BYTES);
        let mut entries = std::mem::take(&mut self.record.entries);
        let unsaved: HashMap<Identity, Reason> = (entries.values().filter_map(|entry| entry.before.as_ref()))
            .filter_map(|node| Some((node.stat.identity, node.unsaved_reason()?)))
            .collect();
        let mut caches = HashSet::new();
        entries.retain(|path, entry| {
            let path = Path::new(path);
            // What was made in a folder before it got its tag belongs to the cache.
            let is_in_cache = !caches.is_empty() && path.ancestors().any(|folder| caches.contains(folder));
            entry.after =
                if is_in_cache && entry.before.is_none() { None } else { self.take_after(path, entry, &unsaved) };
            if entry.after.as_ref().is_some_and(|node| node.unsaved_reason() == Some(Reason::Cache)) {
                caches.insert(path.to_owned());
            }
            self.pack.push_frame(&Frame::Entry(path.into(), Box::new(entry.clone())));
            entry.before.is_some() || entry.after.is_some()
        });
        let footer = Footer { ended: now(), killed_by, not_covered };
        self.pack.push_frame(&Frame::End(footer.clone()));
        (self.record.entries, self.record.footer) = (entries, Some(footer));
        if self.record.changed().next().is_none() && self.record.header.undoes.is_none() {
            return self.discard();
        }
        self.pack.flush().ok();
        self.store.note_growth(self.pack.size());
        self.release()
    }

    fn take_after(&mut self, path: &Path, entry: &Entry, unsaved: &HashMap<Identity, Reason>) -> Option<Node> {
        let mut after = Node::inspect(path).unwrap_or_else(|_| Some(Node::unreadable()))?;
        let before = entry.before.as_ref();
        // File times are coarse, so an equal change time proves the file unchanged only if it is well before the call's
        // start.
        let is_untouched = |before: &&Node| {
            let Stat { identity, changed, .. } = before.stat;
            (identity, changed) == (after.stat.identity, after.stat.changed)
                && before.content().is_some()
                && changed + CLOCK_SLACK < self.record.header.started
        };
        if let Some(before) = before.filter(is_untouched) {
            return Some(before.clone());
        }
        let was_folder = before.is_some_and(|node| matches!(node.kind, Kind::Folder));
        let extent = match unsaved.get(&after.stat.identity) {
            Some(reason) => Extent::Nothing(*reason),
            None if after.is_folder() && !was_folder && self.is_cache(path) => Extent::Nothing(Reason::Cache),
            None => Extent::From(before.and_then(Node::content).map_or(0, |content| content.start)),
        };
        if self.save_content(path, &mut after, extent).is_err() {
            // A diff cannot show it, but the call can still be undone.
            after.leave_unsaved(Reason::CallTooLarge);
        }
        Some(after)
    }

    /// Removes the record from the store.
    pub fn discard(self) -> Record {
        std::fs::remove_file(self.record.path_in(self.store.folder())).ok();
        self.release()
    }

    /// Unlocks at once: the heartbeat, or a child process on its way to `exec`, may still hold the file open.
    pub fn release(self) -> Record {
        self.pack.file().unlock().ok();
        self.record
    }
}
