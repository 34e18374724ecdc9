//! Reading the log: the newest records first, across rotated files, and then whatever is appended.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use memchr::memmem::Finder;
use toolhost_policy::wildcard_matches;
use twox_hash::XxHash3_64;

use super::AuditError;
use super::file::{identity, open_regular, rotated_files};
use super::record::{Entry, TIME};

const BLOCK_BYTES: u64 = 256 << 10;

/// Which records to read. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// A tool's name, or a pattern such as `jira_*`.
    pub tool: Option<String>,
    /// Only calls that did not end well, or did not end.
    pub failed: bool,
    /// Only records written at or after this time.
    pub since: Option<Timestamp>,
    /// Only the newest so many.
    pub limit: Option<usize>,
}

/// Reads the log at a path. Lines that are not records, such as the remains of a crash, are passed over.
#[derive(Debug, Clone)]
pub struct AuditReader {
    path: PathBuf,
}

/// Yields the records appended to a log, through rotations.
pub struct Follower {
    reader: AuditReader,
    filter: Filter,
    /// The file being read, and the offset after its last whole line that was read.
    current: Option<(File, u64)>,
    /// The number of the newest rotated file that has been dealt with.
    rotated: u64,
}

impl AuditReader {
    /// A reader of the log at `path`, which need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// The newest matching calls, oldest first. A `started` record appears only for a call that has no final one:
    /// it is still running, or its host died.
    pub fn newest(&self, query: &Query) -> Result<Vec<Entry>, AuditError> {
        Ok(self.follow(query)?.0)
    }

    /// Like [`Self::newest`], with a follower that continues exactly where those end.
    pub fn follow(&self, query: &Query) -> Result<(Vec<Entry>, Follower), AuditError> {
        self.read_back(query).map_err(|cause| self.error(cause))
    }

    /// Visits every matching line as it is, oldest first, in constant memory. Unlike [`Self::newest`], this ignores
    /// the limit, and gives calls that have no final record last.
    pub fn each<E: From<AuditError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let (current, rotated) = self.files().map_err(|cause| self.error(cause))?;
        let filter = Filter::new(query);
        let mut unfinished = IndexMap::new();
        for file in rotated.iter().map(|(_, path)| open(path)).chain([Ok(current)]) {
            let Some(file) = file.map_err(|cause| self.error(cause))? else { continue };
            let (mut file, mut line) = (BufReader::with_capacity(BLOCK_BYTES as usize, file), Vec::new());
            while file.read_until(b'\n', &mut line).map_err(|cause| self.error(cause))? > 0 {
                let id = || field(&filter.id, &line).unwrap_or_default();
                let status = filter.status_in_scope(&line);
                let record = || str::from_utf8(&line).ok().filter(|text| serde_json::from_str::<Entry>(text).is_ok());
                if status == Some(b"started") {
                    unfinished.extend(record().map(|text| (id().to_vec(), text.to_owned())));
                } else if let Some(status) = status {
                    unfinished.shift_remove(id());
                    filter.wants(status).then(record).flatten().map_or(Ok(()), &mut visit)?;
                }
                line.clear();
            }
        }
        unfinished.values().try_for_each(|line| visit(line))
    }

    fn read_back(&self, query: &Query) -> io::Result<(Vec<Entry>, Follower)> {
        let (current, rotated) = self.files()?;
        let filter = Filter::new(query);
        let limit = query.limit.unwrap_or(usize::MAX);
        let mut entries = Vec::new();
        let mut finished = HashSet::new();
        let mut visit = |line: &[u8]| {
            if entries.len() >= limit {
                return ControlFlow::Break(());
            }
            if let Some(status) = filter.status_in_scope(line) {
                let id = XxHash3_64::oneshot(field(&filter.id, line).unwrap_or_default());
                let superseded = status == b"started" && finished.remove(&id);
                if status != b"started" {
                    finished.insert(id);
                }
                if !superseded && filter.wants(status) {
                    entries.extend(serde_json::from_slice::<Entry>(line));
                }
            }
            ControlFlow::Continue(())
        };

        let (mut end, mut flow) = (0, ControlFlow::Continue(()));
        if let Some(file) = &current {
            (end, flow) = lines_backwards(file, &mut visit)?;
        }
        for (_, path) in rotated.iter().rev() {
            let Some(file) = open(path)?.filter(|_| flow.is_continue()) else { break };
            let modified = file.metadata()?.mtime();
            // File times are coarser than the records' own.
            if query.since.is_some_and(|since| modified + 2 < since.as_second()) {
                break;
            }
            flow = lines_backwards(&file, &mut visit)?.1;
        }
        entries.reverse();
        let rotated = rotated.last().map_or(0, |(number, _)| *number);
        Ok((entries, Follower { reader: self.clone(), filter, current: current.map(|file| (file, end)), rotated }))
    }

    /// The log and its rotated files as they were at one moment.
    #[allow(clippy::type_complexity)]
    fn files(&self) -> io::Result<(Option<File>, Vec<(u64, PathBuf)>)> {
        let list = || match rotated_files(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed,
        };
        loop {
            let (before, current) = (list()?, open(&self.path)?);
            if before == list()? {
                return Ok((current, before));
            }
        }
    }

    fn error(&self, cause: io::Error) -> AuditError {
        AuditError::Read { path: self.path.clone(), cause: Arc::new(cause) }
    }
}

