//! Configuration, rules, grants and trust.
//!
//! This crate decides and performs nothing: it reads configuration and keeps its own stores, and every effect that
//! it allows happens elsewhere.

mod config;
mod dirs;
mod endpoint;
mod jsonc;
mod names;
mod need;
mod paths;
mod project;
mod storage;
mod template;
mod text;

pub use config::{CommandHook, Config, HookEvent, Limits, Provider, Server};
pub use dirs::UserDirs;
pub use endpoint::{Endpoint, Reach, is_public_address};
pub use jsonc::{JsoncError, parse_jsonc};
pub use names::{is_harmless_variable, is_sensitive_name, looks_secret};
pub use need::{Grants, Need, NeedError, allow_command};
pub use paths::resolve_path;
pub use project::{FileKind, Folder, Project, ProjectError, Scope, Source};
pub use storage::{with_lock, write_atomic};
pub use template::{Template, TemplateError, Variable};
pub use text::{nearest, printable, printable_line, shell_quote, wildcard_matches};
