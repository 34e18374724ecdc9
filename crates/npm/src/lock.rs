//! The lock file, in Deno's format. Its `redirects` pin each repository to a commit and each URL to a checksum.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use deno_lockfile::{Lockfile5NpmInfo, NpmPackageInfo, NpmPackageInfoProvider};
use deno_lockfile::{SetWorkspaceConfigOptions, WorkspaceConfig};
use deno_npm::NpmResolutionPackage;
use deno_npm::resolution::{NpmRegistryDefaultTarballUrlProvider, NpmResolutionSnapshot, SnapshotFromLockfileParams};
use deno_resolver::lockfile::{LockfileLock, LockfileReadFromPathOptions};
use deno_semver::StackString;
use deno_semver::jsr::JsrDepPackageReq;
use deno_semver::package::{PackageNv, PackageReq};
use serde_json::Value;
use sys_traits::impls::RealSys;

use crate::Error;
use crate::error::with_causes;
use crate::layout::LOCK_FILE;
use crate::manifest::read_text;

pub(crate) struct Lock {
    file: LockfileLock<RealSys>,
    /// The file that it was read from.
    path: PathBuf,
}

impl Lock {
    /// Reads our lock file in `folder`. If there is none, imports another package manager's, to keep its versions.
    pub async fn read(folder: &Path, scratch: &Path) -> Result<Self, Error> {
        let mut source = folder.join(LOCK_FILE);
        for name in toolhost_policy::LOCK_FILES {
            let path = folder.join(name);
            if path.is_symlink() {
                let problem = "is a link, which could lead anywhere; replace it with the file itself";
                return Err(Error::invalid(&path, problem));
            }
            if let Some(text) = read_text(&path)? {
                // Deno reads a copy, so that it is handed only ordinary files of a sane size.
                fs::write(scratch.join(name), text).map_err(Error::io(scratch))?;
                source = path;
                break;
            }
        }
        let options = LockfileReadFromPathOptions {
            file_path: scratch.join(LOCK_FILE),
            frozen: false,
            skip_write: true,
            import_npm_lockfile: true,
        };
        let file = LockfileLock::read_from_path(RealSys, options, &NoOlderFormats)
            .await
            .map_err(|error| bad_lock(&source, error.root_cause()))?;
        // Drop tarball URLs, so that a lock file can never choose the host that we download from.
        file.lock().content.packages.npm.values_mut().for_each(|package| package.tarball = None);
        Ok(Self { file, path: source })
    }

    pub fn problem(&self, problem: impl std::fmt::Display) -> Error {
        bad_lock(&self.path, problem)
    }

    /// The commit or checksum that `specifier` is pinned to.
    pub fn pin(&self, specifier: &str) -> Option<String> {
        self.file.lock().content.redirects.get(specifier).cloned()
    }

    /// The locked versions that still satisfy `requests`, and whether the requests have changed since they were locked.
    pub fn versions(
        &self,
        requests: impl Iterator<Item = PackageReq>,
        overrides: Option<Value>,
    ) -> Result<(NpmResolutionSnapshot, bool), Error> {
        let mut lockfile = self.file.lock();
        let mut config = WorkspaceConfig { npm_overrides: overrides, ..Default::default() };
        config.root.package_json_deps = requests.map(JsrDepPackageReq::npm).collect();
        lockfile.set_workspace_config(SetWorkspaceConfigOptions { config, no_config: false, no_npm: false });
        let snapshot = deno_npm::resolution::snapshot_from_lockfile(SnapshotFromLockfileParams {
            link_packages: &Default::default(),
            lockfile: &lockfile,
            default_tarball_url: &NpmRegistryDefaultTarballUrlProvider,
            dedup_equivalent_peer_variants: true,
        });
        let snapshot = snapshot.map_err(|error| self.problem(with_causes(&error)))?;
        Ok((NpmResolutionSnapshot::new(snapshot), lockfile.has_content_changed))
    }

    /// The file's new text. It has no tarball URLs, which could reveal a private mirror.
    pub fn text(&self, chosen: &NpmResolutionSnapshot, pins: BTreeMap<String, String>) -> String {
        let mut lockfile = self.file.lock();
        let content = &mut lockfile.content;
        content.redirects = pins;
        let roots = chosen.as_valid_serialized().into_serialized().root_packages.into_iter();
        content.packages.specifiers = roots
            .map(|(request, id)| {
                let version = id.as_serialized()[id.nv.name.len() + 1..].into();
                (JsrDepPackageReq::npm(request), version)
            })
            .collect();
        let packages = chosen.all_packages_for_every_system();
        content.packages.npm = packages.map(|package| (package.id.as_serialized(), entry(package))).collect();
        lockfile.as_json_string()
    }
}

fn entry(package: &NpmResolutionPackage) -> NpmPackageInfo {
    let needs = |names: &HashSet<StackString>, is_among: bool| {
        let needs = package.dependencies.iter().filter(|(name, _)| names.contains(*name) == is_among);
        needs.map(|(name, id)| (name.clone(), id.as_serialized())).collect()
    };
    NpmPackageInfo {
        integrity: package.dist.as_ref().and_then(|source| source.integrity().for_lockfile().map(String::from)),
        dependencies: needs(&package.optional_dependencies, false),
        optional_dependencies: needs(&package.optional_dependencies, true),
        optional_peers: needs(&package.optional_peer_dependencies, true),
        os: package.system.os.clone(),
        cpu: package.system.cpu.clone(),
        tarball: None,
        deprecated: package.is_deprecated,
        scripts: package.has_scripts,
        bin: package.has_bin,
    }
}

fn bad_lock(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::invalid(path, format!("{problem}; delete the lock file to choose versions afresh"))
}

/// Upgrading an older lock format would query the registry for names that nothing has checked yet.
struct NoOlderFormats;

#[async_trait::async_trait(?Send)]
impl NpmPackageInfoProvider for NoOlderFormats {
    async fn get_npm_package_info(
        &self,
        _: &[PackageNv],
    ) -> Result<Vec<Lockfile5NpmInfo>, Box<dyn std::error::Error + Send + Sync>> {
        Err("toolhost did not write this format".into())
    }
}
