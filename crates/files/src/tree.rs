//! Finds the sensitive and protected paths that removing or moving a whole folder would affect.

use std::path::PathBuf;

use toolhost_policy::{is_protected_name, is_sensitive_name};

use crate::Change;

/// The paths beneath a removed or moved folder that need a grant of their own. Without this check, a tool could delete
/// keys, move them to its temp folder, or move hooks in from there.
pub fn guarded_paths_beneath(change: &Change) -> Vec<PathBuf> {
    let (folder, to) = match change {
        Change::Remove(folder) => (folder, None),
        Change::Rename { from, to } => (from, Some(to)),
        _ => return Vec::new(),
    };
    let entries = walkdir::WalkDir::new(folder).min_depth(1).follow_root_links(false).into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != "node_modules").flatten();
    let paths = entries.flat_map(|entry| {
        let moved = to.map(|to| to.join(entry.path().strip_prefix(folder).unwrap_or(entry.path())));
        std::iter::once(entry.into_path()).chain(moved)
    });
    paths.filter(|path| is_sensitive_name(path) || is_protected_name(path)).collect()
}
