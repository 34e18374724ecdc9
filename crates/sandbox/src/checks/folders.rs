//! Makes a folder and those on the way to it, as `mkdir -p` does.

use std::io;
use std::path::Path;

use rustix::io::Errno;
use toolhost_files::{Change, Follow, PathAccess, resolve};

use super::checked::{Checked, folders_left};

pub fn ensure_folder(folder: &Path, mode: u32) -> io::Result<()> {
    for (left, _) in folders_left(folder)?.into_iter().rev() {
        ensure_one(left, mode)?;
    }
    ensure_one(folder, mode)
}

fn ensure_one(folder: &Path, mode: u32) -> io::Result<()> {
    let resolved = resolve(folder, Follow::Yes)?;
    // Tools often call this before every use of a folder. If the folder exists, that needs no write grant.
    if resolved.is_dir() {
        return Checked::to_access(PathAccess::Inspect, folder, Follow::Yes).map(drop);
    }
    // Resolving passes a dangling link, so what it points to would be made.
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    if let Some(obstacle) = nearest.filter(|path| !path.is_dir()) {
        let is_there = Checked::to_access(PathAccess::Inspect, obstacle, Follow::Yes)?.metadata().is_ok();
        return Err(if is_there && obstacle != folder { Errno::NOTDIR } else { Errno::EXIST }.into());
    }
    Checked::to_change(Change::Create, &resolved, Follow::Yes)?.create_folders(mode)
}
