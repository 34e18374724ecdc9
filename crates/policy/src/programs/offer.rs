//! Chooses the grant to offer when a program's need is undecided. The program will go on to need more of the same, and
//! one answer should cover its whole job.

use std::path::Path;

use super::RunningProgram;
use super::repository::Repository;
use crate::capabilities::Capabilities;
use crate::names::{is_protected_name, is_sensitive_name};
use crate::need::Need;
use crate::verdict::Verdict;

impl RunningProgram {
    pub(super) fn is_git(&self) -> bool {
        self.known.iter().any(|(profile, _)| profile.repository)
    }
}

impl Capabilities {
    /// [`offer`](Self::offer) for a program: the first of its profile, `--develop` and a folder that meets the need.
    pub fn offer_for_program(
        &self,
        program: &RunningProgram,
        need: &Need,
        check: impl Fn(&Self, &Need) -> Verdict,
    ) -> Need {
        let project = self.project();
        let mut offers: Vec<_> = program.known.iter().filter_map(|(_, name)| name.clone().map(Need::Run)).collect();
        let is_package = matches!(need, Need::Write(path) if path.starts_with(project.root.join("node_modules")));
        // A server's `npx` or `uvx` only downloads the server, so it is no reason to offer `--develop`.
        let builds = !self.is_server() && program.known.iter().any(|(profile, _)| profile.develops);
        if !project.fell_back_to_home && (is_package || builds) {
            offers.push(Need::Develop);
        }
        match need {
            Need::Read(path) => {
                offers.extend(self.folders_outside(program, path).map(|folder| Need::Read(folder.into())))
            }
            Need::Write(path) => offers.extend(self.folders_to_write(program, path)),
            _ => {}
        }
        let meets_it = |offer: &Need| check(&self.with([offer.clone()]), need).is_allowed();
        offers.into_iter().find(meets_it).unwrap_or_else(|| self.offer(need, &check))
    }

    fn folders_to_write(&self, program: &RunningProgram, path: &Path) -> Vec<Need> {
        let project = self.project();
        let worktree = program.is_git().then(|| Repository::around(project)).flatten().map(|found| found.worktree);
        let is_spreading =
            self.grants().iter().any(|held| matches!(held, Need::Write(at) if at.starts_with(&project.root)));
        let wants_root = !project.fell_back_to_home && (is_spreading || path.parent() == Some(&project.root));
        // The whole of `.git/hooks`, rather than each file in it.
        let guarded =
            path.ancestors().take_while(|folder| is_protected_name(folder) && !folder.ends_with(".git")).last();
        let folders = worktree.as_deref().into_iter().chain(wants_root.then_some(&*project.root));
        folders
            .chain(self.folders_outside(program, path))
            .chain(guarded)
            .map(|folder| Need::Write(folder.into()))
            .collect()
    }

    /// For a path outside the project: the repository that git is using, and the folder of a file.
    fn folders_outside<'a>(&'a self, program: &RunningProgram, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let (root, home) = (&self.project().root, &self.project().dirs.home);
        let is_repository = |folder: &&Path| {
            folder.join(".git").exists() || ["HEAD", "objects"].iter().all(|name| folder.join(name).exists())
        };
        let repository =
            program.is_git().then(|| path.ancestors().filter(|folder| !folder.ends_with(".git")).find(is_repository));
        // These hold the files of many programs.
        let is_shared = move |folder: &Path| {
            let in_home = folder.strip_prefix(home).ok().and_then(Path::to_str);
            in_home
                .is_some_and(|rest| matches!(rest, ".config" | ".cache" | ".local" | ".local/share" | ".local/state"))
                || [root, home].iter().any(|own| own.starts_with(folder))
                || folder.components().count() <= 2
        };
        let folders = repository.flatten().into_iter().chain(path.parent().filter(|_| !path.is_dir()));
        folders.filter(move |folder| {
            !path.starts_with(root) && !is_shared(folder) && !is_sensitive_name(folder) && !is_protected_name(folder)
        })
    }
}
