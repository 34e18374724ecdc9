//! What a sandbox asks its host to allow or to do.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use toolhost_files::{Change, PathAccess, VaultOp, VaultReply};
use toolhost_policy::Endpoint;

use crate::{ActivityId, FileCall, FileOutcome};

/// A request, and the call or load that it is made for.
#[derive(Debug, Serialize, Deserialize)]
pub struct ActivityRequest {
    pub activity: ActivityId,
    pub request: Request,
}

/// The host's answer to an [`ActivityRequest`].
pub type Answer = Result<Reply, Fault>;

/// What a sandbox can ask for. Each variant's comment starts with the [`Reply`] that it gets.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Done`.
    PathAccess(PathAccess, PathBuf),
    /// `Done`, once the host has saved the old state for undo.
    Change(Change),
    /// `Done`. The sandbox resolves the host name itself, so a wildcard grant is not enough for a name.
    Connect(Endpoint),
    /// `Done`. Checked as `Connect` is.
    Listen(Endpoint),
    /// `Addresses`, each allowed on that port.
    Resolve(Endpoint),
    /// `Text`.
    Variable(String),
    /// `Text`.
    Secret(String),
    /// `Head`.
    Fetch(Box<FetchStart>),
    /// `Done`, once there is room for more. `None` ends the body.
    FetchUpload(u32, Option<ByteBuf>),
    /// `Chunk`.
    FetchDownload(u32),
    /// No reply.
    FetchAbort(u32),
    /// `Started`. Sent on the blocking socket, with the child's three standard descriptors.
    Spawn(Box<Command>),
    /// `Done`. Sent on the blocking socket, with the host's ends of a [`Program`](crate::Program)'s standard streams.
    Streams,
    /// `Exited`.
    Wait(u32),
    /// `Done` when the program has exited, or a failure if it has not after this many milliseconds.
    ExitWithin(u32, u64),
    /// `Done`. As for `kill`, a negative id means the process group.
    Signal(i32, i32),
    /// `Text` holding JSON. `method` is `ask`, `elicit`, `sample` or `roots`.
    Client { method: String, params: String },
    /// `Milliseconds` since the call began. Sent only while recording or replaying.
    Clock,
    /// `Vault`. Sent only while recording or replaying.
    Vault(Box<VaultCall>),
    /// `File` if a replay has a recorded outcome, and otherwise `Done`. Sent only while recording or replaying.
    File(Box<FileCall>),
}

/// A vault operation to record or to replay.
#[derive(Debug, Serialize, Deserialize)]
pub struct VaultCall {
    pub op: VaultOp,
    pub data: ByteBuf,
    /// The result while recording. `None` in a replay.
    pub outcome: Option<Result<VaultReply, Fault>>,
}

/// A successful answer. [`Request`] says which request gets which variant.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Addresses(Vec<IpAddr>),
    Text(String),
    Head(FetchHead),
    Chunk(Chunk),
    Started(u32),
    Milliseconds(i64),
    Vault(VaultReply),
    File(FileOutcome),
    Exited { code: Option<i32>, signal: Option<i32> },
}

/// Why the host refused a request, or failed to perform it.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Failed(String),
    /// The operating system's error. `code` is its name in Node, such as `ECONNREFUSED`.
    #[error("{message}")]
    System { code: String, message: String },
}

impl Fault {
    /// A failure that says `message`, and keeps the code of its `cause`.
    pub fn caused_by(cause: &io::Error, message: String) -> Self {
        // Deno has no code for this kind, unless the error is the kernel's own.
        let not_a_folder = (cause.kind() == io::ErrorKind::NotADirectory).then_some("ENOTDIR");
        match deno_error::get_error_code(cause).or(not_a_folder) {
            Some("ENOENT") => Self::NotFound(message),
            Some(code) => Self::System { code: code.into(), message },
            None => Self::Failed(message),
        }
    }
}

/// Deno's Node layer turns the kind into the matching `code`.
impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault {
            Fault::Denied(_) => io::ErrorKind::PermissionDenied,
            Fault::NotFound(_) => io::ErrorKind::NotFound,
            Fault::Failed(_) | Fault::System { .. } => io::ErrorKind::Other,
        };
        Self::new(kind, fault)
    }
}

/// An HTTP request. The sandbox picks `id`, so that it can upload and abort before the head arrives.
#[derive(Debug, Serialize, Deserialize)]
pub struct FetchStart {
    pub id: u32,
    pub method: String,
    pub url: String,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub body: UploadBody,
    /// `follow`, `manual` or `error`.
    pub redirect: String,
}

/// A request's body.
#[derive(Debug, Serialize, Deserialize)]
pub enum UploadBody {
    Empty,
    Whole(ByteBuf),
    /// Follows as [`Request::FetchUpload`].
    Streamed,
}

/// A response's status and headers.
#[derive(Debug, Serialize, Deserialize)]
pub struct FetchHead {
    pub status: u16,
    pub status_text: String,
    pub url: String,
    pub redirected: bool,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    /// As much of the body as came with the head, which is usually all of it.
    pub arrived: Chunk,
}

/// The next bytes of a response's body.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: ByteBuf,
    pub is_last: bool,
}

/// A program to start, as the tool asked for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    pub argv0: Option<String>,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
}
