//! Reads a module's settings from `tsconfig.json`, and records that file as a dependency of the module.

use std::path::{Path, PathBuf};

use toolhost_files::Observation;
use toolhost_policy::{ImportPaths, Transforms};

use super::resolution_paths;
use crate::process_state;

/// The paths that `specifier` may map to, best first.
pub fn candidates(importer: &Path, specifier: &str) -> Vec<PathBuf> {
    ImportPaths::find(importer.parent().unwrap_or(importer), read).candidates(specifier)
}

pub fn transforms(module: &Path) -> Transforms {
    Transforms::find(module.parent().unwrap_or(module), read)
}

fn read(file: &Path) -> Option<String> {
    process_state::observe(Observation::content, file);
    resolution_paths::note(file);
    crate::checks::read_settings(file)
}
