//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod audit;
mod authoring;
mod compatibility;
mod console;
mod context;
mod examples;
mod faults;
mod fetch;
mod formats;
mod hardening;
mod install;
mod manual;
mod mistakes;
mod mount;
mod packages;
mod permissions;
mod programs;
mod reload;
mod replay;
mod run;
mod secrets;
mod serve;
mod soak;
mod support;
mod transcripts;
mod walls;
