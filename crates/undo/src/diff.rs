//! Shows a record's changes as a unified diff.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use crate::changes::escape_controls;
use crate::conflicts::undo_of;
use crate::node::{Kind, Node, read_range};
use crate::record::{Entry, Record};
use crate::{ChangeKind, NotCovered, Store, UndoError};

pub const MAX_SHOWN_BYTES: u64 = 4 << 20;
/// After this long on one file, the diff is still right but no longer the shortest.
const MAX_DIFF_TIME: Duration = Duration::from_secs(1);

/// Hides the content that a diff's reader must not see.
pub trait Redactor {
    /// Whether the content of the file at this absolute path may be shown.
    fn may_show(&self, path: &Path) -> bool;
    /// `text` with its secrets masked.
    fn mask(&self, text: &str) -> String;
}

/// What one call changed. It displays as a unified diff.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diff {
    pub call: String,
    /// `undo` for an undo.
    pub tool: String,
    /// The id of the undo that has reverted the call, if one has.
    pub undone_by: Option<String>,
    pub files: Vec<FileDiff>,
    pub not_covered: Vec<NotCovered>,
}

/// The change to one file, folder or link.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileDiff {
    /// Relative to the project if it is inside. A folder's ends with `/`.
    pub path: String,
    pub kind: ChangeKind,
    /// The type and permissions as git writes them, such as `0o100644`.
    pub old_mode: Option<u32>,
    pub new_mode: Option<u32>,
    pub body: DiffBody,
}

/// How the content changed. A link's content is its target.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "type", content = "hunks")]
pub enum DiffBody {
    /// The hunks of a unified diff, each starting with an `@@` line.
    Text(String),
    /// A folder, an empty file, or a change of attributes alone.
    Unchanged,
    Binary,
    /// It is too large, or was not saved.
    NotShown,
    /// Reading the file needs a grant.
    Withheld,
}

impl Store {
    /// The changes of the call with the id `call`, or else of the last one that changed files.
    pub fn diff(&self, call: Option<&str>, redactor: &dyn Redactor) -> Result<Diff, UndoError> {
        let in_store = |cause| self.error(cause);
        let lock = self.lock().map_err(in_store)?;
        let record = self.find(call, &lock)?;
        let others = self.load_since(&record, &lock).map_err(in_store)?;
        let pack = self.open_record(&record.name).map_err(in_store)?;
        drop(lock);

        // A withheld file stays withheld under the name that it was moved to.
        let hidden = record.entries.iter().filter(|(path, _)| !redactor.may_show(path.as_ref()));
        let hidden: HashSet<u128> = hidden.flat_map(|(_, entry)| hashes(entry)).collect();
        let files = record.changed().map(|(path, entry)| {
            let is_withheld = !redactor.may_show(path) || hashes(entry).any(|hash| hidden.contains(&hash));
            Ok(FileDiff {
                path: redactor.mask(&entry.label(path, self.root())),
                kind: entry.kind(),
                old_mode: entry.before.as_ref().map(git_mode),
                new_mode: entry.after.as_ref().map(git_mode),
                body: body(&record, &pack, entry, is_withheld, redactor)?,
            })
        });
        let mut not_covered = record.changes(self.root()).not_covered;
        not_covered.iter_mut().for_each(|effect| effect.what = redactor.mask(&effect.what));
        Ok(Diff {
            files: files.collect::<io::Result<_>>().map_err(in_store)?,
            not_covered,
            undone_by: undo_of(&record, &others).map(|undo| undo.header.call.clone()),
            call: record.header.call.clone(),
            tool: record.header.tool.clone(),
        })
    }
}

fn hashes(entry: &Entry) -> impl Iterator<Item = u128> {
    let nodes = entry.before.iter().chain(&entry.after);
    nodes
        .filter_map(|node| node.content().filter(|content| content.start < node.stat.len))
        .map(|content| content.digest.bytes)
}

fn git_mode(node: &Node) -> u32 {
    match node.kind {
        Kind::Link(_) => 0o120_000,
        _ if node.is_folder() => 0o040_000 | node.stat.mode,
        _ => 0o100_000 | node.stat.mode,
    }
}

