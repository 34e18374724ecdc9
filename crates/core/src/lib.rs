//! The host: finds tools, runs every call through one pipeline, supervises sandboxes, and keeps secrets and the audit
//! log. Start reading at [`Host`]. The steps of a call are in `pipeline`.
//!
//! Invariant: no JavaScript runs in this process, and nothing that a sandbox sends is trusted.
//!
//! Invariant: modules import downward only: `host`, `replay`, `pipeline`, `registry`, `sandbox`, `permission`, then
//! `unit`, `services` and the rest.
//!
//! Nothing here knows about MCP or the terminal. Both are a [`Caller`].

pub mod audit;
mod call;
mod caller;
mod catalog;
mod context;
mod current_policy;
mod external;
pub mod fetch;
mod full_text;
mod history;
mod host;
mod json;
mod lazy_mutex;
pub mod login;
pub mod mask;
pub mod numbers;
mod options;
mod packages;
mod permission;
mod pipeline;
mod platform;
mod plugin_storage;
mod registry;
pub mod replay;
mod rounding;
mod sandbox;
mod schema;
pub mod secrets;
pub mod server;
mod services;
mod targets;
mod temp;
mod unit;

pub use call::{Call, CallError, Output, Reply};
pub use caller::{Caller, Choice, ClientMethod, LogLine, Progress, Prompt, Session};
pub use catalog::{Catalog, LoadProblem, Permission, ToolInfo};
pub use context::{Context, ContextError, Vault};
pub use external::{AfterHook, Before, BeforeHook, ExternalTool, Runner, ServerTools};
pub use host::Host;
pub use options::{BuildError, Options};
pub use permission::{ApprovalError, Approvals, PendingRequest, Watching, describe_need};
pub use registry::code_frame;
pub use services::ValueError;
pub use targets::TargetError;
pub use tokio_util::sync::CancellationToken;
pub use toolhost_protocol::Level;
