//! The worktrees of one git repository, which share answers and trust.
//!
//! Invariant: a folder counts as a worktree only if the repository lists it and it points back, since any folder can
//! claim to belong to a repository.

use std::path::{Path, PathBuf};

use crate::config::read_text;
use crate::project::Project;

/// One project, as it is in each worktree of its repository.
#[derive(Debug)]
pub(crate) struct Worktrees {
    /// The top folder of each worktree, the main one first.
    pub all: Vec<PathBuf>,
    /// The top folder of the worktree in use.
    pub current: PathBuf,
    /// The project's root, relative to a worktree's top folder.
    root: PathBuf,
}

impl Worktrees {
    pub fn of(project: &Project) -> Self {
        let current = project.worktree.clone();
        let all = listed_beside(&current).filter(|all| all.contains(&current)).unwrap_or_else(|| vec![current.clone()]);
        Self { all, root: project.root.strip_prefix(&current).unwrap_or(&project.root).into(), current }
    }

    pub fn main(&self) -> &Path {
        &self.all[0]
    }

    /// The index of `current` in `all`.
    pub fn position(&self) -> usize {
        self.all.iter().position(|worktree| *worktree == self.current).unwrap_or_default()
    }

    /// The project's root in `worktree`.
    pub fn root_in(&self, worktree: &Path) -> PathBuf {
        join(worktree, &self.root)
    }

    /// Whether `path` is in a worktree other than `own`. Worktrees may lie inside each other.
    pub fn is_foreign(&self, path: &Path, own: &Path) -> bool {
        let holders = self.all.iter().filter(|worktree| path.starts_with(worktree));
        holders.max_by_key(|worktree| worktree.as_os_str().len()).is_some_and(|holder| holder != own)
    }

    /// `text` with the current worktree's path replaced by the main one's. `None` if `text` already names the main
    /// worktree, since two different texts would then give the same result.
    pub fn as_in_main(&self, text: &str) -> Option<String> {
        let (main, current) = (self.main().to_str()?, self.current.to_str()?);
        let pieces = split_at_folder(text, current);
        pieces.iter().all(|piece| split_at_folder(piece, main).len() == 1).then(|| pieces.join(main))
    }
}

/// `path` in the worktree `to`, if it is in `from`. Any other path stays as it is.
pub(crate) fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.into(), |rest| join(to, rest))
}

/// `Path::join` without the trailing slash that joining an empty path would leave.
fn join(folder: &Path, rest: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}

/// The pieces of `text` around each place where it names `folder` or a path beneath it.
fn split_at_folder<'a>(text: &'a str, folder: &str) -> Vec<&'a str> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices(folder) {
        let (before, after) = (&text[..at], &text[at + folder.len()..]);
        let is_start = before.is_empty() || before.ends_with([' ', '\'', '"', '=', '`']);
        if is_start && (after.is_empty() || after.starts_with(['/', ' ', '\'', '"', ',', '`'])) {
            pieces.push(&text[start..at]);
            start = at + folder.len();
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// The worktrees of the repository that `worktree` claims, if it has linked ones.
fn listed_beside(worktree: &Path) -> Option<Vec<PathBuf>> {
    let dot_git = worktree.join(".git");
    let entries = match dot_git.is_dir() {
        true => dot_git.join("worktrees"),
        false => path_in(&dot_git, "gitdir:")?.parent().filter(|folder| folder.ends_with("worktrees"))?.into(),
    };
    let repository = entries.parent()?;
    // A bare repository has no main worktree, so a path that no project can have stands for it.
    let main = if repository.ends_with(".git") { repository.parent()?.into() } else { repository.join("HEAD") };
    let linked = entries.read_dir().ok()?.flatten().filter_map(|entry| {
        let dot_git = path_in(&entry.path().join("gitdir"), "").filter(|file| file.ends_with(".git"))?;
        (path_in(&dot_git, "gitdir:")? == entry.path()).then_some(dot_git.parent()?.to_owned())
    });
    Some([main].into_iter().chain(linked).collect())
}

/// The path that one of git's link files holds after `prefix`, resolved.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read_text(file).ok()??;
    file.with_file_name("").join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
}
