//! Permission checks on resolved paths. The sandbox decides reads from its read scope, and asks the host about
//! everything else.

use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, OFlags};
use toolhost_files::{Change, Observation, PathAccess, open_resolved};
use toolhost_policy::{Need, Verdict};
use toolhost_protocol::{FromSandbox, Request};

use crate::process_state::{self, process_state};
use crate::{activity, link};

/// Checks an access by the tool's own code. While a file is being described, also records the path as a dependency of
/// its manifest.
pub fn check_access(path_access: PathAccess, path: &Path) -> io::Result<()> {
    let checked = check(path_access, path);
    match path_access {
        _ if checked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) => {}
        PathAccess::Inspect => process_state::observe(Observation::kind, path),
        PathAccess::Read => process_state::observe(Observation::content, path),
        PathAccess::Write => {}
    }
    checked
}

/// The fast path for most reads: opens `path` if reading it needs no grant (`Verdict::Free`) and it contains no
/// symlink.
pub fn open_if_free(path: &Path) -> Option<File> {
    open_resolved(&if_free(path)?, OFlags::RDONLY, 0).ok()
}

/// [`open_if_free`] for a listing.
pub fn open_folder_if_free(path: &Path) -> Option<Dir> {
    Dir::new(open_resolved(&if_free(path)?, OFlags::RDONLY | OFlags::DIRECTORY, 0).ok()?).ok()
}

fn if_free(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok().filter(|_| !super::checked::names_a_folder(path))?;
    let path: PathBuf = path.components().collect();
    let is_free = !process_state::is_describing()
        && process_state().record_replay.is_none()
        && matches!(process_state().readable.read().check(&path), Verdict::Free);
    is_free.then_some(path)
}

/// Checks loading a module as a read of its file.
pub fn check_module_read(path: &Path) -> io::Result<Readable<'_>> {
    check(PathAccess::Read, path).map(|()| Readable(path))
}

/// A resolved path that may be read.
pub struct Readable<'a>(&'a Path);

impl Readable<'_> {
    pub fn open(self) -> io::Result<File> {
        open_resolved(self.0, OFlags::RDONLY, 0)
    }
}

/// Reads a `package.json` or a `tsconfig.json`. This needs no check, because only the loader uses the text and no tool
/// sees it.
pub fn read_settings(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

pub fn null_device() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

/// Returns once the host has allowed `change` and saved what it will replace.
pub(super) fn check_change(change: Change) -> io::Result<()> {
    let outside_temp = change.paths().filter(|path| !is_in_temp(path, true)).count();
    match &change {
        Change::Write(path) | Change::Append(path) if path == Path::new("/dev/null") => Ok(()),
        _ if outside_temp == 0 => Ok(()),
        // Anyone may write to `/dev/null`, but no other change is allowed: root could change its mode or remove it.
        _ if change.paths().any(|path| path == Path::new("/dev/null")) => {
            Err(io::Error::from_raw_os_error(libc::EPERM))
        }
        // Fail here if the change cannot succeed. The host would fail too, but its error has no `errno`.
        _ => match change.certain_failure() {
            Some((path, error)) if may_inspect(path) => Err(error),
            _ => Ok(link::ask_blocking(Request::Change(change), &[]).map(drop)?),
        },
    }
}

/// Whether the tool may learn, with no question, what kind of thing is at `path`.
pub(super) fn may_inspect(path: &Path) -> bool {
    is_in_temp(path, false) || process_state().readable.read().check_inspect(path).is_allowed()
}

/// The tool's temp folder. It is created on each use, because the tool or an earlier sandbox's clean-up may have
/// removed it.
pub fn temp_folder() -> &'static Path {
    std::fs::DirBuilder::new().mode(0o700).create(&process_state().temp).ok();
    &process_state().temp
}

/// Whether `path` is in the tool's temp folder, and so needs no grant. Always false for a write while a file loads.
fn is_in_temp(path: &Path, writes: bool) -> bool {
    path.starts_with(&process_state().temp)
        && !(writes && activity::load().is_some())
        && path.starts_with(temp_folder())
}

fn check(path_access: PathAccess, path: &Path) -> io::Result<()> {
    let process = process_state();
    if path == Path::new("/dev/null") || is_in_temp(path, path_access == PathAccess::Write) {
        return Ok(());
    }
    let verdict = match path_access {
        PathAccess::Inspect => process.readable.read().check_inspect(path),
        PathAccess::Read => process.readable.read().check_open(path)?,
        PathAccess::Write => Verdict::Ask,
    };
    match verdict {
        Verdict::Free => {}
        Verdict::Granted => link::send(&FromSandbox::Used(activity::current(), Need::Read(path.into()))),
        Verdict::Ask | Verdict::Waived(_) => {
            drop(link::ask_blocking(Request::PathAccess(path_access, path.into()), &[])?)
        }
    }
    Ok(())
}
