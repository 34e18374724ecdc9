//! Exit codes: 0 done, 1 failed, 2 wrong usage or input, 3 refused.

use toolhost::{CallError, manage};

use crate::output;

/// The command was used wrongly.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

impl Usage {
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

/// Exits with this code and prints nothing, because the error has been reported already.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
pub struct SilentExit(pub i32);

pub fn code_of(error: &CallError) -> i32 {
    match error {
        CallError::UnknownTool(_) | CallError::Invalid(_) => 2,
        CallError::Refused(_) => 3,
        _ => 1,
    }
}

/// Prints the error, if any, and gives the code to exit with.
pub fn report(outcome: anyhow::Result<()>) -> i32 {
    let Err(error) = outcome else { return 0 };
    if let Some(SilentExit(code)) = error.downcast_ref() {
        return *code;
    }
    // The reader, such as `head`, closed the pipe on purpose.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return 0;
    }
    output::tell(&format!("error: {error:#}"));
    if error.is::<Usage>() || matches!(error.downcast_ref(), Some(manage::Error::Invalid(_))) { 2 } else { 1 }
}
