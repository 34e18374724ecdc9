//! Scratch projects, a loopback HTTP mock and a raw MCP client.

mod bus;
mod client;
mod mock;
mod processes;
mod project;
#[path = "../../crates/npm/src/tests/mock.rs"]
mod registry;

use std::time::{Duration, Instant};

pub use bus::SessionBus;
pub use client::{Client, text_of};
pub use mock::Mock;
pub use processes::{descendants, is_running, process_status};
pub use project::{Project, Run, tool};
pub use registry::Registry;

/// How long a test waits for something to happen. Only a failing test waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `check` until it returns `Some`. Panics on timeout, naming `what`.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < WAIT_TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The top of the repository.
pub fn repository() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}
