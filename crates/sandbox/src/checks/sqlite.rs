//! SQLite opens files itself, also for `VACUUM INTO` and backups, so the check sits in its own `open` call.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libsqlite3_sys::{
    SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE, SQLITE_LIMIT_ATTACHED, SQLITE_TRACE_STMT, sqlite3, sqlite3_api_routines,
};
use rustix::fs::OFlags;
use toolhost_files::{Follow, Observation, Touch, open_resolved, resolve};

use super::check_touch;

/// Files that SQLite keeps beside a database. A grant on the database covers them.
const COMPANION_SUFFIXES: [&str; 3] = ["-journal", "-wal", "-shm"];
/// SQLite's default.
const MOST_ATTACHED: c_int = 10;

type Open = extern "C" fn(*const c_char, c_int, c_int) -> c_int;

pub fn install() {
    // SAFETY: the default VFS is a static of the bundled library, and `open` has the signature that it expects under
    // that name; the C API takes every system call as a pointer to a function without arguments.
    let status = unsafe {
        let vfs = libsqlite3_sys::sqlite3_vfs_find(std::ptr::null());
        let replace = (*vfs).xSetSystemCall.expect("the unix VFS can replace system calls");
        replace(vfs, c"open".as_ptr(), Some(std::mem::transmute::<Open, unsafe extern "C" fn()>(open)))
    };
    assert_eq!(status, libsqlite3_sys::SQLITE_OK, "SQLite must not open files unchecked");
    // SAFETY: the functions have the signatures that SQLite expects, and unregistering nothing is allowed.
    unsafe {
        // This one makes folders as locks, without `open`.
        libsqlite3_sys::sqlite3_vfs_unregister(libsqlite3_sys::sqlite3_vfs_find(c"unix-dotfile".as_ptr()));
        libsqlite3_sys::sqlite3_auto_extension(Some(on_connect));
    }
}

unsafe extern "C" fn on_connect(database: *mut sqlite3, _: *mut *mut c_char, _: *const sqlite3_api_routines) -> c_int {
    let temp = &crate::world::world().temp;
    // This makes the folder, without which SQLite would spill large sorts into `/var/tmp`.
    check_touch(Touch::Inspect, temp).ok();
    let temp = CString::new(temp.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: only this thread uses SQLite, which may free the copy that it makes. `database` is being opened.
    unsafe {
        if libsqlite3_sys::sqlite3_temp_directory.is_null() {
            libsqlite3_sys::sqlite3_temp_directory = libsqlite3_sys::sqlite3_mprintf(c"%s".as_ptr(), temp.as_ptr());
        }
        libsqlite3_sys::sqlite3_trace_v2(database, SQLITE_TRACE_STMT as c_uint, Some(allow_attaching), database.cast())
    }
}

/// Deno forbids `ATTACH`, and with it `VACUUM`, just after opening, since it cannot check the file. We can.
unsafe extern "C" fn allow_attaching(_: c_uint, database: *mut c_void, _: *mut c_void, _: *mut c_void) -> c_int {
    let database = database.cast();
    // SAFETY: `on_connect` passed the connection, which is running a statement.
    unsafe {
        libsqlite3_sys::sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, MOST_ATTACHED);
        libsqlite3_sys::sqlite3_db_config(
            database,
            SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE,
            1,
            std::ptr::null_mut::<c_int>(),
        );
        libsqlite3_sys::sqlite3_trace_v2(database, 0, None, std::ptr::null_mut())
    }
}

extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a C string that outlives this call.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    match open_checked(path, OFlags::from_bits_retain(flags.cast_unsigned()), mode.cast_unsigned()) {
        Ok(file) => file.into_raw_fd(),
        Err(error) => {
            // SAFETY: the location is this thread's own `errno`.
            unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EACCES) };
            -1
        }
    }
}

fn open_checked(path: &Path, flags: OFlags, mode: u32) -> io::Result<std::fs::File> {
    let resolved = resolve(path, Follow::Yes)?;
    let name = resolved.to_string_lossy();
    let database = COMPANION_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
    let writes = flags.intersects(OFlags::ACCMODE | OFlags::CREATE);
    match database {
        // Readers of a write-ahead log open these for writing too; the database itself stays read-only to them.
        Some(database) if name.ends_with("-shm") && Path::new(&format!("{database}-wal")).is_file() => {
            check_touch(Touch::Read, database.as_ref())?
        }
        Some(database) => check_touch(if writes { Touch::Write } else { Touch::Read }, database.as_ref())?,
        // Opened only to sync a rename or a removal.
        None if resolved.is_dir() && !writes => {}
        None => check_touch(if writes { Touch::Write } else { Touch::Read }, &resolved)?,
    }
    if database.is_none() && resolved.is_file() {
        // Committed rows may be in the write-ahead log alone.
        crate::world::observe(Observation::content, format!("{name}-wal").as_ref());
    }
    open_resolved(&resolved, flags, mode)
}
