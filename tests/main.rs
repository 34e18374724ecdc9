//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod audit;
mod authoring;
mod compatibility;
mod fetch;
mod packages;
mod replay;
mod secrets;
mod support;
mod transcripts;
