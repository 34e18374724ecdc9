//! What the system, each known program and `--develop` bring along, as listed in `profiles.json`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::paths::{resolve_beneath, resolve_path};
use crate::project::Project;

pub(crate) static DATA: LazyLock<Data> =
    LazyLock::new(|| serde_json::from_str(include_str!("profiles.json")).expect("profiles.json is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Data {
    pub system: System,
    /// Published packages hold test keys and sample `.env` files, so names inside these folders mean nothing.
    pub package_folders: Vec<String>,
    /// How version managers' folders end. A program found in one needs all of it.
    pub installations: Vec<PathBuf>,
    /// The variable that moves each cache, and where it is otherwise. pytest heeds tox's.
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
    /// File modes keep these from everyone but root.
    pub closed: Vec<String>,
    /// Public, although their files are named like keys.
    pub certificates: Vec<String>,
    pub inherit: Vec<String>,
    pub optional: Optional,
}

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

/// What a program is known to do without, and is refused without a question.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Optional {
    /// If there are any, the rest holds only for these.
    pub subcommands: Vec<String>,
    pub read: Vec<Pattern>,
    pub write: Vec<Pattern>,
    /// Unless its arguments name the host.
    pub net: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Develop {
    pub write: Vec<Pattern>,
    /// The user's own, so the registries that they name are reached too.
    pub settings: Vec<Pattern>,
    pub registries: Vec<String>,
    pub registry_variables: Vec<String>,
}

/// A path with all that is beneath it. It starts at `/`, `~`, a `$VARIABLE` or the root, and its last name may end in
/// `*`. `**/NAME` is that name anywhere.
#[derive(Debug, Deserialize)]
pub(crate) struct Pattern(String);

/// A [`Pattern`] on this machine.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Beneath(PathBuf),
    StartingWith(PathBuf),
    Named(String),
}

impl Pattern {
    /// Variables are the host's, since a tool could aim its own anywhere.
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

    /// With links resolved, as the paths of needs are.
    pub fn place(&self, Project { root, dirs, .. }: &Project) -> Place {
        if let Some(name) = self.0.strip_prefix("**/") {
            return Place::Named(name.into());
        }
        let path = self.expand(root, &dirs.home);
        match path.parent().zip(self.0.rsplit('/').next().and_then(|name| name.strip_suffix('*'))) {
            Some((folder, start)) => Place::StartingWith(resolve_path(folder).join(start)),
            // A clone can aim a link anywhere.
            None if !self.0.starts_with(['/', '~', '$']) => Place::Beneath(path),
            None => Place::Beneath(resolve_beneath(&dirs.home, &path)),
        }
    }
}

impl Place {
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

/// Profiles go by bare name only: a project's own `./git` gets nothing of git's.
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
