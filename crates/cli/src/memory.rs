//! When freed memory goes back to the kernel.
//!
//! By default glibc returns each large buffer at once, and large calls then spend their time in page faults.

use std::time::Duration;

const KEPT_FOR: Duration = Duration::from_secs(10);

/// Call before any thread starts. It holds for sandboxes too, which give their own memory back.
pub fn keep_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

pub async fn return_freed_regularly() {
    loop {
        tokio::time::sleep(KEPT_FOR).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
