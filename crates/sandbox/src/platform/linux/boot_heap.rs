//! Backs the heap pages that V8 fills from the snapshot with huge pages.
//!
//! V8 maps each 256 KB page apart, and the faults of filling them take a sixth of a sandbox's start. It has no setting
//! for this, so an executable that wants it links with `--wrap=mmap64 --wrap=munmap`, which sends V8's calls here. Without
//! those flags, or should V8 ask in another way, nothing changes but the speed.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

const PAGE_BYTES: usize = 256 << 10;
/// V8 asks for this much in order to align a page, and at once gives back what follows the page.
const ASKED_BYTES: usize = 2 * PAGE_BYTES - 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// More than the larger snapshot takes.
const ARENA_BYTES: usize = 12 << 20;
const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

thread_local! {
    /// The part not yet handed out. Empty on every other thread, in the host, and once V8 has started.
    static UNUSED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Runs `boot` with V8's new heap pages coming from one stretch of huge pages.
pub fn with_huge_pages<T>(boot: impl FnOnce() -> T) -> T {
    let length = ARENA_BYTES + HUGE_PAGE_BYTES;
    // SAFETY: a new anonymous mapping, and advice on it alone.
    let mapped = unsafe {
        let mapped =
            __wrap_mmap64(std::ptr::null_mut(), length, READ_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        if mapped == libc::MAP_FAILED {
            return boot();
        }
        libc::madvise(mapped, length, libc::MADV_HUGEPAGE);
        // V8 says this of each page, which would otherwise split the mapping.
        libc::madvise(mapped, length, libc::MADV_DONTFORK);
        mapped as usize
    };
    UNUSED.set((mapped.next_multiple_of(HUGE_PAGE_BYTES), mapped + length));
    let booted = boot();
    let (next, end) = UNUSED.take();
    // SAFETY: this part was never handed out.
    unsafe { __wrap_munmap(next as *mut c_void, end - next) };
    booted
}

/// # Safety
/// As for `mmap`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_mmap64(
    hint: *mut c_void,
    length: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let (next, end) = UNUSED.get();
    if (length, access, file) == (ASKED_BYTES, READ_WRITE, -1)
        && flags & libc::MAP_FIXED == 0
        && next + ASKED_BYTES <= end
    {
        UNUSED.set((next + PAGE_BYTES, end));
        return next as *mut c_void;
    }
    // SAFETY: the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_mmap, hint, length, access, flags, file, offset) as *mut c_void }
}

/// # Safety
/// As for `munmap`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_munmap(start: *mut c_void, length: usize) -> c_int {
    let (next, end) = UNUSED.get();
    if next < end && start as usize == next {
        return 0;
    }
    // SAFETY: the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_munmap, start, length) as c_int }
}
