//! Undoing a record: check, save what will be replaced, then put back all of it or none.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::Serialize;
use toolhost_files::content_hash;

use crate::conflicts::{ConflictCheck, Interrupted, undo_of};
use crate::node::{Node, now, read_range};
use crate::record::{Entry, Header, Plan, Record, label};
use crate::recorder::{Extent, Recorder};
use crate::restore::{Failure, Move, Restore, Target};
use crate::store::StoreLock;
use crate::{Changes, NotCovered, Reason, Store, UndoError};

/// The outcome of an undo.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Undone {
    /// The undo's own id. Undoing that brings the call's changes back.
    pub id: String,
    /// The call that was undone.
    pub call: String,
    pub tool: String,
    /// What the undo changed, and what it left as it was.
    pub changes: Changes,
}

impl Store {
    /// Undoes the call with the id `call`, or else the last one that changed files.
    pub fn undo(&self, call: Option<&str>) -> Result<Undone, UndoError> {
        let lock = self.lock().map_err(|cause| self.error(cause))?;
        self.undo_record(&self.find(call, &lock)?, false, &lock)
    }

    pub(crate) fn roll_back(&self, name: &str) -> Result<Undone, UndoError> {
        let lock = self.lock().map_err(|cause| self.error(cause))?;
        let loaded = self.load(name, &lock).and_then(|loaded| loaded.ok_or(io::ErrorKind::NotFound.into()));
        self.undo_record(&loaded.map_err(|cause| self.error(cause))?.record, true, &lock)
    }

    fn undo_record(&self, record: &Record, is_rollback: bool, lock: &StoreLock) -> Result<Undone, UndoError> {
        let in_store = |cause| self.error(cause);
        let call = record.header.call.clone();
        let others = self.load_since(record, lock).map_err(in_store)?;
        if let Some(undo) = undo_of(record, &others) {
            return Err(UndoError::AlreadyUndone { call, by: undo.header.call.clone() });
        }
        let (plan, mut not_covered) = (record.plan(), record.changes(self.root()).not_covered);
        if plan.restores.is_empty() && plan.moves.is_empty() {
            return Err(UndoError::NotCovered(not_covered.iter().map(NotCovered::to_string).collect()));
        }

        let mut undos = others.iter().map(|other| &other.record);
        let interrupted = undos.find(|undo| undo.header.undoes.as_ref() == Some(&record.name) && undo.footer.is_none());
        let killed_by = |undo: &Record| Recorder::killed_by(&self.open_record(&undo.name)?);
        let with_time =
            interrupted.map(|undo| killed_by(undo).map(|killed_by| Interrupted { record: undo, killed_by }));
        let check = ConflictCheck { record, others: &others, interrupted: with_time.transpose().map_err(in_store)? };
        let conflicts = check.conflicts(&plan);
        if !conflicts.is_empty() {
            let paths = conflicts.iter().map(|path| label(path, self.root())).collect();
            return Err(UndoError::Conflict { call, paths, later_calls: check.later_calls(&conflicts) });
        }

        let pack = self.open_record(&record.name).map_err(in_store)?;
        let targets = plan.restores.iter().map(|(path, entry)| target(path, entry)).collect();
        let restore = Restore { pack: &pack, targets, moves: moves(&plan), hard_links: record.hard_links() };
        restore.verify().map_err(|Failure { path, cause }| UndoError::Restore { path, cause })?;
        let mut recorder = self.recorder_for_undo(record, interrupted, is_rollback).map_err(in_store)?;
        if let Err(error) = self.save_replaced(&mut recorder, record, &pack, &plan) {
            drop(if interrupted.is_some() { recorder.release() } else { recorder.discard() });
            return Err(error);
        }
        let kept = match restore.run() {
            Ok(kept) => kept,
            Err(failure) => return Err(revert(recorder, &restore, failure)),
        };
        let in_use = |folder: &std::path::PathBuf| NotCovered {
            what: label(folder, self.root()) + "/",
            reason: Reason::FolderInUse,
        };
        let outermost = kept.iter().filter(|folder| !kept.iter().any(|outer| folder.parent() == Some(outer)));
        not_covered.extend(outermost.map(in_use));

        let undo = recorder.finish(None, Vec::new());
        let changes = Changes { not_covered, ..undo.changes(self.root()) };
        Ok(Undone { id: undo.header.call, call, tool: record.header.tool.clone(), changes })
    }

