//! Chooses the grant to offer in a prompt, so that one answer also serves the tool's next calls.

use std::path::Path;

use crate::capabilities::Capabilities;
use crate::names::{is_protected_name, is_sensitive_name};
use crate::need::Need;

impl Capabilities {
    /// The grant to offer for `need`: its folder where the tool is likely to want more of that, else the need itself.
    /// `check` is how the need was decided.
    pub fn offer(&self, need: &Need, check: impl Fn(&Self, &Need) -> crate::Verdict) -> Need {
        let project = self.project();
        let (path, same_kind): (_, fn(_) -> Need) = match need {
            Need::Read(path) => (path, Need::Read),
            Need::Write(path) => (path, Need::Write),
            _ => return need.clone(),
        };
        let has_sibling = |folder: &Path| {
            self.grants().iter().any(|grant| match grant {
                Need::Read(other) | Need::Write(other) => grant.kind() == need.kind() && other.parent() == Some(folder),
                _ => false,
            })
        };
        let is_wanted = |folder: &&Path| {
            let is_in_project = !project.fell_back_to_home && folder.starts_with(&project.root);
            (is_in_project && *folder != project.root)
                || (is_narrow(folder, &project.dirs.home) && has_sibling(folder) && !path.is_dir())
                || (need.is_action() && scratch_folder(path, &project.dirs.home).is_some())
        };
        // A folder above the project holds the person's other projects.
        let is_above_project = |folder: &Path| project.root.starts_with(folder) && folder != project.root;
        let is_ordinary =
            |folder: &&Path| !is_sensitive_name(folder) && !is_protected_name(folder) && !is_above_project(folder);
        let folder = path.parent().filter(is_wanted).filter(is_ordinary).map(|folder| same_kind(folder.to_owned()));
        folder.filter(|folder| check(&self.with([folder.clone()]), need).is_allowed()).unwrap_or_else(|| need.clone())
    }
}

/// Whether `folder` is specific enough to offer: not the home folder or one above it, nor one as shallow as `/tmp`.
fn is_narrow(folder: &Path, home: &Path) -> bool {
    !home.starts_with(folder) && folder.components().count() > 2
}

/// The folder to ask for in place of `path`, if a grant on `path` itself would never be used again: an atomic save
/// writes under a new name each time.
fn scratch_folder<'a>(path: &'a Path, home: &Path) -> Option<&'a Path> {
    let folder = path.parent().filter(|folder| is_narrow(folder, home))?;
    (is_generated(path.file_name()?.to_str()?) && path.symlink_metadata().is_err()).then_some(folder)
}

/// Whether `name` looks like a temporary file's random name.
fn is_generated(name: &str) -> bool {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).count();
    // What `mkstemp` adds to the prefixes of GNU sed and of Rust's tempfile.
    let is_filled_in = |rest: &str| rest.len() == 6 && is_word(rest) && !rest.chars().all(|c| c.is_ascii_lowercase());
    ["sed", ".tmp"].iter().any(|prefix| name.strip_prefix(prefix).is_some_and(is_filled_in))
        || name.strip_suffix(".tmp").is_some_and(|stem| digits(stem) >= 3)
        || name.rsplit_once(['.', '-']).is_some_and(|(_, end)| end.len() >= 8 && is_word(end) && digits(end) >= 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generated_name_in_an_ordinary_folder_stands_for_that_folder() {
        let folder_of = |path: &str| scratch_folder(Path::new(path), Path::new("/absent/me")).map(Path::to_owned);
        for name in ["a.json.2626964934", "a.json.4711.tmp", ".tmpKddLlT", "sedX7a0Qz", "cache-files-54o0cvrf"] {
            assert_eq!(folder_of(&format!("/absent/me/out/{name}")), Some("/absent/me/out".into()), "{name}");
            for folder in ["/absent/me", "/absent", "/tmp"] {
                assert_eq!(folder_of(&format!("{folder}/{name}")), None, "{folder}/{name}");
            }
        }
        for name in ["a.json", "a.tmp", "a.sqlite3", "a.sha256", "note-20270101.md", "sedimentx", "20270101", "日记"]
        {
            assert_eq!(folder_of(&format!("/absent/me/out/{name}")), None, "{name}");
        }
    }
}
