//! Records the paths that affect import resolution.
//!
//! A tool that could write one could get its own code loaded with the importer's grants. So the host protects these
//! paths as it protects the code itself.

use std::path::Path;

use toolhost_policy::resolve_path;

use super::is_in_package;
use crate::process_state;

/// Records `path`, which need not exist. A folder is skipped, because imports resolve only to the files in it.
pub fn note(path: &Path) {
    process_state::note(|manifest| {
        if !path.is_dir() {
            // Both count: a link can be replaced, and its target rewritten.
            manifest.resolution_paths.extend(
                [path.components().collect(), resolve_path(path)].into_iter().filter(|path| !is_in_package(path)),
            );
        }
    });
}
