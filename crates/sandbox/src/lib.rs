//! The sandbox process: one V8 isolate that loads tool files and runs their calls.
//!
//! Invariant: every effect is checked in Rust, in the op that performs it. The JavaScript half in `runtime-js` is
//! convenience, never a boundary.
//!
//! Invariant: the sandbox decides only reads, from the scope that its host sent. Everything else is the host's answer.

mod activity;
mod boot;
mod checks;
mod data;
mod driver;
mod idle;
mod link;
mod modules;
mod ops;
mod platform;
mod process_state;
mod program;
mod runtime;
pub mod snapshot;
mod template;
mod workers;

use toolhost_protocol::LaunchOptions;

/// Module sources by specifier, sorted, that V8 compiles only when they are first needed.
pub type LazySources = &'static [(&'static str, &'static str)];

/// The snapshots and sources that [`snapshot::build`] makes, embedded in the executable.
pub struct RuntimeAssets {
    pub lean: &'static [u8],
    pub full: &'static [u8],
    pub lazy_scripts: LazySources,
    pub lazy_modules: LazySources,
    /// Differs between builds whose caches must not mix.
    pub build_id: &'static str,
}

/// Becomes a sandbox and never returns if this process was started as one; otherwise does nothing.
pub fn run_if_sandbox(assets: &'static RuntimeAssets) {
    if let Some(options) = LaunchOptions::from_arguments(std::env::args_os().skip(1)) {
        boot::run(&options, assets)
    }
}
