//! The manifest: what a sandbox reports to the host after loading a tool file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolhost_files::Observation;

use crate::Flavor;

/// A file's tools and hooks, and everything that they were computed from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub tools: Vec<ToolDefinition>,
    pub has_before_hook: bool,
    pub has_after_hook: bool,
    pub error: Option<LoadError>,
    /// The file itself and its local imports. Packages are only in `observed`.
    pub modules: Vec<Module>,
    /// Other paths that import resolution consulted, existing or not. Writing one could redirect an import to other
    /// code.
    pub resolution_paths: Vec<PathBuf>,
    /// The file system state that the load saw. The manifest is stale once any of it changes.
    pub observed: Vec<Observation>,
    /// The environment variables read while loading, or `*` if they were enumerated.
    pub variables: Vec<String>,
    /// Imported packages that were not found.
    pub missing_packages: Vec<String>,
    pub hints: Vec<Hint>,
    pub flavor: Flavor,
    /// Whether the file may keep state between calls, which stopping its sandbox would lose.
    pub keeps_state: bool,
}

/// A local module, and the hash under which its compiled form is cached.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Module {
    pub path: PathBuf,
    pub hash: u128,
}

/// One tool as its file declares it. Schemas, annotations and permissions are JSON text.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolDefinition {
    /// The name of the export that defines the tool.
    pub entry: String,
    pub name: String,
    pub title: Option<String>,
    pub description: String,
    pub input_schema: String,
    pub output_schema: Option<String>,
    /// Set for a plain JSON Schema, which the sandbox has no validator for.
    pub host_checks_input: bool,
    pub host_checks_output: bool,
    pub annotations: Option<String>,
    pub permissions: Option<String>,
    /// Whether the tool's own definition requires a person to approve every call.
    pub always_asks: bool,
}

/// Why a file did not load, and where, as far as that is known.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
pub struct LoadError {
    pub message: String,
    pub position: Option<Position>,
    /// The export at fault, and the key inside it, when the code ran but defined something unusable.
    pub export: Option<String>,
    pub key: Option<String>,
    pub mismatch: Option<ShapeMismatch>,
}

/// Why the exports of a hook, plugin or extension file were not recognised.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ShapeMismatch {
    /// The file exports nothing recognisable. It may just be a helper that another file imports.
    NothingKnown,
    /// The file has something that looks like a hook, under an unknown name or in an unknown form.
    UnknownHook,
}

/// A position in a source file. Lines and columns count from 1.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub path: PathBuf,
    pub line: u32,
    pub column: u32,
}

/// A permission that a static scan of the code suggests the tool will need. Only used to fill in the first prompt.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Hint {
    Variable(String),
    Secret(String),
    /// May start with `${env:NAME}`.
    Url(String),
    Program(String),
    /// A word that a shell runs. It is a program only if it is a path or `PATH` has it.
    Command(String),
    /// The shell of a line that may start more than one program.
    Shell(String),
    /// A file, or the folder that computed names fall in; relative to the root, or starting with `~`.
    Write(String),
    /// Like `Write`, but relative to the vault.
    VaultWrite(String),
    /// A path to read, in the same form as for `Write`.
    Read(String),
}
