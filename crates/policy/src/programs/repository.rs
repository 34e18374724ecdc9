//! Where git keeps a project's history.

use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

use crate::paths::resolve_path;
use crate::project::Project;

const MAX_TRACKED_KEY_BYTES: u64 = 1 << 20;

/// The repository around the root.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub worktree: PathBuf,
    /// `.git`, or the folder that a linked worktree shares, or a submodule's.
    pub history: PathBuf,
}

impl Repository {
    /// The repository that contains the project's root. One at or above the home folder does not count, since a
    /// repository of dotfiles would open everything.
    pub fn around(project: &Project) -> Option<Self> {
        let mut above = project.root.ancestors().take_while(|folder| !project.dirs.home.starts_with(folder));
        let worktree = above.find(|folder| folder.join(".git").exists())?.to_owned();
        Some(Self { history: shared_folder(&worktree).unwrap_or_else(|| worktree.join(".git")), worktree })
    }

    /// Whether the index holds exactly this file's content, as it does for a test's key. Git could print that anyway.
    pub fn is_in_index(&self, file: &Path) -> Option<bool> {
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_TRACKED_KEY_BYTES)?;
        let own = path_in(&self.worktree, ".git").filter(|own| own.starts_with(&self.history));
        let index = std::fs::read(own.as_ref().unwrap_or(&self.history).join("index")).ok()?;
        let content = std::fs::read(file).ok()?;
        let id = Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(&content).finalize();
        Some(memchr::memmem::find(&index, &id).is_some())
    }
}

/// The git folder of a linked worktree or a submodule. A `.git` file can name any folder, so that folder must point
/// back, or belong to an enclosing repository.
fn shared_folder(worktree: &Path) -> Option<PathBuf> {
    let linked = path_in(worktree, ".git")?;
    if worktree.ancestors().any(|above| linked.starts_with(above.join(".git/modules"))) {
        return Some(linked);
    }
    let shared = linked.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?.to_owned();
    (path_in(&linked, "gitdir")? == worktree.join(".git")).then_some(shared)
}

/// The path that one of git's pointer files names.
fn path_in(folder: &Path, file: &str) -> Option<PathBuf> {
    let text = std::fs::read_to_string(folder.join(file)).ok()?;
    Some(resolve_path(&folder.join(text.trim().trim_start_matches("gitdir: "))))
}
