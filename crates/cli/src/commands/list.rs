//! `toolhost list`.

use toolhost::{Catalog, Permission};

use crate::cli::Global;
use crate::output;

const DESCRIPTION_CHARS: usize = 70;

#[derive(clap::Args)]
pub struct Args {
    /// Print tools, with their schemas, and errors as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    let catalog = host.list_complete().await;
    if args.json {
        output::print_json(&*catalog)?;
    } else if catalog.tools.is_empty() && catalog.errors.is_empty() {
        output::tell(&format!("No tools in {}. Make one with `toolhost new NAME`.", host.project().root().display()));
    } else {
        output::print(&toolhost::text::printable(&describe(&catalog)))?;
    }
    for found in host.oversights().await {
        output::tell(&format!("note: {}: {}", found.source, found.message));
    }
    super::trust::note_if_waiting(&host);
    Ok(())
}

fn describe(catalog: &Catalog) -> String {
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
    for error in &catalog.errors {
        text += &format!("\nerror: {}: {}\n", error.source, error.message);
    }
    text.trim_start().into()
}
