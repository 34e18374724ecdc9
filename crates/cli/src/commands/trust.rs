//! `toolhost trust`.

use std::sync::Arc;

use toolhost::policy::{Policy, Project, Store, TrustItem, printable_line};

use crate::cli::Global;
use crate::exit::Silent;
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
    // No host, so nothing of the project runs while it is being judged.
    let project = Arc::new(global.project()?);
    let (store, root) = (Store::new(&project), project.root.display());
    if args.revoke {
        store.distrust()?;
        output::tell(&format!("Nothing in {root} is trusted now."));
        return Ok(());
    }

    let policy = Policy::load(&project);
    for problem in policy.problems() {
        output::tell(&format!("error: {}: {}", project.display_path(&problem.source), problem.message));
    }
    // Accepting now would forget whatever was trusted in the broken file.
    if policy.is_broken() {
        return Err(Silent(1).into());
    }
    for (heading, items) in [("Already trusted", policy.trusted()), ("Waiting for trust", policy.waiting_for_trust())] {
        if !items.is_empty() {
            output::print(&format!("{heading}:\n{}", describe(items, &project)))?;
        }
    }
    if policy.waiting_for_trust().is_empty() {
        output::tell(&format!("Nothing in {root} waits for trust."));
        return Ok(());
    }
    let question = format!("Trust these in {root}?");
    if !args.yes && terminal::pick(&question, &[("yes", "Yes"), ("no", "No")]) != Some(0) {
        output::tell("Not trusted. `toolhost trust --yes` accepts without asking.");
        return Err(Silent(3).into());
    }
    store.trust(&policy)?;
    output::tell("Trusted. A change to any of it will need trust again.");
    Ok(())
}

fn describe(items: &[TrustItem], project: &Project) -> String {
    let file = |items: &[TrustItem]| {
        let summaries: String = items.iter().map(|item| format!("    - {}\n", item.summary)).collect();
        format!("  {}\n{summaries}", printable_line(&project.display_path(&items[0].file)))
    };
    items.chunk_by(|a, b| a.file == b.file).map(file).collect()
}
