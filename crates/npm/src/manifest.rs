//! Reads `package.json`, and compares it with what is installed.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::Path;

use deno_npm::resolution::NpmOverrides;
use deno_package_json::PackageJsonDepValue;
use deno_semver::package::PackageReq;
use deno_semver::{Version, VersionReq};
use serde_json::Value;

use crate::Error;
use crate::layout::Layout;

/// The release of zod that is built into toolhost.
pub const ZOD_VERSION: &str = "4.6.7";
/// The registry's checksum of [`ZOD_VERSION`].
pub const ZOD_INTEGRITY: &str =
    "sha512-g8W2D2kU6a8untc053fX1uVBKzM7yqAxW/3zwk83+6RyF2+SKOuV+c0wBDhUwzV1PaGapmZH+rmcUzPf+3CGwg==";

const BUILT_IN: [&str; 3] = ["@kition/tools", "@opencode-ai/plugin", "toolhost"];
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The dependencies of `folder/package.json` that are not installed, and the installed packages that no longer
/// match it or the lock file.
///
/// Built-in packages never count. This reads a few small files and makes no request.
pub fn missing(folder: &Path) -> Result<Vec<String>, Error> {
    let manifest = Manifest::read(folder)?;
    let layout = Layout::new(folder);
    Ok(manifest.missing(&layout).map(str::to_owned).chain(manifest.dropped(&layout)).collect())
}

/// The parts of a `package.json` that decide what is installed.
#[derive(Default)]
pub(crate) struct Manifest {
    /// By the name that code imports. `None` is a source other than the registry, such as git or a folder.
    pub dependencies: BTreeMap<String, Option<PackageReq>>,
    pub overrides: Option<Value>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("package.json");
        let Some(json) = read_json(&path)? else { return Ok(Self::default()) };
        let mut dependencies = BTreeMap::new();
        for section in ["devDependencies", "dependencies", "optionalDependencies"] {
            let entries = match &json[section] {
                Value::Null => continue,
                Value::Object(entries) => entries,
                _ => return Err(Error::invalid(&path, format!("`{section}` must map package names to versions"))),
            };
            for (name, range) in entries {
                if !is_package_name(name) {
                    return Err(Error::invalid(&path, format!("{name:?} in `{section}` is not a package name")));
                }
                let range = range.as_str().ok_or_else(|| {
                    Error::invalid(&path, format!("the version of `{name}` must be a string, such as \"^1.0.0\""))
                })?;
                let request = registry_request(name, range);
                if !is_built_in(name, request.as_ref()) {
                    dependencies.insert(name.clone(), request);
                }
            }
        }
        Ok(Self { dependencies, overrides: json.get("overrides").cloned() })
    }

    pub fn missing(&self, layout: &Layout) -> impl Iterator<Item = &str> {
        // A pull can bring a new lock file and leave `package.json` as it was.
        let current = layout.current_marker();
        let is_outdated = move |name: &str| current.is_some() && layout.is_ours(name) && layout.marker(name) != current;
        self.dependencies
            .iter()
            .filter(move |(name, request)| !is_installed(layout.folder(), name, request.as_ref()) || is_outdated(name))
            .map(|(name, _)| name.as_str())
    }

    /// Packages that we installed and that are no longer asked for. A leftover zod would hide the built-in one.
    pub fn dropped(&self, layout: &Layout) -> Vec<String> {
        let mut packages = layout.packages();
        // Once another package manager has been here, its packages may rely on ours.
        let are_all_ours = packages.iter().all(|name| layout.is_ours(name));
        packages.retain(|name| are_all_ours && !self.dependencies.contains_key(name));
        packages
    }

    pub fn parsed_overrides(&self, folder: &Path) -> Result<NpmOverrides, Error> {
        let ranges: HashMap<_, _> = (self.dependencies.iter())
            .filter_map(|(name, request)| {
                Some((name.as_str().into(), request.as_ref()?.version_req.version_text().into()))
            })
            .collect();
        NpmOverrides::from_value(self.overrides.clone().unwrap_or_default(), &ranges, &Default::default())
            .map_err(|error| Error::invalid(&folder.join("package.json"), error))
    }
}

