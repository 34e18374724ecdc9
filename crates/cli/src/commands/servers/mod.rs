//! `toolhost add`, `remove`, `login` and `logout`.

pub mod add;
mod config;
mod from_client;
pub mod login;
mod server_json;
mod settings;

use toolhost::manage::{Scope, StartError};

use self::config::Config;
use crate::cli::Global;
use crate::exit::Usage;
use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// The server
    name: String,
    /// Remove it from your own configuration, and not from the project's
    #[arg(long)]
    global: bool,
}

pub fn remove(global: &Global, RemoveArgs { name, global: is_global }: RemoveArgs) -> anyhow::Result<()> {
    let host = global.host()?;
    let project = host.project();
    let [config, other] = [is_global, !is_global].map(|is_global| Config::read(&project, scope(is_global)));
    let config = config?;
    let Some(settings) = config.server(&name)? else {
        let hint = match other.is_ok_and(|other| other.server(&name).is_ok_and(|found| found.is_some())) {
            true if is_global => "it is in the project's configuration, so leave out --global".into(),
            true => "it is in your own configuration, so add --global".into(),
            false => format!("to switch off one from another program's file, add \"{name}\": {{ \"enabled\": false }}"),
        };
        return Err(Usage::new(format!("{} has no server named `{name}`; {hint}", config.file.shown)).into());
    };
    let data = host.servers().forget(&name)?;
    config.write_with(&name, None)?;
    output::tell(&format!("Removed `{name}` from {}, with what you allowed it here.", config.file.shown));
    if let Some(folder) = data {
        output::tell(&format!("note: its files are kept, in {}", project.display_path(&folder)));
    }
    for key in settings::secret_keys(&settings) {
        output::tell(&format!("note: its secret is kept; forget it with `toolhost secrets remove {key}`"));
    }
    Ok(())
}

async fn start(host: &toolhost::Host, name: &str) -> Result<usize, StartError> {
    host.servers().start(name, std::sync::Arc::new(Terminal::new())).await
}

fn scope(is_global: bool) -> Scope {
    if is_global { Scope::User } else { Scope::Project }
}
