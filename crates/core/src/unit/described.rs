//! What loading a file found.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolhost_policy::{FileKind, Grants, Need};
use toolhost_protocol::Manifest;

/// One attempt to load one file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Described {
    pub path: PathBuf,
    pub kind: FileKind,
    pub manifest: Manifest,
    /// What it tried and was refused, and what the host said about that.
    pub refused: Vec<Need>,
    pub notices: Vec<String>,
    /// The grants that it had, if it read anything through one.
    pub relied_on: Grants,
    /// What it had to go without. Reads that are free are not reported, so a new waiver may concern any file.
    pub waivers: Grants,
    pub variables_seen: u128,
    /// Differs whenever loading again could give other code or other state.
    pub version: u128,
    /// It failed for a reason that may be gone next time, such as a registry being down.
    pub is_transient: bool,
    /// Why its tools cannot run although they are listed: it loads only with variables that are not set.
    pub lacks_variables: Option<String>,
}

impl Described {
    pub fn tool_names(&self) -> Vec<String> {
        self.manifest.tools.iter().map(|tool| tool.name.clone()).collect()
    }
}
