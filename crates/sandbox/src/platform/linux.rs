//! Linux with glibc.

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
