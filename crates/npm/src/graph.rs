//! The dependency graph of the resolved packages that suit this machine.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use deno_npm::NpmPackageId;
use deno_npm::registry::NpmPackageVersionDistInfo;
use deno_semver::package::PackageNv;

pub(crate) struct Package {
    pub release: PackageNv,
    /// Where its files are once it is downloaded.
    pub folder: PathBuf,
    /// `None` for a package from a repository or tarball, which is already unpacked in `folder`.
    pub download: Option<NpmPackageVersionDistInfo>,
    /// The package's dependencies, by the name that it imports.
    pub needs: BTreeMap<String, Edge>,
}

/// One package's dependency on another.
pub(crate) struct Edge {
    pub id: NpmPackageId,
    pub is_optional: bool,
    pub is_peer: bool,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub packages: HashMap<NpmPackageId, Package>,
    /// The packages that cannot be installed, with the reasons.
    pub failed: HashMap<NpmPackageId, String>,
}

impl Graph {
    /// The dependencies of `package` that can be installed.
    pub fn needs_of<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = (&'a str, &'a Package)> {
        let usable = package.needs.iter().filter(|(_, edge)| !self.failed.contains_key(&edge.id));
        usable.filter_map(|(name, edge)| Some((name.as_str(), self.packages.get(&edge.id)?)))
    }

    /// `roots` and their transitive dependencies, breadth first.
    pub fn reachable<'a>(&'a self, roots: impl Iterator<Item = &'a NpmPackageId>) -> Vec<&'a NpmPackageId> {
        let mut seen = HashSet::new();
        let mut is_new =
            |id: &&'a NpmPackageId| self.packages.contains_key(id) && !self.failed.contains_key(id) && seen.insert(*id);
        let mut found: Vec<_> = roots.filter(&mut is_new).collect();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            found.extend(self.packages[id].needs.values().map(|edge| &edge.id).filter(&mut is_new));
            next += 1;
        }
        found
    }

    /// Marks a package as failed, along with every package that depends on it non-optionally.
    pub fn fail(&mut self, id: NpmPackageId, why: &str) {
        let mut queue = vec![id];
        while let Some(failed) = queue.pop() {
            if self.failed.insert(failed.clone(), why.into()).is_none() {
                let requires =
                    |package: &Package| package.needs.values().any(|edge| edge.id == failed && !edge.is_optional);
                queue.extend(self.packages.iter().filter(|(_, package)| requires(package)).map(|(id, _)| id.clone()));
            }
        }
    }

    /// The peer dependencies under `roots`, to be shared from the top of `node_modules`. For each name, the dependent
    /// nearest to a root picks the version.
    pub fn peers<'a>(&'a self, roots: impl Iterator<Item = &'a NpmPackageId>) -> Vec<(&'a str, &'a Package)> {
        let mut seen = BTreeSet::new();
        let dependents = self.reachable(roots).into_iter().map(|id| &self.packages[id]);
        let peers =
            dependents.flat_map(|package| self.needs_of(package).filter(|(name, _)| package.needs[*name].is_peer));
        peers.filter(|(name, _)| seen.insert(*name)).collect()
    }
}
