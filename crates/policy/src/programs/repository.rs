//! Where git keeps a project's history.

use std::path::{Path, PathBuf};

use crate::paths::resolve_path;
use crate::project::Project;

/// The repository around the root.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub worktree: PathBuf,
    /// `.git`, or the folder that a linked worktree shares, or a submodule's.
    pub history: PathBuf,
}

impl Repository {
    /// None at or above the home folder, where a repository of dotfiles would open everything.
    pub fn around(project: &Project) -> Option<Self> {
        let mut above = project.root.ancestors().take_while(|folder| !project.dirs.home.starts_with(folder));
        let worktree = above.find(|folder| folder.join(".git").exists())?.to_owned();
        Some(Self { history: shared_folder(&worktree).unwrap_or_else(|| worktree.join(".git")), worktree })
    }
}

/// A `.git` file can say anything, so the folder must point back, or belong to an enclosing repository.
fn shared_folder(worktree: &Path) -> Option<PathBuf> {
    let path_in = |folder: &Path, file: &str| {
        let text = std::fs::read_to_string(folder.join(file)).ok()?;
        Some(resolve_path(&folder.join(text.trim().trim_start_matches("gitdir: "))))
    };
    let linked = path_in(worktree, ".git")?;
    if worktree.ancestors().any(|above| linked.starts_with(above.join(".git/modules"))) {
        return Some(linked);
    }
    let shared = linked.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?.to_owned();
    (path_in(&linked, "gitdir")? == worktree.join(".git")).then_some(shared)
}
