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
