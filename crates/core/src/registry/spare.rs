//! Keeps one sandbox process started, which makes a first call or a reload several times faster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout, timeout_at};
use toolhost_protocol::Flavor;

use super::{Registry, State};
use crate::platform;

/// Where every spare has to boot V8, it waits this long, so that the call that took the last one gets the CPU first.
const REPLACEMENT_DELAY: Duration = Duration::from_millis(if platform::CAN_FORK_SANDBOXES { 0 } else { 25 });
/// How often the host checks whether all its sandboxes have ended, so that it can stop the spare too.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(45);

/// Starts the first spare at `from`, or as soon as some other sandbox starts.
pub async fn keep_one(registry: Arc<Registry>, from: Instant) {
    let pool = &registry.pool;
    timeout_at(from.into(), pool.needs_spare.notified()).await.ok();
    loop {
        sleep(REPLACEMENT_DELAY).await;
        let state = registry.state();
        pool.warm(flavor(&state), state.policy.config().limits.memory_mb);
        drop(state);
        while timeout(IDLE_CHECK_INTERVAL, pool.needs_spare.notified()).await.is_err() {
            pool.stop_if_idle();
        }
    }
}

/// A full sandbox serves any file, but is worth its memory only if over a quarter of the files need one.
fn flavor(state: &State) -> Flavor {
    let full = state.units.iter().filter(|unit| unit.flavor() == Flavor::Full).count();
    if full * 4 > state.units.len() { Flavor::Full } else { Flavor::Lean }
}
