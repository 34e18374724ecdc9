//! The file system that `node:fs`, `Deno.*` and the Bun layer all go through.
//!
//! The asynchronous methods do their work at once, on the JavaScript thread: a hop to another thread costs more than
//! most file operations, and the check needs to know which call it is for.

use std::borrow::Cow;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use deno_runtime::deno_fs::{FileSystem, FsDirEntry, FsFileType, FsReadDir, FsReadDirRc, OpenOptions, RealFs};
use deno_runtime::deno_io::StdFileResourceInner;
use deno_runtime::deno_io::fs::{File, FsError, FsResult, FsStat, FsStatFs};
use deno_runtime::deno_permissions::{CheckedPath, CheckedPathBuf};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;
use toolhost_files::{Change, Follow, Observation, PathAccess, read_whole};
use toolhost_protocol::FileOp;

use super::checked::{Checked, Handle};
use super::folders::ensure_folder;
use super::open_if_free;
use super::parser::as_written;
use super::recording::{is_recording_or_replaying, recorded};
use super::writable::WritableFile;
use crate::process_state::{self, process_state};

/// Deno's `FileSystem`, with a permission check in each operation.
#[derive(Debug)]
pub struct CheckedFs;

fn flags_of(options: OpenOptions) -> OFlags {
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
    flags
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE | OFlags::CREATE | OFlags::TRUNC)
}

fn open(path: &CheckedPath, options: OpenOptions) -> FsResult<std::fs::File> {
    let (flags, mode) = (flags_of(options), options.mode.unwrap_or(0o666) & 0o777);
    let follow = if flags.intersects(OFlags::NOFOLLOW | OFlags::EXCL) { Follow::No } else { Follow::Yes };
    if !writes(flags) {
        return recorded(FileOp::Read, path).run(|| {
            match (flags == OFlags::RDONLY).then(|| open_if_free(as_written(path))).flatten() {
                Some(file) => Ok(file),
                None => Ok(Checked::to_access(PathAccess::Read, as_written(path), follow)?.open(flags, mode)?),
            }
        });
    }
    let (change, name): (fn(PathBuf) -> Change, _) = match flags {
        _ if flags.contains(OFlags::CREATE | OFlags::EXCL) => (Change::Create, "create"),
        _ if flags.contains(OFlags::TRUNC) => (Change::Write, "replace"),
        _ if flags.contains(OFlags::APPEND) => (Change::Append, "append"),
        _ => (Change::Write, "update"),
    };
    let file = recorded(FileOp::Open, path)
        .with(name)
        .run(|| Ok(to_write(change, path, follow, flags.contains(OFlags::CREATE))?.open(flags, mode)?))?;
    if is_recording_or_replaying() {
        // In a replay the file is a temporary copy, which needs the original's append flag.
        rustix::fs::fcntl_setfl(&file, flags).map_err(io::Error::from)?;
    }
    Ok(file)
}

fn stat(op: FileOp, path: &CheckedPath, follow: Follow) -> FsResult<FsStat> {
    recorded(op, path).run(|| {
        let checked = Checked::to_access(PathAccess::Inspect, as_written(path), follow)?;
        let found = checked.metadata()?;
        if found.is_file() && op != FileOp::Exists {
            process_state::observe(Observation::stamp, checked.resolved());
        }
        Ok(FsStat::from_std(found))
    })
}

/// Checks a write. A missing file that will not be created gives "not found", without asking for a write grant.
fn to_write(change: fn(PathBuf) -> Change, path: &CheckedPath, follow: Follow, creates: bool) -> io::Result<Checked> {
    if !creates && path.symlink_metadata().is_err() {
        Checked::to_access(PathAccess::Inspect, as_written(path), follow)?.metadata()?;
    }
    Checked::to_change(change, as_written(path), follow)
}

fn to_set_attributes(path: &CheckedPath, follow: Follow) -> io::Result<Handle> {
    let checked = Checked::to_change(Change::Attributes, as_written(path), follow)?;
    if follow == Follow::Yes { checked.file() } else { checked.entry() }
}

