//! Run TypeScript and Rust tools for AI agents: sandboxed, hooked and audited.
//!
//! A [`Host`] has a project's tool files, its mounted MCP servers, and the tools and hooks that your program adds. Every
//! call goes through one pipeline, whether it comes from [`Host::call`], an MCP client or a model in [`Host::run`].
//!
//! ```no_run
//! use toolhost::{Before, Choice, Context, Host, Model};
//!
//! /// Gives a ticket's status. Use it when the user names a ticket.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Ticket {
//!     /// The ticket's key, such as PROJ-123.
//!     key: String,
//! }
//!
//! async fn ticket(args: Ticket, _ctx: Context) -> Result<String, std::io::Error> {
//!     Ok(format!("{} is open", args.key))
//! }
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     toolhost::init();
//!     tokio::runtime::Runtime::new()?.block_on(async {
//!         let host = Host::builder()
//!             .root(".")
//!             .tool("ticket", ticket)
//!             .before_tool(|name, args| async move {
//!                 eprintln!("{name} {args}");
//!                 Before::Continue
//!             })
//!             .on_ask(|prompt| async move { (prompt.tool == "ticket").then_some(Choice::Once) })
//!             .build()?;
//!         println!("{}", host.run(&Model::from_env(), "How is PROJ-456 doing?").await?);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! The top level is all that most programs need. Each module is for one further job.

#![warn(missing_docs)]

mod builder;
mod host;
pub mod manage;
mod native;
mod run;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::sync::OnceLock;

pub use builder::HostBuilder;
pub use host::Host;
pub use run::{Model, Run, RunError, RunEvent};
pub use toolhost_core::{
    Before, BuildError, CallError, CancellationToken, Catalog, Choice, Context, ContextError, Level, LoadProblem,
    LogLine, Output, Permission, Progress, Prompt, ToolInfo,
};
pub use toolhost_policy::{Endpoint, Need};

/// The audit log: [`Record`](audit::Record)s as calls end, and [`Entry`](audit::Entry)s as
/// [`Project::audit`](manage::Project::audit) reads them back.
pub mod audit {
    pub use toolhost_core::audit::{
        AuditError, AuditReader, Effect, EffectEntry, Entry, Follower, Query, Record, Status,
    };
}

/// What [`Context::fetch`] takes and gives.
pub mod fetch {
    pub use reqwest::{Method, StatusCode, Url, header};
    pub use toolhost_core::fetch::{Body, Redirect, Request, Response};
}

/// For a front end of your own, which gives [`Host::submit`] its calls and shows their prompts, progress and logs.
pub mod frontend {
    pub use toolhost_core::{Call, Caller, ClientMethod, Reply, Session};
}

/// Options for [`Host::serve_stdio`] and [`Host::serve_http`].
pub mod mcp {
    pub use toolhost_mcp::{HttpError, HttpOptions, Search, ServeOptions, client_warnings};
}

/// Showing and reading text as toolhost does. Pass whatever a tool wrote through `printable` on its way to a terminal.
pub mod text {
    pub use toolhost_core::code_frame;
    pub use toolhost_policy::{
        JsoncError, looks_secret, nearest, parse_jsonc, printable, printable_line, shell_quote, strict_json,
    };
}

/// What a call changed, in its [`Reply`](frontend::Reply) and from [`Host::history`].
pub mod undo {
    pub use toolhost_undo::{
        ChangeKind, Changes, Diff, DiffBody, FileChange, FileDiff, NotCovered, Reason, UndoError, Undone,
    };
}

/// What [`Context::vault`] gives.
pub mod vault {
    pub use toolhost_core::Vault;
    pub use toolhost_files::{VaultEntry, VaultStat};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct ManualPage;

static RUNTIME_ASSETS: toolhost_sandbox::RuntimeAssets = include!(concat!(env!("OUT_DIR"), "/assets.rs"));
static INITIALIZED: OnceLock<()> = OnceLock::new();

/// Call this first in `main`, before any thread or runtime starts. With `#[tokio::main]` it is too late.
///
/// Sandboxes are this same executable, started again. In one, this function runs the sandbox and never returns. Without
/// it each sandbox would run your `main`, so [`HostBuilder::build`] refuses.
pub fn init() {
    if tokio::runtime::Handle::try_current().is_err() {
        toolhost_sandbox::run_if_sandbox(&RUNTIME_ASSETS);
        INITIALIZED.get_or_init(|| ());
    }
}

fn is_initialized() -> bool {
    INITIALIZED.get().is_some()
}

/// An error's message, then those of its causes that it does not hold already.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| Error::source(*cause)).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
