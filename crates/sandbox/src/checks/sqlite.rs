//! SQLite opens and writes files itself, also for `VACUUM INTO` and backups, so the checks sit in its system calls.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use libsqlite3_sys::{
    SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE, SQLITE_LIMIT_ATTACHED, SQLITE_TRACE_STMT, sqlite3, sqlite3_api_routines,
};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use toolhost_files::{
    Change, Follow, Observation, PathAccess, open_resolved, resolve, sqlite_companions, sqlite_database_of,
};
use toolhost_protocol::FromSandbox;

use super::access::{check_access, check_change, temp_folder};
use super::checked::Checked;
use super::writable::Announced;
use crate::link;
use crate::process_state::{self, process_state};

/// SQLite's default.
const MAX_ATTACHED: c_int = 10;

pub fn install() {
    // A build of SQLite uses one of the two names for `pwrite`.
    let replacements = [
        (c"open", open as *const ()),
        (c"unlink", unlink as *const ()),
        (c"pwrite", write_at as *const ()),
        (c"pwrite64", write_at as *const ()),
        (c"ftruncate", truncate as *const ()),
    ];
    for (name, function) in replacements {
        // SAFETY: the default VFS is a static of the bundled library, and each function has the signature that it expects
        // under that name; the C API takes every system call as a pointer to a function without arguments.
        let status = unsafe {
            let vfs = libsqlite3_sys::sqlite3_vfs_find(std::ptr::null());
            let replace = (*vfs).xSetSystemCall.expect("the unix VFS can replace system calls");
            replace(vfs, name.as_ptr(), Some(std::mem::transmute::<*const (), unsafe extern "C" fn()>(function)))
        };
        assert_eq!(status, libsqlite3_sys::SQLITE_OK, "SQLite must not reach files unchecked");
    }
    // SAFETY: the functions have the signatures that SQLite expects, and unregistering nothing is allowed.
    unsafe {
        // This VFS locks by creating folders, which would bypass the checked `open`.
        libsqlite3_sys::sqlite3_vfs_unregister(libsqlite3_sys::sqlite3_vfs_find(c"unix-dotfile".as_ptr()));
        libsqlite3_sys::sqlite3_auto_extension(Some(on_connect));
    }
}

unsafe extern "C" fn on_connect(database: *mut sqlite3, _: *mut *mut c_char, _: *const sqlite3_api_routines) -> c_int {
    // Without this folder SQLite would spill large sorts into `/var/tmp`.
    let temp = CString::new(temp_folder().as_os_str().as_bytes()).unwrap_or_default();
    static FIRST_CONNECTION: Once = Once::new();
    // SAFETY: every connection waits on this `Once`, so none reads the setting yet. SQLite allocates the copy, so it
    // may free it.
    FIRST_CONNECTION.call_once(|| unsafe {
        libsqlite3_sys::sqlite3_temp_directory = libsqlite3_sys::sqlite3_mprintf(c"%s".as_ptr(), temp.as_ptr());
    });
    // SAFETY: `database` is being opened.
    unsafe {
        libsqlite3_sys::sqlite3_trace_v2(database, SQLITE_TRACE_STMT as c_uint, Some(allow_attaching), database.cast())
    }
}

/// Re-enables `ATTACH`, which `VACUUM` also needs, at the first statement. Deno disables it just after opening because
/// it cannot check the attached file, but our `open` does.
unsafe extern "C" fn allow_attaching(_: c_uint, database: *mut c_void, _: *mut c_void, _: *mut c_void) -> c_int {
    let database = database.cast();
    // SAFETY: `on_connect` passed the connection, which is running a statement.
    unsafe {
        libsqlite3_sys::sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, MAX_ATTACHED);
        libsqlite3_sys::sqlite3_db_config(
            database,
            SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE,
            1,
            std::ptr::null_mut::<c_int>(),
        );
        libsqlite3_sys::sqlite3_trace_v2(database, 0, None, std::ptr::null_mut())
    }
}

