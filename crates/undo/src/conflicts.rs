//! Whether undoing a record would destroy a change made since.

use std::collections::BTreeSet;
use std::path::Path;

use crate::node::{Node, Time, are_same};
use crate::record::{Entry, Plan, Record};
use crate::sqlite;
use crate::store::LoadedRecord;

/// The finished undo of `record` that is still in force.
pub fn undo_of<'a>(record: &Record, others: &'a [LoadedRecord]) -> Option<&'a Record> {
    let mut undos = others.iter().map(|other| &other.record);
    undos.find(|undo| {
        undo.header.undoes.as_ref() == Some(&record.name) && undo.footer.is_some() && undo_of(undo, others).is_none()
    })
}

/// An undo of the same record that was killed halfway.
pub struct Interrupted<'a> {
    pub record: &'a Record,
    /// The latest time at which that undo can have changed anything.
    pub killed_by: Time,
}

/// Compares a record with the files as they are and with other records.
pub struct ConflictCheck<'a> {
    pub record: &'a Record,
    /// The other records that were written to since `record` began.
    pub others: &'a [LoadedRecord],
    pub interrupted: Option<Interrupted<'a>>,
}

impl<'a> ConflictCheck<'a> {
    /// The paths that keep `plan` from going ahead.
    pub fn conflicts(&self, plan: &Plan<'a>) -> BTreeSet<&'a Path> {
        let moved = plan.moves.iter().flat_map(|(now, was)| [*now, *was]);
        let paths: BTreeSet<&Path> = plan.restores.iter().map(|(path, _)| *path).chain(moved).collect();
        // A SQLite write-ahead log may be restored only if its database is still as the call left it, and the other way
        // round.
        let partners =
            paths.iter().filter_map(|path| self.record.entries.get_key_value(&sqlite::partner_of(path.as_os_str())));
        let moved_on = partners.map(|(path, entry)| (Path::new(path), entry)).filter(|(path, entry)| {
            // Of a large database that the call left alone, only the length and the time are known.
            let unread = entry.after.as_ref().filter(|node| node.content().is_some_and(|content| content.start > 0));
            let has_time = |time| matches!(Node::inspect(path), Ok(Some(node)) if node.stat.modified == time);
            !self.is_as_left(path, entry)
                || !paths.contains(path) && unread.is_some_and(|node| !has_time(node.stat.modified))
        });
        let has_lost_its_folder = |path: &Path| {
            let is_folder = |parent| matches!(Node::inspect(parent), Ok(Some(node)) if node.is_folder());
            path.parent().is_some_and(|parent| !paths.contains(parent) && !is_folder(parent))
        };
        let conflicts = paths.iter().copied().filter(|path| {
            let entry = &self.record.entries[path.as_os_str()];
            !self.is_as_left(path, entry)
                || entry.before.is_some() && entry.after.is_none() && has_lost_its_folder(path)
        });
        conflicts.chain(moved_on.map(|(path, _)| path)).collect()
    }

    /// The calls still in force that changed any of `paths` later, newest first.
    pub fn later_calls(&self, paths: &BTreeSet<&Path>) -> Vec<String> {
        let is_later = |other: &&LoadedRecord| {
            paths.iter().any(|path| {
                let ours = &self.record.entries[path.as_os_str()];
                entry_changed_by(other, path).is_some_and(|theirs| theirs.last_announced > ours.first_announced)
            })
        };
        let in_force = |other: &&LoadedRecord| {
            other.record.header.undoes.is_none() && undo_of(&other.record, self.others).is_none()
        };
        self.others.iter().filter(is_later).filter(in_force).map(|other| other.record.header.call.clone()).collect()
    }

    /// Whether `path` is still in the state that the call, or an interrupted undo of it, left.
    fn is_as_left(&self, path: &Path, entry: &Entry) -> bool {
        if sqlite::is_shared_memory(path.as_os_str()) && self.record.is_sqlite_scratch(path.as_os_str(), entry) {
            return true;
        }
        let Some(expected) = self.state_left(path, entry) else { return false };
        let Ok(current) = Node::inspect_like(path, expected) else { return false };
        // If only the end of a file was saved, restoring needs the earlier bytes to be still on disk.
        let start = entry.before.as_ref().and_then(Node::content).map_or(0, |content| content.start);
        let has_start =
            start == 0 || current.as_ref().is_some_and(|node| node.content().is_some() && node.stat.len >= start);
        has_start && (are_same(current.as_ref(), expected) || self.is_left_by_interrupted_undo(path, current.as_ref()))
    }

    /// What the call itself left at `path`. `None` if that is mixed up with someone else's change.
    fn state_left<'e>(&'e self, path: &Path, entry: &'e Entry) -> Option<Option<&'e Node>> {
        let footer = self.record.footer.as_ref()?;
        let mut left = entry.after.as_ref();
        // The state after the call also holds what other calls did while it ran.
        for other in self.others {
            let Some(theirs) = entry_changed_by(other, path) else { continue };
            // Calls that both made a folder do not clash, since an undo removes it only when it is empty.
            let are_folders = [entry, theirs]
                .iter()
                .all(|entry| entry.before.is_none() && entry.after.as_ref().is_some_and(Node::is_folder));
            let overlaps = theirs.last_announced > entry.first_announced && theirs.first_announced < footer.ended;
            if other.is_running || overlaps && !are_folders && undo_of(&other.record, self.others).is_none() {
                return None;
            }
            if overlaps && !are_folders {
                left = theirs.before.as_ref();
            }
        }
        let is_after_kill =
            |node: &Node| !node.is_folder() && footer.killed_by.is_some_and(|time| node.stat.changed > time);
        (!left.is_some_and(is_after_kill)).then_some(left)
    }

    fn is_left_by_interrupted_undo(&self, path: &Path, current: Option<&Node>) -> bool {
        self.interrupted.as_ref().is_some_and(|undo| {
            undo.record.entries.contains_key(path.as_os_str())
                && current.is_none_or(|node| node.is_folder() || node.stat.changed <= undo.killed_by)
        })
    }
}

fn entry_changed_by<'a>(other: &'a LoadedRecord, path: &Path) -> Option<&'a Entry> {
    let entry = other.record.entries.get(path.as_os_str())?;
    (other.is_running || other.record.footer.is_some() && entry.differs()).then_some(entry)
}
