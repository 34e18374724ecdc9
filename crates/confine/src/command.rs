//! Turns the invocation that a tool asked for into the command that is executed, with a cleaned environment.

use std::path::PathBuf;

/// These make any program, or any shell, run code that the grant did not name.
const INJECTING_VARIABLES: [&str; 7] =
    ["LD_PRELOAD", "LD_AUDIT", "DYLD_", "BASH_ENV", "BASH_FUNC_", "SHELLOPTS", "PS4"];
/// How `ssh`, `docker` and the like find the user's session.
const SESSION_VARIABLES: [&str; 8] = [
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "KUBECONFIG",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
];
/// An unconfined program takes these from the host only, since they choose the code that it loads.
const LOADER_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "GCONV_PATH"];

/// A program as a tool asked for it. Nothing here is trusted, `PATH` included.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    pub argv0: Option<String>,
    /// Absolute.
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Invocation {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.to_owned(), value.into()));
    }

    /// Sets a variable unless the tool has.
    pub fn set_default(&mut self, name: &str, value: impl Into<String>) {
        if self.variable(name).is_none() {
            self.set(name, value);
        }
    }

    /// Passes on one of the host's own variables, unless the tool has set it.
    pub fn inherit(&mut self, name: &str) {
        if let Ok(value) = std::env::var(name) {
            self.set_default(name, value);
        }
    }
}

/// An invocation with its executable found and its environment final.
pub(crate) struct Command {
    pub file: PathBuf,
    pub invocation: Invocation,
}

impl Command {
    /// Leaves the environment as it is.
    pub fn exact(file: PathBuf, invocation: Invocation) -> Self {
        Self { file, invocation }
    }

    /// Drops the variables that inject code. `PATH` defaults to the host's.
    pub fn confined(file: PathBuf, mut invocation: Invocation) -> Self {
        invocation.env.retain(|(name, _)| !INJECTING_VARIABLES.iter().any(|prefix| name.starts_with(prefix)));
        invocation.inherit("PATH");
        Self { file, invocation }
    }

    /// Like `confined`, but also takes the loader variables from the host, and passes on the user's session.
    pub fn unconfined(file: PathBuf, mut invocation: Invocation) -> Self {
        invocation.env.retain(|(name, _)| !LOADER_VARIABLES.contains(&name.as_str()));
        LOADER_VARIABLES.iter().chain(&SESSION_VARIABLES).for_each(|name| invocation.inherit(name));
        Self::confined(file, invocation)
    }

    pub fn argv0(&self) -> &str {
        self.invocation.argv0.as_ref().unwrap_or(&self.invocation.program)
    }
}
