//! Every configuration file, read into one model.

mod model;

pub use model::{CommandHook, Config, HookEvent, Limits, Provider, Server};
