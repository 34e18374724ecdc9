//! Installs npm packages, with no Node.
//!
//! Invariant: `package.json` and lock files come from a clone and are not trusted. They choose package names and
//! versions. A package is downloaded from where the registry says, or from a source that the person trusts.
//!
//! Invariant: no install script runs, and nothing in `node_modules` that another package manager made is changed.

mod commands;
mod download;
mod error;
mod filtered_registry;
mod git;
mod graph;
mod install;
mod layout;
mod lock;
mod manifest;
mod nesting;
mod plan;
mod registry;
mod resolution;
mod settings;
mod sources;
#[cfg(test)]
mod tests;

pub use commands::main_command;
pub use download::download;
pub use error::Error;
pub use install::{Install, install};
pub use layout::LOCK_FILE;
pub use manifest::{ZOD_INTEGRITY, ZOD_VERSION, built_in_zod_covers, has_other_zod, missing};
