//! The file system that `node:fs`, `Deno.*` and the Bun layer all go through.
//!
//! The asynchronous methods do their work at once, on the JavaScript thread: a hop to another thread costs more than
//! most file operations, and the check needs to know which call it is for.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use deno_runtime::deno_fs::{FileSystem, FsDirEntry, FsFileType, FsReadDir, FsReadDirRc, OpenOptions, RealFs};
use deno_runtime::deno_io::StdFileResourceInner;
use deno_runtime::deno_io::fs::{File, FsError, FsResult, FsStat, FsStatFs};
use deno_runtime::deno_permissions::{CheckedPath, CheckedPathBuf};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use toolhost_files::{Follow, Observation, Pinned, Touch, check_names_beneath, open_resolved, read_whole, resolve};

use super::{check_touch, open_if_free};
use crate::world::{self, world};

#[derive(Debug)]
pub struct CheckedFs;

fn reach(path: &Path, touch: Touch, follow: Follow) -> io::Result<PathBuf> {
    let resolved = resolve(path, follow)?;
    check_touch(touch, &resolved)?;
    if resolved != path {
        world::observe(Observation::target, &std::path::absolute(path)?);
    }
    Ok(resolved)
}

/// A checked path that `RealFs` can be given.
struct Held(Pinned);

impl Held {
    /// What the path leads to.
    fn file(path: &Path, touch: Touch) -> io::Result<Self> {
        Pinned::file(&Self::changeable(reach(path, touch, Follow::Yes)?, touch)?).map(Self)
    }

    /// The name itself, link or not.
    fn entry(path: &Path, touch: Touch) -> io::Result<Self> {
        Pinned::entry(&Self::changeable(reach(path, touch, Follow::No)?, touch)?).map(Self)
    }

    /// Writing to `/dev/null` is free. Changing its mode, owner or times is not, and root would succeed.
    fn changeable(path: PathBuf, touch: Touch) -> io::Result<PathBuf> {
        match touch == Touch::Write && path == Path::new("/dev/null") {
            true => Err(io::Error::from_raw_os_error(libc::EPERM)),
            false => Ok(path),
        }
    }

    fn path(&self) -> CheckedPath<'_> {
        CheckedPath::unsafe_new(self.0.path().into())
    }
}

fn open(path: &Path, options: OpenOptions) -> io::Result<std::fs::File> {
    let mut flags = OFlags::from_bits_retain(options.custom_flags.unwrap_or(0).cast_unsigned()) - OFlags::ACCMODE;
    flags |= match (options.read, options.write || options.append) {
        (_, false) => OFlags::RDONLY,
        (false, true) => OFlags::WRONLY,
        (true, true) => OFlags::RDWR,
    };
    for (wanted, flag) in [
        (options.append, OFlags::APPEND),
        (options.truncate, OFlags::TRUNC),
        (options.create, OFlags::CREATE),
        (options.create_new, OFlags::CREATE | OFlags::EXCL),
    ] {
        flags |= if wanted { flag } else { OFlags::empty() };
    }
    if let Some(file) = (flags == OFlags::RDONLY).then(|| open_if_free(path)).flatten() {
        return Ok(file);
    }
    let writes = flags.intersects(OFlags::ACCMODE | OFlags::CREATE | OFlags::TRUNC);
    let follow = if flags.intersects(OFlags::NOFOLLOW | OFlags::EXCL) { Follow::No } else { Follow::Yes };
    let resolved = reach(path, if writes { Touch::Write } else { Touch::Read }, follow)?;
    open_resolved(&resolved, flags, options.mode.unwrap_or(0o666) & 0o777)
}

fn stat(path: &Path, follow: Follow) -> FsResult<FsStat> {
    let resolved = reach(path, Touch::Inspect, follow)?;
    let found = resolved.symlink_metadata()?;
    if found.is_file() {
        world::observe(Observation::stamp, &resolved);
    }
    Ok(FsStat::from_std(found))
}

#[derive(Debug)]
struct Listing(Mutex<std::vec::IntoIter<FsDirEntry>>);

#[async_trait::async_trait(?Send)]
impl FsReadDir for Listing {
    async fn next(&self) -> FsResult<Option<FsDirEntry>> {
        Ok(self.0.lock().next())
    }
}

/// Writes the trait's `_async` twin of each `_sync` method, which `async_trait` must see already expanded.
macro_rules! file_system {
    ({ $($written:tt)* } $($twin:ident = $sync:ident($($path:ident),+ $(; $($arg:ident: $type:ty),+)?) -> $out:ty;)*) => {
        #[async_trait::async_trait(?Send)]
        impl FileSystem for CheckedFs {
            $($written)*
            $(async fn $twin(&self, $($path: CheckedPathBuf),+ $($(, $arg: $type)+)?) -> FsResult<$out> {
                self.$sync($(&$path.as_checked_path()),+ $($(, $arg)+)?)
            })*
        }
    };
}

