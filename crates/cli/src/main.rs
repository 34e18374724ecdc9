//! The `toolhost` command. It uses only the public API of the `toolhost` crate.

mod cli;
mod commands;
mod exit;
mod input;
mod output;
mod signals;
mod telemetry;
mod terminal;

use clap::Parser;

fn main() {
    keep_freed_memory();
    toolhost::init();
    let cli = cli::Cli::parse_from(commands::call::set_fields_aside(std::env::args_os().collect()));
    // One thread answers sooner than several, and leaves the other cores to the sandboxes.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime
        .as_ref()
        .map_err(|error| anyhow::anyhow!("{error}"))
        .and_then(|runtime| runtime.block_on(commands::run(cli)));
    // Without dropping the runtime, which would wait for a prompt or an install that nobody needs any more.
    std::process::exit(exit::report(outcome));
}

/// By default glibc returns each large buffer to the kernel, and a stream of large calls then spends its time in page faults.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
