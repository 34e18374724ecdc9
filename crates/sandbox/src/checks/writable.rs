//! Files that are open for writing. A tool may keep one open across calls, so each call's first write announces the
//! change: it asks the host to check it and to save the file for undo.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, SeekFrom};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use deno_core::{BufMutView, BufView, ResourceHandleFd, WriteOutcome};
use deno_runtime::deno_io::fs::{File, FsResult, FsStat};
use toolhost_files::{Change, Follow, path_of, resolve};
use toolhost_protocol::{ActivityId, FileOp};

use super::access::check_change;
use super::recording::recorded;
use crate::activity;

static ENDED_CALLS: AtomicU64 = AtomicU64::new(0);

/// Makes each open file announce its next write, which may now belong to another call.
pub fn forget_announcements() {
    ENDED_CALLS.fetch_add(1, Ordering::Relaxed);
}

/// The current activity and the number of ended calls. While both are unchanged, the host attributes changes to the
/// same call.
#[derive(Clone, Copy, Eq, PartialEq)]
struct CallEpoch(ActivityId, u64);

impl CallEpoch {
    /// `None` between calls.
    fn now() -> Option<Self> {
        (!activity::is_idle()).then(|| Self(activity::current(), ENDED_CALLS.load(Ordering::Relaxed)))
    }
}

/// Tracks the call in which a change to an open file was last announced to the host.
pub struct Announced {
    opened_at: PathBuf,
    epoch: Cell<Option<CallEpoch>>,
}

impl Announced {
    /// For a file whose opening was announced just now.
    pub fn just_now(opened_at: PathBuf) -> Self {
        Self { opened_at, epoch: Cell::new(CallEpoch::now()) }
    }

    pub fn not_yet(opened_at: PathBuf) -> Self {
        Self { opened_at, epoch: Cell::new(None) }
    }

    /// Announces `change` unless the running call has already.
    pub fn renew(&self, file: BorrowedFd, change: impl FnOnce(PathBuf) -> Change) -> io::Result<()> {
        let epoch = CallEpoch::now();
        if epoch.is_none() || epoch != self.epoch.get() {
            self.announce(file, change)?;
            self.epoch.set(epoch);
        }
        Ok(())
    }

    /// Uses the file's current path, since it may have been renamed. A deleted file needs no check: its changes are
    /// invisible.
    fn announce(&self, file: BorrowedFd, change: impl FnOnce(PathBuf) -> Change) -> io::Result<()> {
        if rustix::fs::fstat(file)?.st_nlink == 0 {
            return Ok(());
        }
        check_change(change(path_of(file).map_or_else(|| resolve(&self.opened_at, Follow::Yes), Ok)?))
    }
}

/// Wraps a Deno file, so that changes through it are announced and recorded.
pub struct WritableFile {
    inner: Rc<dyn File>,
    descriptor: ResourceHandleFd,
    announced: Announced,
    only_appends: bool,
}

