//! What can go wrong, worded for the person who wrote the `package.json`.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// Why packages could not be downloaded or installed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    /// A `package.json`, `.npmrc`, lock file or `node_modules` is not usable as it is.
    #[error("{}: {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },
    /// The registry could not be reached, or gave something other than what was asked for.
    #[error("{0}")]
    Registry(String),
    /// A repository or tarball could not be fetched, or holds no usable package.
    #[error("{0}")]
    Source(String),
    /// The other dependencies were installed; these, each with its reason, were not.
    #[error("{}", .0.iter().map(|(name, why)| format!("cannot install `{name}`: {why}")).collect::<Vec<_>>().join("\n"))]
    Skipped(Vec<(String, String)>),
    /// The time limit passed first.
    #[error(
        "packages were not installed within {0:?}; check that the npm registry, and any repository that package.json names, can be reached"
    )]
    TimedOut(Duration),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Invalid { path: path.into(), problem: problem.to_string() }
    }

    pub(crate) fn registry(error: impl std::error::Error) -> Self {
        Self::Registry(with_causes(&error))
    }
}

/// An error and its causes on one line, since the last cause is usually the useful one.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
