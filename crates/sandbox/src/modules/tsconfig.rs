//! Imports by the names that a `tsconfig.json` gives.

use std::path::{Path, PathBuf};

use toolhost_files::Observation;
use toolhost_policy::ImportPaths;

use super::steering;
use crate::world;

/// Where `specifier` may be, best first.
pub fn candidates(importer: &Path, specifier: &str) -> Vec<PathBuf> {
    let read = |file: &Path| {
        world::observe(Observation::content, file);
        steering::note(file);
        std::fs::read_to_string(file).ok()
    };
    ImportPaths::find(importer.parent().unwrap_or(importer), read).candidates(specifier)
}
