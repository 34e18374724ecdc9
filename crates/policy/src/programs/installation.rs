//! The files that a program was installed along with.

use std::path::{Path, PathBuf};

use super::profile::DATA;

/// What a `PREFIX/bin/program` finds beside its folder.
const PREFIX_ENTRIES: [&str; 7] = ["bin", "lib", "lib64", "libexec", "share", "include", "pyvenv.cfg"];
const GO_ENTRIES: [&str; 4] = ["pkg", "src", "go.env", "VERSION"];

/// The folder of the version manager that holds `file`.
pub(super) fn manager_of(file: &Path) -> Option<&Path> {
    file.ancestors().find(|folder| DATA.installations.iter().any(|end| folder.ends_with(end)))
}

/// The paths that make up the installation of the program `file`, whose folder must be resolved. Nothing here follows a
/// link, which could have been planted to lead anywhere.
pub(super) fn paths_of(file: &Path, home: &Path) -> Vec<PathBuf> {
    if let Some(manager) = manager_of(file) {
        return vec![manager.to_owned(), home.join(".tool-versions"), home.join(".python-version")];
    }
    if let Some(packages) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.to_owned()];
    }
    // The home folder and `~/.local` look like prefixes, but hold the user's own things.
    let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let prefix = prefix.filter(|prefix| !home.starts_with(prefix) && !prefix.ends_with(".local"));
    let is_go = file.ends_with("go") && prefix.is_some_and(|prefix| prefix.join("pkg/tool").is_dir());
    let names = PREFIX_ENTRIES.iter().chain(GO_ENTRIES.iter().filter(|_| is_go));
    names.filter_map(|name| Some(prefix?.join(name))).chain([file.to_owned()]).collect()
}