fn registry_request(name: &str, range: &str) -> Option<PackageReq> {
    // `user/repo` and `../folder` have no scheme, and would otherwise pass for tags.
    if range.contains('/') && !range.starts_with("npm:") {
        return None;
    }
    match PackageJsonDepValue::parse(name, if range.is_empty() { "*" } else { range }) {
        Ok(PackageJsonDepValue::Req(request)) if is_package_name(&request.name) => Some(request),
        _ => None,
    }
}

fn is_built_in(name: &str, request: Option<&PackageReq>) -> bool {
    let built_in_zod_will_do = |request: &PackageReq| match request.version_req.tag() {
        Some(tag) => tag == "latest",
        None => request.version_req.intersects(&covered_zods()),
    };
    BUILT_IN.contains(&name)
        || name == "zod" && request.is_some_and(|request| request.name == "zod" && built_in_zod_will_do(request))
}

/// The releases that the built-in zod stands in for.
fn covered_zods() -> VersionReq {
    VersionReq::parse_from_npm(&format!(">=4.0.0 <={ZOD_VERSION}")).expect("a valid range")
}

/// Whether code in `folder` finds an installed zod that the built-in one cannot stand in for.
pub fn has_other_zod(folder: &Path) -> bool {
    nearest_version(folder, "zod").is_some_and(|version| !is_covered_zod(&version))
}

/// Whether the built-in zod stands in for the one installed as the folder `package`.
pub fn built_in_zod_covers(package: &Path) -> bool {
    installed_version(package).is_some_and(|version| is_covered_zod(&version))
}

fn is_covered_zod(version: &str) -> bool {
    Version::parse_from_npm(version).is_ok_and(|version| covered_zods().matches(&version))
}

fn nearest_version(folder: &Path, name: &str) -> Option<String> {
    folder.ancestors().find_map(|above| installed_version(&above.join("node_modules").join(name)))
}

/// Whether the copy that Node's resolution finds from `folder` is one that `request` accepts.
fn is_installed(folder: &Path, name: &str, request: Option<&PackageReq>) -> bool {
    nearest_version(folder, name).is_some_and(|version| request.is_none_or(|request| accepts(request, &version)))
}

pub(crate) fn installed_version(package: &Path) -> Option<String> {
    let json = read_json(&package.join("package.json")).ok()??;
    Some(json["version"].as_str().unwrap_or_default().to_owned())
}

/// A tag accepts whatever is there: only the registry knows where it points.
fn accepts(request: &PackageReq, version: &str) -> bool {
    request.version_req.tag().is_some()
        || Version::parse_from_npm(version).is_ok_and(|version| request.version_req.matches(&version))
}

/// Names become paths and URLs, so anything but `name` and `@scope/name` is refused.
pub(crate) fn is_package_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part != "node_modules"
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~!*'()".contains(&byte))
    };
    match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    }
}

pub(crate) fn read_json(path: &Path) -> Result<Option<Value>, Error> {
    let parse = |text: String| match serde_json::from_str(&text) {
        Ok(json @ Value::Object(_)) => Ok(json),
        Ok(_) => Err(Error::invalid(path, "expected a JSON object")),
        Err(error) => Err(Error::invalid(path, format!("not valid JSON: {error}"))),
    };
    read_text(path)?.map(parse).transpose()
}

/// A file's text without its byte order mark. Refuses devices and pipes, which a clone can link to and never end.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>, Error> {
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        found => found.map_err(Error::io(path))?,
    };
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(Error::invalid(path, "expected an ordinary file of at most 64 MB"));
    }
    let text = std::fs::read_to_string(path).map_err(Error::io(path))?;
    Ok(Some(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)))
}
