//! Why an effect did not go ahead.

use std::io;

use toolhost_protocol::Fault;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The need is waived. The tool or program gets `EACCES` and goes on.
    #[error("{0}")]
    Waived(String),
    /// The need is undecided, or a person said no. The code that asked may not act again.
    #[error("{0}")]
    Stopped(String),
    /// The effect would have failed even with a grant, or what it replaces could not be saved.
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Waived(message) | Refusal::Stopped(message) => Self::Denied(message),
            Refusal::Failed(error) => Self::caused_by(&error, error.to_string()),
        }
    }
}
