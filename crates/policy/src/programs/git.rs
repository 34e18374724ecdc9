//! The protected paths that git changes together, so that one question can cover a whole repository or worktree.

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
        } else if program.has_arg("worktree") {
            Repository::around(self.project())
                .and_then(|repository| Some(worktree_paths(&repository, path, &repository.unfinished_worktree(path)?)))
        } else {
            None
        };
        self.undecided_writes(program, paths)
    }

    /// The undecided writes that follow `need`, if it is in a linked worktree that `program` is removing.
    pub fn needs_to_remove_worktree(&self, program: &RunningProgram, need: &Need) -> Vec<Need> {
        let (Need::Read(path) | Need::Write(path)) = need else { return Vec::new() };
        let is_removing = program.is_git() && program.has_arg("worktree") && program.has_arg("remove");
        let paths = is_removing.then(|| Repository::around(self.project())).flatten().and_then(|repository| {
            let (folder, entry) = repository.linked_worktree_holding(path)?;
            Some([vec![folder.clone()], worktree_paths(&repository, &folder, &entry)].concat())
        });
        self.undecided_writes(program, paths)
    }

    fn undecided_writes(&self, program: &RunningProgram, paths: Option<Vec<PathBuf>>) -> Vec<Need> {
        let needs = paths.into_iter().flatten().map(Need::Write);
        needs.filter(|need| self.check_program(program, need) == Verdict::Ask).take(MAX_PATHS).collect()
    }
}

impl RunningProgram {
    fn has_arg(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }
}

/// The files that link the worktree in `folder` to its `entry` in the repository, and its checkout's protected files.
fn worktree_paths(repository: &Repository, folder: &Path, entry: &Path) -> Vec<PathBuf> {
    let tracked = repository.tracked_files().unwrap_or_default();
    let protected: BTreeSet<_> = tracked.iter().filter_map(|file| protected_part(file)).collect();
    let links = [folder.join(".git"), entry.join("gitdir"), entry.join("commondir")];
    links.into_iter().chain(protected.into_iter().map(|path| folder.join(path))).collect()
}

/// The path that a grant must name to write `file`, if a grant on the worktree is not enough.
fn protected_part(file: &Path) -> Option<&Path> {
    file.ancestors().take_while(|path| is_protected_name(path) || is_sensitive_name(path)).last()
}