fn copy_file(from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
    let mut source = open(from, OpenOptions::read())?;
    let found = source.metadata()?;
    // Opening the target empties it, so whatever would fail or lose the source is ruled out first.
    if found.is_dir() {
        return Err(io::Error::from(Errno::ISDIR).into());
    }
    if as_written(to).metadata().is_ok_and(|target| (target.dev(), target.ino()) == (found.dev(), found.ino())) {
        return Ok(());
    }
    let mode = found.mode() & 0o777;
    let mut target = open(to, OpenOptions::write(true, false, false, Some(mode)))?;
    let keep_mode = |target: &std::fs::File| match target.metadata()? {
        copy if copy.is_file() && copy.mode() & 0o777 != mode => {
            RealFs.chmod_sync(&to_set_attributes(to, Follow::Yes)?.path(), mode)
        }
        _ => Ok(()),
    };
    if !is_recording_or_replaying() {
        io::copy(&mut source, &mut target)?;
        return keep_mode(&target);
    }
    let bytes = read_whole(source)?;
    recorded(FileOp::Write, to)
        .with_bytes(&bytes)
        .run(|| target.write_all(&bytes).map_err(Into::into).and_then(|()| keep_mode(&target)))
}

#[derive(Debug)]
struct Listing(Mutex<std::vec::IntoIter<FsDirEntry>>);

#[async_trait::async_trait(?Send)]
impl FsReadDir for Listing {
    async fn next(&self) -> FsResult<Option<FsDirEntry>> {
        Ok(self.0.lock().next())
    }
}

