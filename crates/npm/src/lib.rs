//! Installs npm packages, with no Node.
//!
//! Invariant: `package.json` and lock files come from a clone and are not trusted. They choose package names and
//! versions, and nothing else: where a package is downloaded from is always the registry's answer.
//!
//! Invariant: no install script runs, and nothing in `node_modules` that another package manager made is changed.

mod commands;
mod download;
mod error;
mod install;
mod layout;
mod manifest;
mod nesting;
mod registry;
mod resolution;
#[cfg(test)]
mod tests;

pub use download::download;
pub use error::Error;
pub use install::{Install, install};
pub use layout::LOCK_FILE;
pub use manifest::{ZOD_INTEGRITY, ZOD_VERSION, built_in_zod_covers, has_other_zod, missing};
