//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod audit;
mod fetch;
mod replay;
mod secrets;
mod support;
mod transcripts;
