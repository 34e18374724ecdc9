//! `toolhost diff` and `toolhost undo`.

use toolhost::undo::NotCovered;

use crate::cli::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A call's id, from `toolhost audit` [default: the last call that changed files]
    #[arg(value_name = "CALL")]
    call: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn diff(global: &Global, args: Args) -> anyhow::Result<()> {
    let diff = global.host()?.history().diff(args.call.as_deref()).await?;
    if args.json {
        return output::print_json(&diff);
    }
    let undone = diff.undone_by.as_ref().map(|id| format!(", undone by {id}")).unwrap_or_default();
    output::tell(&format!("Call {} of {}{undone}", diff.call, diff.tool));
    output::print(&diff.to_string())?;
    not_covered(&diff.not_covered).for_each(|line| output::tell(&line));
    Ok(())
}

pub async fn undo(global: &Global, args: Args) -> anyhow::Result<()> {
    let undone = global.host()?.history().undo(args.call.as_deref()).await?;
    if args.json {
        return output::print_json(&undone);
    }
    let mut lines = vec![format!("Undid call {} of {}. The undo:", undone.call, undone.tool)];
    lines.extend(undone.changes.files.iter().map(|file| format!("  {file}")));
    lines.extend((undone.changes.more > 0).then(|| format!("  and {} more", undone.changes.more)));
    lines.extend(not_covered(&undone.changes.not_covered));
    lines.push(format!("To bring the changes back: toolhost undo {}", undone.id));
    Ok(output::print(&lines.join("\n"))?)
}

fn not_covered(effects: &[NotCovered]) -> impl Iterator<Item = String> {
    effects.iter().map(|effect| format!("Not covered by undo: {effect}"))
}
