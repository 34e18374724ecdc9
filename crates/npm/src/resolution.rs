//! Chooses versions and keeps the lock file, through Deno's installer.
//!
//! Its parts are put together by hand rather than by its factory, which would obey every `deno.json`, workspace
//! and `.npmrc` that a clone brings along.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deno_lockfile::{Lockfile5NpmInfo, NpmPackageInfoProvider, SetWorkspaceConfigOptions, WorkspaceConfig};
use deno_npm::NpmPackageId;
use deno_npm::registry::{NpmPackageVersionDistInfo, NpmRegistryApi};
use deno_npm::resolution::{NpmResolutionSnapshot, NpmVersionResolver, SerializedNpmResolutionSnapshot};
use deno_npm_cache::RegistryInfoProvider;
use deno_npm_installer::initializer::{NpmResolutionInitializer, NpmResolverManagedSnapshotOption};
use deno_npm_installer::resolution::NpmResolutionInstaller;
use deno_npmrc::ResolvedNpmRc;
use deno_resolver::lockfile::{LockfileLock, LockfileReadFromPathOptions};
use deno_resolver::npm::managed::NpmResolutionCell;
use deno_semver::jsr::JsrDepPackageReq;
use deno_semver::package::{PackageNv, PackageReq};
use futures::future::{join_all, try_join_all};
use sys_traits::impls::RealSys;

use crate::Error;
use crate::error::with_causes;
use crate::layout::LOCK_FILE;
use crate::manifest::{Manifest, is_package_name, read_text};
use crate::nesting::Graph;
use crate::registry::Http;

pub(crate) struct Resolution {
    resolver: NpmResolutionInstaller<Http, RealSys>,
    registry: Arc<RegistryInfoProvider<Http, RealSys>>,
    chosen: Arc<NpmResolutionCell>,
    lock: Arc<LockfileLock<RealSys>>,
    lock_path: PathBuf,
}

impl Resolution {
    /// Starts from the lock file in `folder`.
    pub async fn start(
        manifest: &Manifest,
        folder: &Path,
        scratch: &Path,
        settings: Arc<ResolvedNpmRc>,
        registry: Arc<RegistryInfoProvider<Http, RealSys>>,
    ) -> Result<Self, Error> {
        let lock_path = folder.join(LOCK_FILE);
        let lock = Arc::new(read_lock(manifest, folder, scratch).await?);
        let chosen = Arc::new(NpmResolutionCell::default());
        let from_lock = NpmResolverManagedSnapshotOption::ResolveFromLockfile {
            lockfile: lock.clone(),
            dedup_equivalent_peer_variants: true,
        };
        let initializer = NpmResolutionInitializer::new(chosen.clone(), settings, Default::default(), from_lock);
        initializer.ensure_initialized().await.map_err(|error| bad_lock(&lock_path, with_causes(&error)))?;
        check_names(&chosen.serialized_valid_snapshot().into_serialized()).map_err(|why| bad_lock(&lock_path, why))?;

        let versions =
            NpmVersionResolver { overrides: Arc::new(manifest.parsed_overrides(folder)?), ..Default::default() };
        let resolver = NpmResolutionInstaller::new(
            Default::default(),
            Arc::new(versions),
            registry.clone(),
            None,
            chosen.clone(),
            Some(lock.clone()),
        );
        Ok(Self { resolver, registry, chosen, lock, lock_path })
    }

    /// Chooses a version of everything that `requests` need. Returns the requests that cannot be met, with the reasons.
    pub async fn choose(&self, requests: &[PackageReq]) -> Result<HashMap<PackageReq, String>, Error> {
        let mut unmet = HashMap::new();
        if self.resolver.add_package_reqs(requests).await.dependencies_result.is_err() {
            // One by one, so that a mistyped name does not keep the others from being installed. Their first
            // requests go together, so that an unreachable registry is waited for once more and not once for each.
            let listings = join_all(requests.iter().map(|request| self.registry.package_info(&request.name))).await;
            for (request, listing) in requests.iter().zip(listings) {
                if let Err(error) = listing {
                    unmet.insert(request.clone(), with_causes(&error));
                } else if let Err(error) =
                    self.resolver.add_package_reqs(std::slice::from_ref(request)).await.dependencies_result
                {
                    unmet.insert(request.clone(), with_causes(&error));
                }
            }
        }
        let mut snapshot = self.chosen.serialized_valid_snapshot().into_serialized();
        check_names(&snapshot).map_err(Error::Registry)?;
        try_join_all(snapshot.packages.iter_mut().map(async |package| {
            package.dist = Some(self.published(&package.id.nv, package.dist.as_ref()).await?);
            Ok::<_, Error>(())
        }))
        .await?;
        self.chosen.set_snapshot(NpmResolutionSnapshot::new(snapshot.into_valid().map_err(Error::registry)?));
        Ok(unmet)
    }

