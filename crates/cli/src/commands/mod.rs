//! One module for each command, or family of commands.

pub mod approve;
pub mod audit;
pub mod call;
pub mod check;
pub mod dev;
mod fields;
pub mod grants;
pub mod install;
pub mod list;
pub mod manual;
pub mod permissions;
pub mod run;
mod save_permissions;
pub mod scaffold;
pub mod secrets;
pub mod serve;
pub mod servers;
pub mod test;
pub mod trust;
pub mod undo;

use crate::cli::{Cli, Command, ToolsCommand};
use crate::output;
use crate::telemetry::Telemetry;

pub async fn run(Cli { command, mut global }: Cli) -> anyhow::Result<()> {
    if command.makes_calls() {
        global.telemetry = Telemetry::from_env(|problem| output::tell(&format!("warning: {problem}")));
    }
    let outcome = match command {
        Command::Init => scaffold::init(&global),
        Command::New(args) => scaffold::new(&global, args),
        Command::Check(args) => check::run(&global, args).await,
        Command::Completions(args) => manual::completions(args),
        Command::ManPages(args) => manual::man_pages(args),
        Command::List(args) | Command::Tools(ToolsCommand::List(args)) => list::run(&global, args).await,
        Command::Call(args) | Command::Tools(ToolsCommand::Call(args)) => call::run(&global, args).await,
        Command::Serve(args) => serve::run(&global, args).await,
        Command::Allow(args) => grants::allow(&global, args).await,
        Command::Deny(args) => grants::deny(&global, args).await,
        Command::Revoke(args) => grants::revoke(&global, args).await,
        Command::Permissions(args) => permissions::run(&global, args).await,
        Command::Trust(args) => trust::run(&global, args),
        Command::Dev(args) => dev::run(&global, args).await,
        Command::Approve(args) => approve::run(&global, args),
        Command::Install(args) => install::run(&global, args).await,
        Command::Add(args) => servers::add::run(&global, args).await,
        Command::Remove(args) => servers::remove(&global, args),
        Command::Login(args) => servers::login::login(&global, args).await,
        Command::Logout(args) => servers::login::logout(&global, args).await,
        Command::Run(args) => run::run(&global, args).await,
        Command::Secrets(command) => secrets::run(command),
        Command::Diff(args) => undo::diff(&global, args).await,
        Command::Undo(args) => undo::undo(&global, args).await,
        Command::Audit(args) => audit::run(&global, args).await,
        Command::Test(args) => test::run(&global, args).await,
    };
    global.close().await;
    outcome
}
