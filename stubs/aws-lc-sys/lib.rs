//! Gives Deno's crates the version of AWS-LC that `aws-lc-rs` already links.

pub use newer::*;
