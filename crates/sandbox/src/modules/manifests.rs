//! `package.json` files as people save them. Deno's own reader fails on a byte order mark, which Node and Bun accept.

use std::path::{Path, PathBuf};

use deno_package_json::{PackageJson, PackageJsonCache, PackageJsonCacheResult, PackageJsonRc};
use node_resolver::PackageJsonThreadLocalCache as Known;

/// A cache that fills itself. What it cannot read, it leaves for Deno to report.
#[derive(Debug)]
pub struct Manifests;

impl PackageJsonCache for Manifests {
    fn get(&self, path: &Path) -> PackageJsonCacheResult {
        if let hit @ PackageJsonCacheResult::Hit(_) = Known.get(path) {
            return hit;
        }
        let text = crate::checks::read_settings(path);
        let read =
            text.and_then(|text| PackageJson::load_from_string(path.into(), text.trim_start_matches('\u{feff}')).ok());
        if let Some(manifest) = read {
            self.set(path.into(), Some(manifest.into()));
        }
        Known.get(path)
    }

    fn set(&self, path: PathBuf, manifest: Option<PackageJsonRc>) {
        Known.set(path, manifest);
    }
}
