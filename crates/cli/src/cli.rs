//! Defines the subcommands and global options. Each command's own arguments are beside its code.

use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, Parser, Subcommand, ValueEnum};
use toolhost::manage::Project;
use toolhost::{Host, HostBuilder, Level};

use crate::commands::{
    approve, audit, call, check, dev, grants, install, list, manual, permissions, run, scaffold, secrets, serve,
    servers, test, trust, undo,
};
use crate::exit::Usage;
use crate::output;
use crate::telemetry::Telemetry;

/// Save a .ts file in a folder, and it is a live, sandboxed, audited tool in every MCP client.
#[derive(Parser)]
#[command(name = "toolhost", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The project's folder [default: the nearest one with .toolhost, .kition or .opencode]
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// One more tool folder, stronger than all others
    #[arg(long, global = true, value_name = "DIR")]
    pub tools: Option<PathBuf>,
    /// The least that is logged to standard error [default: info; also KITION_LOG_LEVEL]
    #[arg(
        long,
        global = true,
        value_name = "LEVEL",
        env = "TOOLHOST_LOG_LEVEL",
        ignore_case = true,
        hide_env_values = true
    )]
    pub log_level: Option<LogLevel>,
    #[arg(skip)]
    pub telemetry: Telemetry,
    /// The command's host, kept so that it can be closed.
    #[arg(skip)]
    host: OnceLock<Host>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    #[value(alias = "trace")]
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

// Building every command's arguments would take a tenth of a server's start.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make this folder a project, with a first tool and types for your editor
    Init,
    /// Write a new tool or hook from a template
    New(scaffold::NewArgs),
    /// Check types, load every file, and report what clients would reject
    Check(check::Args),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write the man pages
    #[command(hide = true)]
    ManPages(manual::ManPagesArgs),
    /// List the tools, and the files that did not load
    List(list::Args),
    /// Call one tool
    Call(call::Args),
    /// `list` and `call`, as Kition spells them
    #[command(subcommand)]
    Tools(ToolsCommand),
    /// Serve the tools to MCP clients, reloading files as they are saved
    Serve(serve::Args),
    /// Let a tool be called, and add to what it may do
    Allow(grants::AllowArgs),
    /// Hide a tool and refuse its calls
    Deny(grants::AllowArgs),
    /// Forget what was allowed or denied for a tool, or only the grants named
    Revoke(grants::AllowArgs),
    /// Show what each tool may do, and where that came from
    #[command(alias = "grants")]
    Permissions(permissions::Args),
    /// Show what the project's configuration would grant and run, then accept it
    Trust(trust::Args),
    /// List or answer the requests that are waiting for a person
    Approve(approve::Args),
    /// Add this project's server to a client's configuration
    Install(install::Args),
    /// Mount an MCP server, and trust it
    Add(servers::add::Args),
    /// Unmount an MCP server
    Remove(servers::RemoveArgs),
    /// Sign in to a remote server or a provider, once for every client
    Login(servers::login::Args),
    /// Forget a login
    Logout(servers::login::Args),
    /// Let a model use the tools
    Run(run::Args),
    /// Store, list or remove secrets
    #[command(subcommand)]
    Secrets(secrets::Command),
    /// Show what a call changed in your files
    Diff(undo::Args),
    /// Put back what a call changed, all or nothing
    Undo(undo::Args),
    /// Read the audit log
    Audit(audit::Args),
    /// Replay the recorded cases, offline and with no effect
    Test(test::Args),
    /// Open a console in the browser, to try tools, answer requests and read the audit log
    Dev(dev::Args),
}

#[derive(Subcommand)]
pub enum ToolsCommand {
    /// List the tools, and the files that did not load
    List(list::Args),
    /// Call one tool
    Call(call::Args),
}

impl Command {
    /// Whether there is anything to report over OTLP.
    pub fn makes_calls(&self) -> bool {
        matches!(
            self,
            Self::Serve(_) | Self::Dev(_) | Self::Call(_) | Self::Run(_) | Self::Tools(ToolsCommand::Call(_))
        )
    }
}

impl Global {
    /// A builder for this project that logs to standard error.
    pub fn builder(&self) -> HostBuilder {
        let kition = || LogLevel::from_str(&std::env::var("KITION_LOG_LEVEL").ok()?, true).ok();
        let least = match self.log_level.or_else(kition).unwrap_or(LogLevel::Info) {
            LogLevel::Debug => Level::Debug,
            LogLevel::Info => Level::Info,
            LogLevel::Warn => Level::Warn,
            LogLevel::Error => Level::Error,
        };
        let mut builder = Host::builder().on_log(move |line| {
            if line.level >= least {
                output::log(line);
            }
        });
        if let Some(root) = &self.root {
            builder = builder.root(root);
        }
        if let Some(folder) = &self.tools {
            builder = builder.tool_folder(folder);
        }
        self.telemetry.observe(builder)
    }

    /// The project alone, for a command that loads no tool.
    pub fn project(&self) -> anyhow::Result<Project> {
        Ok(self.builder().project().map_err(Usage::new)?)
    }

    /// A host for one command.
    pub fn host(&self) -> anyhow::Result<Host> {
        self.open(self.builder())
    }

    /// Builds a host that [`Global::close`] will close.
    pub fn open(&self, builder: HostBuilder) -> anyhow::Result<Host> {
        let host = builder.build().map_err(Usage::new)?;
        self.host.set(host.clone()).ok();
        Ok(host)
    }

    /// Lets mounted servers end by themselves before the process exits.
    pub async fn close(&self) {
        if let Some(host) = self.host.get() {
            host.close().await;
        }
    }
}
