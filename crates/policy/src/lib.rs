//! Configuration, rules, grants and trust.
//!
//! [`Capabilities`] is the one place where a need is compared with grants. This crate writes only its own stores:
//! every effect that it allows happens elsewhere.

mod capabilities;
mod config;
mod develop;
mod dirs;
mod draft;
mod endpoint;
mod folders;
mod glob;
mod jsonc;
mod names;
mod need;
mod offer;
mod packages;
mod paths;
mod policy;
mod programs;
mod project;
mod protected;
mod read_scope;
mod records;
mod rules;
mod server_folders;
mod sharing;
mod storage;
mod store;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod trust;
mod tsconfig;
mod verdict;
mod worktrees;

pub use capabilities::{Capabilities, SandboxInfo};
pub use config::{
    CommandHook, Config, HookEvent, Limits, LocalServer, OAuth, Package, Problem, Provider, RemoteServer, Server,
    ServerKind, config_schema,
};
pub use develop::{DEVELOP_SUMMARY, registries};
pub use dirs::UserDirs;
pub use draft::Draft;
pub use endpoint::{Endpoint, Reach, is_public_address};
pub use glob::{Glob, GlobError};
pub use jsonc::{JsoncError, parse_jsonc, strict_json};
pub use names::{is_harmless_variable, is_protected_name, is_sensitive_name, looks_secret};
pub use need::{Grants, Need, NeedError, command_line};
pub use packages::{DEPENDENCY_SECTIONS, PackageSource, PackageTrust};
pub use paths::resolve_path;
pub use policy::Policy;
pub use programs::{RunningProgram, profile_summary};
pub use project::{FileKind, Folder, Project, ProjectError, Scope, Source};
pub use protected::LOCK_FILES;
pub use read_scope::ReadScope;
pub use rules::{CallAction, CallRule, mounted_name};
pub use server_folders::ServerFolders;
pub use storage::{with_lock, write_atomic};
pub use store::{AnswerKind, Store, StoreError, StoredAnswer, StoredFor, Target, Withheld};
pub use template::{Template, TemplateError, Variable};
pub use text::{digest, nearest, printable, printable_line, shell_quote, wildcard_matches};
pub use trust::{TrustItem, may_guard_calls};
pub use tsconfig::{Decorators, ImportPaths, Jsx, Transforms};
pub use verdict::{Verdict, Waiver};
