//! Reads a project's audit logs, merged in time order, and follows the records appended later.
//!
//! Invariant: memory grows with neither the size of the logs nor a query's limit, except where a method returns a list.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::AuditError;
use super::filter::{Filter, Kind, Query, WANTED, id_of, time_of};
use super::record::Entry;
use super::snapshot::Snapshot;

/// Reads logs. Lines that are not records, such as the remains of a crash, are passed over.
#[derive(Debug, Clone)]
pub struct AuditReader {
    paths: Vec<PathBuf>,
}

/// Yields the records appended to the logs, through rotations.
pub struct Follower {
    filter: Filter,
    /// What has been read already.
    logs: Vec<Snapshot>,
}

impl AuditReader {
    /// A reader of the log at `path`, which need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self::merging(vec![path])
    }

    /// A reader of several logs as one.
    pub fn merging(paths: Vec<PathBuf>) -> Self {
        Self { paths }
    }

    /// The newest matching calls, oldest first. A `started` record appears only for a call that has no final one:
    /// it is still running, or its host died.
    pub fn newest(&self, query: &Query) -> Result<Vec<Entry>, AuditError> {
        Ok(self.follow(query)?.0)
    }

    /// Like [`Self::newest`], with a follower that continues exactly where those end.
    pub fn follow(&self, query: &Query) -> Result<(Vec<Entry>, Follower), AuditError> {
        let mut entries = Vec::new();
        let follower = self.stream(query, |_, entry| {
            entries.push(entry);
            Ok::<_, AuditError>(())
        })?;
        Ok((entries, follower))
    }

    /// Visits the line of each call that [`Self::newest`] would give, in constant memory.
    pub fn each<E: From<AuditError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        self.stream(query, |line, _| visit(line)).map(drop)
    }

    /// Like [`Self::each`], with each line's record too, and a follower that continues exactly where they end.
    pub fn stream<E: From<AuditError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str, Entry) -> Result<(), E>,
    ) -> Result<Follower, E> {
        let filter = Filter::new(query);
        let snapshot = |path: &PathBuf| snapshot_for(path, query, &filter).map_err(|cause| unreadable(path, cause));
        let logs: Vec<_> = self.paths.iter().map(snapshot).collect::<Result<_, _>>()?;

        // A first pass learns which calls never ended, and how many calls are too old for the limit.
        let (mut unfinished, mut ended) = (HashSet::new(), 0);
        merged(&logs, |line| {
            match filter.kind_of(line) {
                Kind::Started => drop(unfinished.insert(id_of(line).to_vec())),
                Kind::Ended { is_wanted } => {
                    unfinished.remove(id_of(line));
                    ended += usize::from(is_wanted);
                }
                Kind::Unrelated => {}
            }
            Ok::<_, AuditError>(())
        })?;
        let mut too_old = query.limit.map_or(0, |limit| (ended + unfinished.len()).saturating_sub(limit));
        merged(&logs, |line| {
            let kind = filter.kind_of(line);
            if !(kind == WANTED || kind == Kind::Started && unfinished.remove(id_of(line))) {
                return Ok(());
            }
            if too_old > 0 {
                too_old -= 1;
                return Ok(());
            }
            parse(line).map_or(Ok(()), |(text, entry)| visit(text, entry))
        })?;
        Ok(Follower { filter, logs })
    }
}

impl Follower {
    /// The matching records of calls that ended since the last poll, oldest first.
    pub fn poll(&mut self) -> Result<Vec<Entry>, AuditError> {
        let mut entries = Vec::new();
        self.stream(|_, entry| {
            entries.push(entry);
            Ok::<_, AuditError>(())
        })?;
        Ok(entries)
    }

    /// Like [`Self::poll`], in constant memory.
    pub fn stream<E: From<AuditError>>(
        &mut self,
        mut visit: impl FnMut(&str, Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        for log in &mut self.logs {
            log.advance().map_err(|cause| unreadable(&log.path, cause))?;
        }
        merged(&self.logs, |line| {
            let wanted = (self.filter.kind_of(line) == WANTED).then(|| parse(line)).flatten();
            wanted.map_or(Ok(()), |(text, entry)| visit(text, entry))
        })
    }
}

/// The part of a log that can hold answers to `query`.
fn snapshot_for(path: &Path, query: &Query, filter: &Filter) -> io::Result<Snapshot> {
    let mut log = Snapshot::take(path)?;
    if let Some(since) = query.since {
        log.skip_files_before(since);
    }
    if let Some(limit) = query.limit {
        log.keep_newest(limit, |line| filter.kind_of(line) == WANTED)?;
    }
    Ok(log)
}

/// Visits the lines of all `logs`, the earliest first.
fn merged<E: From<AuditError>>(logs: &[Snapshot], mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    let mut readers: Vec<_> = logs.iter().map(|log| (log.lines(), &log.path)).collect();
    for (lines, path) in &mut readers {
        lines.advance().map_err(|cause| unreadable(path, cause))?;
    }
    loop {
        let waiting = readers.iter_mut().filter(|(lines, _)| !lines.line.is_empty());
        let Some((lines, path)) = waiting.min_by(|(a, _), (b, _)| time_of(&a.line).cmp(time_of(&b.line))) else {
            return Ok(());
        };
        visit(&lines.line)?;
        lines.advance().map_err(|cause| unreadable(path, cause))?;
    }
}

fn parse(line: &[u8]) -> Option<(&str, Entry)> {
    let text = str::from_utf8(line).ok()?;
    Some((text, serde_json::from_str(text).ok()?))
}

fn unreadable(path: &Path, cause: io::Error) -> AuditError {
    AuditError::Read { path: path.into(), cause: Arc::new(cause) }
}
