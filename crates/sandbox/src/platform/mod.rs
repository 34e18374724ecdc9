//! The calls that differ between systems. Any Unix but Linux takes `portable`.

#[cfg(target_os = "linux")]
mod linux;
// Compiled for tests too, so that it keeps compiling.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;
