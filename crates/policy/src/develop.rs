//! What `--develop` stands for: one grant for a project's toolbox.
//!
//! Besides the grants below, it opens the code and packages that tools import (see `protected`), and the package
//! managers' stores and settings to programs (see `programs`).

use std::path::Path;

use url::Url;

use crate::endpoint::Endpoint;
use crate::names::looks_secret;
use crate::need::Need;
use crate::programs::profile::DATA;
use crate::programs::repository::Repository;
use crate::project::Project;

/// The description of `--develop` that the user sees.
pub const DEVELOP_SUMMARY: &str = "run any program; change the project, its packages and its git history; use the \
    package managers' stores and registries. Not keys, .env files, git's hooks and configuration, or tools";

/// The ordinary grants that `--develop` includes.
pub(crate) fn implied_grants(project: &Project) -> Vec<Need> {
    // Switching a branch changes the whole worktree, wherever in it the root is.
    let files = Repository::around(project).map_or_else(|| project.root.clone(), |repository| repository.worktree);
    let files = (!project.fell_back_to_home).then_some(Need::Write(files));
    [Need::Run("*".into())].into_iter().chain(files).chain(registries(project)).collect()
}

/// The public package registries, and those that the user's own settings name. A project's settings do not count,
/// since a clone could name any host.
pub fn registries(project: &Project) -> Vec<Need> {
    let public = DATA.develop.registries.iter().filter_map(|host| Endpoint::parse(host).ok());
    let variables = DATA.develop.registry_variables.iter().filter_map(|name| std::env::var(name).ok());
    let files = DATA.develop.settings.iter().map(|file| file.expand(&project.root, &project.dirs.home));
    let texts: Vec<_> = files.filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    let is_about_a_registry =
        |name: &str| ["registry", "index", "url"].iter().any(|word| name.to_lowercase().contains(word));
    let settings = texts.iter().flat_map(|text| settings(text)).filter(|(name, _)| is_about_a_registry(name));
    let urls = variables.chain(settings.map(|(_, value)| value.into())).filter_map(|value| url_in(&value));
    public.chain(urls.map(|url| Endpoint::from_url(&url))).filter(|to| !to.host.contains('*')).map(Need::Net).collect()
}

/// Whether a settings file has a token or a password in it, or cannot be read.
pub(crate) fn holds_credentials(file: &Path) -> bool {
    let has_one =
        |text: String| text.lines().any(|line| setting(line).is_some_and(|(name, value)| is_credential(name, value)));
    std::fs::read_to_string(file).map_or(true, has_one)
}

pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    looks_secret(name)
        || name.ends_with("Ident")
        || url_in(value).is_some_and(|url| !url.username().is_empty() || url.password().is_some())
}

/// The names and values of an INI, TOML or YAML file, less its comments.
fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).filter_map(setting)
}

fn setting(line: &str) -> Option<(&str, &str)> {
    [line.split_once('='), line.split_once(": ")].into_iter().flatten().min_by_key(|(name, _)| name.len())
}

fn url_in(value: &str) -> Option<Url> {
    let start = value.find("http://").or(value.find("https://"))?;
    Url::parse(value[start..].split([' ', '"', '\'', ',', '|']).next()?).ok()
}
