//! Brings paths into given states, from whatever state they are in. Running it again finishes an interrupted run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, OFlags, Timespec, Timestamps, UTIME_OMIT};
use toolhost_files::{Pinned, open_resolved};

use crate::node::{Digest, Identity, Kind, Node, Time, open_despite_mode, set_mode};
use crate::pack::copy_range;

/// A path and the state that it is to have.
pub struct Target<'a> {
    pub path: &'a Path,
    pub state: Option<&'a Node>,
    /// Whether to restore the modification time. Otherwise a restored file gets the current time, so that builds notice
    /// it.
    pub restores_time: bool,
    /// Whether to rewrite the file that is at the path in place, even if undoing a later call has given it a new inode.
    pub is_in_place: bool,
}

/// An unsaved file or folder to move back.
pub struct Move<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    pub identity: Identity,
}

pub struct Failure {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// The work of one undo: the states to restore and the moves to make.
pub struct Restore<'a> {
    /// Holds the targets' content.
    pub pack: &'a File,
    /// Each folder comes before what is in it.
    pub targets: Vec<Target<'a>>,
    pub moves: Vec<Move<'a>>,
    /// The known paths of each hard-linked file.
    pub hard_links: HashMap<Identity, Vec<&'a Path>>,
}

enum Step<'a> {
    /// Removes what is there, unless it can become the target in place.
    Clear(&'a Path, Option<&'a Target<'a>>),
    Make(&'a Target<'a>, &'a Node),
    Move(&'a Move<'a>),
}

fn at<T>(path: &Path, outcome: io::Result<T>) -> Result<T, Failure> {
    outcome.map_err(|cause| Failure { path: path.into(), cause })
}

impl<'a> Restore<'a> {
    /// Checks that the saved bytes are whole, which they may not be after a power cut.
    pub fn verify(&self) -> Result<(), Failure> {
        for Target { path, state, .. } in &self.targets {
            let Some((node, content)) = state.and_then(|node| Some((node, node.content()?))) else { continue };
            let found = Digest::of_range(path, self.pack, content.offset, node.stat.len - content.start);
            if !found.is_ok_and(|found| found.bytes == content.digest.bytes) {
                return at(path, Err(io::Error::new(io::ErrorKind::InvalidData, "its saved copy is damaged")));
            }
        }
        Ok(())
    }

    /// Restores every target. Returns the folders that should be gone, but hold other files.
    pub fn run(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut locked_folders = HashMap::new();
        for Target { path, .. } in &self.targets {
            if let Some(node) = at(path, Node::inspect(path))?
                && node.is_folder()
                && node.stat.mode & 0o700 != 0o700
                && set_mode(path, node.stat.mode | 0o700).is_ok()
            {
                locked_folders.insert(*path, node.stat.mode);
            }
        }
        let kept = self.run_steps()?;
        for path in &kept {
            locked_folders.get(&**path).map_or(Ok(()), |mode| at(path, set_mode(path, *mode)))?;
        }
        for target in self.targets.iter().rev() {
            target.state.map_or(Ok(()), |node| at(target.path, set_attributes(target, node)))?;
        }
        Ok(kept)
    }

    /// Runs the steps, retrying those that fail for as long as others succeed. No fixed order works, since a move can
    /// both need one folder and keep another from being removed.
    fn run_steps(&self) -> Result<Vec<PathBuf>, Failure> {
        let vacated = self.moves.iter().map(|step| Step::Clear(step.to, None));
        let cleared = self.targets.iter().rev().map(|target| Step::Clear(target.path, target.state.and(Some(target))));
        // Files that are there already come first, so that their other names can be linked to them.
        let (in_place, new): (Vec<_>, Vec<_>) = self.targets.iter().partition(|target| target.is_in_place);
        let made = in_place.into_iter().chain(new).filter_map(|target| Some(Step::Make(target, target.state?)));
        let mut steps: Vec<Step> =
            vacated.chain(cleared).chain(made).chain(self.moves.iter().map(Step::Move)).collect();
        loop {
            let count = steps.len();
            let failed: Vec<_> = steps.into_iter().filter_map(|step| Some((self.take(&step).err()?, step))).collect();
            if failed.len() < count {
                steps = failed.into_iter().map(|(_, step)| step).collect();
                continue;
            }
            let leftover = failed.into_iter().map(|(cause, step)| match step {
                Step::Clear(path, None) if cause.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(path.to_owned()),
                Step::Clear(path, _) | Step::Make(&Target { path, .. }, _) | Step::Move(&Move { to: path, .. }) => {
                    at(path, Err(cause))
                }
            });
            return leftover.collect();
        }
    }

    fn take(&self, step: &Step) -> io::Result<()> {
        match *step {
            Step::Clear(path, target) => match Node::inspect(path)? {
                Some(node) if self.is_to_be_moved(&node) => Ok(()),
                Some(node) if target.is_some_and(|target| can_become(&node, target)) => Ok(()),
                Some(node) if node.is_folder() => fs::remove_dir(Pinned::entry(path)?.path()),
                Some(_) => fs::remove_file(Pinned::entry(path)?.path()),
                None => Ok(()),
            },
            Step::Make(target, wanted) => match Node::inspect(target.path)? {
                Some(node) if self.is_to_be_moved(&node) || !can_become(&node, target) => {
                    Err(io::ErrorKind::AlreadyExists.into())
                }
                Some(node) => self.make(target.path, wanted, Some(&node)),
                None => self.make(target.path, wanted, self.link_again(target.path, wanted).as_ref()),
            },
            Step::Move(&Move { from, to, identity }) => match Node::inspect(to)? {
                Some(node) if node.stat.identity == identity => Ok(()),
                Some(_) => Err(io::ErrorKind::AlreadyExists.into()),
                None => fs::rename(Pinned::entry(from)?.path(), Pinned::entry(to)?.path()),
            },
        }
    }

    fn is_to_be_moved(&self, node: &Node) -> bool {
        self.moves.iter().any(|step| step.identity == node.stat.identity)
    }

    /// Makes `path` a hard link, if it was one and another of its names has the right content.
    fn link_again(&self, path: &Path, wanted: &Node) -> Option<Node> {
        let is_right = |name: &&&Path| matches!(Node::inspect_like(name, Some(wanted)), Ok(Some(node)) if node.has_same_content(wanted));
        let name = self.hard_links.get(&wanted.stat.identity)?.iter().find(is_right)?;
        fs::hard_link(Pinned::entry(name).ok()?.path(), Pinned::entry(path).ok()?.path()).ok()?;
        Node::inspect(path).ok()?
    }

    fn make(&self, path: &Path, target: &Node, current: Option<&Node>) -> io::Result<()> {
        match (&target.kind, current) {
            (Kind::File(_), Some(_))
                if Node::inspect_like(path, Some(target))?.is_some_and(|node| node.has_same_content(target)) =>
            {
                Ok(())
            }
            (Kind::File(content), _) => {
                let file = match current {
                    Some(current) => open_despite_mode(path, &current.stat, OFlags::WRONLY)?,
                    None => open_resolved(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?,
                };
                copy_range(self.pack, content.offset, &file, content.start, target.stat.len - content.start)?;
                file.set_len(target.stat.len)
            }
            (Kind::Folder, None) => fs::DirBuilder::new().mode(0o700).create(Pinned::entry(path)?.path()),
            (Kind::Link(destination), None) => symlink(destination, Pinned::entry(path)?.path()),
            _ => Ok(()),
        }
    }
}

/// Whether `current` can be changed into the target without removing it. A file is rewritten in place where possible,
/// so that its hard links and open descriptors see the undo too.
fn can_become(current: &Node, target: &Target) -> bool {
    let Some(wanted) = target.state else { return false };
    match (&current.kind, &wanted.kind) {
        (Kind::File(_), Kind::File(content)) => {
            content.start > 0 || target.is_in_place || current.stat.identity == wanted.stat.identity
        }
        (Kind::Link(a), Kind::Link(b)) => a == b,
        (Kind::Folder, Kind::Folder) => true,
        _ => false,
    }
}

fn set_attributes(target: &Target, wanted: &Node) -> io::Result<()> {
    let current = Node::inspect(target.path)?.ok_or(io::ErrorKind::NotFound)?;
    let entry = Pinned::entry(target.path)?;
    if current.stat.owner != wanted.stat.owner {
        // Only root can give a file away.
        lchown(entry.path(), Some(wanted.stat.owner.0), Some(wanted.stat.owner.1)).ok();
    }
    let lost_special_bits = current.stat.owner != wanted.stat.owner && wanted.stat.mode > 0o777;
    if (current.stat.mode != wanted.stat.mode || lost_special_bits) && !matches!(wanted.kind, Kind::Link(_)) {
        set_mode(target.path, wanted.stat.mode)?;
    }
    if target.restores_time && current.stat.modified != wanted.stat.modified {
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        let times = Timestamps { last_access, last_modification: timespec(wanted.stat.modified) };
        rustix::fs::utimensat(CWD, entry.path(), &times, AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

fn timespec(time: Time) -> Timespec {
    const SECOND: Time = 1_000_000_000;
    Timespec { tv_sec: time.div_euclid(SECOND) as _, tv_nsec: time.rem_euclid(SECOND) as _ }
}
