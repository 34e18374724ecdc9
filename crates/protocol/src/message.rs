//! The frames on the main socket.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolhost_files::{Observation, Vault};
use toolhost_policy::{Need, ReadScope};

use crate::{ActivityRequest, Answer, Flavor, Manifest, Module};

/// Identifies an activity, which is one call or one load, within a sandbox. Zero means that the activity is unknown.
pub type ActivityId = u32;

/// A message from the host to a sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToSandbox<'a> {
    /// Sent once, before anything else. A spare sandbox is one that is still waiting for this message.
    Start(Box<Start>),
    Load(ActivityId, Box<Load>),
    Call {
        id: ActivityId,
        /// The id of the [`Load`] of the tool's file.
        load: ActivityId,
        entry: &'a str,
        input: &'a str,
        /// The same for a call and its hooks, and different for any other call.
        number: u32,
        /// JSON for `ctx.session`.
        session: &'a str,
        /// Parse the input and stop there.
        only_validate: bool,
    },
    Cancel(ActivityId),
    /// Replaces the set of paths that the sandbox may read without asking.
    Readable(Box<ReadScope>),
    Answer(u32, Answer),
}

/// A sandbox's initial configuration: its folders, read scope and environment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub root: PathBuf,
    pub worktree: PathBuf,
    pub vault: Option<Vault>,
    /// Private to this sandbox; created on first use.
    pub temp: PathBuf,
    pub cache: PathBuf,
    pub readable: ReadScope,
    pub variables: Vec<(String, String)>,
    /// Variables that are set but not granted. Reading one asks the host.
    pub withheld: Vec<String>,
    /// Set in a sandbox whose one call is being recorded or replayed.
    pub record_replay: Option<FixedInputs>,
    /// Set in a sandbox that runs a script as a process, and gets no loads or calls.
    pub program: Option<Program>,
}

/// A script to run as Node runs its main module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub script: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
}

/// The clock, time zone and random seed that a recorded call shares with its replays, to make them deterministic.
#[derive(Debug, Serialize, Deserialize)]
pub struct FixedInputs {
    pub is_replay: bool,
    /// When the recorded call started, in milliseconds since the Unix epoch.
    pub start_ms: i64,
    pub time_zone: String,
    pub seed: String,
}

/// A request to load one file into the sandbox.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// The path in the tool folder, unresolved: a symlink's own name is what names its tools.
    pub file: PathBuf,
    /// `tool`, `hook`, `plugin` or `extension`.
    pub kind: String,
    /// Whether to work out the whole [`Manifest`]. A load for a call only reports an error.
    pub describe: bool,
    /// Fail, before running anything, unless loading the file runs none of its own code and this flavor is enough.
    pub only_if_inert: Option<Flavor>,
    /// Environment variables with dummy values, for a sandbox that only describes this file and then exits.
    pub placeholders: Vec<(String, String)>,
    /// Modules to take from the cache instead of the disk, so that a call runs the version that was listed.
    pub pinned: Vec<Module>,
}

/// A message from a sandbox to the host, which trusts none of it.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromSandbox<'a> {
    Loaded(ActivityId, Box<Manifest>),
    Ended {
        id: ActivityId,
        ending: Ending,
        text: &'a str,
    },
    Log {
        id: ActivityId,
        level: Level,
        message: &'a str,
        /// A JSON object, or empty.
        fields: &'a str,
    },
    /// JSON with `progress`, `total` and `message`, each optional.
    Progress(ActivityId, &'a str),
    /// Answered by [`ToSandbox::Answer`] under the same number, unless that is zero.
    Request(u32, ActivityRequest),
    /// The sandbox used a standing read grant.
    Used(ActivityId, Need),
    /// The sandbox itself refused something that no grant could allow.
    Refused(ActivityId, Need, &'a str),
    /// A running call imported one more file.
    Imported(Observation),
    /// An uncaught exception that belongs to no running call.
    Uncaught(&'a str),
    /// The sandbox has opened a SQLite database, which must not stay open across an undo.
    OpenedDatabase,
    /// Nothing has happened for a while, and no timer or socket is waiting.
    Idle,
    /// The process is about to exit, for this reason.
    Exiting(&'a str),
}

/// How a call ended, which determines what the `text` of [`FromSandbox::Ended`] contains.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// A string result, not JSON-encoded, because V8 makes several copies of a long string to encode it.
    Text,
    /// The JSON of any other result.
    Value,
    /// JSON with `value`, and any of `attachments`, `title` and `metadata`.
    Rich,
    /// What is wrong with the input.
    Invalid,
    /// The error, with its stack.
    Failed,
}

/// The severity of a log line.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
