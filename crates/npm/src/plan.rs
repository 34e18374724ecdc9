//! Works out what to install and downloads it, before anything in the project changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deno_npm::NpmPackageId;
use deno_npm::resolution::{NewestDependencyDateOptions, NpmVersionResolver};
use futures::future::join_all;
use toolhost_policy::PackageSource;

use crate::error::with_causes;
use crate::filtered_registry::FilteredRegistry;
use crate::graph::{Edge, Graph, Package};
use crate::lock::Lock;
use crate::manifest::{Dependency, Manifest, Origin};
use crate::registry::Registry;
use crate::resolution::Resolution;
use crate::settings::Settings;
use crate::sources::{Fetched, Sources};
use crate::{Error, Install};

const UNKNOWN: &str = "only versions, repositories, tarballs and folders install by themselves; run `npm install`";
const UNTRUSTED: &str = "it does not come from the registry, so it waits for `toolhost trust`";

/// Everything that one install will put into the project.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub graph: Graph,
    /// The dependencies that are copied into `node_modules`.
    pub roots: BTreeMap<&'a str, NpmPackageId>,
    /// The dependencies that are linked into `node_modules`, with their folders.
    pub links: BTreeMap<&'a str, PathBuf>,
    /// The dependencies that cannot be installed, with the reasons.
    pub skipped: BTreeMap<String, String>,
    /// The lock file's new text.
    pub lock: String,
}

