//! Fetches one pinned package, without its dependencies.

use std::fs;
use std::path::Path;
use std::time::Duration;

use deno_npm::resolution::{DefaultTarballUrlProvider, NpmRegistryDefaultTarballUrlProvider};
use deno_semver::package::PackageNv;
use serde_json::json;

use crate::Error;
use crate::manifest::installed_version;
use crate::registry::{self, Registry};
use crate::settings::Settings;

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Unpacks `name@version` as the folder `into`, which appears whole or not at all. Blocks, so call it outside tokio.
///
/// The tarball must match `integrity` (`sha512-...`). Nothing is fetched when `into` already holds that version,
/// and another version there is replaced.
pub fn download(name: &str, version: &str, integrity: &str, into: &Path) -> Result<(), Error> {
    download_with(&Settings::read(&Default::default())?, name, version, integrity, into)
}

pub(crate) fn download_with(
    settings: &Settings,
    name: &str,
    version: &str,
    integrity: &str,
    into: &Path,
) -> Result<(), Error> {
    let is_there = || installed_version(into).is_some_and(|found| found == version);
    if is_there() {
        return Ok(());
    }
    let package = PackageNv::from_str(&format!("{name}@{version}")).map_err(Error::registry)?;
    let tarball = NpmRegistryDefaultTarballUrlProvider.default_tarball_url(&package);
    let source =
        serde_json::from_value(json!({ "tarball": tarball, "integrity": integrity })).map_err(Error::registry)?;

    let parent = into.parent().ok_or_else(|| Error::invalid(into, "expected a folder inside another"))?;
    fs::create_dir_all(parent).map_err(Error::io(parent))?;
    let scratch = tempfile::tempdir_in(parent).map_err(Error::io(parent))?;
    let services = Registry::connect(settings, scratch.path())?.services;
    registry::block_on(TIME_LIMIT, async {
        services.tarball_cache().ensure_package(&package, &source).await.map_err(Error::registry)
    })?;

    if installed_version(into).is_some_and(|found| found != version) {
        fs::rename(into, scratch.path().join("replaced")).map_err(Error::io(into))?;
    }
    match fs::rename(services.npm_cache().package_folder_for_nv(&package), into) {
        // Another process finished the same download first.
        Err(_) if is_there() => Ok(()),
        moved => moved.map_err(Error::io(into)),
    }
}
