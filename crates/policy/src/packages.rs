//! Where a project's packages come from, and which of those choices wait for trust.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use crate::config::read_text;
use crate::paths::resolve_path;
use crate::{Folder, Policy, Project, Scope, TrustItem, parse_jsonc};

/// The sections of a `package.json` that are installed. A later one wins.
pub const DEPENDENCY_SECTIONS: [&str; 3] = ["devDependencies", "dependencies", "optionalDependencies"];

const GIT_HOSTS: [(&str, &str); 4] =
    [("github", "github.com"), ("gitlab", "gitlab.com"), ("bitbucket", "bitbucket.org"), ("gist", "gist.github.com")];

/// A place other than the registry that a `package.json` can name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PackageSource {
    Folder(PathBuf),
    Tarball(PathBuf),
    Url(Url),
    /// `reference` is a branch, a tag, a commit or `semver:RANGE`.
    Git {
        url: String,
        reference: Option<String>,
    },
}

impl PackageSource {
    /// Reads a dependency's `specifier` as npm does. Paths start from `folder`.
    pub fn parse(specifier: &str, folder: &Path) -> Option<Self> {
        let (address, reference) = match specifier.split_once('#') {
            Some((address, reference)) => (address, Some(reference).filter(|text| !text.is_empty())),
            None => (specifier, None),
        };
        let git = |url: String| Some(Self::Git { url, reference: reference.map(str::to_owned) });
        let is_tarball = [".tgz", ".tar.gz", ".tar"].iter().any(|end| specifier.ends_with(end));
        let local = |path: &str| {
            let path = match path.strip_prefix("~/") {
                Some(rest) => std::env::home_dir()?.join(rest),
                None => folder.join(path),
            };
            Some(if is_tarball { Self::Tarball(path) } else { Self::Folder(path) })
        };
        let Some((scheme, rest)) = address.split_once(':') else {
            return match address.split('/').count() {
                _ if is_tarball || address.starts_with(['.', '/']) || address.starts_with("~/") => local(specifier),
                2 => git(format!("https://github.com/{address}")),
                _ => None,
            };
        };
        match scheme {
            "file" if rest.starts_with("///") => local(Url::parse(specifier).ok()?.to_file_path().ok()?.to_str()?),
            "file" | "link" => local(&specifier[scheme.len() + 1..]),
            "git" | "ssh" => git(address.into()),
            "git+http" | "git+https" | "git+file" => git(address["git+".len()..].into()),
            // `git+ssh://git@host:path` is no URL, but git knows it without the scheme.
            "git+ssh" if Url::parse(address).is_err() => git(rest.strip_prefix("//")?.into()),
            "git+ssh" => git(format!("ssh:{rest}")),
            "http" | "https" => {
                let url = Url::parse(address).ok()?;
                let is_repository = GIT_HOSTS.iter().any(|(_, host)| url.host_str() == Some(host))
                    && url.path().trim_matches('/').split('/').count() == 2;
                if is_repository || address.ends_with(".git") { git(address.into()) } else { Some(Self::Url(url)) }
            }
            _ if scheme.starts_with("git@") => git(address.into()),
            _ => git(format!("https://{}/{rest}", GIT_HOSTS.iter().find(|(name, _)| *name == scheme)?.1)),
        }
    }
}

/// What the installer may obey in one folder. By default, nothing that a clone could have brought along.
#[derive(Clone, Debug, Default)]
pub struct PackageTrust {
    /// The `.npmrc` files in force, weakest first.
    pub npmrc_files: Vec<PathBuf>,
    /// The `.npmrc` files that are not trusted. Their settings can only restrict what is installed.
    pub untrusted_npmrc_files: Vec<PathBuf>,
    /// The specifiers of the repositories and tarballs that may be fetched.
    pub sources: BTreeSet<String>,
}

impl Policy {
    /// The `.npmrc` files and sources that may be used to install the packages of `folder/package.json`.
    pub fn package_trust(&self, folder: &Path) -> PackageTrust {
        let project = self.project();
        let is_own =
            self.folders().iter().any(|own| own.scope == Scope::User && package_folders(own).any(|its| its == folder));
        let root = Some(&*project.root).filter(|root| !is_own && *root != folder);
        let files = root.into_iter().chain([folder]).map(|folder| folder.join(".npmrc"));
        let (npmrc_files, untrusted_npmrc_files) = files.partition(|file| is_own || self.is_trusted_file(file));
        let sources = fetched_sources(project, folder).into_iter();
        let sources =
            sources.filter(|(_, item)| is_own || item.as_ref().is_none_or(|item| self.trusted().contains(item)));
        PackageTrust { npmrc_files, untrusted_npmrc_files, sources: sources.map(|(specifier, _)| specifier).collect() }
    }
}

/// The folders whose `package.json` applies to the code in `folder`: itself, its parent and its packages.
fn package_folders(folder: &Folder) -> impl Iterator<Item = PathBuf> {
    folder.path.ancestors().take(2).map(Path::to_owned).chain(folder.packages())
}

