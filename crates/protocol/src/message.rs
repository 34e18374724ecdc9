//! The frames on the main socket.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolhost_files::{Observation, Vault};
use toolhost_policy::{Need, ReadScope};

use crate::{Answer, Manifest, Module, Question};

/// Names one call or one load within a sandbox. Zero means that the sandbox could not tell which.
pub type ActivityId = u32;

/// From the host.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToSandbox<'a> {
    /// Sent once, before anything else; a spare sandbox is one that has not had it yet.
    Start(Box<Start>),
    Load(ActivityId, Box<Load>),
    Call {
        id: ActivityId,
        /// The [`Load`] that brought the file in.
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
    /// What may be read has changed.
    Readable(Box<ReadScope>),
    Answer(u32, Answer),
}

/// The world as a sandbox's files see it.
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
    pub hold: Option<Hold>,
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

/// What a recorded call and its replays have in common.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hold {
    pub is_replay: bool,
    /// Since the Unix epoch.
    pub start_ms: i64,
    pub time_zone: String,
    pub seed: String,
}

/// Brings one file into the sandbox.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// As listed in its folder, which names its tools even when it is a link.
    pub file: PathBuf,
    /// `tool`, `hook`, `plugin` or `extension`.
    pub kind: String,
    /// Whether to work out the whole [`Manifest`]. A load for a call only reports an error.
    pub describe: bool,
    /// Fail, before running anything, unless loading the file is sure to run none of its own code.
    pub only_if_inert: bool,
    /// Made-up variables, for a sandbox that describes this file and then ends.
    pub placeholders: Vec<(String, String)>,
    /// Modules to take from the cache instead of the disk, so that a call runs the version that was listed.
    pub pinned: Vec<Module>,
}

/// From a sandbox. The host trusts none of it.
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
    Question(u32, Question),
    /// The sandbox used a standing read grant.
    Used(ActivityId, Need),
    /// The sandbox itself refused something that no grant could allow.
    Refused(ActivityId, Need, &'a str),
    /// A running call imported one more file.
    Imported(Observation),
    /// An exception that no running call owns.
    Stray(&'a str),
    /// It has opened a SQLite database, which must not stay open across an undo.
    OpenedDatabase,
    /// Nothing has happened for a while, and no timer or socket is waiting.
    Idle,
    /// Last words before the process exits.
    Dying(&'a str),
}

/// How a call ended, and so what its text is.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// A result that is a string, as it is. V8 needs several copies of a long one to quote it.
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

/// How much a log line matters.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
