//! The whole lines of one log at one moment, across its rotated files. Hosts can go on writing while it is read.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::file::{identity, open_regular, rotated_files};

const BLOCK_BYTES: u64 = 64 << 10;

pub struct Snapshot {
    pub path: PathBuf,
    /// Oldest first.
    parts: VecDeque<Part>,
    /// The number of the newest rotated file.
    last_rotated: u64,
}

/// The lines of one file, from the offset `start`.
struct Part {
    source: Source,
    start: u64,
}

enum Source {
    /// The file never changes again, so it is opened only while it is read.
    Rotated(PathBuf),
    /// Held open, because it may be renamed. `end` follows its last whole line.
    Live { file: File, end: u64 },
}

/// Reads a [`Snapshot`] from its oldest line on.
pub struct Lines<'a> {
    parts: std::collections::vec_deque::Iter<'a, Part>,
    reader: Option<BufReader<Take<File>>>,
    /// The line that [`Self::advance`] reached, with its line feed. Empty at the end.
    pub line: Vec<u8>,
}

impl Snapshot {
    pub fn take(path: &Path) -> io::Result<Self> {
        Self::newer_than(path, 0)
    }

    fn newer_than(path: &Path, last_rotated: u64) -> io::Result<Self> {
        let list = || match rotated_files(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed,
        };
        // A rotation between listing and opening would hide a file.
        let (live, mut rotated) = loop {
            let (before, live) = (list()?, open(path)?);
            if before == list()? {
                break (live, before);
            }
        };
        rotated.retain(|(number, _)| *number > last_rotated);
        let last_rotated = rotated.last().map_or(last_rotated, |(number, _)| *number);
        let mut sources: Vec<_> = rotated.into_iter().map(|(_, path)| Source::Rotated(path)).collect();
        if let Some(file) = live {
            sources.push(Source::Live { end: end_of_whole_lines(&file)?, file });
        }
        let parts = sources.into_iter().map(|source| Part { source, start: 0 }).collect();
        Ok(Self { path: path.into(), parts, last_rotated })
    }

    /// Moves on to the lines that were written since this was taken.
    pub fn advance(&mut self) -> io::Result<()> {
        let mut next = Self::newer_than(&self.path, self.last_rotated)?;
        if let (Some(Part { source: Source::Live { file: known, end }, .. }), Some(first)) =
            (self.parts.back(), next.parts.front_mut())
            && let Some((file, length)) = first.open()?
            // A shorter file is one that someone emptied.
            && length >= *end
            && identity(&file.metadata()?) == identity(&known.metadata()?)
        {
            first.start = *end;
        }
        *self = next;
        Ok(())
    }

    /// Leaves out the rotated files that hold nothing from `since` on.
    pub fn skip_files_before(&mut self, since: Timestamp) {
        // File times are coarser than the records' own.
        let is_old = |path: &Path| path.metadata().is_ok_and(|found| found.mtime() + 2 < since.as_second());
        self.parts.retain(|part| !matches!(&part.source, Source::Rotated(path) if is_old(path)));
    }

    /// Leaves out what comes before the newest `count` lines that are `counted`.
    pub fn keep_newest(&mut self, mut count: usize, counted: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        for index in (0..self.parts.len()).rev() {
            let Some((file, end)) = self.parts[index].open()? else { continue };
            let found = lines_backwards(&file, end, |line| {
                count = count.saturating_sub(counted(line).into());
                if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            if let Some(start) = found {
                self.parts[index].start = start;
                self.parts.drain(..index);
                break;
            }
        }
        Ok(())
    }

    pub fn lines(&self) -> Lines<'_> {
        Lines { parts: self.parts.iter(), reader: None, line: Vec::new() }
    }
}

impl Part {
    /// The file and the end of its lines, unless someone has removed it.
    fn open(&self) -> io::Result<Option<(File, u64)>> {
        match &self.source {
            Source::Live { file, end } => Ok(Some((file.try_clone()?, *end))),
            Source::Rotated(path) => {
                open(path)?.map(|file| end_of_whole_lines(&file).map(|end| (file, end))).transpose()
            }
        }
    }
}

impl Lines<'_> {
    pub fn advance(&mut self) -> io::Result<()> {
        self.line.clear();
        loop {
            if let Some(reader) = &mut self.reader
                && reader.read_until(b'\n', &mut self.line)? > 0
            {
                return Ok(());
            }
            let Some(part) = self.parts.next() else { return Ok(()) };
            if let Some((mut file, end)) = part.open()? {
                file.seek(SeekFrom::Start(part.start))?;
                let lines = file.take(end.saturating_sub(part.start));
                self.reader = Some(BufReader::with_capacity(BLOCK_BYTES as usize, lines));
            }
        }
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match open_regular(path, OpenOptions::new().read(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// What follows the last line feed is still being written, or is the remains of a crash.
fn end_of_whole_lines(file: &File) -> io::Result<u64> {
    Ok(lines_backwards(file, file.metadata()?.len(), |_| ControlFlow::Break(()))?.unwrap_or(0))
}

/// Visits the pieces between line feeds, from `end` back to the start. Returns the offset at which `visit` stopped.
fn lines_backwards(file: &File, end: u64, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> io::Result<Option<u64>> {
    let (mut position, mut carried) = (end, Vec::new());
    while position > 0 {
        let size = BLOCK_BYTES.max(carried.len() as u64).min(position);
        position -= size;
        let mut block = vec![0; size as usize];
        file.read_exact_at(&mut block, position)?;
        block.append(&mut carried);
        let mut line_end = block.len();
        for newline in memchr::memrchr_iter(b'\n', &block) {
            if visit(&block[newline + 1..line_end]).is_break() {
                return Ok(Some(position + newline as u64 + 1));
            }
            line_end = newline;
        }
        block.truncate(line_end);
        carried = block;
    }
    Ok(visit(&carried).is_break().then_some(0))
}
