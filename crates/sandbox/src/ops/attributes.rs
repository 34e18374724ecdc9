//! Ops for `fchmod`, `fchown` and `futimes`, which change a file's attributes through a descriptor.
//!
//! Invariant: the descriptor was opened for writing by `CheckedFs`, so the same change by path was allowed then.

use std::cell::RefCell;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use deno_core::{OpState, op2};
use deno_error::JsErrorBox;
use deno_runtime::deno_io::FdTable;
use deno_runtime::deno_io::fs::{File, FsResult};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

/// Whether `file` is a regular file that was opened for writing by path. That excludes the standard streams, which have
/// no path, and `/dev/null`, which opens without a grant.
fn is_granted(file: &Rc<dyn File>) -> bool {
    let Some(raw) = file.maybe_path().and_then(|_| file.clone().backing_fd()) else { return false };
    // SAFETY: `file` keeps the descriptor open.
    let descriptor = unsafe { BorrowedFd::borrow_raw(raw) };
    fcntl_getfl(descriptor).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))
        && fstat(descriptor).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::RegularFile)
}

fn change(state: &OpState, fd: i32, apply: impl FnOnce(Rc<dyn File>) -> FsResult<()>) -> Result<(), JsErrorBox> {
    let closed = || JsErrorBox::from_err(io::Error::from_raw_os_error(libc::EBADF));
    let file = state.borrow::<FdTable>().get(fd).cloned().ok_or_else(closed)?;
    if !is_granted(&file) {
        return Err(JsErrorBox::generic(
            "fchmod, fchown and futimes need a file that is open for writing; open it with \"r+\", or use chmod, \
             chown or utimes with its path",
        ));
    }
    apply(file).map_err(JsErrorBox::from_err)
}

#[op2(fast)]
pub fn op_set_mode_sync(state: &mut OpState, fd: i32, #[smi] mode: u32) -> Result<(), JsErrorBox> {
    change(state, fd, |file| file.chmod_sync(mode & 0o777))
}

#[op2]
pub async fn op_set_mode(state: Rc<RefCell<OpState>>, fd: i32, #[smi] mode: u32) -> Result<(), JsErrorBox> {
    change(&state.borrow(), fd, |file| file.chmod_sync(mode & 0o777))
}

#[op2(fast)]
pub fn op_set_owner_sync(state: &mut OpState, fd: i32, #[smi] uid: u32, #[smi] gid: u32) -> Result<(), JsErrorBox> {
    change(state, fd, |file| file.chown_sync(Some(uid), Some(gid)))
}

#[op2]
pub async fn op_set_owner(
    state: Rc<RefCell<OpState>>,
    fd: i32,
    #[smi] uid: u32,
    #[smi] gid: u32,
) -> Result<(), JsErrorBox> {
    change(&state.borrow(), fd, |file| file.chown_sync(Some(uid), Some(gid)))
}

#[op2(fast)]
pub fn op_set_times_sync(
    state: &mut OpState,
    fd: i32,
    #[number] read: i64,
    #[smi] read_ns: u32,
    #[number] written: i64,
    #[smi] written_ns: u32,
) -> Result<(), JsErrorBox> {
    change(state, fd, |file| file.utime_sync(read, read_ns, written, written_ns))
}

#[op2]
pub async fn op_set_times(
    state: Rc<RefCell<OpState>>,
    fd: i32,
    #[number] read: i64,
    #[smi] read_ns: u32,
    #[number] written: i64,
    #[smi] written_ns: u32,
) -> Result<(), JsErrorBox> {
    change(&state.borrow(), fd, |file| file.utime_sync(read, read_ns, written, written_ns))
}
