//! The registry's lists of versions, as the resolver is shown them.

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

pub(crate) struct Catalog<'a> {
    registry: &'a Registry,
    settings: &'a Settings,
    /// The packages that come from elsewhere. Whoever has one as a peer finds it at the top of `node_modules`.
    provided: BTreeSet<&'a str>,
    /// The packages that the registry lacks, in one range or at all. Whoever can do without one is shown without it.
    absent: RefCell<Vec<(String, Option<VersionReq>)>>,
}

impl<'a> Catalog<'a> {
    pub fn new(registry: &'a Registry, settings: &'a Settings, provided: BTreeSet<&'a str>) -> Self {
        Self { registry, settings, provided, absent: RefCell::default() }
    }

    /// Notes the package that `error` says is absent. Returns whether that is news, so that another try may succeed.
    pub fn learn_from(&self, error: &NpmResolutionError) -> bool {
        let lack = match error {
            NpmResolutionError::Registry(LoadError::PackageNotExists { package_name }) => (package_name.clone(), None),
            NpmResolutionError::Resolution(VersionError::VersionReqNotMatched {
                package_name, version_req, ..
            }) => (package_name.to_string(), Some(version_req.clone())),
            _ => return false,
        };
        let is_news = !self.absent.borrow().contains(&lack);
        self.absent.borrow_mut().extend(is_news.then_some(lack));
        is_news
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
impl NpmRegistryApi for Catalog<'_> {
    async fn package_info(&self, name: &str) -> Result<Arc<NpmPackageInfo>, LoadError> {
        if let Some(file) = self.settings.withholds(name) {
            let why = format!("{} names the registry of {name}; run `toolhost trust` to use it", file.display());
            return Err(LoadError::LoadError(Arc::new(JsErrorBox::generic(why))));
        }
        let mut info = match self.registry.services.registry_info_provider().package_info(name).await {
            // Like npm, make do with an earlier answer while the registry cannot be reached.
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
