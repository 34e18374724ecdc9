//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod support;
mod transcripts;
