//! Answering permission requests from clients that cannot show a prompt.

use toolhost_core::{ApprovalError, Choice, PendingRequest, Watching};

use super::Error;

/// The requests that any host of a project has left for a person. Made by [`Project::approvals`](super::Project::approvals).
pub struct Approvals(pub(super) toolhost_core::Approvals);

impl Approvals {
    /// All waiting requests, oldest first.
    pub fn list(&self) -> Vec<PendingRequest> {
        self.0.list()
    }

    /// The requests for which a client's call is waiting right now, oldest first.
    pub fn held(&self) -> Vec<PendingRequest> {
        self.0.held()
    }

    /// Announces that this program will answer requests. Until the guard is dropped, clients' calls wait for
    /// [`Approvals::answer`].
    pub fn watch(&self) -> Result<Watching, Error> {
        self.0.watch().map_err(Error::failed)
    }

    /// The request with this id, while it waits.
    pub fn get(&self, id: &str) -> Result<PendingRequest, Error> {
        let found = self.list().into_iter().find(|request| request.id == id);
        found.ok_or_else(|| Error::invalid(ApprovalError::Unknown(id.into())))
    }

    /// Answers a request with one of its choices. A call that is waiting continues. If the call was already refused, a
    /// yes lets it work when it is retried.
    pub fn answer(&self, id: &str, choice: Choice) -> Result<(), Error> {
        self.0.answer(id, choice).map(drop).map_err(|error| match error {
            ApprovalError::Unknown(_) | ApprovalError::NotOffered(_) => Error::invalid(error),
            _ => Error::failed(error),
        })
    }
}
