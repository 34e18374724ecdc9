//! Chooses versions, through Deno's resolver.
//!
//! It is called directly rather than through Deno's installer, which would obey every `deno.json`, workspace and
//! `.npmrc` that a clone brings along.

use std::collections::HashMap;

use deno_npm::registry::{NpmPackageVersionInfo, NpmRegistryApi};
use deno_npm::resolution::{AddPkgReqsOptions, NpmResolutionError, NpmResolutionSnapshot, NpmVersionResolver};
use deno_npm::{NpmPackageId, NpmResolutionPackage};
use deno_semver::package::PackageReq;
use futures::future::try_join_all;

use crate::Error;
use crate::error::with_causes;
use crate::filtered_registry::FilteredRegistry;
use crate::graph::{Edge, Graph, Package};
use crate::lock::Lock;
use crate::manifest::is_package_name;
use crate::registry::Registry;

const OTHER_SYSTEM: &str = "it is not made for this system";

pub(crate) struct Resolution<'a> {
    pub filtered_registry: FilteredRegistry<'a>,
    pub rules: NpmVersionResolver,
    pub lock: &'a Lock,
    pub chosen: NpmResolutionSnapshot,
    /// The requests that cannot be met, with the reasons.
    pub unmet: HashMap<PackageReq, String>,
}

impl Resolution<'_> {
    /// Chooses a version of everything that `requests` need. `is_stale` means that the lock file was made for different
    /// requests.
    pub async fn choose(&mut self, requests: &[PackageReq], is_stale: bool) -> Result<(), Error> {
        check_names(&self.chosen, |why| self.lock.problem(why))?;
        if !is_stale && requests.iter().all(|request| self.chosen.package_reqs().contains_key(request)) {
            return Ok(());
        }
        // Reload the version lists, so that the newest version is chosen and not the newest cached one.
        self.filtered_registry.mark_force_reload();
        if self.add(requests).await.is_err() {
            // One by one, so that a mistyped name does not keep the others from being installed.
            for request in requests {
                if let Err(error) = self.add(std::slice::from_ref(request)).await {
                    self.unmet.insert(request.clone(), explain(&error));
                }
            }
        }
        check_names(&self.chosen, Error::Registry)
    }

    async fn add(&mut self, package_reqs: &[PackageReq]) -> Result<(), NpmResolutionError> {
        loop {
            let options = AddPkgReqsOptions { package_reqs, should_dedup: true, version_resolver: &self.rules };
            match self.chosen.clone().add_pkg_reqs(&self.filtered_registry, options, None).await.dep_graph_result {
                Ok(chosen) => {
                    self.chosen = chosen;
                    return Ok(());
                }
                Err(error) if self.filtered_registry.learn_from(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The package that meets `request`, or why there is none.
    pub fn chosen_for(&self, request: &PackageReq, graph: &Graph) -> Result<NpmPackageId, Error> {
        let chosen = self.chosen.resolve_pkg_from_pkg_req(request).ok().map(|package| package.id.clone());
        match (self.unmet.get(request), chosen) {
            (None, Some(id)) if graph.packages.contains_key(&id) => Ok(id),
            (why, _) => Err(Error::Registry(why.map_or(OTHER_SYSTEM, String::as_str).into())),
        }
    }

    /// What `requests` need on this machine.
    pub async fn graph(&self, requests: &[PackageReq], registry: &Registry) -> Result<Graph, Error> {
        let packages = self.chosen.subset(requests).all_system_packages(&Default::default());
        let packages = try_join_all(packages.iter().map(async |package| {
            let published = self.published(package).await?;
            let needs = package.dependencies.iter().map(|(name, id)| {
                let is_optional =
                    package.optional_dependencies.contains(name) || package.optional_peer_dependencies.contains(name);
                let is_peer = published.peer_dependencies.contains_key(name);
                (name.to_string(), Edge { id: id.clone(), is_optional, is_peer })
            });
            let (needs, release) = (needs.collect(), package.id.nv.clone());
            let folder = registry.services.npm_cache().package_folder_for_nv(&release);
            Ok::<_, Error>((package.id.clone(), Package { release, folder, download: published.dist, needs }))
        }));
        Ok(Graph { packages: packages.await?.into_iter().collect(), ..Graph::default() })
    }

    /// What the registry says of `package`, provided that its checksum is the one in the lock file.
    async fn published(&self, package: &NpmResolutionPackage) -> Result<NpmPackageVersionInfo, Error> {
        let release = &package.id.nv;
        let look_up = async || {
            let info = self.filtered_registry.package_info(&release.name).await.map_err(Error::registry)?;
            Ok::<_, Error>(info.versions.get(&release.version).filter(|version| version.dist.is_some()).cloned())
        };
        let mut published = look_up().await?;
        if published.is_none() {
            // The lock file may be newer than our copy of the registry's list.
            self.filtered_registry.mark_force_reload();
            published = look_up().await?;
        }
        let published = published.ok_or_else(|| self.lock.problem(format!("the registry has no {release}")))?;
        let [locked, theirs] = [&package.dist, &published.dist]
            .map(|source| source.as_ref()?.integrity().for_lockfile().map(String::from));
        if locked.is_some() && locked != theirs {
            return Err(self.lock.problem(format!("the checksum of {release} differs from the registry's")));
        }
        Ok(published)
    }
}

fn explain(error: &NpmResolutionError) -> String {
    match error {
        NpmResolutionError::DependencyEntry(entry) => not_from_registry(&entry.parent_nv, &entry.key, &entry.value),
        _ => with_causes(error),
    }
}

/// The error for a package's own non-registry dependency. Trust covers only the sources that the project itself names.
pub(crate) fn not_from_registry(dependent: &dyn std::fmt::Display, name: &str, specifier: &str) -> String {
    format!("{dependent} needs {name} from `{specifier}`, which is no version in the registry; run `npm install`")
}

fn check_names(chosen: &NpmResolutionSnapshot, blame: impl FnOnce(String) -> Error) -> Result<(), Error> {
    let mut names = (chosen.all_packages_for_every_system())
        .flat_map(|package| package.dependencies.keys().chain([&package.id.nv.name]))
        .chain(chosen.package_reqs().keys().map(|request| &request.name));
    names
        .find(|name| !is_package_name(name))
        .map_or(Ok(()), |name| Err(blame(format!("{:?} is not a package name", &**name))))
}