impl Follower {
    /// The matching records of calls that ended since the last poll, oldest first.
    pub fn poll(&mut self) -> Result<Vec<Entry>, AuditError> {
        self.read_on().map_err(|cause| self.reader.error(cause))
    }

    fn read_on(&mut self) -> io::Result<Vec<Entry>> {
        let (latest, mut rotated) = self.reader.files()?;
        rotated.retain(|(number, _)| *number > self.rotated);
        self.rotated = rotated.last().map_or(self.rotated, |(number, _)| *number);
        let mut entries = Vec::new();
        self.drain(&mut entries)?;
        for file in rotated.iter().map(|(_, path)| open(path)).chain([Ok(latest)]) {
            let Some(file) = file? else { continue };
            let known = self.current.as_ref().map(|(known, _)| known.metadata()).transpose()?;
            if known.as_ref().map(identity) != Some(identity(&file.metadata()?)) {
                self.current = Some((file, 0));
                self.drain(&mut entries)?;
            }
        }
        Ok(entries)
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) -> io::Result<()> {
        let Some((file, offset)) = &mut self.current else { return Ok(()) };
        let length = file.metadata()?.len();
        if length < *offset {
            *offset = 0; // Someone emptied the file.
        }
        let mut added = vec![0; (length - *offset) as usize];
        let read = file.read_at(&mut added, *offset)?;
        added.truncate(memchr::memrchr(b'\n', &added[..read]).map_or(0, |last| last + 1));
        *offset += added.len() as u64;
        for line in added.split(|byte| *byte == b'\n') {
            if self.filter.status_in_scope(line).is_some_and(|status| status != b"started" && self.filter.wants(status))
            {
                entries.extend(serde_json::from_slice::<Entry>(line));
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match open_regular(path, OpenOptions::new().read(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// Visits whole lines from the last to the first. Returns the offset after the last one, and whether `visit` stopped.
fn lines_backwards(
    file: &File,
    visit: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<(u64, ControlFlow<()>)> {
    let mut position = file.metadata()?.len();
    let mut end = None;
    let mut carried = Vec::new();
    while position > 0 {
        let size = BLOCK_BYTES.max(carried.len() as u64).min(position);
        position -= size;
        let mut block = vec![0; size as usize];
        file.read_exact_at(&mut block, position)?;
        block.append(&mut carried);
        let mut line_end = block.len();
        for newline in memchr::memrchr_iter(b'\n', &block) {
            match end {
                None => end = Some(position + newline as u64 + 1),
                Some(end) if visit(&block[newline + 1..line_end]).is_break() => {
                    return Ok((end, ControlFlow::Break(())));
                }
                Some(_) => {}
            }
            line_end = newline;
        }
        block.truncate(line_end);
        carried = block;
    }
    Ok(end.map_or((0, ControlFlow::Continue(())), |end| (end, visit(&carried))))
}

/// Decides on a line without parsing it. The fields that it reads come before any that hold a tool's data.
struct Filter {
    id: Finder<'static>,
    time: Finder<'static>,
    tool: Finder<'static>,
    status: Finder<'static>,
    wanted_tool: Option<String>,
    since: Option<String>,
    failed: bool,
}

impl Filter {
    fn new(query: &Query) -> Self {
        Self {
            id: Finder::new(r#""id":""#),
            time: Finder::new(r#""time":""#),
            tool: Finder::new(r#""tool":""#),
            status: Finder::new(r#""status":""#),
            wanted_tool: query.tool.clone(),
            since: query.since.map(|since| TIME.timestamp_to_string(&since)),
            failed: query.failed,
        }
    }

    /// The line's status, if it is of the wanted tool and time.
    fn status_in_scope<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        if let Some(pattern) = &self.wanted_tool
            && !wildcard_matches(pattern, str::from_utf8(field(&self.tool, line)?).ok()?)
        {
            return None;
        }
        // Times are in UTC and of one width, so they sort as text.
        if let Some(since) = &self.since
            && field(&self.time, line)? < since.as_bytes()
        {
            return None;
        }
        field(&self.status, line)
    }

    fn wants(&self, status: &[u8]) -> bool {
        !self.failed || status != b"ok"
    }
}

fn field<'a>(key: &Finder, line: &'a [u8]) -> Option<&'a [u8]> {
    let value = &line[key.find(line)? + key.needle().len()..];
    Some(&value[..memchr::memchr(b'"', value)?])
}
