//! `toolhost trust`: shows what the project's configuration would grant and run, and accepts it.

use toolhost::Host;
use toolhost::manage::{Project, TrustItem};
use toolhost::text::printable_line;

use crate::cli::Global;
use crate::exit::SilentExit;
use crate::{output, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Accept without being asked
    #[arg(long, short)]
    yes: bool,
    /// Withdraw all trust from this project
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    // Build no host, so that none of the project's code runs before it is trusted.
    let project = global.project()?;
    let root = project.root().display();
    if args.revoke {
        project.distrust()?;
        output::tell(&format!("Nothing in {root} is trusted now."));
        return Ok(());
    }

    let trust = project.trust();
    for problem in trust.problems() {
        output::tell(&format!("error: {}: {}", problem.source, problem.message));
    }
    if trust.is_broken() {
        return Err(SilentExit(1).into());
    }
    for (heading, items) in [("Already trusted", trust.accepted()), ("Waiting for trust", trust.waiting())] {
        if !items.is_empty() {
            output::print(&format!("{heading}:\n{}", describe(items, &project)))?;
        }
    }
    if trust.waiting().is_empty() {
        output::tell(&format!("Nothing in {root} waits for trust."));
        return Ok(());
    }
    let question = format!("Trust these in {root}?");
    if !args.yes && terminal::pick(&question, &[("yes", "Yes"), ("no", "No")]) != Some(0) {
        output::tell("Not trusted. `toolhost trust --yes` accepts without asking.");
        return Err(SilentExit(3).into());
    }
    trust.accept()?;
    output::tell("Trusted. A change to any of it will need trust again.");
    Ok(())
}

/// Prints a note if part of the configuration is not trusted yet, since a command would otherwise seem to ignore it.
pub fn note_if_waiting(host: &Host) {
    if !host.permissions().untrusted().is_empty() {
        output::tell("note: part of this project's configuration is not in force; review it with `toolhost trust`");
    }
}

fn describe(items: &[TrustItem], project: &Project) -> String {
    let file = |items: &[TrustItem]| {
        let summaries: String = items.iter().map(|item| format!("    - {}\n", item.summary)).collect();
        format!("  {}\n{summaries}", printable_line(&project.display_path(&items[0].file)))
    };
    items.chunk_by(|a, b| a.file == b.file).map(file).collect()
}
