//! Type declarations for editors, and the check of tool files by the native TypeScript compiler.
//!
//! Invariant: the compiler never reads a project's `tsconfig.json`, whose options can make it write files. Only the
//! import paths and the settings for decorators and class fields are carried over.

mod compiler;
mod declarations;

use std::path::{Path, PathBuf};

pub use compiler::{Compiler, TypeError};
pub use declarations::set_up_editor;

/// Why types could not be written or checked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    /// The folder for editor types exists, and toolhost did not make it.
    #[error("{} is in the way of toolhost's editor types; rename it", .0.display())]
    InTheWay(PathBuf),
    /// The compiler is not in the cache, and could not be fetched.
    #[error("the TypeScript compiler could not be downloaded: {0}")]
    Download(String),
    /// The compiler did not do its job.
    #[error("the TypeScript compiler failed: {0}")]
    Compiler(String),
}

impl Error {
    fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}
