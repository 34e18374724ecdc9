//! Managing a project, as the `toolhost` command and its console do.
//!
//! | Start at | For | Needs a host |
//! |---|---|---|
//! | [`Host::permissions`](crate::Host::permissions) | Showing, allowing, denying and revoking | Yes |
//! | [`Host::problems`](crate::Host::problems) | What is not working | Yes |
//! | [`Host::cases`](crate::Host::cases) | Recording calls and replaying them | Yes |
//! | [`Host::servers`](crate::Host::servers) | Trying mounted servers, and signing in | Yes |
//! | [`Host::history`](crate::Host::history) | Showing and undoing what calls changed | Yes |
//! | [`Project`] | Folders, trust, waiting requests, secrets and the audit log | No |
//!
//! ```no_run
//! # async fn example(host: toolhost::Host) -> Result<(), toolhost::manage::Error> {
//! let permissions = host.permissions();
//! permissions.allow("ticket", &[permissions.need("net", "tracker.example.com")?]).await?;
//! for holder in permissions.list() {
//!     holder.grants.iter().for_each(|grant| println!("{} may {}", holder.source, grant.text));
//! }
//! # Ok(())
//! # }
//! ```

mod approvals;
mod cases;
mod history;
mod holder;
mod page_store;
mod permissions;
mod problems;
mod project;
mod secrets;
mod servers;
#[cfg(test)]
mod tests;
mod trust;
mod variables;

pub use approvals::Approvals;
pub use cases::{Cases, Verdict};
pub use history::History;
pub use holder::{Answer, Grant, Holder, HolderState, Remembered, Rule};
pub use page_store::PageStore;
pub use permissions::{Allowed, Permissions, Remaining};
pub use problems::{Problem, ProblemKind, Problems, Refusal};
pub use project::Project;
pub use secrets::Secrets;
pub use servers::{PendingLogin, Servers};
pub use toolhost_core::{PendingRequest, Watching};
pub use toolhost_mount::StartError;
pub use toolhost_policy::{CallAction, FileKind, Folder, Scope, TrustItem};
pub use trust::Trust;

/// Why something was not done. Each holds the whole message.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was asked is wrong: an unknown name, say, or a grant that no tool may have.
    #[error("{0}")]
    Invalid(String),
    /// A file or the keychain could not be used.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}
