//! The settings in force, whichever file they came from.

use std::path::PathBuf;

use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};
use url::Url;

use super::{OAuth, Server};
use crate::template::Template;
use crate::text::wildcard_matches;

/// What is in force. Anything that waits for trust is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Resolved. There is none when the root fell back to the home folder, or the vault waits for trust.
    pub vault: Option<PathBuf>,
    pub limits: Limits,
    /// Longest prefix first.
    pub providers: Vec<Provider>,
    pub servers: IndexMap<String, Server>,
    /// In running order: the project's, then the person's.
    pub command_hooks: Vec<CommandHook>,
    /// The variables and secrets that the files use, also in parts that wait for trust.
    pub variables: Vec<crate::Need>,
}

/// Bounds on one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub timeout_ms: u64,
    pub memory_mb: u64,
    pub program_memory_mb: u64,
    pub temp_mb: u64,
    pub output_lines: usize,
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout_ms: 600_000,
            memory_mb: 512,
            program_memory_mb: 8192,
            temp_mb: 1024,
            output_lines: 2000,
            output_bytes: 51_200,
        }
    }
}

/// A route for requests whose URL starts with `prefix`.
#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub name: String,
    pub prefix: Url,
    /// Takes the place of `prefix`.
    pub base_url: Option<Url>,
    pub headers: Vec<(String, Template)>,
    pub timeout_ms: Option<u64>,
    pub attempts: Option<u32>,
    /// Set when requests carry the token of the person's login.
    pub oauth: Option<OAuth>,
}

impl Provider {
    /// Where its requests really go.
    pub fn address(&self) -> &Url {
        self.base_url.as_ref().unwrap_or(&self.prefix)
    }
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    Before,
    After,
}

/// A shell command that runs before or after calls, with the person's own access.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandHook {
    pub event: HookEvent,
    /// For `sh -c`, in the root.
    pub command: String,
    pub timeout_ms: u64,
    /// The file that declares it.
    pub source: PathBuf,
    pub(crate) matcher: Matcher,
}

impl CommandHook {
    /// Whether it runs for `tool`.
    pub fn matches(&self, tool: &str) -> bool {
        self.matcher.matches(tool)
    }
}

/// Tool names, as wildcards separated by `|` or as a regular expression. Kition does not say which it means, and a
/// guard that silently matches nothing is the worse mistake, so either counts, in any letter case.
#[derive(Clone, Debug)]
pub(crate) struct Matcher {
    pub written: String,
    wildcards: Vec<String>,
    regex: Option<Regex>,
}

impl Matcher {
    pub fn new(written: &str) -> Result<Self, regex::Error> {
        let written = if written.trim().is_empty() { "*" } else { written.trim() };
        let wildcard = |name: &str| name.trim().trim_start_matches("mcp:").replace(':', "_").to_lowercase();
        let regex = written
            .contains(['.', '(', '[', '^', '$', '+', '\\', '{'])
            .then(|| RegexBuilder::new(&format!("^(?:{})$", written.replace("mcp:", "").replace(":.", "_."))))
            .map(|mut regex| regex.case_insensitive(true).build())
            .transpose()?;
        Ok(Self { written: written.into(), wildcards: written.split(['|', ',']).map(wildcard).collect(), regex })
    }

    pub fn matches(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        self.wildcards.iter().any(|pattern| wildcard_matches(pattern, &tool))
            || self.regex.as_ref().is_some_and(|regex| regex.is_match(&tool))
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}
