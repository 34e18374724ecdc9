//! Every configuration file, read into one model.
//!
//! A reader for each format turns a file into a list of [`Setting`]s. `merge` then puts into force those that
//! need no trust, or have it.

mod kition;
mod merge;
mod model;
mod opencode;
mod opencode_agents;
mod own;
mod reader;
mod server;
mod settings;
mod summary;

use std::path::PathBuf;

pub use model::{CommandHook, Config, HookEvent, Limits, Provider};
pub use own::config_schema;
pub(crate) use reader::read_text;
pub use server::{LocalServer, OAuth, Package, RemoteServer, Server, ServerKind};
pub(crate) use settings::Settings;

use crate::need::Need;
use crate::rules::{Rule, Selector};

/// Something wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub source: PathBuf,
    pub message: String,
}

/// One thing that a file says.
enum Setting {
    /// Within a file, the first that matches wins.
    Rule(Rule),
    Grant {
        tools: Selector,
        need: Need,
        written: String,
    },
    /// A need that the tool file or server called `name` goes on without, instead of asking.
    Waiver {
        name: String,
        need: Need,
        written: String,
    },
    Vault {
        path: PathBuf,
        written: String,
    },
    ToolFolder {
        path: PathBuf,
        written: String,
    },
    Limit(Limit, u64),
    Provider {
        provider: Box<Provider>,
        written: String,
    },
    Server {
        name: String,
        server: Box<Server>,
        enabled: bool,
    },
    /// Switches a server from a weaker file on or off.
    Switch {
        name: String,
        enabled: bool,
    },
    Hook(CommandHook),
    /// The message for an invalid entry that was skipped. Only entries that cannot deny a call are skipped.
    Skipped(String),
}

#[derive(Clone, Copy)]
enum Limit {
    TimeoutMs,
    MemoryMb,
    ProgramMemoryMb,
    TempMb,
    OutputLines,
    OutputBytes,
}
