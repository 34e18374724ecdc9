//! Where git keeps a project's history.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

use crate::paths::resolve_path;
use crate::project::Project;

const MAX_TRACKED_KEY_BYTES: u64 = 1 << 20;
/// In an index entry, the flags follow the file's status and its SHA-1. See gitformat-index(5).
const INDEX_FLAGS_OFFSET: usize = 60;
const INDEX_EXTENDED_FLAG: u8 = 0x40;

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
        let index = self.index()?;
        let content = std::fs::read(file).ok()?;
        let id = Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(&content).finalize();
        Some(memchr::memmem::find(&index, &id).is_some())
    }

    /// The files that git tracks, relative to the worktree. `None` for an index in a rarer format than versions 2 and 3.
    pub fn tracked_files(&self) -> Option<Vec<PathBuf>> {
        let index = self.index()?;
        let (header, mut rest) = index.split_first_chunk::<12>()?;
        let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, count @ ..] = *header else { return None };
        let mut next_name = || {
            let is_extended = rest.get(INDEX_FLAGS_OFFSET)? & INDEX_EXTENDED_FLAG != 0;
            let start = INDEX_FLAGS_OFFSET + if is_extended { 4 } else { 2 };
            let name = CStr::from_bytes_until_nul(rest.get(start..)?).ok()?.to_bytes();
            rest = rest.get((start + name.len() + 1).next_multiple_of(8)..)?;
            Some(OsStr::from_bytes(name).into())
        };
        (0..u32::from_be_bytes(count)).map(|_| next_name()).collect()
    }

    /// The entry in `worktrees` that git has begun for `folder`. Git makes it before the folder, and links them after.
    pub fn unfinished_worktree(&self, folder: &Path) -> Option<PathBuf> {
        let name = folder.file_name()?.to_str()?.replace(' ', "-");
        // Git adds a number to a name that is taken.
        let is_named = |entry: &Path| {
            let suffix = entry.file_name().and_then(OsStr::to_str).and_then(|entry| entry.strip_prefix(&name));
            suffix.is_some_and(|suffix| suffix.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let mut entries = self.history.join("worktrees").read_dir().ok()?.flatten().map(|entry| entry.path());
        entries.find(|entry| is_named(entry) && !entry.join("gitdir").exists())
    }

    /// The linked worktree that holds `path`, other than the project's own, and its entry in `worktrees`.
    pub fn linked_worktree_holding(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let mut folders = path.ancestors().take_while(|folder| !self.worktree.starts_with(folder));
        let folder = folders.find(|folder| shared_folder(folder).is_some_and(|shared| shared == self.history))?;
        Some((folder.into(), path_in(folder, ".git")?))
    }

    fn index(&self) -> Option<Vec<u8>> {
        let own = path_in(&self.worktree, ".git").filter(|own| own.starts_with(&self.history));
        std::fs::read(own.as_ref().unwrap_or(&self.history).join("index")).ok()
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
