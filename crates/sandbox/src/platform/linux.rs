//! The platform calls for Linux with glibc.

/// # Safety
/// Nothing in this process may own a descriptor above the standard three.
pub unsafe fn close_inherited_descriptors() {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Returns the allocator's free pages to the system.
pub fn release_free_memory() {
    // SAFETY: no preconditions.
    unsafe { libc::malloc_trim(0) };
}

/// Undoes the `MADV_DONTFORK` with which V8 excludes its heap from forks.
#[expect(clippy::disallowed_methods, reason = "it runs in the template, where no tool does")]
pub fn share_memory_with_forks() -> std::io::Result<()> {
    for line in std::fs::read_to_string("/proc/self/maps")?.lines().filter(|line| !line.contains('/')) {
        let mut bounds = line.split(['-', ' ']).map_while(|number| usize::from_str_radix(number, 16).ok());
        if let (Some(start), Some(end)) = (bounds.next(), bounds.next()) {
            // SAFETY: this advice changes no content. The kernel refuses it for its own pages, which forks get anyway.
            unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DOFORK) };
        }
    }
    Ok(())
}

/// Ends V8's worker threads, after which V8 drops what it posts to them and does that work itself.
///
/// Even with `--single-threaded` it posts a task for each minor collection. In a fork, that would wake a thread which
/// does not exist, through a stack that a new thread may be using. No API makes a platform with Deno's task queue and
/// no workers, so this reaches into the pinned V8.
pub fn end_v8_workers() -> std::io::Result<()> {
    /// In `v8::platform::DefaultPlatform`, the pool follows a vtable, a mutex and two `int`s.
    const POOL_WORD: usize = 3;
    unsafe extern "C" {
        #[link_name = "_ZTVN2v88platform30DefaultWorkerThreadsTaskRunnerE"]
        static POOL_VTABLE: [usize; 3];
        #[link_name = "_ZN2v88platform30DefaultWorkerThreadsTaskRunner9TerminateEv"]
        fn terminate(pool: *mut *const usize);
    }
    let platform = deno_core::v8::V8::get_current_platform();
    // SAFETY: the word lies within the platform, which lives as long as the process. Its vtable proves it the pool.
    unsafe {
        let pool = *std::ptr::from_ref(&*platform).cast::<*mut *const usize>().add(POOL_WORD);
        if *pool != &raw const POOL_VTABLE[2] {
            return Err(std::io::Error::other("this V8 keeps its worker threads elsewhere; update `end_v8_workers`"));
        }
        terminate(pool);
    }
    Ok(())
}
