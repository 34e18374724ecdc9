//! Run TypeScript and Rust tools for AI agents: sandboxed, hooked and audited.

mod telemetry;

pub use telemetry::{Telemetry, TelemetryError};
pub use toolhost_core::*;
pub use toolhost_mcp as mcp;
pub use toolhost_policy as policy;

static IMAGES: toolhost_sandbox::Images = include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// Call this first in `main`, before any thread or runtime starts.
///
/// Sandboxes are this same executable, started again. In one, this function runs the sandbox and never returns.
pub fn init() {
    toolhost_sandbox::run_if_sandbox(&IMAGES);
}