/// The files that are open for writing, by descriptor. A closed file's entry stays until `open` reuses its number.
static OPENED: Mutex<BTreeMap<c_int, Announced>> = Mutex::new(BTreeMap::new());
/// The databases that this sandbox has been allowed to open for writing.
static WRITABLE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Returns `outcome` as a system call would: the value, or -1 with `errno` set.
fn returned<T: From<i8>>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        errno::set_errno(errno::Errno(error.raw_os_error().unwrap_or(libc::EACCES)));
        T::from(-1)
    })
}

/// # Safety
/// `path` is a C string that outlives the result.
unsafe fn path_at<'a>(path: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()))
}

extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a C string.
    let path = unsafe { path_at(path) };
    returned(open_checked(path, OFlags::from_bits_retain(flags.cast_unsigned()), mode.cast_unsigned()))
}

extern "C" fn unlink(path: *const c_char) -> c_int {
    // SAFETY: SQLite passes a C string.
    let checked = Checked::to_change(change_of, unsafe { path_at(path) }, Follow::No);
    returned(checked.and_then(|checked| std::fs::remove_file(checked.entry()?.path())).map(|()| 0))
}

extern "C" fn write_at(descriptor: c_int, bytes: *const c_void, count: usize, offset: i64) -> isize {
    // SAFETY: SQLite's own arguments.
    returned(announce(descriptor).map(|()| unsafe { libc::pwrite(descriptor, bytes, count, offset) }))
}

extern "C" fn truncate(descriptor: c_int, length: i64) -> c_int {
    // SAFETY: no preconditions.
    returned(announce(descriptor).map(|()| unsafe { libc::ftruncate(descriptor, length) }))
}

fn change_of(file: PathBuf) -> Change {
    Change::Database { database: sqlite_database_of(&file).unwrap_or(&file).into(), file }
}

/// Tells the host about a write, so that it saves the file for undo. This waits for the first write, because most
/// connections are opened for writing but only read.
fn announce(descriptor: c_int) -> io::Result<()> {
    // SAFETY: SQLite is about to write to the descriptor, so it is open.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
    OPENED.lock().get(&descriptor).map_or(Ok(()), |announced| announced.renew(file, change_of))
}

fn open_checked(path: &Path, mut flags: OFlags, mode: u32) -> io::Result<c_int> {
    let resolved = resolve(path, Follow::Yes)?;
    // A grant on a database also covers its journal, write-ahead log and shared-memory files.
    let database = sqlite_database_of(&resolved).unwrap_or(&resolved);
    let [_, log, shared_memory] = sqlite_companions(database);
    let writes = flags.intersects(OFlags::ACCMODE | OFlags::CREATE);
    match writes {
        // A reader needs the write-ahead log to exist, to see a later writer's changes. It may create the log, but not
        // write to it.
        _ if resolved == log && database.is_file() && !WRITABLE.lock().contains(database) => {
            check_access(PathAccess::Read, database)?;
            flags -= OFlags::ACCMODE | OFlags::TRUNC;
        }
        // Readers write their position to the log's shared-memory index. The database itself stays read-only for them.
        _ if resolved == shared_memory && log.is_file() => check_access(PathAccess::Read, database)?,
        true if flags.contains(OFlags::CREATE) && !resolved.exists() => check_change(change_of(resolved.clone()))?,
        true => check_access(PathAccess::Write, database)?,
        // Opened only to sync a rename or a removal.
        false if resolved.is_dir() => {}
        false => check_access(PathAccess::Read, database)?,
    }
    if resolved == database && resolved.is_file() {
        // Committed rows may be in the write-ahead log alone.
        process_state::observe(Observation::content, &log);
    }
    let descriptor = open_resolved(&resolved, flags, mode)?.into_raw_fd();
    if resolved == database && resolved.is_file() && !resolved.starts_with(&process_state().temp) {
        link::send(&FromSandbox::OpenedDatabase);
    }
    if writes && resolved == database {
        WRITABLE.lock().insert(resolved.clone());
    }
    let opened = &mut *OPENED.lock();
    match flags.intersects(OFlags::ACCMODE) && resolved != shared_memory {
        true => opened.insert(descriptor, Announced::not_yet(resolved)),
        false => opened.remove(&descriptor),
    };
    Ok(descriptor)
}
