//! `ctx` for tools written in Rust: the same services and the same checks as a file tool gets.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolhost_files::{Change, Guard, PathAccess, VaultEntry, VaultError, VaultOp, VaultReply, VaultStat};
use toolhost_protocol::{Fault, Level};

use crate::caller::{ClientMethod, Progress, Session};
use crate::fetch::{FetchError, Request, Response};
use crate::permission::Access;

const MAX_BODY_BYTES: usize = 64 << 20;

/// A Rust tool's `ctx`. Every effect is checked against the tool's grants and audited. Clones belong to the same call.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Access>);

/// Why a [`Context`] service failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContextError {
    /// It was not granted. The host reports this beside the result too.
    #[error("{0}")]
    Denied(String),
    /// There is no such file or secret.
    #[error("{0}")]
    NotFound(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl From<Fault> for ContextError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Denied(message) => Self::Denied(message),
            Fault::NotFound(message) => Self::NotFound(message),
            Fault::Failed(message) | Fault::System { message, .. } => Self::Failed(message),
        }
    }
}

impl From<FetchError> for ContextError {
    fn from(error: FetchError) -> Self {
        if error.is_denial() { Self::Denied(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

impl From<VaultError> for ContextError {
    fn from(error: VaultError) -> Self {
        let message = error.to_string();
        match error {
            VaultError::Outside { .. } => Self::Denied(message),
            VaultError::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => Self::NotFound(message),
            VaultError::Io { cause, .. } => cause.downcast::<Fault>().map_or(Self::Failed(message), Self::from),
            VaultError::Pattern(_) => Self::Failed(message),
        }
    }
}

impl Context {
    /// Who is calling.
    pub fn session(&self) -> &Session {
        self.0.call_state.caller.session()
    }

    /// The project root.
    pub fn directory(&self) -> &Path {
        &self.0.services().project.root
    }

    /// Fires when the call is cancelled. The tool's future is dropped then, so this is for tasks that the tool has
    /// spawned.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.0.call_state.cancel
    }

    /// Logs a line, masked.
    pub fn log(&self, level: Level, message: &str) {
        self.0.call_state.log(level, message, "");
    }

    /// Reports progress to the caller.
    pub fn progress(&self, progress: Progress) {
        self.0.call_state.progress(progress);
    }

    /// Puts a yes-or-no question to a person. Anything but a yes is [`ContextError::Denied`].
    pub async fn ask(&self, question: &str) -> Result<(), ContextError> {
        Ok(self.0.confirm(question).await?)
    }

    /// Asks the MCP client for a form, a model's answer or its roots. The parameters and the answer have MCP's shape.
    pub async fn request(&self, method: ClientMethod, params: Value) -> Result<Value, ContextError> {
        let answer = self.0.ask_client(method.name(), &params.to_string()).await?;
        serde_json::from_str(&answer).map_err(|error| ContextError::Failed(error.to_string()))
    }

    /// Completes after `duration`, not counting the time that a person or a client is being asked something.
    pub async fn time_passes(&self, duration: Duration) {
        self.0.instance.clock.sleep(duration).await;
    }

    /// A stored secret, if it is granted. It is masked from then on.
    pub async fn secret(&self, key: &str) -> Result<String, ContextError> {
        Ok(self.0.secret(key).await?)
    }

    /// An HTTP request to a granted host, with provider routing and retries.
    pub async fn fetch(&self, request: Request) -> Result<Response, ContextError> {
        Ok(self.0.fetch(request).await?)
    }

    /// The files beneath the vault.
    pub fn vault(&self) -> Vault<'_> {
        Vault(&self.0)
    }
}

impl Response {
    /// The whole body. One over 64 MB fails, since it would be held in the host's own memory; stream `body` instead.
    pub async fn bytes(mut self) -> Result<Vec<u8>, ContextError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.body.next().await {
            bytes.extend_from_slice(&chunk.map_err(|error| ContextError::Failed(error.to_string()))?);
            if bytes.len() > MAX_BODY_BYTES {
                return Err(ContextError::Failed(format!("the response is over {} MB", MAX_BODY_BYTES >> 20)));
            }
        }
        Ok(bytes)
    }

    /// The whole body, read as JSON.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ContextError> {
        let status = self.status;
        let parsed = serde_json::from_slice(&self.bytes().await?);
        parsed
            .map_err(|error| ContextError::Failed(format!("the response ({status}) is not the JSON expected: {error}")))
    }
}

