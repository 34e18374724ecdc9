//! The `toolhost` command. It uses only the public API of the `toolhost` crate.

mod allocator;
mod browser;
mod cli;
mod commands;
mod config_file;
mod exit;
mod input;
mod memory;
mod output;
mod signals;
mod telemetry;
mod terminal;

use clap::Parser;

fn main() {
    memory::keep_freed();
    toolhost::init();
    let cli = cli::Cli::parse_from(commands::call::set_fields_aside(std::env::args_os().collect()));
    if let cli::Command::Serve(args) = &cli.command {
        // SAFETY: no other thread has started.
        unsafe { args.restore_unset_variables() };
    }
    // One thread answers sooner than several, and leaves the other cores to the sandboxes.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.as_ref().map_err(|error| anyhow::anyhow!("{error}")).and_then(|runtime| {
        runtime.spawn(memory::return_freed_regularly());
        runtime.block_on(commands::run(cli))
    });
    // Exit without dropping the runtime, which would wait for a prompt or an install that is no longer needed.
    std::process::exit(exit::report(outcome));
}
