//! Deadlines that are paused while a person is being asked.

use std::time::Duration;

use tokio::time::Instant;

use crate::lazy_mutex::LazyMutex;

/// How often a paused deadline is checked.
const PAUSED_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A clock that can be paused. The calls of one sandbox share one, since a prompt in a synchronous call blocks them
/// all.
#[derive(Default)]
pub struct Clock(LazyMutex<Pauses>);

#[derive(Default)]
struct Pauses {
    open: usize,
    since: Option<Instant>,
    ended: Duration,
}

/// Keeps a [`Clock`] paused until it is dropped.
pub struct Pause<'a>(&'a Clock);

impl Clock {
    pub fn pause(&self) -> Pause<'_> {
        let mut pauses = self.0.lock();
        pauses.open += 1;
        pauses.since.get_or_insert_with(Instant::now);
        Pause(self)
    }

    /// The total time paused, and whether the clock is paused now.
    pub fn paused_for(&self) -> (Duration, bool) {
        let Some(pauses) = self.0.lock_if_used() else { return (Duration::ZERO, false) };
        (pauses.ended + pauses.since.map_or(Duration::ZERO, |since| since.elapsed()), pauses.open > 0)
    }

    /// Completes once `limit` has passed outside pauses.
    pub async fn sleep(&self, limit: Duration) {
        let (started, (paused_before, _)) = (Instant::now(), self.paused_for());
        let mut wake = started + limit;
        loop {
            tokio::time::sleep_until(wake).await;
            let (paused, is_paused) = self.paused_for();
            let (now, due) = (Instant::now(), started + limit + paused.saturating_sub(paused_before));
            if due <= now && !is_paused {
                return;
            }
            wake = if is_paused { due.max(now + PAUSED_POLL_INTERVAL) } else { due };
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut pauses = self.0.0.lock();
        pauses.open -= 1;
        if pauses.open == 0 {
            let lasted = pauses.since.take().map_or(Duration::ZERO, |since| since.elapsed());
            pauses.ended += lasted;
        }
    }
}
