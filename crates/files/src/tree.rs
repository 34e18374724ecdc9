//! Operations on a whole folder touch everything in it.

use std::io;
use std::path::Path;

use toolhost_policy::{is_protected_name, is_sensitive_name};

use crate::{Guard, Touch};

/// Checks the guarded names beneath `folder` before it is removed, or moved to `to`. Otherwise keys could be deleted or
/// leave for the temp folder, and hooks arrive from there. Both paths are resolved.
pub fn check_names_beneath(folder: &Path, to: Option<&Path>, guard: Guard) -> io::Result<()> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).follow_root_links(false).into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != "node_modules").flatten() {
        let moved = to.map(|to| to.join(entry.path().strip_prefix(folder).unwrap_or(entry.path())));
        let paths = [Some(entry.path()), moved.as_deref()].into_iter().flatten();
        paths
            .filter(|path| is_sensitive_name(path) || is_protected_name(path))
            .try_for_each(|path| guard(Touch::Write, path))?;
    }
    Ok(())
}
