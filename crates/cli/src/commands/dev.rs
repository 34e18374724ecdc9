//! `toolhost dev`: serves the browser console.

use std::io::IsTerminal;

use toolhost_console::Console;

use crate::cli::Global;
use crate::exit::Usage;
use crate::{browser, output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the address without opening a browser
    #[arg(long)]
    no_open: bool,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.open(global.builder().watch())?;
    let console = Console::bind(host.clone(), args.port).await.map_err(|error| {
        Usage::new(format!("cannot listen on port {}: {error}; leave --port out to get a free one", args.port))
    })?;
    let stop = signals::cancellation()?;
    super::check::check_in_background(&host);
    output::tell(&format!("The console for {} is at this address. Ctrl-C stops it.", host.project().root().display()));
    output::print(&console.url())?;
    if !args.no_open && std::io::stderr().is_terminal() {
        browser::open(&console.one_time_url());
    }
    Ok(console.serve(stop).await?)
}
