//! The platform calls, using only POSIX. Freed memory is left to the allocator, and there is no template to fork from.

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

pub fn share_memory_with_forks() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

pub fn end_v8_workers() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
