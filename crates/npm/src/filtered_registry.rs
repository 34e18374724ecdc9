//! The registry's version lists, filtered for the resolver.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use deno_error::JsErrorBox;
use deno_npm::registry::{NpmPackageInfo, NpmRegistryApi, NpmRegistryPackageInfoLoadError as LoadError};
use deno_npm::resolution::{NpmPackageVersionResolutionError as VersionError, NpmResolutionError};
use deno_semver::VersionReq;

use crate::manifest::registry_request;
use crate::registry::Registry;
use crate::settings::Settings;

pub(crate) struct FilteredRegistry<'a> {
    registry: &'a Registry,
    settings: &'a Settings,
    /// Packages that do not come from the registry. They are removed from peer dependencies, and found at the top of
    /// `node_modules`.
    provided: BTreeSet<&'a str>,
    /// Packages that the registry lacks, in one version range or entirely. They are removed from optional dependencies.
    absent: RefCell<Vec<(String, Option<VersionReq>)>>,
}

impl<'a> FilteredRegistry<'a> {
    pub fn new(registry: &'a Registry, settings: &'a Settings, provided: BTreeSet<&'a str>) -> Self {
        Self { registry, settings, provided, absent: RefCell::default() }
    }

    /// Records the package that `error` says is absent. Returns whether it was not yet known, in which case a retry may
    /// succeed.
    pub fn learn_from(&self, error: &NpmResolutionError) -> bool {
        let missing = match error {
            NpmResolutionError::Registry(LoadError::PackageNotExists { package_name }) => (package_name.clone(), None),
            NpmResolutionError::Resolution(VersionError::VersionReqNotMatched {
                package_name, version_req, ..
            }) => (package_name.to_string(), Some(version_req.clone())),
            _ => return false,
        };
        let is_new = !self.absent.borrow().contains(&missing);
        self.absent.borrow_mut().extend(is_new.then_some(missing));
        is_new
    }

    fn is_absent(&self, name: &str, specifier: &str) -> bool {
        registry_request(name, specifier).is_some_and(|request| {
            self.absent.borrow().iter().any(|(name, range)| {
                *name == *request.name && range.as_ref().is_none_or(|range| *range == request.version_req)
            })
        })
    }
}

#[async_trait::async_trait(?Send)]
impl NpmRegistryApi for FilteredRegistry<'_> {
    async fn package_info(&self, name: &str) -> Result<Arc<NpmPackageInfo>, LoadError> {
        if let Some(file) = self.settings.withholds(name) {
            let why = format!("{} names the registry of {name}; run `toolhost trust` to use it", file.display());
            return Err(LoadError::LoadError(Arc::new(JsErrorBox::generic(why))));
        }
        let mut info = match self.registry.services.registry_info_provider().package_info(name).await {
            // Like npm, fall back to the cached answer while the registry cannot be reached.
            Err(error @ LoadError::LoadError(_)) => self.registry.offline.package_info(name).await.or(Err(error))?,
            answer => answer?,
        };
        if !self.provided.is_empty() || !self.absent.borrow().is_empty() {
            for version in Arc::make_mut(&mut info).versions.values_mut() {
                version.peer_dependencies.retain(|name, _| !self.provided.contains(name.as_str()));
                for (name, _) in version.optional_dependencies.extract_if(|name, range| self.is_absent(name, range)) {
                    version.dependencies.remove(&name);
                }
            }
        }
        Ok(info)
    }

    fn mark_force_reload(&self) -> bool {
        self.registry.services.registry_info_provider().mark_force_reload()
    }
}