    /// An interrupted undo is continued, so that undoing it later restores the state before its first attempt.
    fn recorder_for_undo(
        &self,
        record: &Record,
        interrupted: Option<&Record>,
        is_rollback: bool,
    ) -> io::Result<Recorder> {
        if let Some(undo) = interrupted {
            let file = self.open_record(&undo.name)?;
            file.lock()?;
            let (undo, len) = Record::read(&undo.name, &file)?.ok_or(io::ErrorKind::InvalidData)?;
            return Recorder::resume(self, undo, file, len);
        }
        let started = now();
        let call = format!("{:016x}", content_hash(format!("{started}{}", record.name).as_bytes()) as u64);
        Recorder::start(
            self,
            Header { call, tool: "undo".into(), started, undoes: Some(record.name.clone()), is_rollback },
        )
    }

    fn save_replaced(
        &self,
        recorder: &mut Recorder,
        record: &Record,
        pack: &File,
        plan: &Plan,
    ) -> Result<(), UndoError> {
        let moved = plan.moves.iter().map(|(now, was)| {
            let reason = record.entries[was.as_os_str()].before.as_ref().and_then(Node::unsaved_reason);
            (*now, Extent::Nothing(reason.unwrap_or(Reason::FileTooLarge)), false)
        });
        let vacated = plan.moves.iter().map(|(_, was)| (*was, Extent::From(0), false));
        let restored = plan.restores.iter().map(|(path, entry)| {
            let start = entry.before.as_ref().and_then(Node::content).map_or(0, |content| content.start);
            (*path, Extent::From(start), entry.sets_attributes)
        });
        // Record the hard-linked paths too, so that undoing the undo can link to them again.
        let other_names =
            record.entries.iter().filter(|(_, entry)| entry.after.as_ref().is_some_and(Node::has_other_names));
        let other_names = other_names.map(|(path, _)| (Path::new(path), Extent::Length, false));
        for (path, extent, sets_attributes) in moved.chain(vacated).chain(restored).chain(other_names) {
            recorder
                .save_node(path, extent, sets_attributes)
                .map_err(|cause| UndoError::Save(self.save_error(path, cause)))?;
        }
        let copied = record.masked.iter().try_for_each(|(of, place)| {
            recorder.add_masked_copy(*of, &read_range(pack, place.start, place.end - place.start)?)
        });
        copied.and_then(|()| recorder.flush()).and_then(|()| self.mark_undo()).map_err(|cause| self.error(cause))
    }
}

fn target<'a>(path: &'a Path, entry: &'a Entry) -> Target<'a> {
    let (before, after) = (entry.before.as_ref(), entry.after.as_ref());
    let restores_time = match before.zip(after) {
        Some((before, after)) => entry.sets_attributes && before.has_same_content(after),
        None => true,
    };
    let is_in_place = before.zip(after).is_some_and(|(before, after)| before.stat.identity == after.stat.identity);
    Target { path, state: before, restores_time, is_in_place }
}

/// The plan's moves, each with the identity of the file as it is on disk. Undoing a later call may have recreated the
/// file, and an interrupted undo may have moved it already.
fn moves<'a>(plan: &Plan<'a>) -> Vec<Move<'a>> {
    let found = |path| Node::inspect(path).ok().flatten();
    let moves = plan
        .moves
        .iter()
        .filter_map(|&(from, to)| Some(Move { from, to, identity: found(from).or_else(|| found(to))?.stat.identity }));
    moves.collect()
}

/// Takes back the part of an undo that was done before `failure`.
fn revert(recorder: Recorder, attempt: &Restore, Failure { path, cause }: Failure) -> UndoError {
    let entries = recorder.record.entries.iter();
    let targets = entries.filter(|(_, entry)| entry.before.as_ref().is_none_or(|node| node.unsaved_reason().is_none()));
    let targets = targets.map(|(path, entry)| Target {
        path: path.as_ref(),
        state: entry.before.as_ref(),
        restores_time: true,
        is_in_place: false,
    });
    let moves = attempt.moves.iter().map(|step| Move { from: step.to, to: step.from, identity: step.identity });
    let is_reverted = Restore {
        pack: recorder.file(),
        targets: targets.collect(),
        moves: moves.collect(),
        hard_links: recorder.record.hard_links(),
    }
    .run()
    .is_ok();
    if is_reverted {
        recorder.discard();
        UndoError::Restore { path, cause }
    } else {
        recorder.release();
        UndoError::Incomplete { path, cause }
    }
}
