//! Whether a resolved path may be touched: reads from the scope at hand, anything else by asking the host.

use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, OFlags};
use toolhost_files::{Observation, Touch, open_resolved};
use toolhost_policy::{Need, Verdict, resolve_path};
use toolhost_protocol::{FromSandbox, Reply, Request};

use crate::world::{self, world};
use crate::{activity, link};

/// Checks a touch by the tool's own code. While a file is described, its description then depends on that path.
pub fn check_touch(touch: Touch, path: &Path) -> io::Result<()> {
    check(touch, path)?;
    match touch {
        Touch::Inspect => world::observe(Observation::kind, path),
        Touch::Read => world::observe(Observation::content, path),
        Touch::Write | Touch::Replace => {}
    }
    Ok(())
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
    let is_free = !world::is_describing() && matches!(world().readable.read().check(&path), Verdict::Free);
    is_free.then_some(path)
}

/// Loading a module is a read.
pub fn check_module_read(path: &Path) -> io::Result<()> {
    check(Touch::Read, path)
}

fn check(touch: Touch, path: &Path) -> io::Result<()> {
    let world = world();
    let is_write = matches!(touch, Touch::Write | Touch::Replace);
    if path == Path::new("/dev/null") && touch != Touch::Replace {
        return Ok(());
    }
    if path.starts_with(&world.temp) && !(is_write && activity::load().is_some()) {
        // Every time, because the tool, or the end of an earlier sandbox, may have removed it.
        std::fs::DirBuilder::new().mode(0o700).create(&world.temp).ok();
        return Ok(());
    }
    if !is_write && is_readable(touch, path) {
        return Ok(());
    }
    if let Reply::Readable(scope) =
        link::ask_blocking(Request::Touch(touch, path.into()), &[]).map_err(link::io_error)?
    {
        *world.readable.write() = scope;
    }
    Ok(())
}

fn is_readable(touch: Touch, path: &Path) -> bool {
    let world = world();
    let readable = world.readable.read();
    match readable.check(path) {
        Verdict::Free => true,
        Verdict::Granted => {
            link::send(&FromSandbox::Used(activity::current(), Need::Read(path.into())));
            true
        }
        Verdict::Never(_) => false,
        // A listing of the parent would tell as much, so `existsSync(".env")` and a missing `.env` ask nothing.
        Verdict::Ask => {
            let is_listed =
                path.parent().is_some_and(|up| matches!(readable.check(up), Verdict::Free | Verdict::Granted));
            // TypeScript's compiler, for one, looks for its own path in capitals to learn whether case matters.
            let leads_nowhere =
                || path.ancestors().nth(path.components().count().saturating_sub(2)).is_some_and(|top| !top.exists());
            // Prettier and its kin try dozens of names for their settings in each folder above the root.
            let is_above_root = path.parent().is_some_and(|up| world.root.starts_with(up));
            // A recursive `mkdir` looks at the folders on the way to the one that was granted.
            let is_on_the_way =
                || world.root.starts_with(path) || world.temp.starts_with(path) || readable.leads_to_grant(path);
            // Such as a virtual environment called `.env`, whose files are free.
            let is_only_named_like_a_key = || readable.check(&path.join("any")) == Verdict::Free && path.is_dir();
            // Packages look a program up as `Bun.which` does, in every folder of `PATH`.
            let is_among_programs = || {
                let mut folders = std::env::split_paths(&world.search_path).filter(|folder| folder.is_absolute());
                folders.any(|folder| path.parent() == Some(&resolve_path(&folder)))
            };
            touch == Touch::Inspect && (is_listed || is_on_the_way() || leads_nowhere() || is_among_programs())
                || is_listed && is_only_named_like_a_key()
                || (is_listed || is_above_root) && path.symlink_metadata().is_err()
        }
    }
}
