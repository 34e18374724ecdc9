//! Linux with glibc.

mod boot_heap;

pub use boot_heap::with_huge_pages;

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

unsafe extern "C" {
    /// The linker's name for the start of the executable in memory.
    static __executable_start: u8;
}

/// Unmaps the pages of read-only data, most of them the snapshot's. One that is needed again comes back from the file.
pub fn release_start_up_pages() {
    // SAFETY: the kernel's own description of this executable's segments. The first is neither written nor relocated, so
    // dropping its pages loses nothing.
    unsafe {
        let (first, count) =
            (libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr, libc::getauxval(libc::AT_PHNUM));
        let loaded =
            std::slice::from_raw_parts(first, count as usize).iter().find(|segment| segment.p_type == libc::PT_LOAD);
        if let Some(segment) = loaded.filter(|segment| segment.p_flags == libc::PF_R) {
            libc::madvise(
                (&raw const __executable_start).cast_mut().cast(),
                segment.p_filesz as usize & !0xffff,
                libc::MADV_DONTNEED,
            );
        }
    }
}