/// The [`package_folders`] of the project's own code folders, except the home folder.
fn project_package_folders(project: &Project, folders: &[Folder]) -> BTreeSet<PathBuf> {
    let folders = folders.iter().filter(|folder| folder.scope == Scope::Project).flat_map(package_folders);
    folders.filter(|folder| *folder != project.dirs.home).collect()
}

/// Every file, existing or not, that [`trust_items`] reads.
pub(crate) fn settings_files(project: &Project, folders: &[Folder]) -> Vec<PathBuf> {
    let folders = project_package_folders(project, folders).into_iter();
    folders.flat_map(|folder| [folder.join(".npmrc"), folder.join("package.json")]).collect()
}

/// The project's `.npmrc` files, and its dependencies on repositories and tarballs.
pub(crate) fn trust_items(project: &Project, folders: &[Folder]) -> Vec<TrustItem> {
    let folders = project_package_folders(project, folders);
    let has_packages = || folders.iter().any(|folder| folder.join("package.json").exists());
    // Many projects have an `.npmrc` in the root that does not affect tools. It needs trust only if it names a registry
    // and the tools have packages.
    let root = Some(&project.root)
        .filter(|root| **root != project.dirs.home && !folders.contains(*root))
        .filter(|root| names_a_registry(&root.join(".npmrc")) && has_packages());
    let npmrc_files = root.into_iter().chain(&folders).map(|folder| folder.join(".npmrc"));
    let sources = folders.iter().flat_map(|folder| fetched_sources(project, folder)).filter_map(|(_, item)| item);
    npmrc_files.filter_map(|file| TrustItem::for_npmrc(&file, project)).chain(sources).collect()
}

fn names_a_registry(npmrc: &Path) -> bool {
    let text = read_text(npmrc).ok().flatten().unwrap_or_default();
    let mut keys = text.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
    keys.any(|key| !key.starts_with(['#', ';']) && (key.ends_with("registry") || key.starts_with("//")))
}

/// The specifiers whose content the host would copy to where tools can read it, each with the trust that it needs.
/// A folder is only linked, so the read grants still decide.
fn fetched_sources(project: &Project, folder: &Path) -> Vec<(String, Option<TrustItem>)> {
    let file = folder.join("package.json");
    let manifest: Value = read_text(&file).ok().flatten().and_then(|text| parse_jsonc(&text).ok()).unwrap_or_default();
    let entries = DEPENDENCY_SECTIONS.iter().filter_map(|section| manifest[section].as_object()).flatten();
    let sources = entries.filter_map(|(name, specifier)| {
        let specifier = specifier.as_str()?;
        let origin = match PackageSource::parse(specifier, folder)? {
            PackageSource::Folder(_) => return None,
            PackageSource::Tarball(path) => Some(resolve_path(&path))
                .filter(|path| project.fell_back_to_home || !path.starts_with(&project.worktree))
                .map(|path| path.display().to_string()),
            PackageSource::Url(_) | PackageSource::Git { .. } => Some(without_credentials(specifier)),
        };
        let item = |origin| TrustItem::new(&file, &format!("install {name} from {origin}"), specifier.as_bytes());
        Some((specifier.to_owned(), origin.map(item)))
    });
    sources.collect()
}

fn without_credentials(specifier: &str) -> String {
    match Url::parse(specifier) {
        Ok(url) if url.scheme().contains("http") && url.authority().contains('@') => {
            format!("{}://***@{}", url.scheme(), &url[url::Position::BeforeHost..])
        }
        _ => specifier.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specifiers_mean_what_they_do_to_npm() {
        let git = |url: &str, reference: Option<&str>| {
            Some(PackageSource::Git { url: url.into(), reference: reference.map(str::to_owned) })
        };
        for (specifier, source) in [
            ("^1.2", None),
            ("~1.2", None),
            ("npm:@acme/leaf@1", None),
            ("workspace:*", None),
            ("ext::sh -c id", None),
            ("file:../a#b", Some(PackageSource::Folder("/p/../a#b".into()))),
            ("file:///a%20b", Some(PackageSource::Folder("/a b".into()))),
            ("./a", Some(PackageSource::Folder("/p/a".into()))),
            ("vendor/a.tgz", Some(PackageSource::Tarball("/p/vendor/a.tgz".into()))),
            ("https://a.test/a.tgz", Some(PackageSource::Url("https://a.test/a.tgz".parse().unwrap()))),
            ("acme/leaf#fix/it", git("https://github.com/acme/leaf", Some("fix/it"))),
            ("gitlab:acme/leaf#semver:^1", git("https://gitlab.com/acme/leaf", Some("semver:^1"))),
            ("https://github.com/acme/leaf", git("https://github.com/acme/leaf", None)),
            ("git+https://a.test/leaf.git#v1", git("https://a.test/leaf.git", Some("v1"))),
            ("git+ssh://git@a.test:acme/leaf.git", git("git@a.test:acme/leaf.git", None)),
            ("git+ssh://git@a.test:22/leaf.git", git("ssh://git@a.test:22/leaf.git", None)),
        ] {
            assert_eq!(PackageSource::parse(specifier, Path::new("/p")), source, "{specifier}");
        }
    }
}
