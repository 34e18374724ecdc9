//! `toolhost completions`, and the man pages of a release.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "To load it in each bash session, add to ~/.bashrc:  source <(toolhost completions bash)")]
pub struct CompletionsArgs {
    /// The shell that will load the script
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManPagesArgs {
    /// Where to write them
    folder: PathBuf,
}

pub fn completions(args: CompletionsArgs) -> anyhow::Result<()> {
    // Into memory first, since the generator panics when its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "toolhost", &mut script);
    Ok(output::print(&String::from_utf8(script)?)?)
}

pub fn man_pages(ManPagesArgs { folder }: ManPagesArgs) -> anyhow::Result<()> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
