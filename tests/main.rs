//! Black-box tests of the `toolhost` binary. One test binary, because each takes long to link.

mod audit;
mod authoring;
mod compatibility;
mod console;
mod context;
mod examples;
mod faults;
mod fetch;
mod forks;
mod formats;
mod hardening;
mod install;
mod layers;
mod manual;
mod masking;
mod mistakes;
mod mount;
mod packages;
mod permissions;
#[cfg(not(feature = "portable"))]
mod programs;
mod released;
mod reload;
mod replay;
mod run;
mod secrets;
mod serve;
mod soak;
mod support;
mod temp;
mod transcripts;
mod undo;
mod values;
mod walls;
