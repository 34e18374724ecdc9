//! Releases memory after start-up and after bursts of calls, and detects when the sandbox has become idle.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use deno_core::v8;
use tokio::time::{Instant, Sleep};

use crate::{activity, platform};

/// A one-shot call has finished by then, so it never pays for releasing memory.
const AFTER_START: Duration = Duration::from_millis(150);
const AFTER_WORK: Duration = Duration::from_secs(5);
/// With the wait for a quiet period before it, a sandbox is idle about half a minute after its last work.
const BEFORE_IDLE: Duration = Duration::from_secs(20);
/// A full garbage collection takes milliseconds, so it is skipped if the heap has grown by less than this.
const MIN_GROWTH_BYTES: usize = 2 << 20;

/// The timer and state machine that decide when to release memory and when to report idleness.
pub struct IdleTimer {
    timer: Pin<Box<Sleep>>,
    stage: Stage,
    baseline_heap_bytes: usize,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stage {
    Starting,
    /// The host has sent something since the timer was set.
    Busy,
    /// The host has sent nothing since the timer was set.
    Quiet,
    /// Memory was released after a quiet period. The sandbox is idle when the timer next fires.
    Trimmed,
    /// The timer is not running.
    Idle,
}

impl IdleTimer {
    pub fn new() -> Self {
        let timer = Box::pin(tokio::time::sleep(AFTER_START));
        Self { timer, stage: Stage::Starting, baseline_heap_bytes: 0 }
    }

    pub fn note_work(&mut self) {
        match self.stage {
            Stage::Quiet => self.stage = Stage::Busy,
            Stage::Trimmed | Stage::Idle => self.wait_for_quiet(),
            Stage::Starting | Stage::Busy => {}
        }
    }

    /// Releases memory if the timer has fired. Returns whether the sandbox has just become idle.
    pub fn poll(&mut self, cx: &mut Context, isolate: &mut v8::Isolate) -> bool {
        while self.stage != Stage::Idle && self.timer.as_mut().poll(cx).is_ready() {
            match self.stage {
                Stage::Trimmed => {
                    self.stage = Stage::Idle;
                    return true;
                }
                Stage::Starting => self.baseline_heap_bytes = heap_bytes(isolate),
                // Left to itself under a steady load, V8 lets a small heap grow to several times its size.
                stage if (stage == Stage::Quiet || activity::is_idle()) && self.has_grown(isolate) => {
                    isolate.low_memory_notification();
                    self.baseline_heap_bytes = heap_bytes(isolate);
                }
                _ => {}
            }
            platform::release_free_memory();
            if self.stage == Stage::Quiet { self.wait(BEFORE_IDLE, Stage::Trimmed) } else { self.wait_for_quiet() }
        }
        false
    }

    /// A large heap takes longer to collect, so it has to grow by more.
    fn has_grown(&self, isolate: &mut v8::Isolate) -> bool {
        heap_bytes(isolate) > self.baseline_heap_bytes + MIN_GROWTH_BYTES.max(self.baseline_heap_bytes / 4)
    }

    fn wait_for_quiet(&mut self) {
        self.wait(AFTER_WORK, Stage::Quiet);
    }

    fn wait(&mut self, time: Duration, stage: Stage) {
        self.timer.as_mut().reset(Instant::now() + time);
        self.stage = stage;
    }
}

fn heap_bytes(isolate: &mut v8::Isolate) -> usize {
    isolate.get_heap_statistics().total_physical_size()
}
