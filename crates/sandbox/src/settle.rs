//! Gives back what only the start needed, once a sandbox has a moment to spare.

use std::time::Duration;

/// A one-shot call is over by then, and pays nothing for this.
pub const AFTER: Duration = Duration::from_millis(150);

unsafe extern "C" {
    /// The linker's name for the start of the executable in memory.
    static __executable_start: u8;
}

/// Unmaps the pages of read-only data, most of them the snapshot's, and returns freed heap to the kernel. A page that is
/// needed again comes back from the file.
pub fn release_start_up_memory() {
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
        libc::malloc_trim(0);
    }
}
