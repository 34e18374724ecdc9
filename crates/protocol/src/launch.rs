//! What a sandbox must know before V8 starts, passed as its arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The first argument that turns the host's own executable into a sandbox.
pub const SANDBOX_ARGUMENT: &str = "__toolhost-sandbox";

/// Which V8 snapshot a sandbox starts from. Both can run any file, so the choice only affects speed.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Flavor {
    /// zod and `ctx`.
    #[default]
    Lean,
    /// Also the common Node modules, the Bun layer and fetch.
    Full,
}

/// The settings that cannot change once a sandbox runs.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct LaunchOptions {
    pub flavor: Flavor,
    pub memory_mb: u64,
    /// Folders that the kernel keeps the sandbox out of.
    pub hidden: Vec<PathBuf>,
    /// Whether the process is a template, which runs no tool itself and forks a sandbox for each request.
    pub is_template: bool,
}

impl LaunchOptions {
    /// The whole argument list.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let flavor = if self.flavor == Flavor::Full { "full" } else { "lean" };
        let role = if self.is_template { "forking" } else { "single" };
        let fixed = [SANDBOX_ARGUMENT.into(), role.into(), flavor.into(), self.memory_mb.to_string().into()];
        fixed.into_iter().chain(self.hidden.iter().map(OsString::from)).collect()
    }

    /// `None` when the process was not started as a sandbox.
    pub fn from_arguments(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        arguments.next().filter(|first| first == SANDBOX_ARGUMENT)?;
        let is_template = arguments.next()? == "forking";
        let flavor = if arguments.next()? == "full" { Flavor::Full } else { Flavor::Lean };
        let memory_mb = arguments.next()?.to_str()?.parse().ok()?;
        Some(Self { flavor, memory_mb, hidden: arguments.map(PathBuf::from).collect(), is_template })
    }
}
