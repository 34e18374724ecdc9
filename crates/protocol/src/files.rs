//! File operations of `node:fs` and the Bun layer, as they are recorded and replayed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The largest body, file or output that a recorded test case can contain.
pub const MAX_RECORDED_BYTES: usize = 16 << 20;

/// The kind of a recorded file operation.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileOp {
    /// Opens a file read-only.
    Read,
    Stat,
    Lstat,
    Exists,
    List,
    Realpath,
    Readlink,
    /// A recursive `mkdir`, which changes nothing if the folder is there.
    EnsureFolder,
    /// Opens a file for writing.
    Open,
    Write,
    Truncate,
    Mkdir,
    Remove,
    Rename,
    Link,
    Symlink,
    Chmod,
    Chown,
    Utimes,
}

impl FileOp {
    /// Whether the operation only reads. Such an operation is recorded only if the call also changes its path.
    pub fn is_lookup(self) -> bool {
        use FileOp::*;
        matches!(self, Read | Stat | Lstat | Exists | List | Realpath | Readlink)
    }
}

/// A file's content or JSON text, or else an `errno`.
pub type FileOutcome = Result<ByteBuf, i32>;

/// One file operation, sent to the host to be recorded or replayed.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileCall {
    pub op: FileOp,
    /// Absolute, with symlinks unresolved, because links that the tool creates do not exist in a replay.
    pub path: PathBuf,
    /// The new name, for a rename or a hard link.
    pub to: Option<PathBuf>,
    /// What is written, or the other arguments as text.
    pub data: ByteBuf,
    /// The result while recording. `None` in a replay.
    pub outcome: Option<FileOutcome>,
}
