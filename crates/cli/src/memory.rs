//! When freed memory goes back to the kernel.
//!
//! By default glibc returns each large buffer at once, and large calls then spend their time in page faults.

use std::time::Duration;

use crate::allocator::{self, Allocator};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

const TRIM_INTERVAL: Duration = Duration::from_secs(10);

/// Keeps freed memory for reuse. Call it before any thread starts. It also applies to sandboxes, which release their
/// memory themselves.
pub fn keep_freed() {
    allocator::reset_cache();
    #[cfg(target_env = "gnu")]
    // SAFETY: no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

pub async fn return_freed_regularly() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        allocator::reset_cache();
        #[cfg(target_env = "gnu")]
        // SAFETY: no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
