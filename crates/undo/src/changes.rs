//! What a call changed, for people and for the audit record.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{MAX_CALL_BYTES, MAX_FILE_BYTES};

/// The most paths listed, which keeps an audit record small. The rest are counted, and a diff shows all.
const MAX_LISTED: usize = 1000;
const MAX_NAMED_IN_A_LINE: usize = 3;

/// What a call changed. A path is relative to the project if it is inside, and a folder's ends with `/`.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    /// How many more changed than `files` lists.
    #[serde(skip_serializing_if = "is_default")]
    pub more: usize,
    /// What an undo leaves as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_covered: Vec<NotCovered>,
    /// The id of the undo that rolled these changes back when the call was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_by: Option<String>,
}

/// One changed file, folder or link.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub kind: ChangeKind,
}

/// How a path changed. A move is a removal and a creation.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    Created,
    Modified,
    Removed,
}

/// An effect that cannot be undone.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub struct NotCovered {
    /// A path, a host or a program.
    pub what: String,
    pub reason: Reason,
}

/// Why an effect cannot be undone. Records store a variant's position, so new ones go at the end.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    FileTooLarge,
    CallTooLarge,
    Cache,
    Unreadable,
    SpecialFile,
    Request,
    UnconfinedProgram,
    /// A folder that the call made has other files in it.
    FolderInUse,
}

impl Changes {
    /// Whether no file changed.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Applies `mask` to every name, since a tool can put a secret in one.
    pub fn mask_names(&mut self, mask: impl Fn(&str) -> String) {
        let paths = self.files.iter_mut().map(|file| &mut file.path);
        paths.chain(self.not_covered.iter_mut().map(|left| &mut left.what)).for_each(|name| *name = mask(name));
    }

    /// Whether a file was changed that only its size or its mode kept from being saved.
    pub fn leaves_files_uncovered(&self) -> bool {
        self.not_covered
            .iter()
            .any(|it| matches!(it.reason, Reason::FileTooLarge | Reason::CallTooLarge | Reason::Unreadable))
    }

    pub(crate) fn new(mut files: Vec<FileChange>, mut not_covered: Vec<NotCovered>) -> Self {
        let more = files.len().saturating_sub(MAX_LISTED);
        files.truncate(MAX_LISTED);
        not_covered.truncate(MAX_LISTED);
        Self { files, more, not_covered, rolled_back_by: None }
    }

    /// The paths of one kind. A created or removed folder stands for what is in it.
    fn outermost(&self, kind: ChangeKind) -> Vec<&str> {
        let mut paths: Vec<&str> = self.files.iter().filter(|file| file.kind == kind).map(|file| &*file.path).collect();
        if kind != ChangeKind::Modified {
            paths.sort_unstable();
            paths.dedup_by(|inner, outer| outer.ends_with('/') && inner.starts_with(*outer));
        }
        paths
    }
}

/// One line, such as `Changed files: created out/; modified a.md, b.md.`
impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        for kind in [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Removed] {
            let paths = self.outermost(kind);
            if !paths.is_empty() {
                parts.push(format!("{kind} {}", brief_list(paths.into_iter(), MAX_NAMED_IN_A_LINE)));
            }
        }
        parts.extend((self.more > 0).then(|| format!("and {} others", self.more)));
        match (parts.is_empty(), &self.rolled_back_by) {
            (true, _) => write!(f, "No files changed.")?,
            (false, None) => write!(f, "Changed files: {}.", parts.join("; "))?,
            (false, Some(id)) => write!(
                f,
                "The call was rolled back. It had {}. `toolhost undo {id}` brings that back.",
                parts.join("; ")
            )?,
        }
        if !self.not_covered.is_empty() {
            let all: Vec<String> = self.not_covered.iter().map(NotCovered::to_string).collect();
            write!(f, " Not covered by undo: {}.", brief_list(all.iter().map(String::as_str), MAX_NAMED_IN_A_LINE))?;
        }
        Ok(())
    }
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:<8} {}", self.kind, escape_controls(&self.path))
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Created => "created",
            Self::Modified => "modified",
            Self::Removed => "removed",
        })
    }
}

impl fmt::Display for NotCovered {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = escape_controls(&self.what);
        match self.reason {
            Reason::FileTooLarge => write!(f, "{what} (over {} MB)", MAX_FILE_BYTES >> 20),
            Reason::CallTooLarge => write!(f, "{what} (past {} MB in one call)", MAX_CALL_BYTES >> 20),
            Reason::Cache => write!(f, "{what} (packages or a cache)"),
            Reason::Unreadable => write!(f, "{what} (unreadable)"),
            Reason::SpecialFile => write!(f, "{what} (a socket, pipe or device)"),
            Reason::Request => write!(f, "requests to {what}"),
            Reason::UnconfinedProgram => write!(f, "whatever the unconfined program {what} did"),
            Reason::FolderInUse => write!(f, "{what} (holds other files)"),
        }
    }
}

/// The first `limit` names on one line, and how many follow.
pub fn brief_list<'a>(names: impl ExactSizeIterator<Item = &'a str>, limit: usize) -> String {
    let rest = names.len().saturating_sub(limit);
    let named = names.take(limit).map(escape_controls).collect::<Vec<_>>().join(", ");
    if rest == 0 { named } else { format!("{named} and {rest} more") }
}

/// Escapes control characters, since a file's name may hold line breaks and terminal escapes.
pub fn escape_controls(name: &str) -> String {
    name.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn is_default(count: &usize) -> bool {
    *count == 0
}
