//! `toolhost test`, and `toolhost call --record`, which makes its cases.

use std::path::Path;

use toolhost::Host;
use toolhost::frontend::{Call, Reply};
use toolhost::manage::Verdict;

use crate::cli::Global;
use crate::exit::{SilentExit, Usage};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only the cases whose file name holds one of these, such as a tool's name
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Accept what the tools do now, wherever the recording can still answer them
    #[arg(long)]
    update: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Passed,
    Updated,
    Failed,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    let mut files = host.cases().files()?;
    if files.is_empty() {
        anyhow::bail!("there is no case to replay. Record one with `toolhost call NAME --record CASE`");
    }
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    files.retain(|file| {
        args.filters.is_empty() || args.filters.iter().any(|filter| name(file).contains(&name(filter.as_ref())))
    });
    if files.is_empty() {
        return Err(Usage::new(format!("no case matches {}", args.filters.join(" or "))).into());
    }

    let mut marks = Vec::new();
    for file in &files {
        let (mark, explanation) = check(&host, file, args.update).await;
        let word = match mark {
            Mark::Passed => "ok",
            Mark::Updated => "updated",
            Mark::Failed => "FAILED",
        };
        let details: String = explanation.lines().map(|line| format!("\n    {line}")).collect();
        output::print(&format!("{word:<8}{}{details}", host.project().display_path(file)))?;
        marks.push(mark);
    }
    let count = |wanted| marks.iter().filter(|mark| **mark == wanted).count();
    let updated = if args.update { format!(", {} updated", count(Mark::Updated)) } else { String::new() };
    output::print(&format!("\n{} passed{updated}, {} failed", count(Mark::Passed), count(Mark::Failed)))?;
    if count(Mark::Failed) > 0 { Err(SilentExit(1).into()) } else { Ok(()) }
}

async fn check(host: &Host, file: &Path, update: bool) -> (Mark, String) {
    match if update { host.cases().update(file).await } else { host.cases().replay(file).await } {
        Ok(Verdict::Same) => (Mark::Passed, String::new()),
        Ok(Verdict::Changed(diff)) if update => (Mark::Updated, diff),
        Ok(Verdict::Changed(diff)) => (Mark::Failed, format!("{diff}If this is right, run `toolhost test --update`.")),
        Ok(Verdict::Unplayable(why)) => (Mark::Failed, why),
        Err(error) => (Mark::Failed, error.to_string()),
    }
}

/// Makes the call and saves it as the case `name`. Returns the reply even if the case could not be saved.
pub async fn record(host: &Host, call: Call, name: &str) -> anyhow::Result<(Reply, anyhow::Result<()>)> {
    let (reply, saved) = host.cases().record(call, name).await?;
    if let Ok(file) = &saved {
        output::tell(&format!("Recorded {}. Read it before you commit it.", host.project().display_path(file)));
        // Replay at once, to warn before CI does that the tool depends on something that a case cannot record.
        if let (Mark::Failed, why) = check(host, file, false).await {
            output::tell(&format!("warning: `toolhost test` will fail on this case:\n{why}"));
        }
    }
    Ok((reply, saved.map(drop).map_err(|error| anyhow::anyhow!("the case was not recorded: {error}"))))
}
