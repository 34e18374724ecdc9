//! Finds the files in granted folders that a grant on the folder may not cover.
//!
//! Each folder's listing is kept until the folder changes, so a repeat costs one `stat` a folder.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use toolhost_policy::{is_protected_name, is_sensitive_name};

use super::{Kind, SYSTEM, View};

const MAX_FOLDERS: usize = 200_000;
/// Timestamps are coarse, so a listing this fresh could miss a change without our noticing.
const SETTLE_SECONDS: i64 = 2;
/// Installed packages hold test keys rather than the user's, and most of a project's folders.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
const GIT_BULK_FOLDERS: [&str; 4] = ["objects", "refs", "logs", "lfs"];

#[derive(Clone)]
pub struct Notable {
    pub path: PathBuf,
    /// A file, not a link or folder, whose name says that it holds credentials.
    pub is_sensitive: bool,
    pub is_socket: bool,
}

#[derive(Default)]
struct Listing {
    version: (u64, i64, i64),
    folders: Vec<PathBuf>,
    notable: Vec<Notable>,
    /// Marked as build output, as cargo's `target` is.
    is_cache: bool,
}

static LISTINGS: LazyLock<Mutex<HashMap<OsString, Arc<Listing>>>> = LazyLock::new(Mutex::default);

/// Sockets, and paths whose names say that they hold credentials or are obeyed. Parents come before their children.
pub fn notable_paths(roots: &[PathBuf], view: &View) -> io::Result<Vec<Notable>> {
    let mut found = Vec::new();
    let is_installed = |root: &PathBuf| SYSTEM.entries.contains_key(root) || root.ends_with(PACKAGE_FOLDERS[0]);
    for root in roots.iter().filter(|root| !is_installed(root)) {
        let mut waiting = vec![root.clone()];
        for visited in 0.. {
            let Some(folder) = waiting.pop() else { break };
            if visited == MAX_FOLDERS {
                let root = root.display();
                let message = format!("{root} has over {MAX_FOLDERS} folders to check for keys; grant a smaller one");
                return Err(io::Error::other(message));
            }
            if view.entries.get(folder.as_path()).is_some_and(|entry| entry.kind == Kind::Closed) {
                continue;
            }
            let Some(listing) = listing(&folder) else { continue };
            found.extend(listing.notable.iter().cloned());
            // A tool that can write could mark any folder.
            if !listing.is_cache || folder == *root || view.is_writable(&folder) {
                waiting.extend(listing.folders.iter().cloned());
            }
        }
    }
    Ok(found)
}

fn listing(folder: &Path) -> Option<Arc<Listing>> {
    let status = folder.symlink_metadata().ok().filter(|status| status.is_dir())?;
    let version = (status.ino(), status.ctime(), status.ctime_nsec());
    if let Some(known) = LISTINGS.lock().get(folder.as_os_str()).filter(|known| known.version == version) {
        return Some(known.clone());
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64);
    let listing = Arc::new(read(folder, version));
    if status.ctime() + SETTLE_SECONDS <= now {
        let mut listings = LISTINGS.lock();
        if listings.len() >= MAX_FOLDERS {
            listings.clear();
        }
        listings.insert(folder.into(), listing.clone());
    }
    Some(listing)
}

fn read(folder: &Path, version: (u64, i64, i64)) -> Listing {
    let mut listing = Listing { version, ..Listing::default() };
    let in_git = folder.ends_with(".git");
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (Ok(kind), name, path) = (entry.file_type(), entry.file_name(), entry.path()) else { continue };
        let is_among = |names: &[&str]| names.iter().any(|known| name == *known);
        listing.is_cache |= name == "CACHEDIR.TAG";
        let has_sensitive_name = is_sensitive_name(&path);
        if kind.is_socket() || has_sensitive_name || is_protected_name(&path) {
            let is_sensitive = has_sensitive_name && !kind.is_dir() && !kind.is_symlink();
            listing.notable.push(Notable { path: path.clone(), is_sensitive, is_socket: kind.is_socket() });
        }
        if kind.is_dir() && !is_among(&PACKAGE_FOLDERS) && !(in_git && is_among(&GIT_BULK_FOLDERS)) {
            listing.folders.push(path);
        }
    }
    listing
}
