//! What a `tsconfig.json` says about a module. Asking makes the module depend on that file.

use std::path::{Path, PathBuf};

use toolhost_files::Observation;
use toolhost_policy::{ImportPaths, Transforms};

use super::steering;
use crate::world;

/// Where `specifier` may be, best first.
pub fn candidates(importer: &Path, specifier: &str) -> Vec<PathBuf> {
    ImportPaths::find(importer.parent().unwrap_or(importer), read).candidates(specifier)
}

pub fn transforms(module: &Path) -> Transforms {
    Transforms::find(module.parent().unwrap_or(module), read)
}

fn read(file: &Path) -> Option<String> {
    world::observe(Observation::content, file);
    steering::note(file);
    crate::checks::read_settings(file)
}
