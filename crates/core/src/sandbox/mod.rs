//! The host's side of its sandboxes: starting them, running loads and calls in them, and serving their requests.

mod ended;
mod fetches;
mod handle;
mod inbound;
mod launch;
mod launcher;
mod module_state;
mod outbound;
mod performer;
mod pool;
mod process;
mod programs;
mod requests;
mod socket;

pub use ended::Ended;
pub use handle::{Invocation, Sandbox};
pub use launch::start_server;
pub use module_state::Loss;
pub use performer::{HookOutcome, Live, Performer, Requester};
pub use pool::{Origin, Pool, StartError};
