//! The only crate that speaks MCP: the server, and the clients of mounted servers.

mod mount;
mod server;

pub use mount::{MountChange, Mounts, ResourceSubscription, StartError};
pub use server::{
    Guard, HttpError, HttpOptions, Search, ServeOptions, as_listed, client_warnings, serve_http, serve_stdio,
};
