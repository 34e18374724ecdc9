//! The paths and variables that every program, each known program and `--develop` get, as listed in `profiles.json`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::paths::{resolve_beneath, resolve_path};
use crate::project::Project;

pub(crate) static DATA: LazyLock<ProfileData> =
    LazyLock::new(|| serde_json::from_str(include_str!("profiles.json")).expect("profiles.json is valid"));

/// The contents of `profiles.json`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ProfileData {
    pub system: System,
    /// Published packages hold test keys and sample `.env` files, so names inside these folders mean nothing.
    pub package_folders: Vec<String>,
    /// The path suffixes of version managers' folders. A program found in one needs the whole folder.
    pub installations: Vec<PathBuf>,
    /// Each cache's default location, by the variable that relocates it. pytest also obeys tox's variable.
    pub caches: BTreeMap<String, Pattern>,
    pub profiles: Vec<Profile>,
    pub develop: Develop,
    /// Where, beneath the home folder, each variable used in a path points when it is not set.
    defaults: BTreeMap<String, String>,
}

/// What every program gets.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct System {
    pub read: Vec<String>,
    /// Paths within `read` that stay closed. File modes already keep them from everyone but root.
    pub closed: Vec<String>,
    /// Public, although their files are named like keys.
    pub certificates: Vec<String>,
    pub inherit: Vec<String>,
    pub optional: Optional,
}

/// What a known program gets besides the tool's grants, and how it behaves.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Profile {
    pub programs: Vec<String>,
    summary: Option<String>,
    pub read: Vec<Pattern>,
    pub write: Vec<Pattern>,
    /// Files that are open to it unless they hold a credential.
    pub settings: Vec<Pattern>,
    /// Variables passed on from the host.
    pub inherit: Vec<String>,
    /// Variables set unless the tool set them.
    pub set: BTreeMap<String, String>,
    /// Whether it reads the git repository around the root.
    pub repository: bool,
    /// Whether its needs are best answered all at once, with `--develop`.
    pub develops: bool,
    /// Whether it listens on every address for a moment, only to see whether a port is free.
    pub probes_ports: bool,
    pub optional: Optional,
    /// The options before a subcommand that are followed by a value.
    pub options_with_value: Vec<String>,
}

/// Needs that a program is known to work without. They are refused without a prompt.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Optional {
    /// If not empty, the other fields apply only to these subcommands.
    pub subcommands: Vec<String>,
    pub read: Vec<Pattern>,
    pub write: Vec<Pattern>,
    /// Hosts, each of which is optional unless the program's arguments name it.
    pub net: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Develop {
    pub write: Vec<Pattern>,
    /// The user's own settings files. The registries that they name are granted too.
    pub settings: Vec<Pattern>,
    pub registries: Vec<String>,
    pub registry_variables: Vec<String>,
}

/// A path with all that is beneath it. It starts at `/`, `~`, a `$VARIABLE` or the root, and its last name may end in
/// `*`. `**/NAME` is that name anywhere.
#[derive(Debug, Deserialize)]
pub(crate) struct Pattern(String);

/// A [`Pattern`] expanded for one project and user.
#[derive(Clone, Debug)]
pub(crate) enum ResolvedPattern {
    Beneath(PathBuf),
    StartingWith(PathBuf),
    Named(String),
}

impl Pattern {
    /// The path that the pattern names. Variables come from the host's environment, since a tool could point its own
    /// anywhere.
    pub fn expand(&self, base: &Path, home: &Path) -> PathBuf {
        let (first, rest) = self.0.split_once('/').unwrap_or((&self.0, ""));
        match first.strip_prefix('$') {
            Some(name) => {
                let set = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
                set.unwrap_or_else(|| home.join(&DATA.defaults[name])).join(rest).components().collect()
            }
            None if first == "~" => home.join(rest),
            None => base.join(&self.0),
        }
    }

    /// Expands the pattern and resolves its links, so that it can be compared with the path of a need.
    pub fn resolve(&self, Project { root, dirs, .. }: &Project) -> ResolvedPattern {
        if let Some(name) = self.0.strip_prefix("**/") {
            return ResolvedPattern::Named(name.into());
        }
        let path = self.expand(root, &dirs.home);
        match path.parent().zip(self.0.rsplit('/').next().and_then(|name| name.strip_suffix('*'))) {
            Some((folder, start)) => ResolvedPattern::StartingWith(resolve_path(folder).join(start)),
            // Links inside the project are not resolved, since a cloned repository can point one anywhere.
            None if !self.0.starts_with(['/', '~', '$']) => ResolvedPattern::Beneath(path),
            None => ResolvedPattern::Beneath(resolve_beneath(&dirs.home, &path)),
        }
    }
}

impl ResolvedPattern {
    pub fn holds(&self, path: &Path) -> bool {
        match self {
            Self::Beneath(folder) => is_within(path, folder),
            Self::StartingWith(start) => path.as_os_str().as_bytes().starts_with(start.as_os_str().as_bytes()),
            Self::Named(name) => path.iter().any(|part| part == name.as_str()),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::Beneath(path) | Self::StartingWith(path) = self { Some(path) } else { None }
    }
}

/// `Path::starts_with` for paths that are in normal form, at a fraction of its cost.
pub(crate) fn is_within(path: &Path, folder: impl AsRef<Path>) -> bool {
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.as_ref().as_os_str().as_bytes());
    rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
}

/// One line on what granting `program` opens besides the tool's own grants.
pub fn profile_summary(program: &str) -> Option<&'static str> {
    profile(program)?.summary.as_deref()
}

/// The profile of a program. Only a bare name matches, so a project's own `./git` does not get git's profile.
pub(crate) fn profile(program: &str) -> Option<&'static Profile> {
    DATA.profiles.iter().find(|profile| profile.programs.iter().any(|known| known == program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_says_what_it_opens_and_names_only_known_variables() {
        for Profile { summary, read, write, settings, optional, .. } in &DATA.profiles {
            assert!(summary.is_some() || read.is_empty() && write.is_empty() && settings.is_empty());
            let lists =
                [read, write, settings, &optional.read, &optional.write, &DATA.develop.write, &DATA.develop.settings];
            for pattern in lists.into_iter().flatten() {
                assert!(pattern.expand(Path::new("/project"), Path::new("/home/me")).is_absolute());
            }
        }
        assert_eq!(profile_summary("/project/git"), None);
    }
}