impl<'a> Plan<'a> {
    /// Resolves and downloads the dependencies of `manifest` that are listed in `names`.
    pub async fn make(
        names: &[&'a str],
        manifest: &'a Manifest,
        folder: &Path,
        scratch: &Path,
        settings: &Settings,
        install: &Install,
    ) -> Result<Self, Error> {
        let mut plan = Self::default();
        let (registry, lock) = (Registry::connect(settings, &install.cache)?, Lock::read(folder, scratch).await?);
        let sources = Sources { registry: &registry, settings, lock: &lock, cache: install.cache.join("_sources") };
        let fetched = plan.gather_sources(names, manifest, &sources, install).await;

        let indirect = || fetched.values().flat_map(|package| needs_of(package, manifest)).map(|(_, need, _)| need);
        let all = manifest.dependencies.values().chain(indirect()).filter_map(Dependency::request).cloned();
        let (chosen, is_stale) = lock.versions(all, manifest.overrides.clone())?;
        let provided = manifest.dependencies.iter().filter(|(_, dependency)| dependency.request().is_none());
        let filtered_registry =
            FilteredRegistry::new(&registry, settings, provided.map(|(name, _)| name.as_str()).collect());
        let newest = settings.newest_release().map(|time| NewestDependencyDateOptions::from_date(time.into()));
        let rules = NpmVersionResolver {
            overrides: Arc::new(manifest.parsed_overrides(folder)?),
            newest_dependency_date_options: newest.unwrap_or_default(),
            ..Default::default()
        };
        let mut resolution = Resolution { filtered_registry, rules, lock: &lock, chosen, unmet: Default::default() };
        let direct = names.iter().map(|name| &manifest.dependencies[*name]);
        let requests: Vec<_> = direct.chain(indirect()).filter_map(Dependency::request).cloned().collect();
        resolution.choose(&requests, is_stale).await?;
        plan.graph = resolution.graph(&requests, &registry).await?;

        for &name in names {
            let root = match (manifest.dependencies[name].request(), fetched.get(name)) {
                (Some(request), _) => resolution.chosen_for(request, &plan.graph),
                (_, Some(package)) => plan.add_to_graph(package, manifest, &resolution),
                _ => continue,
            };
            match root {
                Ok(id) => drop(plan.roots.insert(name, id)),
                Err(why) => plan.skip(name, why),
            }
        }
        plan.download(&registry, install).await;

        let pins = manifest.dependencies.iter().filter_map(|(name, Dependency { specifier, .. })| {
            let pin = fetched.get(name.as_str()).map_or_else(|| lock.pin(specifier), |package| package.pin.clone());
            Some((specifier.clone(), pin?))
        });
        plan.lock = lock.text(&resolution.chosen, pins.collect());
        Ok(plan)
    }

    fn skip(&mut self, name: &str, why: impl ToString) {
        self.skipped.insert(name.into(), why.to_string());
    }

    /// Finds the folders, and fetches the repositories and tarballs.
    async fn gather_sources(
        &mut self,
        names: &[&'a str],
        manifest: &Manifest,
        sources: &Sources<'_>,
        install: &Install,
    ) -> BTreeMap<&'a str, Fetched> {
        let mut fetched = BTreeMap::new();
        for &name in names {
            let Dependency { specifier, origin, .. } = &manifest.dependencies[name];
            match origin {
                Origin::Registry(_) => {}
                Origin::Unknown => self.skip(name, UNKNOWN),
                Origin::Source(PackageSource::Folder(path)) => {
                    match (path.canonicalize(), manifest.conflicts.get(name)) {
                        (_, Some(conflict)) => self.skip(name, conflict),
                        (Ok(target), _) if target.is_dir() => drop(self.links.insert(name, target)),
                        _ => self.skip(name, Error::invalid(path, "there is no such folder")),
                    }
                }
                Origin::Source(_) if !install.trust.sources.contains(specifier) => self.skip(name, UNTRUSTED),
                Origin::Source(source) => match sources.fetch(name, specifier, source).await {
                    Ok(package) => drop(fetched.insert(name, package)),
                    Err(why) => self.skip(name, why),
                },
            }
        }
        fetched
    }

    fn add_to_graph(
        &mut self,
        package: &Fetched,
        manifest: &Manifest,
        resolution: &Resolution,
    ) -> Result<NpmPackageId, Error> {
        let mut needs = BTreeMap::new();
        for (name, &Dependency { ref origin, is_optional, .. }, is_peer) in needs_of(package, manifest) {
            let Origin::Registry(request) = origin else { continue };
            match resolution.chosen_for(request, &self.graph) {
                Ok(id) => drop(needs.insert(name.clone(), Edge { id, is_optional, is_peer })),
                Err(_) if is_optional => {}
                Err(why) => return Err(why),
            }
        }
        let (release, folder) = (package.id.nv.clone(), package.folder.clone());
        self.graph.packages.insert(package.id.clone(), Package { release, folder, download: None, needs });
        Ok(package.id.clone())
    }

    async fn download(&mut self, registry: &Registry, install: &Install) {
        let graph = &self.graph;
        let downloads = graph.reachable(self.roots.values()).into_iter().map(async |id| {
            let Package { release, download, .. } = &graph.packages[id];
            let error = registry.services.tarball_cache().ensure_package(release, download.as_ref()?).await.err()?;
            Some((id.clone(), with_causes(&error)))
        });
        let failures: Vec<_> = join_all(downloads).await.into_iter().flatten().collect();
        failures.iter().for_each(|(id, why)| self.graph.fail(id.clone(), why));
        for (name, id) in self.roots.extract_if(.., |_, id| self.graph.failed.contains_key(id)) {
            self.skipped.insert(name.into(), self.graph.failed[&id].clone());
        }
        for (id, why) in failures.iter().filter(|(_, why)| !self.skipped.values().any(|reason| reason == why)) {
            (install.progress)(&format!("Left out {}, which is optional: {why}", id.nv));
        }
    }
}

/// What must be installed for `package`, and whether as a peer. A peer that `manifest` lists is there already.
fn needs_of<'a>(
    package: &'a Fetched,
    manifest: &'a Manifest,
) -> impl Iterator<Item = (&'a String, &'a Dependency, bool)> {
    let peers = package.peers.iter().filter(|(name, _)| !manifest.dependencies.contains_key(*name));
    let peers = peers.map(|(name, need)| (name, need, true));
    peers.chain(package.dependencies.iter().map(|(name, need)| (name, need, false)))
}
