//! Folders that are not saved, because a package manager or a build can make them again.

use std::io::Read;
use std::path::Path;

use rustix::fs::OFlags;
use toolhost_files::open_resolved;

pub const TAG_NAME: &str = "CACHEDIR.TAG";
const TAG_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// The path suffixes of package managers' stores.
const PACKAGE_STORES: &[&str] = &[
    "node_modules",
    ".npm",
    ".pnpm-store",
    "pnpm/store",
    ".yarn/berry",
    ".bun/install/cache",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches",
    ".cache/deno",
    ".cache/go-build",
    ".cache/node",
    ".cache/pip",
    ".cache/pnpm",
    ".cache/pypoetry",
    ".cache/uv",
    ".cache/yarn",
];

/// Whether a folder at this path is a package store, or is tagged as a cache.
pub fn is_cache(folder: &Path) -> bool {
    PACKAGE_STORES.iter().any(|end| folder.ends_with(end)) || has_tag(folder)
}

fn has_tag(folder: &Path) -> bool {
    let mut start = [0; TAG_SIGNATURE.len()];
    let tag = open_resolved(&folder.join(TAG_NAME), OFlags::RDONLY | OFlags::NONBLOCK, 0);
    tag.and_then(|mut tag| tag.read_exact(&mut start)).is_ok() && start == *TAG_SIGNATURE
}
