//! The messages between the host and a sandbox.
//!
//! A sandbox starts with two sockets. The main one carries [`ToSandbox`] and [`FromSandbox`] frames in batches. The
//! blocking one carries one [`ActivityRequest`] and its [`Answer`] at a time, for checks inside synchronous calls,
//! and is the only one that passes descriptors.
//!
//! Invariant: arguments and results are JSON text here, and nothing in this crate parses them.

mod files;
mod frame;
mod launch;
mod manifest;
mod message;
mod platform;
mod request;

pub use files::{FileCall, FileOp, FileOutcome, MAX_RECORDED_BYTES};
pub use frame::{
    FrameError, Inbox, KEPT_BYTES, MAX_DESCRIPTORS, MAX_FRAME_BYTES, encode, receive_with_descriptors,
    send_with_descriptors,
};
pub use launch::{Flavor, LaunchOptions, SANDBOX_ARGUMENT};
pub use manifest::{Hint, LoadError, Manifest, Module, Position, ShapeMismatch, ToolDefinition};
pub use message::{ActivityId, Ending, FixedInputs, FromSandbox, Level, Load, Program, Start, ToSandbox};
pub use platform::SEND_FLAGS;
pub use request::{
    ActivityRequest, Answer, Chunk, Command, Fault, FetchHead, FetchStart, Reply, Request, UploadBody, VaultCall,
};

/// The environment variable that names a file of extra certificate authorities to trust. The name is Node's.
pub const EXTRA_CA_CERTS_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
