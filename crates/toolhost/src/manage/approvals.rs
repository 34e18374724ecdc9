//! Answering for clients that cannot ask.

use toolhost_core::{ApprovalError, Choice, PendingRequest};

use super::Error;

/// The requests that any host of a project has left for a person. Made by [`Project::approvals`](super::Project::approvals).
pub struct Approvals(pub(super) toolhost_core::Approvals);

impl Approvals {
    /// Oldest first.
    pub fn list(&self) -> Vec<PendingRequest> {
        self.0.list()
    }

    /// The request with this id, while it waits.
    pub fn get(&self, id: &str) -> Result<PendingRequest, Error> {
        let found = self.list().into_iter().find(|request| request.id == id);
        found.ok_or_else(|| Error::invalid(ApprovalError::Unknown(id.into())))
    }

    /// Gives one of the request's choices. After a yes, the call that was refused works when it is tried again.
    pub fn answer(&self, id: &str, choice: Choice) -> Result<(), Error> {
        self.0.answer(id, choice).map(drop).map_err(|error| match error {
            ApprovalError::Unknown(_) | ApprovalError::NotOffered(_) => Error::invalid(error),
            _ => Error::failed(error),
        })
    }
}
