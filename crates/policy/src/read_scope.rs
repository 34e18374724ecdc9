//! What may be read. The sandbox holds a copy, so that a read needs no trip to the host.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::names::FoldedPath;
use crate::paths::resolve_beneath;
use crate::project::{Folder, MARKERS, Project, Scope};
use crate::server_folders::ServerFolders;
use crate::verdict::Verdict;

const FREE_DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
const MANIFESTS: [&str; 3] = ["package.json", "tsconfig.json", "jsconfig.json"];
/// Packages read these to learn which system they are on, often while they load.
const SYSTEM_NAMES: [&str; 3] = ["/etc/os-release", "/usr/lib/os-release", "/etc/lsb-release"];

/// Decides reads. The default allows none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadScope {
    pub(crate) temp: PathBuf,
    pub(crate) server: Option<ServerFolders>,
    /// Files and folders that are free with all that they hold.
    pub(crate) free: Vec<PathBuf>,
    /// Folders in which only code is free.
    code: Vec<PathBuf>,
    /// Folders whose packages and manifests are free, as are those of every folder above them.
    package_bases: Vec<PathBuf>,
    pub(crate) granted: Vec<PathBuf>,
    pub(crate) waived: Vec<PathBuf>,
    stores: Vec<FoldedPath>,
    /// Paths that hold credentials, although their names do not say so.
    pub(crate) sensitive: Vec<FoldedPath>,
}

impl ReadScope {
    /// A scope with no grants and no free folders, which only knows toolhost's own stores.
    pub(crate) fn closed(project: &Project) -> Self {
        Self { stores: stores(project).iter().map(|store| FoldedPath::new(store)).collect(), ..Self::default() }
    }

    /// Makes a tool's own file, and what it is likely to import, readable without a grant.
    ///
    /// A cloned repository can point a symlink anywhere. So beyond a link only code files are free, and never all those
    /// in the home folder.
    pub(crate) fn free_code(&mut self, file: &Path, project: &Project, folders: &[Folder]) {
        let Some(folder) = file.parent() else { return };
        let is_narrow = |folder: &Path| !project.dirs.home.starts_with(folder);
        if let Some(listed) = folders.iter().find(|listed| listed.holds(file)) {
            // A package's own folder, which is often a link.
            let own = listed.path.join(listed.package_of(file).unwrap_or_default());
            let resolved = resolve_beneath(&project.root, &own);
            if is_narrow(&resolved) && (listed.scope == Scope::User || resolved == own) {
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
                // A top-level folder such as `/tmp` is shared, so the other code in it is not the tool's.
                false if parent.parent().is_none() => {}
                false => self.code.extend([folder.to_owned(), parent.join("lib")]),
            }
        }
    }

    /// Whether `path`, absolute and with symlinks resolved, may be read.
    pub fn check(&self, path: &Path) -> Verdict {
        let folded = FoldedPath::new(path);
        if let Some(verdict) = self.fixed_verdict(path, &folded) {
            return verdict;
        }
        let verdict = self.check_grants(path, &folded);
        // A waiver blocks the path unless something more specific allows it: a grant beneath the waived folder, or an
        // allowed path inside a folder that was not itself readable.
        let applies = |waived: &PathBuf| {
            let has_exception = || {
                let mut deeper = self.granted.iter().filter(|grant| grant.starts_with(waived) && *grant != waived);
                deeper.any(|grant| path.starts_with(grant))
                    || !self.check_grants(waived, &FoldedPath::new(waived)).is_allowed()
            };
            folded.within(&FoldedPath::new(waived)) && !(verdict.is_allowed() && has_exception())
        };
        if self.waived.iter().any(applies) { Verdict::CHOSEN } else { verdict }
    }

    fn check_grants(&self, path: &Path, folded: &FoldedPath) -> Verdict {
        match self.sensitive_depth(folded) {
            _ if self.server.as_ref().is_some_and(|own| own.holds(path)) => Verdict::Free,
            None if self.is_free(path) => Verdict::Free,
            depth => granted_by(&self.granted, path, depth),
        }
    }

    /// [`check`](Self::check) for a path that is about to be opened. One that is not there needs no question, and
    /// gives the error that opening it would.
    pub fn check_open(&self, path: &Path) -> io::Result<Verdict> {
        Ok(match self.check(path) {
            // A folder is judged by what is in it, since a name such as `.env` marks only a file as a secret.
            verdict @ (Verdict::Ask | Verdict::CHOSEN) if path.symlink_metadata()?.is_dir() => {
                if self.check(&path.join("entry")) == Verdict::Free { Verdict::Free } else { verdict }
            }
            verdict => verdict,
        })
    }

    /// Whether the kind, size and times of `path` may be learned. They are private only for a data file in a folder
    /// that may not be listed: looking up a folder or a program is how code finds its way around a machine.
    pub fn check_inspect(&self, path: &Path) -> Verdict {
        let is_listed = || path.parent().is_some_and(|folder| self.check(folder).is_allowed());
        let is_data = || path.symlink_metadata().is_ok_and(|found| found.permissions().mode() & 0o111 == 0);
        match self.check(path) {
            Verdict::Ask | Verdict::CHOSEN if is_listed() || !is_data() => Verdict::Free,
            verdict => verdict,
        }
    }

    /// The verdict that no grant changes, for reading and writing alike.
    pub(crate) fn fixed_verdict(&self, path: &Path, folded: &FoldedPath) -> Option<Verdict> {
        if !path.has_root() || path.components().any(|part| part == Component::ParentDir) {
            Some(Verdict::ungrantable("the path is not resolved"))
        } else if self.temp.has_root() && path.starts_with(&self.temp) {
            Some(Verdict::Free)
        } else if folded.is_system() {
            let is_free = FREE_DEVICES.iter().any(|device| path == Path::new(device));
            Some(if is_free { Verdict::Free } else { Verdict::ungrantable("/proc, /sys and /dev are closed to tools") })
        } else if self.stores.iter().any(|store| folded.within(store)) {
            Some(Verdict::ungrantable("toolhost keeps its grants, trust records and secrets there"))
        } else {
            None
        }
    }

    pub(crate) fn sensitive_depth(&self, folded: &FoldedPath) -> Option<usize> {
        folded.sensitive_depth().max(folded.depth_within(&self.sensitive))
    }

    fn is_free(&self, path: &Path) -> bool {
        let is_above_code = |folder: &Path| self.package_bases.iter().any(|base| base.starts_with(folder));
        self.free.iter().any(|free| path.starts_with(free))
            || SYSTEM_NAMES.iter().any(|file| path == Path::new(file))
            || is_code(path) && self.code.iter().any(|folder| path.starts_with(folder))
            || is_manifest(path) && path.parent().is_some_and(is_above_code)
            || path.ancestors().any(|up| up.ends_with("node_modules") && up.parent().is_some_and(is_above_code))
    }
}

/// Whether one of `grants` covers `path`. For a protected or sensitive path, `depth` is that of the component that
/// makes it so, and the grant must name that component or something beneath it.
pub(crate) fn granted_by(grants: &[PathBuf], path: &Path, depth: Option<usize>) -> Verdict {
    let reaches = |granted: &Path| depth.is_none_or(|depth| granted.components().count() > depth);
    match grants.iter().any(|granted| path.starts_with(granted) && reaches(granted)) {
        true => Verdict::Granted,
        false => Verdict::Ask,
    }
}

/// toolhost's data and state folders, which no tool may read or write.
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
