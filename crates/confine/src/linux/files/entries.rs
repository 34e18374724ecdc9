//! Making, linking, moving and removing the entries of folders.

use std::path::PathBuf;

use rustix::fs::{Access, AtFlags, CWD, FileType, RenameFlags};
use rustix::io::Errno;
use toolhost_files::Change;

use super::resolve::{PathArg, ResolvedPath};
use super::{creation_mode, permit_change};
use crate::linux::call::{Call, DONE, Outcome};
use crate::linux::procfs;

/// The kind of entry to create, with its mode or, for a link, its target.
pub enum NewEntry {
    Folder(i32),
    Node(i32),
    Symlink(Vec<u8>),
}

pub fn create(call: &Call, name: &PathArg, entry: NewEntry) -> Outcome {
    let resolved = name.entry(call)?;
    if resolved.kind.is_none() && name.ends_in_slash() && !matches!(entry, NewEntry::Folder(_)) {
        return Err(Errno::NOENT);
    }
    permit_new_entry(
        call,
        &resolved,
        if matches!(entry, NewEntry::Symlink(_)) { Change::Symlink } else { Change::Create },
    )?;
    let (folder, name) = resolved.pin_folder()?;
    let wanted = match &entry {
        NewEntry::Folder(mode) | NewEntry::Node(mode) => *mode,
        NewEntry::Symlink(target) => return rustix::fs::symlinkat(&target[..], &folder, name).map(|()| DONE),
    };
    let (mode, wider) = creation_mode(call, wanted);
    match (entry, wanted as u32 & libc::S_IFMT) {
        (NewEntry::Folder(_), _) => rustix::fs::mkdirat(&folder, name, mode)?,
        (_, 0) => rustix::fs::mknodat(&folder, name, FileType::RegularFile, mode, 0)?,
        (_, libc::S_IFCHR | libc::S_IFBLK) => return Err(Errno::PERM),
        (_, kind) => rustix::fs::mknodat(&folder, name, FileType::from_raw_mode(kind), mode, 0)?,
    }
    if let Some(wider) = wider {
        let made = resolved.pin()?;
        // A folder may have inherited the set-group-id bit.
        let inherited = rustix::fs::Mode::from_raw_mode(rustix::fs::fstat(&made)?.st_mode & libc::S_ISGID);
        rustix::fs::chmod(procfs::path_to(&made), wider | inherited)?;
    }
    Ok(DONE)
}

/// Checks that nothing is at the path and that its folder is writable, then asks permission to create the entry.
pub fn permit_new_entry(call: &Call, resolved: &ResolvedPath, change: fn(PathBuf) -> Change) -> Result<(), Errno> {
    if resolved.kind.is_some() {
        return Err(Errno::EXIST);
    }
    check_folder(resolved)?;
    permit_change(call, change(resolved.path.clone()))
}

fn check_folder(resolved: &ResolvedPath) -> Result<(), Errno> {
    rustix::fs::access(resolved.path.parent().ok_or(Errno::BUSY)?, Access::WRITE_OK)
}

pub fn link(call: &Call, from: &PathArg, to: &PathArg, flags: i32) -> Outcome {
    let following = if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
    let (from, to) = (from.target(call, flags & libc::AT_EMPTY_PATH | following)?, to.entry(call)?);
    let (file, (folder, name)) = (from.pin()?, to.pin_folder()?);
    match (from.kind, to.kind) {
        (_, Some(_)) => return Err(Errno::EXIST),
        (Some(FileType::Directory), _) => return Err(Errno::PERM),
        _ if rustix::fs::fstat(&file)?.st_dev != rustix::fs::fstat(&folder)?.st_dev => return Err(Errno::XDEV),
        _ => {}
    }
    // A write through the new name changes the old file too, so linking needs permission to write that file.
    if !from.is_detached() {
        permit_change(call, Change::Write(from.path.clone()))?;
    }
    permit_new_entry(call, &to, if from.kind == Some(FileType::Symlink) { Change::Symlink } else { Change::Create })?;
    rustix::fs::linkat(CWD, procfs::path_to(&file), &folder, name, AtFlags::SYMLINK_FOLLOW).map(|()| DONE)
}

pub fn remove(call: &Call, name: &PathArg, flags: i32) -> Outcome {
    let (resolved, wants_folder) = (name.entry(call)?, flags & libc::AT_REMOVEDIR != 0);
    match resolved.kind.ok_or(Errno::NOENT)? {
        FileType::Directory if !wants_folder => return Err(Errno::ISDIR),
        FileType::Directory if name.ends_in_dots() => return Err(Errno::INVAL),
        FileType::Directory if has_entries(&resolved) => return Err(Errno::NOTEMPTY),
        FileType::Directory => {}
        _ if wants_folder || name.ends_in_slash() => return Err(Errno::NOTDIR),
        _ => {}
    }
    check_folder(&resolved)?;
    permit_change(call, Change::Remove(resolved.path.clone()))?;
    let (folder, name) = resolved.pin_folder()?;
    rustix::fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32)).map(|()| DONE)
}

fn has_entries(folder: &ResolvedPath) -> bool {
    folder.path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

pub fn rename(call: &Call, from_name: &PathArg, to_name: &PathArg, flags: i32) -> Outcome {
    let (from, to) = (from_name.entry(call)?, to_name.entry(call)?);
    let flags = RenameFlags::from_bits_retain(flags as u32);
    let (is_folder, is_swap) = (from.kind.ok_or(Errno::NOENT)?.is_dir(), flags.contains(RenameFlags::EXCHANGE));
    let device = |resolved: &ResolvedPath| Ok::<_, Errno>(rustix::fs::fstat(resolved.pin_folder()?.0)?.st_dev);
    match to.kind {
        _ if flags.contains(RenameFlags::WHITEOUT) => return Err(Errno::PERM),
        _ if device(&from)? != device(&to)? => return Err(Errno::XDEV),
        Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST),
        _ if from_name.ends_in_dots() || to_name.ends_in_dots() => return Err(Errno::BUSY),
        _ if !is_folder && (from_name.ends_in_slash() || to_name.ends_in_slash()) => return Err(Errno::NOTDIR),
        _ if from.path == to.path => return Ok(DONE),
        _ if to.path.starts_with(&from.path) => return Err(Errno::INVAL),
        None if is_swap => return Err(Errno::NOENT),
        _ if is_swap => {}
        Some(FileType::Directory) if !is_folder => return Err(Errno::ISDIR),
        Some(FileType::Directory) if has_entries(&to) => return Err(Errno::NOTEMPTY),
        Some(kind) if is_folder && !kind.is_dir() => return Err(Errno::NOTDIR),
        _ => {}
    }
    check_folder(&from).and(check_folder(&to))?;
    permit_change(call, Change::Rename { from: from.path.clone(), to: to.path.clone() })?;
    if is_swap {
        permit_change(call, Change::Rename { from: to.path.clone(), to: from.path.clone() })?;
    }
    let ((old_folder, old), (new_folder, new)) = (from.pin_folder()?, to.pin_folder()?);
    rustix::fs::renameat_with(old_folder, old, new_folder, new, flags).map(|()| DONE)
}
