//! Reads `package.json`, and compares it with what is installed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::ErrorKind;
use std::path::Path;

use deno_npm::resolution::NpmOverrides;
use deno_package_json::PackageJsonDepValue;
use deno_semver::package::PackageReq;
use deno_semver::{Version, VersionReq};
use serde_json::Value;
use toolhost_policy::{DEPENDENCY_SECTIONS, PackageSource};

use crate::Error;
use crate::layout::{Layout, Record};

/// The release of zod that is built into toolhost.
pub const ZOD_VERSION: &str = "4.6.7";
/// The registry's checksum of [`ZOD_VERSION`].
pub const ZOD_INTEGRITY: &str =
    "sha512-g8W2D2kU6a8untc053fX1uVBKzM7yqAxW/3zwk83+6RyF2+SKOuV+c0wBDhUwzV1PaGapmZH+rmcUzPf+3CGwg==";

const BUILT_IN: [&str; 4] = ["@kition/tools", "@opencode-ai/plugin", "@opencode/plugin", "toolhost"];
const PI_SCOPES: [&str; 2] = ["@earendil-works", "@mariozechner"];
const PI_PACKAGES: [&str; 4] = ["pi-agent-core", "pi-ai", "pi-coding-agent", "pi-tui"];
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

/// One entry of a `package.json`.
pub(crate) struct Dependency {
    /// As it is written.
    pub specifier: String,
    pub origin: Origin,
    pub is_optional: bool,
}

pub(crate) enum Origin {
    Registry(PackageReq),
    Source(PackageSource),
    /// Such as `workspace:` and `catalog:`.
    Unknown,
}

impl Dependency {
    pub fn new(name: &str, specifier: &str, is_optional: bool, folder: &Path) -> Self {
        let origin = PackageSource::parse(specifier, folder).map(Origin::Source);
        let origin = origin.or_else(|| registry_request(name, specifier).map(Origin::Registry));
        Self { specifier: specifier.into(), origin: origin.unwrap_or(Origin::Unknown), is_optional }
    }

    pub fn request(&self) -> Option<&PackageReq> {
        if let Origin::Registry(request) = &self.origin { Some(request) } else { None }
    }

    pub fn linked_folder(&self) -> Option<&Path> {
        if let Origin::Source(PackageSource::Folder(folder)) = &self.origin { Some(folder) } else { None }
    }
}

/// Dependencies, by the name that code imports.
pub(crate) type Dependencies = BTreeMap<String, Dependency>;

/// The entries of `sections` in `json`, which is `folder/package.json`. A later section wins.
pub(crate) fn dependencies_in(json: &Value, sections: &[&str], folder: &Path) -> Result<Dependencies, Error> {
    let invalid = |problem: String| Error::invalid(&folder.join("package.json"), problem);
    let mut dependencies = Dependencies::new();
    for &section in sections {
        let entries = match &json[section] {
            Value::Null => continue,
            Value::Object(entries) => entries,
            _ => return Err(invalid(format!("`{section}` must map package names to versions"))),
        };
        for (name, specifier) in entries {
            if !is_package_name(name) {
                return Err(invalid(format!("{name:?} in `{section}` is not a package name")));
            }
            let specifier = specifier
                .as_str()
                .ok_or_else(|| invalid(format!("the version of `{name}` must be a string, such as \"^1.0.0\"")))?;
            let is_optional = section == "optionalDependencies";
            dependencies.insert(name.clone(), Dependency::new(name, specifier, is_optional, folder));
        }
    }
    Ok(dependencies)
}

/// The parts of a `package.json` that decide what is installed.
#[derive(Default)]
pub(crate) struct Manifest {
    /// Includes the dependencies of linked folders, because nothing is installed into those folders.
    pub dependencies: Dependencies,
    /// The linked folders that need another version of a package than the one in `dependencies`, with the reasons.
    pub conflicts: BTreeMap<String, String>,
    pub overrides: Option<Value>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let Some(json) = read_json(&folder.join("package.json"))? else { return Ok(Self::default()) };
        let mut manifest = Self { overrides: json.get("overrides").cloned(), ..Self::default() };
        let mut queue: VecDeque<_> = [(None, dependencies_in(&json, &DEPENDENCY_SECTIONS, folder)?)].into();
        while let Some((dependent, dependencies)) = queue.pop_front() {
            for (name, dependency) in dependencies {
                if let Some((dependent, listed)) = dependent.clone().zip(manifest.dependencies.get(&name)) {
                    if listed.request().zip(dependency.request()).is_some_and(|(one, other)| !overlap(one, other)) {
                        let (theirs, ours) = (&dependency.specifier, &listed.specifier);
                        let why =
                            format!("it needs {name}@{theirs} beside {name}@{ours}; run `npm install` in its folder");
                        manifest.conflicts.insert(dependent, why);
                    }
                } else if !is_built_in(&name, dependency.request()) {
                    queue.extend(
                        dependency.linked_folder().map(|folder| (Some(name.clone()), unmet_dependencies(folder))),
                    );
                    manifest.dependencies.insert(name, dependency);
                }
            }
        }
        Ok(manifest)
    }

    pub fn missing(&self, layout: &Layout) -> impl Iterator<Item = &str> {
        // A pull can bring a new lock file and leave `package.json` as it was.
        let current = layout.current_marker();
        let is_outdated =
            move |name: &str| current.as_ref().zip(layout.marker(name)).is_some_and(|(current, its)| *current != its);
        self.dependencies
            .iter()
            .filter(move |(name, dependency)| !is_satisfied(layout, name, dependency) || is_outdated(name))
            .map(|(name, _)| name.as_str())
    }

    /// The packages that we installed and that are no longer needed. They are removed because, for example, a leftover
    /// zod would hide the built-in one.
    pub fn dropped(&self, layout: &Layout) -> Vec<String> {
        let mut packages = layout.packages();
        // Remove nothing if another package manager has installed packages, since those may rely on ours.
        let are_all_ours = packages.iter().all(|name| layout.is_ours(name));
        packages.retain(|name| {
            are_all_ours && !self.dependencies.contains_key(name) && !layout.record.peers.contains(name)
        });
        packages
    }

    pub fn parsed_overrides(&self, folder: &Path) -> Result<NpmOverrides, Error> {
        let ranges: HashMap<_, _> = (self.dependencies.iter())
            .filter_map(|(name, dependency)| {
                Some((name.as_str().into(), dependency.request()?.version_req.version_text().into()))
            })
            .collect();
        NpmOverrides::from_value(self.overrides.clone().unwrap_or_default(), &ranges, &Default::default())
            .map_err(|error| Error::invalid(&folder.join("package.json"), error))
    }
}

