//! The paths that decide where an import leads.
//!
//! Whoever writes one can have their own code loaded, with the importer's grants. So the host protects them as it does
//! the code itself.

use std::path::Path;

use toolhost_policy::resolve_path;

use super::is_in_package;
use crate::world;

/// Notes `path`, which need not exist. A folder is passed over, since it is the files in it that imports find.
pub fn note(path: &Path) {
    world::note(|manifest| {
        if !path.is_dir() {
            // Both count: a link can be replaced, and its target rewritten.
            manifest.steering.extend(
                [path.components().collect(), resolve_path(path)].into_iter().filter(|path| !is_in_package(path)),
            );
        }
    });
}
