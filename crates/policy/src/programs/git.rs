//! The protected paths that git creates together, so that one question can cover a new repository or worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::RunningProgram;
use super::repository::Repository;
use crate::capabilities::Capabilities;
use crate::names::{is_protected_name, is_sensitive_name};
use crate::need::Need;
use crate::verdict::Verdict;

/// A longer question would not be read. The rest are asked about when git reaches them.
const MAX_PATHS: usize = 20;

impl Capabilities {
    /// The undecided writes that follow when `program` creates `path`.
    pub fn needs_after_creating(&self, program: &RunningProgram, path: &Path) -> Vec<Need> {
        let paths = if !program.is_git() {
            None
        } else if path.ends_with(".git") {
            Some(vec![path.join("hooks"), path.join("config")])
        } else if program.args.iter().any(|arg| arg == "worktree") {
            Repository::around(self.project()).and_then(|repository| worktree_paths(&repository, path))
        } else {
            None
        };
        let needs = paths.into_iter().flatten().map(Need::Write);
        needs.filter(|need| self.check_program(program, need) == Verdict::Ask).take(MAX_PATHS).collect()
    }
}

/// If `folder` is about to become a worktree: the files that link it, and the protected files of its checkout.
fn worktree_paths(repository: &Repository, folder: &Path) -> Option<Vec<PathBuf>> {
    let entry = repository.unfinished_worktree(folder)?;
    let tracked = repository.tracked_files().unwrap_or_default();
    let protected: BTreeSet<_> = tracked.iter().filter_map(|file| protected_part(file)).collect();
    let links = [folder.join(".git"), entry.join("gitdir"), entry.join("commondir")];
    Some(links.into_iter().chain(protected.into_iter().map(|path| folder.join(path))).collect())
}

/// The path that a grant must name to write `file`, if a grant on the worktree is not enough.
fn protected_part(file: &Path) -> Option<&Path> {
    file.ancestors().take_while(|path| is_protected_name(path) || is_sensitive_name(path)).last()
}
