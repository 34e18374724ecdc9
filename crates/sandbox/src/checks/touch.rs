//! Whether a resolved path may be touched: reads from the scope at hand, anything else by asking the host.

use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, OFlags};
use toolhost_files::{Change, Observation, Touch, open_resolved};
use toolhost_policy::{Need, Verdict};
use toolhost_protocol::{FromSandbox, Request};

use crate::world::{self, world};
use crate::{activity, link};

/// Checks a touch by the tool's own code. While a file is described, its description then depends on that path.
pub fn check_touch(touch: Touch, path: &Path) -> io::Result<()> {
    let checked = check(touch, path);
    match touch {
        _ if checked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) => {}
        Touch::Inspect => world::observe(Observation::kind, path),
        Touch::Read => world::observe(Observation::content, path),
        Touch::Write => {}
    }
    checked
}

/// The short way for most reads: a path that is free as it is written, and turns out to hold no link.
pub fn open_if_free(path: &Path) -> Option<File> {
    open_resolved(&if_free(path)?, OFlags::RDONLY, 0).ok()
}

/// [`open_if_free`] for a listing.
pub fn open_folder_if_free(path: &Path) -> Option<Dir> {
    Dir::new(open_resolved(&if_free(path)?, OFlags::RDONLY | OFlags::DIRECTORY, 0).ok()?).ok()
}

fn if_free(path: &Path) -> Option<PathBuf> {
    let path: PathBuf = std::path::absolute(path).ok()?.components().collect();
    let is_free = !world::is_describing()
        && world().hold.is_none()
        && matches!(world().readable.read().check(&path), Verdict::Free);
    is_free.then_some(path)
}

/// Loading a module is a read.
pub fn check_module_read(path: &Path) -> io::Result<Readable<'_>> {
    check(Touch::Read, path).map(|()| Readable(path))
}

/// A resolved path that may be read.
pub struct Readable<'a>(&'a Path);

impl Readable<'_> {
    pub fn open(self) -> io::Result<File> {
        open_resolved(self.0, OFlags::RDONLY, 0)
    }
}

/// A `package.json` or a `tsconfig.json`. It needs no check, because it only steers the loader and no tool sees its text.
pub fn read_settings(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

pub fn null_device() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

/// Returns once the host has allowed `change` and saved what it will replace.
pub(super) fn check_change(change: Change) -> io::Result<()> {
    let outside_temp = change.paths().filter(|path| !is_own(path, true)).count();
    match &change {
        Change::Write(path) | Change::Append(path) if path == Path::new("/dev/null") => Ok(()),
        _ if outside_temp == 0 => Ok(()),
        // Writing to it is free, but root could also change its mode or remove it.
        _ if change.paths().any(|path| path == Path::new("/dev/null")) => {
            Err(io::Error::from_raw_os_error(libc::EPERM))
        }
        // The host would say the same, but without the error's number.
        _ => match change.certain_failure() {
            Some((path, error)) if world().readable.read().check_inspect(path).is_allowed() => Err(error),
            _ => Ok(link::ask_blocking(Request::Change(change), &[]).map(drop)?),
        },
    }
}

/// Makes the folder each time, because the tool, or the end of an earlier sandbox, may have removed it.
pub fn temp_folder() -> &'static Path {
    std::fs::DirBuilder::new().mode(0o700).create(&world().temp).ok();
    &world().temp
}

/// Whether `path` is in the tool's temp folder. While a file loads, it may not write even there.
fn is_own(path: &Path, writes: bool) -> bool {
    path.starts_with(&world().temp) && !(writes && activity::load().is_some()) && path.starts_with(temp_folder())
}

fn check(touch: Touch, path: &Path) -> io::Result<()> {
    let world = world();
    if path == Path::new("/dev/null") || is_own(path, touch == Touch::Write) {
        return Ok(());
    }
    let verdict = match touch {
        Touch::Inspect => world.readable.read().check_inspect(path),
        Touch::Read => world.readable.read().check_open(path)?,
        Touch::Write => Verdict::Ask,
    };
    match verdict {
        Verdict::Free => {}
        Verdict::Granted => link::send(&FromSandbox::Used(activity::current(), Need::Read(path.into()))),
        Verdict::Ask | Verdict::Waived(_) => drop(link::ask_blocking(Request::Touch(touch, path.into()), &[])?),
    }
    Ok(())
}
