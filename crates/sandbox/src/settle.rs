//! Gives back memory that only the start or a burst of calls needed, once a sandbox has a moment to spare.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use deno_core::v8;
use tokio::time::{Instant, Sleep};

use crate::activity;

/// A one-shot call is over by then, and pays nothing for this.
const AFTER_START: Duration = Duration::from_millis(150);
const AFTER_WORK: Duration = Duration::from_secs(5);
/// A full collection takes milliseconds, which a heap that has grown by less is not worth.
const LEAST_GROWTH_BYTES: usize = 2 << 20;

pub struct Settling {
    timer: Pin<Box<Sleep>>,
    stage: Stage,
    settled_heap_bytes: usize,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stage {
    Starting,
    /// The host has sent something since the timer was set.
    Busy,
    Quiet,
    /// The timer is not running.
    Settled,
}

impl Settling {
    pub fn new(isolate: &mut v8::Isolate) -> Self {
        let timer = Box::pin(tokio::time::sleep(AFTER_START));
        Self { timer, stage: Stage::Starting, settled_heap_bytes: heap_bytes(isolate) }
    }

    pub fn note_work(&mut self) {
        match self.stage {
            Stage::Quiet => self.stage = Stage::Busy,
            Stage::Settled => self.wait_for_quiet(),
            Stage::Starting | Stage::Busy => {}
        }
    }

    pub fn poll(&mut self, cx: &mut Context, isolate: &mut v8::Isolate) {
        while self.stage != Stage::Settled && self.timer.as_mut().poll(cx).is_ready() {
            match self.stage {
                Stage::Starting => release_start_up_pages(),
                // Left to itself under a steady load, V8 lets a small heap grow to several times its size.
                stage if (stage == Stage::Quiet || activity::is_idle()) && self.has_grown(isolate) => {
                    isolate.low_memory_notification();
                    self.settled_heap_bytes = heap_bytes(isolate);
                }
                _ => {}
            }
            // SAFETY: no preconditions.
            unsafe { libc::malloc_trim(0) };
            if self.stage == Stage::Quiet { self.stage = Stage::Settled } else { self.wait_for_quiet() }
        }
    }

    /// A large heap takes longer to collect, so it has to grow by more.
    fn has_grown(&self, isolate: &mut v8::Isolate) -> bool {
        heap_bytes(isolate) > self.settled_heap_bytes + LEAST_GROWTH_BYTES.max(self.settled_heap_bytes / 4)
    }

    fn wait_for_quiet(&mut self) {
        self.timer.as_mut().reset(Instant::now() + AFTER_WORK);
        self.stage = Stage::Quiet;
    }
}

fn heap_bytes(isolate: &mut v8::Isolate) -> usize {
    isolate.get_heap_statistics().total_physical_size()
}

unsafe extern "C" {
    /// The linker's name for the start of the executable in memory.
    static __executable_start: u8;
}

/// Unmaps the pages of read-only data, most of them the snapshot's. One that is needed again comes back from the file.
fn release_start_up_pages() {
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
