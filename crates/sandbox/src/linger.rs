//! Stays awake for a moment between calls that come in a stream. Waking a sleeping core costs the host more than a call.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// Calls that are further apart than this cause no lingering.
const MOMENT: Duration = Duration::from_micros(150);
/// Giving way took this long, so others want the core. There a sleeper is served sooner than one who lingers.
const CROWDED: Duration = Duration::from_millis(1);
const WHEN_CROWDED: Duration = Duration::from_millis(200);

pub struct Linger {
    idle_since: Option<Instant>,
    is_streaming: bool,
    not_before: Instant,
}

impl Linger {
    pub fn new() -> Self {
        Self { idle_since: None, is_streaming: false, not_before: Instant::now() }
    }

    pub fn note_work(&mut self) {
        if let Some(since) = self.idle_since.take() {
            self.is_streaming = since.elapsed() < MOMENT;
        }
    }

    /// Call when nothing is running. Returns when `socket` has more, or the moment has passed.
    pub fn idle(&mut self, socket: BorrowedFd) {
        if self.idle_since.is_some() {
            return;
        }
        let since = *self.idle_since.insert(Instant::now());
        if !self.is_streaming || since < self.not_before {
            return;
        }
        while since.elapsed() < MOMENT && rustix::io::ioctl_fionread(socket) == Ok(0) {
            std::thread::yield_now();
        }
        if since.elapsed() > CROWDED {
            self.not_before = Instant::now() + WHEN_CROWDED;
        }
    }
}
