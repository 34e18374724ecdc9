//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod audit;
mod authoring;
mod compatibility;
mod faults;
mod fetch;
mod packages;
mod programs;
mod replay;
mod secrets;
mod soak;
mod context;
mod reload;
mod context;
mod fetch;
mod packages;
mod reload;
mod replay;
mod secrets;
mod support;
mod transcripts;
mod walls;
