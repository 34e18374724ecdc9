//! Checks whether a file's description is still valid, and caches descriptions on disk so that a listing needs no V8.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolhost_files::{Fingerprint, Observation, content_hash, read_cached, sweep_cache, write_cached};
use toolhost_policy::{Need, Policy, Project, Source};
use toolhost_protocol::Flavor;

use super::Registry;
use crate::unit::{FileDescription, Member, Unit};

impl Registry {
    /// A unit of one file, which is how every file is described.
    pub(super) fn solo_unit(&self, policy: &Arc<Policy>, path: &Path, source: &Source, tools: Vec<String>) -> Unit {
        let grants = policy.grants(source, &tools);
        let member = Member::new(source.clone(), self.services.project.display_path(path), tools);
        Unit::new(self.services.session.id(), policy, vec![member], grants, &self.state().all_code)
    }
}

/// A hash of the values that `unit` would see for `names`.
pub fn variables_seen(unit: &Unit, names: &[String]) -> u128 {
    let wanted = |name: &str| names.iter().any(|known| known == name || known == "*");
    let variables =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(|name| wanted(name) && name != "PWD"));
    // A withheld variable counts by its name, since reading it is then a refusal.
    let mut seen: Vec<_> =
        variables.map(|(name, value)| (unit.holds_variable(&name.to_string_lossy()).then_some(value), name)).collect();
    seen.retain(|(value, name)| value.is_some() || names.iter().any(|known| name == known.as_str()));
    seen.sort();
    content_hash(format!("{seen:?}").as_bytes())
}

/// Checks descriptions against the disk and the policy, looking at each shared dependency once.
pub struct Freshness<'a> {
    registry: &'a Registry,
    policy: Arc<Policy>,
    changed: Option<&'a HashSet<PathBuf>>,
    observations: HashMap<(u128, Fingerprint), bool>,
    versions: HashSet<u128>,
}

impl<'a> Freshness<'a> {
    pub fn new(registry: &'a Registry, policy: &Arc<Policy>, changed: Option<&'a HashSet<PathBuf>>) -> Self {
        Self { registry, policy: policy.clone(), changed, observations: HashMap::new(), versions: HashSet::new() }
    }

    pub fn is_fresh(&mut self, file: &FileDescription, source: &Source) -> bool {
        let is_fresh = self.versions.contains(&file.version)
            || (file.manifest.observed.iter().all(|seen| self.is_current(seen)) && self.grants_agree(file, source));
        self.versions.extend(is_fresh.then_some(file.version));
        is_fresh
    }

    fn is_current(&mut self, seen: &Observation) -> bool {
        let is_affected = |changed: &HashSet<PathBuf>| {
            seen.path.ancestors().any(|path| changed.contains(path))
                || changed.iter().any(|path| path.parent() == Some(&seen.path))
        };
        let look = || !self.changed.is_none_or(is_affected) || seen.is_current();
        *self.observations.entry(seen.key()).or_insert_with(look)
    }

    fn grants_agree(&self, file: &FileDescription, source: &Source) -> bool {
        if file.waivers != self.policy.waivers(source) {
            return false;
        }
        if file.refused.is_empty() && file.relied_on.is_empty() && file.manifest.variables.is_empty() {
            return true;
        }
        let unit = self.registry.solo_unit(&self.policy, &file.path, source, file.tool_names());
        let is_now_readable =
            |need: &Need| matches!(need, Need::Read(_)) && unit.capabilities().check(need).is_allowed();
        !file.refused.iter().any(is_now_readable)
            && file.relied_on.iter().all(|need| unit.capabilities().check(need).is_allowed())
            && variables_seen(&unit, &file.manifest.variables) == file.variables_seen
    }
}

/// One project's descriptions, in one file.
#[derive(Default, Serialize, Deserialize)]
pub struct DescriptionCache {
    pub files: HashMap<PathBuf, Arc<FileDescription>>,
    pub slow: HashSet<PathBuf>,
    /// The memory limit of sandboxes when this was written.
    pub memory_mb: u64,
}

impl DescriptionCache {
    pub fn read(project: &Project) -> Self {
        read_cached(&Self::path(project)).unwrap_or_default()
    }

    /// The kind of sandbox that `tool` needs, if it is known.
    pub fn flavor_of(&self, tool: Option<&str>) -> Option<Flavor> {
        let mut manifests = self.files.values().map(|file| &file.manifest);
        Some(manifests.find(|manifest| manifest.tools.iter().any(|known| Some(&*known.name) == tool))?.flavor)
    }

    pub fn write(&self, project: &Project) {
        write_cached(&Self::path(project), self);
        ["code", "listings"].iter().for_each(|folder| sweep_cache(&project.dirs.cache.join(folder)));
    }

    /// The cache file. Its key includes the executable, since another build may describe the same file differently.
    fn path(project: &Project) -> PathBuf {
        let build = Observation::stamp(&crate::platform::own_executable()).seen;
        let key = format!(
            "{build:?}{:?}",
            (&project.root, &project.worktree, &project.extra_tools, project.fell_back_to_home)
        );
        project.dirs.cache.join(format!("listings/{:032x}", content_hash(key.as_bytes())))
    }
}