file_system! {
    {
        fn cwd(&self) -> FsResult<PathBuf> {
            RealFs.cwd()
        }
        fn tmp_dir(&self) -> FsResult<PathBuf> {
            Ok(world().temp.clone())
        }
        fn chdir(&self, path: &CheckedPath) -> FsResult<()> {
            RealFs.chdir(&Held::file(path, Touch::Read)?.path())
        }
        fn umask(&self, mask: Option<u32>) -> FsResult<u32> {
            RealFs.umask(mask)
        }
        fn open_sync(&self, path: &CheckedPath, options: OpenOptions) -> FsResult<Rc<dyn File>> {
            Ok(Rc::new(StdFileResourceInner::file(open(path, options)?, Some(path.to_path_buf()))))
        }
        async fn open_async<'a>(&'a self, path: CheckedPathBuf, options: OpenOptions) -> FsResult<Rc<dyn File>> {
            self.open_sync(&path.as_checked_path(), options)
        }
        fn read_file_sync(&self, path: &CheckedPath, options: OpenOptions) -> FsResult<Cow<'static, [u8]>> {
            Ok(read_whole(open(path, options)?)?.into())
        }
        async fn read_file_async<'a>(&'a self, path: CheckedPathBuf, options: OpenOptions) -> FsResult<Cow<'static, [u8]>> {
            self.read_file_sync(&path.as_checked_path(), options)
        }
        fn mkdir_sync(&self, path: &CheckedPath, recursive: bool, mode: Option<u32>) -> FsResult<()> {
            if !recursive {
                return RealFs.mkdir_sync(&Held::entry(path, Touch::Write)?.path(), false, mode);
            }
            // Tools make sure of their folder before every use, which changes nothing once it is there.
            let resolved = resolve(path, Follow::Yes)?;
            check_touch(if resolved.is_dir() { Touch::Inspect } else { Touch::Write }, &resolved)?;
            Ok(Pinned::create_folders(&resolved, mode.unwrap_or(0o777) & 0o777)?)
        }
        fn chmod_sync(&self, path: &CheckedPath, mode: u32) -> FsResult<()> {
            RealFs.chmod_sync(&Held::file(path, Touch::Write)?.path(), mode & 0o777)
        }
        fn chown_sync(&self, path: &CheckedPath, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            RealFs.chown_sync(&Held::file(path, Touch::Write)?.path(), uid, gid)
        }
        fn lchmod_sync(&self, _: &CheckedPath, _: u32) -> FsResult<()> {
            Err(FsError::NotSupported)
        }
        fn lchown_sync(&self, path: &CheckedPath, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            RealFs.lchown_sync(&Held::entry(path, Touch::Write)?.path(), uid, gid)
        }
        fn remove_sync(&self, path: &CheckedPath, recursive: bool) -> FsResult<()> {
            let held = Held::entry(path, Touch::Replace)?;
            if recursive {
                check_names_beneath(&resolve(path, Follow::No)?, None, &mut check_touch)?;
            }
            RealFs.remove_sync(&held.path(), recursive)
        }
        fn rmdir_sync(&self, path: &CheckedPath) -> FsResult<()> {
            RealFs.rmdir_sync(&Held::entry(path, Touch::Replace)?.path())
        }
        fn copy_file_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            let mut source = open(from, OpenOptions::read())?;
            if resolve(from, Follow::Yes)? == resolve(to, Follow::Yes)? {
                return Ok(());
            }
            let mode = std::os::unix::fs::MetadataExt::mode(&source.metadata()?);
            io::copy(&mut source, &mut open(to, OpenOptions::write(true, false, false, Some(mode)))?)?;
            Ok(())
        }
        fn cp_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            let found = self.lstat_sync(from)?;
            if found.is_symlink {
                return self.symlink_sync(&CheckedPath::unsafe_new(self.read_link_sync(from)?.into()), to, None);
            }
            if !found.is_directory {
                return self.copy_file_sync(from, to);
            }
            let entries = self.read_dir_sync(from)?;
            self.mkdir_sync(to, true, None)?;
            let child = |folder: &Path, name: &str| CheckedPath::unsafe_new(folder.join(name).into());
            entries.iter().try_for_each(|entry| self.cp_sync(&child(from, &entry.name), &child(to, &entry.name)))
        }
        fn stat_sync(&self, path: &CheckedPath) -> FsResult<FsStat> {
            stat(path, Follow::Yes)
        }
        fn lstat_sync(&self, path: &CheckedPath) -> FsResult<FsStat> {
            stat(path, Follow::No)
        }
        fn statfs_sync(&self, path: &CheckedPath, bigint: bool) -> FsResult<FsStatFs> {
            RealFs.statfs_sync(&Held::file(path, Touch::Inspect)?.path(), bigint)
        }
        fn exists_sync(&self, path: &CheckedPath) -> bool {
            reach(path, Touch::Inspect, Follow::Yes).is_ok_and(|resolved| resolved.exists())
        }
        fn realpath_sync(&self, path: &CheckedPath) -> FsResult<PathBuf> {
            Ok(reach(path, Touch::Inspect, Follow::Yes)?.canonicalize()?)
        }
        fn read_dir_sync(&self, path: &CheckedPath) -> FsResult<Vec<FsDirEntry>> {
            RealFs.read_dir_sync(&Held::file(path, Touch::Read)?.path())
        }
        async fn read_dir_async(&self, path: CheckedPathBuf) -> FsResult<FsReadDirRc> {
            Ok(Arc::new(Listing(self.read_dir_sync(&path.as_checked_path())?.into_iter().into())))
        }
        async fn exists_async(&self, path: CheckedPathBuf) -> FsResult<bool> {
            Ok(self.exists_sync(&path.as_checked_path()))
        }
        fn rename_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            let (held_from, held_to) = (Held::entry(from, Touch::Replace)?, Held::entry(to, Touch::Replace)?);
            check_names_beneath(&resolve(from, Follow::No)?, Some(&resolve(to, Follow::No)?), &mut check_touch)?;
            RealFs.rename_sync(&held_from.path(), &held_to.path())
        }
        fn link_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            // The new name can write the same bytes, so it takes a write grant on the old one.
            RealFs.link_sync(&Held::entry(from, Touch::Write)?.path(), &Held::entry(to, Touch::Write)?.path())
        }
        fn symlink_sync(&self, target: &CheckedPath, link: &CheckedPath, kind: Option<FsFileType>) -> FsResult<()> {
            // A link can stand in for a whole folder.
            RealFs.symlink_sync(target, &Held::entry(link, Touch::Replace)?.path(), kind)
        }
        fn read_link_sync(&self, path: &CheckedPath) -> FsResult<PathBuf> {
            RealFs.read_link_sync(&Held::entry(path, Touch::Inspect)?.path())
        }
        fn truncate_sync(&self, path: &CheckedPath, length: u64) -> FsResult<()> {
            RealFs.truncate_sync(&Held::file(path, Touch::Write)?.path(), length)
        }
        fn utime_sync(&self, path: &CheckedPath, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            RealFs.utime_sync(&Held::file(path, Touch::Write)?.path(), read, read_ns, written, written_ns)
        }
        fn lutime_sync(&self, path: &CheckedPath, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            RealFs.lutime_sync(&Held::entry(path, Touch::Write)?.path(), read, read_ns, written, written_ns)
        }
    }
    mkdir_async = mkdir_sync(path; recursive: bool, mode: Option<u32>) -> ();
    chmod_async = chmod_sync(path; mode: u32) -> ();
    chown_async = chown_sync(path; uid: Option<u32>, gid: Option<u32>) -> ();
    lchmod_async = lchmod_sync(path; mode: u32) -> ();
    lchown_async = lchown_sync(path; uid: Option<u32>, gid: Option<u32>) -> ();
    remove_async = remove_sync(path; recursive: bool) -> ();
    rmdir_async = rmdir_sync(path) -> ();
    copy_file_async = copy_file_sync(from, to) -> ();
    cp_async = cp_sync(from, to) -> ();
    stat_async = stat_sync(path) -> FsStat;
    lstat_async = lstat_sync(path) -> FsStat;
    statfs_async = statfs_sync(path; bigint: bool) -> FsStatFs;
    realpath_async = realpath_sync(path) -> PathBuf;
    rename_async = rename_sync(from, to) -> ();
    link_async = link_sync(from, to) -> ();
    symlink_async = symlink_sync(target, link; kind: Option<FsFileType>) -> ();
    read_link_async = read_link_sync(path) -> PathBuf;
    truncate_async = truncate_sync(path; length: u64) -> ();
    utime_async = utime_sync(path; read: i64, read_ns: u32, written: i64, written_ns: u32) -> ();
    lutime_async = lutime_sync(path; read: i64, read_ns: u32, written: i64, written_ns: u32) -> ();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_null_device_can_be_looked_at_and_never_changed() {
        assert!(Held::changeable("/dev/null".into(), Touch::Write).is_err());
        assert!(Held::changeable("/dev/null".into(), Touch::Inspect).is_ok());
        assert!(Held::changeable("/project/dev/null".into(), Touch::Write).is_ok());
    }
}
