//! An operation of `node:fs` or the Bun layer, to record or to replay.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A case holds no larger body, file or output.
pub const MAX_RECORDED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileOp {
    /// Opens a file for reading alone.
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
    /// Whether the operation has to be in a case only if the call changes its path.
    pub fn is_lookup(self) -> bool {
        use FileOp::*;
        matches!(self, Read | Stat | Lstat | Exists | List | Realpath | Readlink)
    }
}

/// A file's content or JSON text, or else an `errno`.
pub type FileOutcome = Result<ByteBuf, i32>;

#[derive(Debug, Serialize, Deserialize)]
pub struct FileCall {
    pub op: FileOp,
    /// Absolute, but with links as the tool wrote them, since those that it makes do not exist in a replay.
    pub path: PathBuf,
    /// The new name, for a rename or a hard link.
    pub to: Option<PathBuf>,
    /// What is written, or the other arguments as text.
    pub data: ByteBuf,
    /// How it went, unless this is a replay.
    pub outcome: Option<FileOutcome>,
}