/// Made by [`Context::vault`]. Paths are relative to the vault and cannot leave it.
#[derive(Clone, Copy)]
pub struct Vault<'a>(&'a Arc<Access>);

/// Runs a vault operation and unwraps the reply variant that it always returns.
macro_rules! perform {
    ($vault:expr, $op:expr, $reply:ident) => {
        match $vault.perform($op, Vec::new()).await? {
            VaultReply::$reply(found) => Ok(found),
            other => unreachable!("the vault replied {other:?}"),
        }
    };
}

impl Vault<'_> {
    /// A file's text, without a byte order mark. It must be UTF-8.
    pub async fn read_file(self, path: &str) -> Result<String, ContextError> {
        let text = String::from_utf8(self.read_bytes(path).await?);
        let text = text.map_err(|_| ContextError::Failed(format!("`{path}` is not UTF-8 text; read it as bytes")))?;
        Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
    }

    /// A file's bytes.
    pub async fn read_bytes(self, path: &str) -> Result<Vec<u8>, ContextError> {
        perform!(self, VaultOp::Read { path: path.into() }, Bytes)
    }

    /// Makes or replaces a file in one step.
    pub async fn write_file(self, path: &str, data: impl Into<Vec<u8>>) -> Result<(), ContextError> {
        self.perform(VaultOp::Write { path: path.into() }, data.into()).await.map(drop)
    }

    /// Adds to the end of a file, making it if need be.
    pub async fn append_file(self, path: &str, data: impl Into<Vec<u8>>) -> Result<(), ContextError> {
        self.perform(VaultOp::Append { path: path.into() }, data.into()).await.map(drop)
    }

    /// What is directly in a folder.
    pub async fn list(self, path: &str) -> Result<Vec<VaultEntry>, ContextError> {
        perform!(self, VaultOp::List { path: path.into() }, Entries)
    }

    /// The paths that match a pattern such as `**/*.md`.
    pub async fn glob(self, pattern: &str) -> Result<Vec<String>, ContextError> {
        perform!(self, VaultOp::Glob { pattern: pattern.into() }, Paths)
    }

    /// Size, kind and age.
    pub async fn stat(self, path: &str) -> Result<VaultStat, ContextError> {
        perform!(self, VaultOp::Stat { path: path.into() }, Stat)
    }

    /// Whether there is such a file or folder.
    pub async fn exists(self, path: &str) -> Result<bool, ContextError> {
        perform!(self, VaultOp::Exists { path: path.into() }, Exists)
    }

    /// Makes a folder, and those above it.
    pub async fn mkdir(self, path: &str) -> Result<(), ContextError> {
        self.perform(VaultOp::Mkdir { path: path.into() }, Vec::new()).await.map(drop)
    }

    /// Moves a file or folder.
    pub async fn rename(self, path: &str, to: &str) -> Result<(), ContextError> {
        self.perform(VaultOp::Rename { path: path.into(), to: to.into() }, Vec::new()).await.map(drop)
    }

    /// Removes a file or an empty folder.
    pub async fn remove(self, path: &str) -> Result<(), ContextError> {
        self.perform(VaultOp::Remove { path: path.into(), recursive: false }, Vec::new()).await.map(drop)
    }

    /// Removes a folder with all that is in it.
    pub async fn remove_all(self, path: &str) -> Result<(), ContextError> {
        self.perform(VaultOp::Remove { path: path.into(), recursive: true }, Vec::new()).await.map(drop)
    }

    async fn perform(self, op: VaultOp, data: Vec<u8>) -> Result<VaultReply, ContextError> {
        let vault = self.0.unit.vault().ok_or_else(|| {
            ContextError::Failed("there is no vault: no project, or its vault waits for trust".into())
        })?;
        let guard = BlockingGuard { access: self.0.clone(), runtime: tokio::runtime::Handle::current() };
        let performed = tokio::task::spawn_blocking(move || vault.perform(&op, &data, &guard));
        Ok(performed.await.map_err(|error| ContextError::Failed(error.to_string()))??)
    }
}

/// Runs the call's async permission checks from a blocking thread.
struct BlockingGuard {
    access: Arc<Access>,
    runtime: tokio::runtime::Handle,
}

impl Guard for BlockingGuard {
    fn path_access(&self, path_access: PathAccess, path: &Path) -> io::Result<()> {
        self.runtime.block_on(self.access.path_access(path_access, path)).map_err(|refusal| Fault::from(refusal).into())
    }

    fn change(&self, change: Change) -> io::Result<()> {
        self.runtime.block_on(self.access.change(change)).map_err(|refusal| Fault::from(refusal).into())
    }
}