/// The dependencies of a linked folder that its own `node_modules` lacks. Errors are ignored here, and show when it is
/// imported.
fn unmet_dependencies(folder: &Path) -> Dependencies {
    let json = read_json(&folder.join("package.json")).ok().flatten().unwrap_or_default();
    let mut needs = dependencies_in(&json, &DEPENDENCY_SECTIONS[1..], folder).unwrap_or_default();
    needs.retain(|name, need| {
        (need.request().is_some() || need.linked_folder().is_some()) && !folder.join("node_modules").join(name).exists()
    });
    needs
}

/// Whether one version could satisfy both requests. A tag is assumed to, since only the registry knows its version.
fn overlap(one: &PackageReq, other: &PackageReq) -> bool {
    let is_tag = |request: &PackageReq| request.version_req.tag().is_some();
    one.name == other.name && (is_tag(one) || is_tag(other) || one.version_req.intersects(&other.version_req))
}

pub(crate) fn registry_request(name: &str, range: &str) -> Option<PackageReq> {
    // A path would otherwise pass for a tag.
    if range.contains('/') && !range.starts_with("npm:") {
        return None;
    }
    match PackageJsonDepValue::parse(name, if range.is_empty() { "*" } else { range }) {
        Ok(PackageJsonDepValue::Req(request)) if is_package_name(&request.name) => Some(request),
        _ => None,
    }
}

/// Whether an installed `name` could shadow a built-in package.
pub(crate) fn has_built_in(name: &str) -> bool {
    name == "zod" || is_built_in(name, None)
}

fn is_built_in(name: &str, request: Option<&PackageReq>) -> bool {
    let built_in_zod_will_do = |request: &PackageReq| match request.version_req.tag() {
        Some(tag) => tag == "latest",
        None => request.version_req.intersects(&covered_zods()),
    };
    BUILT_IN.contains(&name)
        || name.split_once('/').is_some_and(|(scope, name)| PI_SCOPES.contains(&scope) && PI_PACKAGES.contains(&name))
        || name == "zod" && request.is_some_and(|request| request.name == "zod" && built_in_zod_will_do(request))
}

/// The zod versions that the built-in zod can replace.
fn covered_zods() -> VersionReq {
    VersionReq::parse_from_npm(&format!(">=4.0.0 <={ZOD_VERSION}")).expect("a valid range")
}

/// Whether code in `folder` resolves to an installed zod that the built-in one cannot replace.
pub fn has_other_zod(folder: &Path) -> bool {
    nearest_version(folder, "zod").is_some_and(|version| !is_covered_zod(&version))
}

/// Whether the built-in zod can replace the zod that is installed in the folder `package`.
pub fn built_in_zod_covers(package: &Path) -> bool {
    installed_version(package).is_some_and(|version| is_covered_zod(&version))
}

fn is_covered_zod(version: &str) -> bool {
    Version::parse_from_npm(version).is_ok_and(|version| covered_zods().matches(&version))
}

fn nearest_version(folder: &Path, name: &str) -> Option<String> {
    folder.ancestors().find_map(|above| installed_version(&above.join("node_modules").join(name)))
}

/// Whether the copy that Node would resolve satisfies `dependency`, or the dependency is optional and was left out
/// before.
fn is_satisfied(layout: &Layout, name: &str, dependency: &Dependency) -> bool {
    let Record { sources, left_out, .. } = &layout.record;
    if dependency.is_optional && left_out.get(name) == Some(&dependency.specifier) {
        return true;
    }
    let is_ours = layout.is_ours(name);
    let our_source = sources.get(name).filter(|_| is_ours);
    let version = || nearest_version(layout.folder(), name);
    match dependency.request() {
        Some(request) => our_source.is_none() && version().is_some_and(|version| accepts(request, &version)),
        None if is_ours => our_source == Some(&dependency.specifier) && layout.package(name).exists(),
        None => version().is_some(),
    }
}

pub(crate) fn installed_version(package: &Path) -> Option<String> {
    let json = read_json(&package.join("package.json")).ok()??;
    Some(json["version"].as_str().unwrap_or_default().to_owned())
}

/// Whether `version` satisfies `request`. Any version satisfies a tag, since only the registry knows where it points.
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

/// A file's text without its byte order mark. Refuses devices and pipes: a cloned repository can link to one, and
/// reading it may never end.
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
