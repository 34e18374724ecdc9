//! POSIX alone. The savings of time and memory are left out.

pub fn with_huge_pages<T>(boot: impl FnOnce() -> T) -> T {
    boot()
}

/// # Safety
/// Nothing in this process may own a descriptor above the standard three.
pub unsafe fn close_inherited_descriptors() {
    // SAFETY: the caller's promise. Closing a number that is not open does nothing.
    unsafe {
        for descriptor in 3..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
}

pub fn release_free_memory() {}

pub fn release_start_up_pages() {}
