//! Reads `package.json` files that start with a byte order mark. Node and Bun accept one, but Deno's reader fails.

use std::path::{Path, PathBuf};

use deno_package_json::{PackageJson, PackageJsonCache, PackageJsonCacheResult, PackageJsonRc};
use node_resolver::PackageJsonThreadLocalCache as ThreadCache;

/// A cache that reads the file itself on a miss. If that fails, it reports a miss, so that Deno reports the error.
#[derive(Debug)]
pub struct Manifests;

impl PackageJsonCache for Manifests {
    fn get(&self, path: &Path) -> PackageJsonCacheResult {
        if let hit @ PackageJsonCacheResult::Hit(_) = ThreadCache.get(path) {
            return hit;
        }
        let text = crate::checks::read_settings(path);
        let read =
            text.and_then(|text| PackageJson::load_from_string(path.into(), text.trim_start_matches('\u{feff}')).ok());
        if let Some(manifest) = read {
            self.set(path.into(), Some(manifest.into()));
        }
        ThreadCache.get(path)
    }

    fn set(&self, path: PathBuf, manifest: Option<PackageJsonRc>) {
        ThreadCache.set(path, manifest);
    }
}
