//! What loading one file found.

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
    /// Other paths, existing or not, where a write would lead one of its imports to other code.
    pub steering: Vec<PathBuf>,
    pub observed: Vec<Observation>,
    /// Names read while loading; `*` when they were enumerated.
    pub variables: Vec<String>,
    /// Packages that an import looked for in vain.
    pub missing_packages: Vec<String>,
    pub hints: Vec<Hint>,
    pub flavor: Flavor,
    /// It may remember something between calls, which stopping its sandbox would lose.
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
    /// The export that holds it.
    pub entry: String,
    pub name: String,
    pub title: Option<String>,
    pub description: String,
    pub input_schema: String,
    pub output_schema: Option<String>,
    /// A plain JSON Schema has no parser in the sandbox.
    pub host_checks_input: bool,
    pub host_checks_output: bool,
    pub annotations: Option<String>,
    pub permissions: Option<String>,
    /// Its format says that a person must agree to every call.
    pub always_asks: bool,
}

/// Why a file did not load, and as much as is known of where.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
pub struct LoadError {
    pub message: String,
    pub position: Option<Position>,
    /// The export at fault, and the key inside it, when the code ran but defined something unusable.
    pub export: Option<String>,
    pub key: Option<String>,
    pub misshape: Option<Misshape>,
}

/// How a hook, plugin or extension has a shape that we do not know.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Misshape {
    /// It exports nothing that we know, as a helper of another file would.
    NothingKnown,
    /// It holds what seems meant as a hook.
    UnknownHook,
}

/// A place in a source file, counted from 1.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub path: PathBuf,
    pub line: u32,
    pub column: u32,
}

/// Something that a scan of the code suggests it will need. Only ever used to fill the first prompt.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Hint {
    Variable(String),
    Secret(String),
    /// May start with `${env:NAME}`.
    Url(String),
    Program(String),
    CommandLine(String),
    /// A line for `Bun.$`, which has more built in than a shell.
    BunLine(String),
    /// A file, or the folder that computed names fall in; relative to the root, or starting with `~`.
    Write(String),
    /// The same, relative to the vault.
    VaultWrite(String),
    /// Like `Write`.
    Read(String),
}
