//! npm's settings: the registries, their credentials, and the minimum age of a release.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use deno_npmrc::{NpmRc, NpmRegistryUrl, ResolvedNpmRc};
use sys_traits::impls::RealSys;
use toolhost_policy::PackageTrust;

use crate::Error;
use crate::manifest::read_text;

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

pub(crate) struct Settings {
    pub npmrc: Arc<ResolvedNpmRc>,
    /// The scopes whose registry is named only in an untrusted `.npmrc`, with that file. They are not looked up at all,
    /// because the default registry may have a stranger's packages under the same names.
    withheld_scopes: BTreeMap<String, PathBuf>,
}

impl Settings {
    /// Reads the settings with npm's precedence: the environment, then the project's files, then the user's.
    pub fn read(trust: &PackageTrust) -> Result<Self, Error> {
        let from_env = |name: &str| env::var(name).or_else(|_| env::var(name.to_uppercase())).ok();
        let user =
            from_env("npm_config_userconfig").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".npmrc")));
        let mut text = String::new();
        for path in user.iter().chain(&trust.npmrc_files) {
            let more = read_text(path)?.unwrap_or_default();
            parse(&more, path)?;
            text += &format!("{more}\n");
        }
        for key in ["registry", "min-release-age"] {
            let value = from_env(&format!("npm_config_{}", key.replace('-', "_")));
            text.extend(value.map(|value| format!("{key}={value}\n")));
        }
        Self::new(&text, &NpmRegistryUrl::for_npm(&RealSys), &trust.untrusted_npmrc_files)
    }

    /// `text` is the trusted settings. The `untrusted` files can only restrict: they can raise the minimum release age
    /// or block a scope.
    pub fn new(text: &str, default_registry: &NpmRegistryUrl, untrusted: &[PathBuf]) -> Result<Self, Error> {
        let name = Path::new(".npmrc");
        let mut npmrc = parse(text, name)?;
        let mut withheld_scopes = BTreeMap::new();
        for path in untrusted {
            let Some(theirs) = read_text(path).ok().flatten().and_then(|text| parse(&text, path).ok()) else {
                continue;
            };
            npmrc.min_release_age_days = npmrc.min_release_age_days.max(theirs.min_release_age_days);
            let scopes =
                theirs.scope_registries.into_keys().filter(|scope| !npmrc.scope_registries.contains_key(scope));
            withheld_scopes.extend(scopes.map(|scope| (scope, path.clone())));
        }
        end_addresses_in_a_slash(&mut npmrc);
        let npmrc = npmrc.as_resolved(default_registry).map_err(|error| Error::invalid(name, error))?;
        Ok(Self { npmrc: Arc::new(npmrc), withheld_scopes })
    }

    /// The latest publication time that the minimum release age allows.
    pub fn newest_release(&self) -> Option<SystemTime> {
        let days = self.npmrc.min_release_age_days.filter(|days| *days > 0)?;
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let age = Duration::from_secs(days.saturating_mul(SECONDS_PER_DAY));
        Some(SystemTime::UNIX_EPOCH + since_epoch.saturating_sub(age))
    }

    /// The file that must be trusted before `package` can be looked up.
    pub fn withholds(&self, package: &str) -> Option<&Path> {
        self.withheld_scopes.get(package.strip_prefix('@')?.split('/').next()?).map(PathBuf::as_path)
    }
}

fn parse(text: &str, path: &Path) -> Result<NpmRc, Error> {
    // The parser's own message quotes the line, which may hold a token.
    NpmRc::parse(&RealSys, text).map_err(|_| Error::invalid(path, "expected `key=value` lines"))
}

/// npm accepts both `//host:_authToken` and `//host/:_authToken`, and prefers the second. Deno finds only the second.
fn end_addresses_in_a_slash(npmrc: &mut NpmRc) {
    let (with_slash, without): (HashMap<_, _>, HashMap<_, _>) =
        npmrc.registry_configs.drain().partition(|(address, _)| address.ends_with('/'));
    npmrc.registry_configs = without.into_iter().map(|(address, config)| (address + "/", config)).collect();
    npmrc.registry_configs.extend(with_slash.into_iter().filter(|(_, config)| config.has_auth()));
}
