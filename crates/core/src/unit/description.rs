//! The description of a file: its tools and hooks, and what loading it depended on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolhost_policy::{FileKind, Grants, Need};
use toolhost_protocol::Manifest;

/// The result of one attempt to load one file.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileDescription {
    pub path: PathBuf,
    pub kind: FileKind,
    pub manifest: Manifest,
    /// The needs that were refused during the load. `notices` has the host's messages about them.
    pub refused: Vec<Need>,
    pub notices: Vec<String>,
    /// The file's read and write grants, if the load used a grant.
    pub relied_on: Grants,
    /// The needs that were waived at load time. Reads that need no grant are not reported, so a new waiver may affect
    /// any file.
    pub waivers: Grants,
    /// A hash of the variables that the load read, with their values.
    pub variables_seen: u128,
    /// Differs whenever loading again could give other code or other state.
    pub version: u128,
    /// It failed for a reason that may be gone next time, such as a registry being down.
    pub is_transient: bool,
    /// Why its tools cannot run although they are listed: it loads only with variables that are not set.
    pub lacks_variables: Option<String>,
}

impl FileDescription {
    pub fn tool_names(&self) -> Vec<String> {
        self.manifest.tools.iter().map(|tool| tool.name.clone()).collect()
    }
}