    /// Where the registry keeps `package`, provided that its checksum is the one in the lock file.
    async fn published(
        &self,
        package: &PackageNv,
        locked: Option<&NpmPackageVersionDistInfo>,
    ) -> Result<NpmPackageVersionDistInfo, Error> {
        let look_up = async || {
            let info = self.registry.package_info(&package.name).await.map_err(Error::registry)?;
            Ok::<_, Error>(info.version_info(package, &HashMap::new()).ok().and_then(|version| version.dist.clone()))
        };
        let mut published = look_up().await?;
        if published.is_none() {
            // The lock file may be newer than our copy of the registry's list.
            self.registry.mark_force_reload();
            published = look_up().await?;
        }
        let published = published.ok_or_else(|| bad_lock(&self.lock_path, format!("the registry has no {package}")))?;
        let checksum = |source: &NpmPackageVersionDistInfo| source.integrity().for_lockfile().map(String::from);
        match locked.and_then(checksum) {
            Some(locked) if Some(&locked) != checksum(&published).as_ref() => {
                Err(bad_lock(&self.lock_path, format!("the checksum of {package} differs from the registry's")))
            }
            _ => Ok(published),
        }
    }

    pub fn graph(&self) -> Graph {
        let packages = self.chosen.all_system_packages(&Default::default());
        packages.into_iter().map(|package| (package.id.clone(), package)).collect()
    }

    pub fn chosen_for(&self, request: &PackageReq) -> Option<NpmPackageId> {
        self.chosen.resolve_pkg_id_from_pkg_req(request).ok()
    }

    pub fn lock_text(&self) -> String {
        forget_addresses(&self.lock);
        self.lock.lock().as_json_string()
    }
}

async fn read_lock(manifest: &Manifest, folder: &Path, scratch: &Path) -> Result<LockfileLock<RealSys>, Error> {
    // The installer reads a copy, so that it is handed only ordinary files of a sane size.
    let mut source = folder.join(LOCK_FILE);
    // Until there is a lock file of our own, the versions that another package manager chose are kept.
    for name in toolhost_policy::LOCK_FILES {
        let path = folder.join(name);
        if path.is_symlink() {
            return Err(Error::invalid(&path, "is a link, which could lead anywhere; replace it with the file itself"));
        }
        if let Some(text) = read_text(&path)? {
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
    let lock = LockfileLock::read_from_path(RealSys, options, &NoOlderFormats)
        .await
        .map_err(|error| bad_lock(&source, error.root_cause()))?;
    forget_addresses(&lock);
    let mut config = WorkspaceConfig { npm_overrides: manifest.overrides.clone(), ..Default::default() };
    config.root.package_json_deps =
        manifest.dependencies.values().flatten().cloned().map(JsrDepPackageReq::npm).collect();
    lock.set_workspace_config(SetWorkspaceConfigOptions { config, no_config: false, no_npm: false });
    Ok(lock)
}

/// A lock file neither sends us to a host nor gives away the name of a private mirror.
fn forget_addresses(lock: &LockfileLock<RealSys>) {
    lock.lock().content.packages.npm.values_mut().for_each(|package| package.tarball = None);
}

fn check_names(snapshot: &SerializedNpmResolutionSnapshot) -> Result<(), String> {
    let mut names = (snapshot.packages.iter())
        .flat_map(|package| package.dependencies.keys().chain([&package.id.nv.name]))
        .chain(snapshot.root_packages.keys().map(|request| &request.name));
    names.find(|name| !is_package_name(name)).map_or(Ok(()), |name| Err(format!("{:?} is not a package name", &**name)))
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
