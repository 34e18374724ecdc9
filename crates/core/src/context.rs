//! `ctx` for tools written in Rust: the same services and the same checks as a file tool gets.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolhost_files::{VaultError, VaultOp, VaultReply};
use toolhost_protocol::{Fault, Level};

use crate::fetch::{FetchError, Request, Response};
use crate::permission::Access;
use crate::{Caller, Progress};

/// One call's way to the outside. Clones share that call.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Access>);

/// Why a [`Context`] service failed.
#[derive(Debug, thiserror::Error)]
pub enum ContextError {
    /// It was not granted. The host reports this beside the result too.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
}

impl From<Fault> for ContextError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Denied(message) => Self::Denied(message),
            Fault::NotFound(message) | Fault::Failed(message) => Self::Failed(message),
        }
    }
}

impl Context {
    /// The front end that the call came from, for its session and for requests to its client.
    pub fn caller(&self) -> &Arc<dyn Caller> {
        &self.0.ledger.caller
    }

    /// The project root.
    pub fn directory(&self) -> &Path {
        &self.0.host().project.root
    }

    /// Fires when the call is cancelled.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.0.ledger.cancel
    }

    /// Logs a line, masked.
    pub fn log(&self, level: Level, message: &str) {
        self.0.ledger.log(level, message, "");
    }

    /// Reports progress to the caller.
    pub fn progress(&self, progress: Progress) {
        self.0.ledger.progress(progress);
    }

    /// Runs `waiting` with the call's deadline paused, as while a person is being asked.
    pub async fn off_the_clock<T>(&self, waiting: impl Future<Output = T>) -> T {
        let _pause = self.0.clock.pause();
        waiting.await
    }

    /// A stored secret, if it is granted.
    pub async fn secret(&self, key: &str) -> Result<String, ContextError> {
        Ok(self.0.secret(key).await?)
    }

    /// An HTTP request to a granted host, with provider routing and retries.
    pub async fn fetch(&self, request: Request) -> Result<Response, ContextError> {
        Ok(self.0.fetch(request).await?)
    }

    /// One vault operation. `data` is what a write or an append stores.
    pub async fn vault(&self, op: VaultOp, data: Vec<u8>) -> Result<VaultReply, ContextError> {
        let vault =
            self.0.unit.vault().ok_or_else(|| ContextError::Failed("there is no vault outside a project".into()))?;
        let (access, runtime) = (self.0.clone(), tokio::runtime::Handle::current());
        let performed = tokio::task::spawn_blocking(move || {
            vault.perform(&op, &data, &mut |touch, path| {
                let allowed = runtime.block_on(access.touch(touch, path.into()));
                allowed.map_err(|fault| io::Error::new(io::ErrorKind::PermissionDenied, fault))
            })
        });
        Ok(performed.await.map_err(|error| ContextError::Failed(error.to_string()))??)
    }
}
