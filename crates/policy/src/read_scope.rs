//! What may be read. The sandbox holds a copy, so that a read needs no trip to the host.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::capabilities::Verdict;
use crate::names::Folded;
use crate::paths::resolve_beneath;
use crate::project::{Folder, MARKERS, Project, Scope};

pub(crate) const FREE_DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
const MANIFESTS: [&str; 3] = ["package.json", "tsconfig.json", "jsconfig.json"];

/// Decides reads, without I/O. The default allows none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadScope {
    pub(crate) temp: PathBuf,
    /// Files and folders that are free with all that they hold.
    pub(crate) free: Vec<PathBuf>,
    /// Folders in which only code is free.
    code: Vec<PathBuf>,
    /// Folders whose packages and manifests are free, as are those of every folder above them.
    package_bases: Vec<PathBuf>,
    pub(crate) granted: Vec<PathBuf>,
    stores: Vec<Folded>,
    /// Credentials that their names do not give away.
    pub(crate) sensitive: Vec<Folded>,
}

impl ReadScope {
    /// A scope that knows only what is never read.
    pub(crate) fn closed(project: &Project) -> Self {
        Self { stores: stores(project).iter().map(|store| Folded::new(store)).collect(), ..Self::default() }
    }

    /// Frees a tool's own file and what it is likely to import.
    ///
    /// A clone can aim a symlink anywhere, so beyond a link only code is free, and never in the home folder at large.
    pub(crate) fn free_code(&mut self, file: &Path, project: &Project, folders: &[Folder]) {
        let Some(folder) = file.parent() else { return };
        let is_narrow = |folder: &Path| !project.dirs.home.starts_with(folder);
        if let Some(listed) = folders.iter().find(|listed| listed.path == folder) {
            let resolved = resolve_beneath(&project.root, folder);
            if is_narrow(&resolved) && (listed.scope == Scope::User || resolved == folder) {
                add(&mut self.free, resolved);
            }
        }
        if is_code(file) {
            add(&mut self.free, file.to_owned());
        }
        if self.package_bases.iter().any(|known| known == folder) {
            return;
        }
        self.package_bases.push(folder.to_owned());
        for packages in folder.ancestors().map(|up| up.join("node_modules")) {
            if packages.is_symlink()
                && let Ok(target) = packages.canonicalize()
                && target.ends_with("node_modules")
            {
                add(&mut self.free, target);
            }
        }
        if folder.starts_with(&project.root) && !project.fell_back_to_home {
            // A root inside a monorepo imports its sibling packages.
            self.code.extend(Some(project.worktree.clone()).filter(|worktree| is_narrow(worktree)));
        } else if let Some(parent) = folder.parent().filter(|_| is_narrow(folder)) {
            let belongs_together = MARKERS.iter().chain(&["toolhost", "opencode"]).any(|name| parent.ends_with(name))
                || parent.join("package.json").exists();
            match is_narrow(parent) && belongs_together {
                true => self.code.push(parent.to_owned()),
                // A folder like `/tmp` is nobody's code.
                false if parent.parent().is_none() => {}
                false => self.code.extend([folder.to_owned(), parent.join("lib")]),
            }
        }
    }

    /// Whether `path`, absolute and with symlinks resolved, may be read.
    pub fn check(&self, path: &Path) -> Verdict {
        let folded = Folded::new(path);
        if let Some(verdict) = self.fixed_verdict(path, &folded) {
            return verdict;
        }
        let depth = self.sensitive_depth(&folded);
        if depth.is_none() && self.is_free(path) {
            return Verdict::Free;
        }
        granted_by(&self.granted, path, depth)
    }

    /// Whether something beneath `folder` is granted.
    pub fn leads_to_grant(&self, folder: &Path) -> bool {
        self.granted.iter().any(|granted| granted.starts_with(folder))
    }

    /// The verdict that no grant changes, for reading and writing alike.
    pub(crate) fn fixed_verdict(&self, path: &Path, folded: &Folded) -> Option<Verdict> {
        if !path.has_root() || path.components().any(|part| part == Component::ParentDir) {
            Some(Verdict::Never("the path is not resolved"))
        } else if self.temp.has_root() && path.starts_with(&self.temp) {
            Some(Verdict::Free)
        } else if folded.is_system() {
            let is_free = FREE_DEVICES.iter().any(|device| path == Path::new(device));
            Some(if is_free { Verdict::Free } else { Verdict::Never("/proc, /sys and /dev are closed to tools") })
        } else if self.stores.iter().any(|store| folded.within(store)) {
            Some(Verdict::Never("toolhost keeps its grants, trust records and secrets there"))
        } else {
            None
        }
    }

    pub(crate) fn sensitive_depth(&self, folded: &Folded) -> Option<usize> {
        folded.sensitive_depth().max(folded.depth_within(&self.sensitive))
    }

    /// The packages and manifests that [`Self::is_free`] finds by name, spelled out.
    pub(crate) fn package_paths(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.package_bases.iter().flat_map(|base| base.ancestors());
        folders.flat_map(|folder| MANIFESTS.iter().chain(&["node_modules"]).map(move |name| folder.join(name)))
    }

    fn is_free(&self, path: &Path) -> bool {
        let is_above_code = |folder: &Path| self.package_bases.iter().any(|base| base.starts_with(folder));
        self.free.iter().any(|free| path.starts_with(free))
            || is_code(path) && self.code.iter().any(|folder| path.starts_with(folder))
            || is_manifest(path) && path.parent().is_some_and(is_above_code)
            || path.ancestors().any(|up| up.ends_with("node_modules") && up.parent().is_some_and(is_above_code))
    }
}

/// A protected path opens only to a grant that reaches as deep as the name that protects it.
pub(crate) fn granted_by(grants: &[PathBuf], path: &Path, depth: Option<usize>) -> Verdict {
    let reaches = |granted: &Path| depth.is_none_or(|depth| granted.components().count() > depth);
    match grants.iter().any(|granted| path.starts_with(granted) && reaches(granted)) {
        true => Verdict::Granted,
        false => Verdict::Ask,
    }
}

/// The folders that no tool touches.
pub(crate) fn stores(project: &Project) -> Vec<PathBuf> {
    [&project.dirs.data, &project.dirs.state].map(|store| resolve_beneath(&project.dirs.home, store)).into()
}

fn add(paths: &mut Vec<PathBuf>, path: PathBuf) {
    if !paths.iter().any(|known| path.starts_with(known)) {
        paths.push(path);
    }
}

fn is_manifest(path: &Path) -> bool {
    MANIFESTS.iter().any(|name| path.ends_with(name))
}

fn is_code(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["ts", "mts", "cts", "tsx", "js", "mjs", "cjs", "jsx"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        || is_manifest(path)
}
