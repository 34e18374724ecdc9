//! The paths, existing or not, that decide what code runs. A write grant on a parent folder does not cover them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::names::{CLIENT_ENTRIES, CLIENT_FILES, FoldedPath, GIT_ENTRIES, MARKER_ENTRIES};
use crate::paths::{resolve_beneath, sorted};
use crate::project::{Folder, MARKERS, Project};

/// The files that can choose the versions of a tool's packages: toolhost's own, then those that are used until it
/// exists.
pub const LOCK_FILES: [&str; 5] = ["toolhost.lock", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"];

/// The protected paths of one project.
#[derive(Debug)]
pub(crate) struct Protected {
    pub paths: Vec<PathBuf>,
    /// The same paths, in the same order.
    pub folded: Vec<FoldedPath>,
    pub unwritable: Unwritable,
}

impl Protected {
    /// `configured` are the scripts and credentials that configuration names. `code` is resolved already.
    /// `develops` leaves out the project's own packages, and its code that tools import.
    pub fn new<'a>(
        project: &Project,
        folders: &[Folder],
        configured: impl Iterator<Item = &'a PathBuf>,
        code: impl Iterator<Item = &'a PathBuf>,
        develops: bool,
    ) -> Self {
        let Project { root, worktree, dirs, .. } = project;
        let folders: Vec<PathBuf> = folders.iter().map(|folder| folder.path.clone()).collect();
        let mut listed = [folders.clone(), project.policy_files()].concat();
        listed.extend([dirs.config.clone(), dirs.opencode()]);
        listed.extend(root.ancestors().map(|up| up.join("node_modules")));
        listed.extend(MARKERS.iter().flat_map(|marker| MARKER_ENTRIES.map(|name| root.join(marker).join(name))));
        listed.extend(GIT_ENTRIES.map(|name| worktree.join(".git").join(name)));
        for base in [root, &dirs.home] {
            listed.extend(CLIENT_FILES.map(|name| base.join(name)));
            listed.extend(CLIENT_ENTRIES.map(|(folder, name)| base.join(folder).join(name)));
        }
        let beside_tools = MARKERS.iter().map(|marker| root.join(marker));
        let beside_other_code = folders.iter().filter_map(|folder| folder.parent()).map(Path::to_owned);
        listed.extend(beside_tools.chain(beside_other_code).flat_map(|folder| installer_inputs(&folder)));
        let is_projects_own = |path: &Path| develops && project.is_own_file(path);
        let is_for_packages = |path: &Path| {
            ["node_modules", "package.json"].iter().chain(&LOCK_FILES[1..]).any(|name| path.ends_with(name))
        };
        listed.retain(|path| !(is_projects_own(path) && is_for_packages(path)));
        listed.extend(configured.cloned());
        // Protect each path both as written and as resolved, since a link can be replaced and its target rewritten.
        let resolved: Vec<PathBuf> = listed.iter().map(|path| resolve_beneath(root, path)).collect();

        // A grant on a tool folder itself is meant to cover the code in it.
        let is_elsewhere =
            |file: &&PathBuf| !folders.iter().chain(&resolved[..folders.len()]).any(|folder| file.starts_with(folder));
        let code: Vec<PathBuf> = code.filter(is_elsewhere).cloned().collect();
        // A package put beside a module would be found before the installed one.
        let above_code: BTreeSet<&Path> = code.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        let packages: Vec<PathBuf> = above_code.into_iter().map(|folder| folder.join("node_modules")).collect();

        let paths = sorted(
            listed
                .into_iter()
                .chain(resolved)
                .chain(code.into_iter().chain(packages).filter(|path| !is_projects_own(path))),
        );
        let folded = paths.iter().map(|path| FoldedPath::new(path)).collect();
        Self { paths, folded, unwritable: Unwritable::new(project) }
    }
}

/// What tells the installer which packages to put in `folder`.
fn installer_inputs(folder: &Path) -> Vec<PathBuf> {
    let manifest = folder.join("package.json");
    let locks = if manifest.exists() { &LOCK_FILES[..] } else { &[] };
    locks.iter().map(|name| folder.join(name)).chain([manifest]).collect()
}

/// Paths that may be read with a grant, and never written.
#[derive(Debug)]
pub(crate) struct Unwritable {
    pub audit_log: PathBuf,
    pub cache: PathBuf,
}

impl Unwritable {
    pub fn new(project: &Project) -> Self {
        Self { audit_log: project.audit_log(), cache: resolve_beneath(&project.dirs.home, &project.dirs.cache) }
    }

    pub fn why(&self, path: &FoldedPath) -> Option<&'static str> {
        if path.is_audit_log() {
            return Some("only toolhost writes the audit log");
        }
        path.within(&FoldedPath::new(&self.cache)).then_some("toolhost's cache holds the code of other tools")
    }
}
