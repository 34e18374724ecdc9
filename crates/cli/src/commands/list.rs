//! `toolhost list`: prints the tools, and the files that did not load.

use std::sync::Arc;

use toolhost::manage::{ProblemKind, Problems};
use toolhost::{Catalog, LoadProblem, Permission, ToolInfo};

use crate::cli::Global;
use crate::output;

const DESCRIPTION_CHARS: usize = 70;

#[derive(clap::Args)]
pub struct Args {
    /// Print tools, with their schemas, and errors as JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Listing<'a> {
    tools: &'a [Arc<ToolInfo>],
    errors: &'a [LoadProblem],
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    let catalog = host.list_complete().await;
    let Problems { problems, refusals, .. } = host.problems();
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.kind.is_error());
    let errors: Vec<_> =
        errors.into_iter().map(|error| LoadProblem { source: error.source, message: error.message }).collect();
    if args.json {
        output::print_json(&Listing { tools: &catalog.tools, errors: &errors })?;
    } else if catalog.tools.is_empty() && errors.is_empty() {
        output::tell(&format!("No tools in {}. Make one with `toolhost new NAME`.", host.project().root().display()));
    } else {
        output::print(&toolhost::text::printable(&describe(&catalog, &errors)))?;
    }
    for found in warnings.iter().filter(|warning| warning.kind == ProblemKind::Unused) {
        output::tell(&format!("note: {}: {}", found.source, found.message));
    }
    refusals.iter().for_each(|refusal| output::tell(&format!("note: {}", refusal.summary)));
    super::trust::note_if_waiting(&host);
    Ok(())
}

fn describe(catalog: &Catalog, errors: &[LoadProblem]) -> String {
    let rows = catalog.tools.iter().map(|tool| {
        let permission = match tool.permission {
            Permission::Allow => "allow",
            Permission::Ask => "ask",
            Permission::Deny => "deny",
        };
        let first_line = tool.description.trim().lines().next().unwrap_or_default();
        [tool.name.clone(), permission.into(), tool.source.clone(), output::shortened(first_line, DESCRIPTION_CHARS)]
    });
    let heading =
        (!catalog.tools.is_empty()).then(|| ["NAME", "PERMISSION", "SOURCE", "DESCRIPTION"].map(String::from));
    let mut text = output::table(&heading.into_iter().chain(rows).collect::<Vec<_>>());
    for tool in &catalog.tools {
        let shadows = tool.shadows.iter().map(|source| format!("shadows {source}"));
        shadows.chain(tool.warnings.iter().cloned()).for_each(|note| text += &format!("note: {}: {note}\n", tool.name));
    }
    for error in errors {
        text += &format!("\nerror: {}: {}\n", error.source, error.message);
    }
    text.trim_start().into()
}
