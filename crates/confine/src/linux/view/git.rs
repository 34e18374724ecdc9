//! What git needs beyond the root, to give the answers that it would give outside.

use std::fs;
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};
use toolhost_policy::resolve_path;

use super::{Kind, View};
use crate::Launch;
use crate::profile::expand;

const MAX_TRACKED_BYTES: u64 = 1024 * 1024;
/// In a folder that a linked worktree shares, these are what committing writes.
const SHARED_DATA: [&str; 3] = ["objects", "refs", "logs"];

/// The repository around the root, if there is one.
pub struct Repository {
    /// What was shown, and so must be checked for keys.
    pub folders: Vec<PathBuf>,
    /// Only when git itself is run, and not merely granted.
    index: Option<PathBuf>,
}

pub fn show(view: &mut View, launch: &Launch, is_run: bool) -> Repository {
    let mut folders = show_included(view, &launch.home);
    let mut above = launch.root.ancestors().take_while(|folder| !launch.home.starts_with(folder));
    let Some(worktree) = above.find(|folder| folder.join(".git").exists()) else {
        return Repository { folders, index: None };
    };
    // Seeing only the root, git would report the rest of the worktree as deleted.
    folders.extend(view.show(worktree, Kind::Read));
    let mut own = worktree.join(".git");
    if let Some((linked, shared)) = linked_folders(worktree) {
        if view.is_writable(worktree) {
            for folder in SHARED_DATA.map(|name| shared.join(name)).iter().chain([&linked]) {
                view.show(folder, Kind::Write);
            }
        }
        folders.extend(view.show(&shared, Kind::Read));
        own = linked;
    }
    Repository { folders, index: is_run.then(|| own.join("index")) }
}

/// The git folder of a linked worktree or submodule, and the one that it shares. A `.git` file can say anything, so
/// the folder must point back, or belong to an enclosing repository.
fn linked_folders(worktree: &Path) -> Option<(PathBuf, PathBuf)> {
    let path_in = |folder: &Path, file: &str| {
        let text = fs::read_to_string(folder.join(file)).ok()?;
        Some(resolve_path(&folder.join(text.trim().trim_start_matches("gitdir: "))))
    };
    let linked = path_in(worktree, ".git")?;
    if worktree.ancestors().any(|above| linked.starts_with(above.join(".git/modules"))) {
        return Some((linked.clone(), linked));
    }
    let shared = linked.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?.to_owned();
    (path_in(&linked, "gitdir")? == worktree.join(".git")).then_some((linked, shared))
}

/// What the user's configuration names: includes, hooks, and lists of what to ignore. Gives the folders among them.
fn show_included(view: &mut View, home: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for file in ["~/.gitconfig", "$XDG_CONFIG_HOME/git/config"].map(|text| expand(text, home)) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim().trim_matches('"'));
            let named =
                value.strip_prefix("~/").map_or_else(|| file.with_file_name("").join(value), |rest| home.join(rest));
            match key.as_str() {
                "path" | "excludesfile" | "attributesfile" if named.is_file() => drop(view.show(&named, Kind::Read)),
                // Git passes over hooks that it cannot see. A relative folder of them is in the worktree.
                "hookspath"
                    if value.starts_with(['~', '/']) && named.is_dir() && !home.starts_with(resolve_path(&named)) =>
                {
                    folders.extend(view.show(&named, Kind::Read));
                }
                _ => {}
            }
        }
    }
    folders
}

impl Repository {
    /// Whether git may read this file although its name is sensitive.
    pub fn opens(&self, file: &Path) -> bool {
        let is_configuration = file.ends_with("config") && file.with_file_name("HEAD").exists();
        self.folders.iter().any(|folder| file.starts_with(folder)) && (is_configuration || self.is_stored(file))
    }

    /// Whether the index holds exactly this content. Git could print it anyway, and would call a closed copy modified.
    fn is_stored(&self, file: &Path) -> bool {
        let is_small = file.metadata().is_ok_and(|status| status.is_file() && status.len() <= MAX_TRACKED_BYTES);
        let (true, Some(Ok(index))) = (is_small, self.index.as_ref().map(fs::read)) else { return false };
        fs::read(file).is_ok_and(|content| {
            let id = Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(&content).finalize();
            memchr::memmem::find(&index, &id).is_some()
        })
    }
}
