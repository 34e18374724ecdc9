//! What the system and each program bring along, as listed in `profiles.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

pub(crate) static DATA: LazyLock<Data> =
    LazyLock::new(|| serde_json::from_str(include_str!("profiles.json")).expect("profiles.json is valid"));

#[derive(Deserialize)]
pub(crate) struct Data {
    pub system: System,
    /// How version managers' folders end. A program found in one needs all of it.
    pub installations: Vec<PathBuf>,
    /// Folders that checkers keep in a project, and the variable that moves each. pytest heeds tox's.
    pub caches: BTreeMap<String, String>,
    profiles: Vec<Profile>,
    /// Where, beneath the home folder, each variable used in a path points when it is not set.
    defaults: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct System {
    pub read: Vec<PathBuf>,
    /// File modes keep these from everyone but root.
    pub closed: Vec<PathBuf>,
}

impl System {
    /// Whether every program may read `path`.
    pub fn holds(&self, path: &Path) -> bool {
        self.read.iter().any(|folder| path.starts_with(folder))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    programs: Vec<String>,
    summary: Option<String>,
    pub read: Vec<String>,
    /// Folders, which are made if missing.
    pub write: Vec<String>,
    /// Other programs that this one starts.
    pub runs: Vec<String>,
    /// Variables passed on from the host.
    pub inherit: Vec<String>,
    /// Variables set unless the tool set them. `$TEMP` is the tool's temp folder.
    pub set: BTreeMap<String, String>,
    /// More variables, for when the working directory lacks this entry and the tool may not make it.
    pub without: BTreeMap<String, BTreeMap<String, String>>,
    /// Whether it opens every file that it comes across, and fails if one is closed.
    pub searches: bool,
    /// Whether it takes a file that exists as built already.
    pub builds: bool,
    /// Whether it reads the git repository around the root.
    pub repository: bool,
}

/// One line on what granting `program` opens besides the tool's own grants.
pub fn profile_summary(program: &str) -> Option<String> {
    profile(program).and_then(|profile| profile.summary.clone())
}

/// Profiles go by bare name only: a project's own `./git` gets nothing of git's.
pub(crate) fn profile(program: &str) -> Option<&'static Profile> {
    DATA.profiles.iter().find(|profile| profile.programs.iter().any(|known| known == program))
}

pub(crate) fn profiled_programs<'a>() -> impl Iterator<Item = &'a String> {
    DATA.profiles.iter().flat_map(|profile| &profile.programs)
}

/// Expands a leading `~` or `$VARIABLE`. Variables are the host's, since a tool could aim its own anywhere.
pub(crate) fn expand(text: &str, home: &Path) -> PathBuf {
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    let base = match first.strip_prefix('$') {
        Some(name) => {
            let set = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.unwrap_or_else(|| home.join(&DATA.defaults[name]))
        }
        None if first == "~" => home.to_owned(),
        None => return text.into(),
    };
    base.join(rest).components().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_has_a_summary_and_absolute_paths() {
        let opens_nothing = |profile: &Profile| profile.read.is_empty() && profile.write.is_empty();
        assert!(DATA.profiles.iter().all(|profile| profile.summary.is_some() || opens_nothing(profile)));
        let paths = DATA.profiles.iter().flat_map(|profile| profile.read.iter().chain(&profile.write));
        for path in paths {
            assert!(expand(path, Path::new("/home/me")).is_absolute(), "{path}");
        }
        assert_eq!(profile_summary("/project/git"), None);
    }
}
