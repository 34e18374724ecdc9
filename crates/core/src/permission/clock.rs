//! Deadlines that stand still while a person is being asked.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How often a paused deadline looks again.
const WHILE_PAUSED: Duration = Duration::from_millis(50);

/// Shared by the calls of one sandbox, since a prompt inside a synchronous call holds them all up.
#[derive(Default)]
pub struct Clock(Mutex<Pauses>);

#[derive(Default)]
struct Pauses {
    open: usize,
    since: Option<Instant>,
    ended: Duration,
}

pub struct Pause<'a>(&'a Clock);

impl Clock {
    pub fn pause(&self) -> Pause<'_> {
        let mut pauses = self.0.lock();
        pauses.open += 1;
        pauses.since.get_or_insert_with(Instant::now);
        Pause(self)
    }

    /// How long in all, and whether it is paused now.
    pub fn paused_for(&self) -> (Duration, bool) {
        let pauses = self.0.lock();
        (pauses.ended + pauses.since.map_or(Duration::ZERO, |since| since.elapsed()), pauses.open > 0)
    }

    /// Completes once `limit` has passed outside pauses.
    pub async fn run_out(&self, limit: Duration) {
        let (started, (paused_before, _)) = (Instant::now(), self.paused_for());
        let mut wake = started + limit;
        loop {
            tokio::time::sleep_until(wake).await;
            let (paused, is_paused) = self.paused_for();
            let (now, due) = (Instant::now(), started + limit + paused.saturating_sub(paused_before));
            if due <= now && !is_paused {
                return;
            }
            wake = if is_paused { due.max(now + WHILE_PAUSED) } else { due };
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