impl WritableFile {
    pub fn wrap(inner: Rc<dyn File>, only_appends: bool) -> Rc<dyn File> {
        let descriptor = inner.clone().backing_fd().expect("a file on disk has a descriptor");
        let announced = Announced::just_now(inner.maybe_path().map(PathBuf::from).unwrap_or_default());
        Rc::new(Self { inner, descriptor, announced, only_appends })
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: `inner` keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    fn path(&self) -> &Path {
        &self.announced.opened_at
    }

    fn for_writing(&self) -> FsResult<Rc<dyn File>> {
        self.announced.renew(self.descriptor(), if self.only_appends { Change::Append } else { Change::Write })?;
        Ok(self.inner.clone())
    }

    /// Checks and records a write. A replay compares it with the recorded case and still makes it, since the file is a
    /// temporary copy.
    fn for_data(&self, data: &[u8]) -> FsResult<Rc<dyn File>> {
        let inner = self.for_writing()?;
        recorded(FileOp::Write, self.path()).with_bytes(data).run(|| Ok(()))?;
        Ok(inner)
    }

    fn for_other(
        &self,
        change: fn(PathBuf) -> Change,
        op: FileOp,
        arguments: impl std::fmt::Display,
    ) -> FsResult<Rc<dyn File>> {
        self.announced.announce(self.descriptor(), change)?;
        recorded(op, self.path()).with(arguments).run(|| Ok(()))?;
        Ok(self.inner.clone())
    }
}

/// Implements `File`, generating the methods that only forward to `inner`. The macro wraps the whole `impl` because
/// `async_trait` must see the methods already expanded.
macro_rules! file {
    ({ $($written:tt)* } $($sync:ident / $twin:ident($($arg:ident: $type:ty),*) -> $out:ty;)*) => {
        #[async_trait::async_trait(?Send)]
        impl File for WritableFile {
            $($written)*
            $(fn $sync(self: Rc<Self>, $($arg: $type),*) -> FsResult<$out> {
                self.inner.clone().$sync($($arg),*)
            }
            async fn $twin(self: Rc<Self>, $($arg: $type),*) -> FsResult<$out> {
                self.inner.clone().$twin($($arg),*).await
            })*
        }
    };
}

file! {
    {
        fn maybe_path(&self) -> Option<&Path> {
            self.inner.maybe_path()
        }
        fn backing_fd(self: Rc<Self>) -> Option<ResourceHandleFd> {
            Some(self.descriptor)
        }
        fn try_clone_inner(self: Rc<Self>) -> FsResult<Rc<dyn File>> {
            Ok(self)
        }
        fn as_stdio(self: Rc<Self>) -> FsResult<Stdio> {
            self.for_writing()?.as_stdio()
        }
        fn read_sync(self: Rc<Self>, buffer: &mut [u8]) -> FsResult<usize> {
            self.inner.clone().read_sync(buffer)
        }
        async fn read_byob(self: Rc<Self>, buffer: BufMutView) -> FsResult<(usize, BufMutView)> {
            self.inner.clone().read_byob(buffer).await
        }
        fn read_at_sync(self: Rc<Self>, buffer: &mut [u8], position: u64) -> FsResult<usize> {
            self.inner.clone().read_at_sync(buffer, position)
        }
        async fn read_at_async(self: Rc<Self>, buffer: BufMutView, position: u64) -> FsResult<(usize, BufMutView)> {
            self.inner.clone().read_at_async(buffer, position).await
        }
        fn write_sync(self: Rc<Self>, data: &[u8]) -> FsResult<usize> {
            self.for_data(data)?.write_sync(data)
        }
        async fn write(self: Rc<Self>, data: BufView) -> FsResult<WriteOutcome> {
            self.for_data(&data)?.write(data).await
        }
        fn write_all_sync(self: Rc<Self>, data: &[u8]) -> FsResult<()> {
            self.for_data(data)?.write_all_sync(data)
        }
        async fn write_all(self: Rc<Self>, data: BufView) -> FsResult<()> {
            self.for_data(&data)?.write_all(data).await
        }
        fn write_at_sync(self: Rc<Self>, data: &[u8], position: u64) -> FsResult<usize> {
            self.for_data(data)?.write_at_sync(data, position)
        }
        fn truncate_sync(self: Rc<Self>, length: u64) -> FsResult<()> {
            self.for_other(Change::Write, FileOp::Truncate, length)?.truncate_sync(length)
        }
        async fn truncate_async(self: Rc<Self>, length: u64) -> FsResult<()> {
            self.truncate_sync(length)
        }
        fn chmod_sync(self: Rc<Self>, mode: u32) -> FsResult<()> {
            self.for_other(Change::Attributes, FileOp::Chmod, format_args!("{mode:o}"))?.chmod_sync(mode & 0o777)
        }
        async fn chmod_async(self: Rc<Self>, mode: u32) -> FsResult<()> {
            self.chmod_sync(mode)
        }
        fn chown_sync(self: Rc<Self>, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            self.for_other(Change::Attributes, FileOp::Chown, "")?.chown_sync(uid, gid)
        }
        async fn chown_async(self: Rc<Self>, uid: Option<u32>, gid: Option<u32>) -> FsResult<()> {
            self.chown_sync(uid, gid)
        }
        fn utime_sync(self: Rc<Self>, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            self.for_other(Change::Attributes, FileOp::Utimes, written)?.utime_sync(read, read_ns, written, written_ns)
        }
        async fn utime_async(self: Rc<Self>, read: i64, read_ns: u32, written: i64, written_ns: u32) -> FsResult<()> {
            self.utime_sync(read, read_ns, written, written_ns)
        }
    }
    read_all_sync / read_all_async() -> Cow<'static, [u8]>;
    seek_sync / seek_async(position: SeekFrom) -> u64;
    datasync_sync / datasync_async() -> ();
    sync_sync / sync_async() -> ();
    stat_sync / stat_async() -> FsStat;
    lock_sync / lock_async(exclusive: bool) -> ();
    try_lock_sync / try_lock_async(exclusive: bool) -> bool;
    unlock_sync / unlock_async() -> ();
}