fn body(
    record: &Record,
    pack: &File,
    entry: &Entry,
    is_withheld: bool,
    redactor: &dyn Redactor,
) -> io::Result<DiffBody> {
    let (Some(old), Some(new)) =
        (bytes(record, pack, entry.before.as_ref())?, bytes(record, pack, entry.after.as_ref())?)
    else {
        return Ok(DiffBody::NotShown);
    };
    if old == new
        && entry
            .before
            .as_ref()
            .zip(entry.after.as_ref())
            .is_none_or(|(old, new)| old.has_same_content(new) || old.is_folder() != new.is_folder())
    {
        return Ok(DiffBody::Unchanged);
    }
    if is_withheld {
        return Ok(DiffBody::Withheld);
    }
    // Mask before diffing, because a diff could split a secret that spans lines.
    let text = |bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(|text| redactor.mask(text));
    let (Some(old), Some(new)) = (text(&old), text(&new)) else { return Ok(DiffBody::Binary) };
    // Only `\n` ends a line for `patch`.
    let [old, new] = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(MAX_DIFF_TIME).newline_terminated(true).diff_slices(&old, &new);
    let hunks = diff.unified_diff().to_string();
    Ok(match entry.before.as_ref().and_then(Node::content).map_or(0, |content| content.start) {
        _ if hunks.is_empty() => DiffBody::Withheld,
        0 => DiffBody::Text(hunks),
        // The lines before were never read, so they cannot be counted.
        start => DiffBody::Text(hunks.replacen(" @@\n", &format!(" @@ after byte {start}\n"), 1)),
    })
}

fn bytes(record: &Record, pack: &File, node: Option<&Node>) -> io::Result<Option<Vec<u8>>> {
    let Some(node) = node else { return Ok(Some(Vec::new())) };
    match &node.kind {
        Kind::File(content) if node.stat.len - content.start <= MAX_SHOWN_BYTES => {
            let saved = content.offset..content.offset + node.stat.len - content.start;
            let place = record.masked.get(&content.digest.bytes).unwrap_or(&saved);
            read_range(pack, place.start, place.end - place.start).map(Some)
        }
        Kind::Link(destination) => Ok(Some(destination.as_encoded_bytes().to_vec())),
        Kind::Folder => Ok(Some(Vec::new())),
        Kind::File(_) | Kind::Unsaved { .. } => Ok(None),
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, file) in self.files.iter().enumerate() {
            // As in git, the files in a folder imply it.
            let is_implied = file.path.ends_with('/')
                && file.kind != ChangeKind::Modified
                && self.files[index + 1..].iter().any(|inner| inner.path.starts_with(&file.path));
            if !is_implied {
                write!(f, "{file}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for FileDiff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = escape_controls(&self.path);
        let side = |prefix| if path.starts_with('/') { path.clone() } else { format!("{prefix}/{path}") };
        writeln!(f, "diff --git {} {}", side("a"), side("b"))?;
        match (self.old_mode, self.new_mode) {
            (None, Some(mode)) => writeln!(f, "new file mode {mode:06o}")?,
            (Some(mode), None) => writeln!(f, "deleted file mode {mode:06o}")?,
            (Some(old), Some(new)) if old != new => writeln!(f, "old mode {old:06o}\nnew mode {new:06o}")?,
            _ if self.body == DiffBody::Unchanged => writeln!(f, "Its time or owner changed")?,
            _ => {}
        }
        // A tab tells `patch` where a name with spaces ends.
        let end = if path.contains(' ') { "\t" } else { "" };
        let name = |mode: Option<u32>, prefix| mode.map_or("/dev/null".into(), |_| side(prefix) + end);
        let (old, new) = (name(self.old_mode, "a"), name(self.new_mode, "b"));
        match &self.body {
            DiffBody::Text(hunks) => write!(f, "--- {old}\n+++ {new}\n{hunks}"),
            DiffBody::Unchanged => Ok(()),
            DiffBody::Binary => writeln!(f, "Binary files {} and {} differ", old.trim_end(), new.trim_end()),
            DiffBody::NotShown => writeln!(f, "Content not shown: it is too large, or was not saved"),
            DiffBody::Withheld => writeln!(f, "Content not shown: it is secret, or reading it needs a grant"),
        }
    }
}
