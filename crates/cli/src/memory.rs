//! When freed memory goes back to the kernel.
//!
//! By default glibc returns each large buffer at once, and large calls then spend their time in page faults.

use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(10);

/// Makes glibc keep freed memory. Call it before any thread starts. It also applies to sandboxes, which release their
/// memory themselves.
pub fn keep_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        // Each call's one large allocation would stop to merge the small blocks that these lists keep apart.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

pub async fn return_freed_regularly() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