/// Implements `FileSystem`, generating each `_async` method from its `_sync` one. The macro wraps the whole `impl`
/// because `async_trait` must see the methods already expanded.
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
            Ok(process_state().temp.clone())
        }
        fn chdir(&self, path: &CheckedPath) -> FsResult<()> {
            RealFs.chdir(&Checked::to_access(PathAccess::Read, as_written(path), Follow::Yes)?.file()?.path())
        }
        fn umask(&self, mask: Option<u32>) -> FsResult<u32> {
            RealFs.umask(mask)
        }
        fn open_sync(&self, path: &CheckedPath, options: OpenOptions) -> FsResult<Rc<dyn File>> {
            let file = Rc::new(StdFileResourceInner::file(open(path, options)?, Some(std::path::absolute(&**path)?)));
            let flags = flags_of(options);
            Ok(if writes(flags) { WritableFile::wrap(file, flags.contains(OFlags::APPEND)) } else { file })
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
            // A new folder's name may end in a slash.
            let folder = as_written(path).components().as_path();
            if !recursive {
                return recorded(FileOp::Mkdir, path).run(|| {
                    RealFs.mkdir_sync(&Checked::to_change(Change::Create, folder, Follow::No)?.entry()?.path(), false, mode)
                });
            }
            recorded(FileOp::EnsureFolder, path).run(|| Ok(ensure_folder(folder, mode.unwrap_or(0o777) & 0o777)?))
        }
        fn chmod_sync(&self, path: &CheckedPath, mode: u32) -> FsResult<()> {
            let chmod = || RealFs.chmod_sync(&to_set_attributes(path, Follow::Yes)?.path(), mode & 0o777);
            recorded(FileOp::Chmod, path).with(format_args!("{mode:o}")).run(chmod)
        }
        fn chown_sync(&self, path: &CheckedPath, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            let chown = || RealFs.chown_sync(&to_set_attributes(path, Follow::Yes)?.path(), uid, gid);
            recorded(FileOp::Chown, path).run(chown)
        }
        fn lchmod_sync(&self, _: &CheckedPath, _: u32) -> FsResult<()> {
            Err(FsError::NotSupported)
        }
        fn lchown_sync(&self, path: &CheckedPath, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            let chown = || RealFs.lchown_sync(&to_set_attributes(path, Follow::No)?.path(), uid, gid);
            recorded(FileOp::Chown, path).run(chown)
        }
        fn remove_sync(&self, path: &CheckedPath, recursive: bool) -> FsResult<()> {
            recorded(FileOp::Remove, path).run(|| {
                let entry = Checked::to_remove(as_written(path), recursive)?.entry()?;
                // Deno would also remove an empty folder, which Node's `unlink` refuses.
                if recursive { RealFs.remove_sync(&entry.path(), true) } else { Ok(entry.unlink()?) }
            })
        }
        fn rmdir_sync(&self, path: &CheckedPath) -> FsResult<()> {
            recorded(FileOp::Remove, path).run(|| RealFs.rmdir_sync(&Checked::to_remove(as_written(path), false)?.entry()?.path()))
        }
        fn copy_file_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            copy_file(from, to)
        }
        fn cp_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            let found = self.lstat_sync(from)?;
            if found.is_symlink {
                return self.symlink_sync(&CheckedPath::unsafe_new(self.read_link_sync(from)?.into()), to, None);
            }
            if !found.is_directory {
                return copy_file(from, to);
            }
            let entries = self.read_dir_sync(from)?;
            self.mkdir_sync(to, true, None)?;
            let child = |folder: &Path, name: &str| CheckedPath::unsafe_new(folder.join(name).into());
            entries.iter().try_for_each(|entry| self.cp_sync(&child(from, &entry.name), &child(to, &entry.name)))
        }
        fn stat_sync(&self, path: &CheckedPath) -> FsResult<FsStat> {
            stat(FileOp::Stat, path, Follow::Yes)
        }
        fn lstat_sync(&self, path: &CheckedPath) -> FsResult<FsStat> {
            stat(FileOp::Lstat, path, Follow::No)
        }
        fn statfs_sync(&self, path: &CheckedPath, bigint: bool) -> FsResult<FsStatFs> {
            RealFs.statfs_sync(&Checked::to_access(PathAccess::Inspect, as_written(path), Follow::Yes)?.file()?.path(), bigint)
        }
        fn exists_sync(&self, path: &CheckedPath) -> bool {
            stat(FileOp::Exists, path, Follow::Yes).is_ok()
        }
        fn realpath_sync(&self, path: &CheckedPath) -> FsResult<PathBuf> {
            let real_path = || Ok(Checked::to_access(PathAccess::Inspect, as_written(path), Follow::Yes)?.resolved().canonicalize()?);
            recorded(FileOp::Realpath, path).run(real_path)
        }
        fn read_dir_sync(&self, path: &CheckedPath) -> FsResult<Vec<FsDirEntry>> {
            let list = || RealFs.read_dir_sync(&Checked::to_access(PathAccess::Read, as_written(path), Follow::Yes)?.file()?.path());
            recorded(FileOp::List, path).run(list)
        }
        async fn read_dir_async(&self, path: CheckedPathBuf) -> FsResult<FsReadDirRc> {
            Ok(Arc::new(Listing(self.read_dir_sync(&path.as_checked_path())?.into_iter().into())))
        }
        async fn exists_async(&self, path: CheckedPathBuf) -> FsResult<bool> {
            Ok(self.exists_sync(&path.as_checked_path()))
        }
        fn rename_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            recorded(FileOp::Rename, from).to(to).run(|| {
                let (from, to) = Checked::to_rename(as_written(from), as_written(to))?;
                RealFs.rename_sync(&from.entry()?.path(), &to.entry()?.path())
            })
        }
        fn link_sync(&self, from: &CheckedPath, to: &CheckedPath) -> FsResult<()> {
            recorded(FileOp::Link, from).to(to).run(|| {
                // The file can be written through the new link, so the source needs a write grant too.
                let from = to_write(Change::Write, from, Follow::No, false)?;
                let to = Checked::to_change(Change::Create, as_written(to), Follow::No)?;
                RealFs.link_sync(&from.entry()?.path(), &to.entry()?.path())
            })
        }
        fn symlink_sync(&self, target: &CheckedPath, link: &CheckedPath, kind: Option<FsFileType>) -> FsResult<()> {
            recorded(FileOp::Symlink, link).with(target.display()).run(|| {
                RealFs.symlink_sync(target, &Checked::to_change(Change::Symlink, as_written(link), Follow::No)?.entry()?.path(), kind)
            })
        }
        fn read_link_sync(&self, path: &CheckedPath) -> FsResult<PathBuf> {
            let read = || RealFs.read_link_sync(&Checked::to_access(PathAccess::Inspect, as_written(path), Follow::No)?.entry()?.path());
            recorded(FileOp::Readlink, path).run(read)
        }
        fn truncate_sync(&self, path: &CheckedPath, length: u64) -> FsResult<()> {
            recorded(FileOp::Truncate, path).with(length).run(|| {
                RealFs.truncate_sync(&to_write(Change::Write, path, Follow::Yes, false)?.file()?.path(), length)
            })
        }
        fn utime_sync(&self, path: &CheckedPath, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            recorded(FileOp::Utimes, path).with(written).run(|| {
                RealFs.utime_sync(&to_set_attributes(path, Follow::Yes)?.path(), read, read_ns, written, written_ns)
            })
        }
        fn lutime_sync(&self, path: &CheckedPath, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            recorded(FileOp::Utimes, path).with(written).run(|| {
                RealFs.lutime_sync(&to_set_attributes(path, Follow::No)?.path(), read, read_ns, written, written_ns)
            })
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
