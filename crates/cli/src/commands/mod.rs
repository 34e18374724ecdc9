//! One module for each command, or family of commands.

pub mod approve;
pub mod call;
mod fields;
pub mod grants;
pub mod list;

use crate::cli::{Cli, Command, ToolsCommand};

pub async fn run(Cli { command, global }: Cli) -> anyhow::Result<()> {
    match command {
        Command::List(args) | Command::Tools(ToolsCommand::List(args)) => list::run(&global, args).await,
        Command::Call(args) | Command::Tools(ToolsCommand::Call(args)) => call::run(&global, args).await,
        Command::Allow(args) => grants::allow(&global, args).await,
        Command::Deny(args) => grants::deny(&global, args).await,
        Command::Revoke(args) => grants::revoke(&global, args).await,
        Command::Approve(args) => approve::run(&global, args),
    }
}
