//! `toolhost allow`, `deny` and `revoke`.

use toolhost::Host;
use toolhost::policy::{Need, Store, Target};

use crate::cli::Global;
use crate::exit::Usage;
use crate::output;

#[derive(clap::Args)]
pub struct ToolArg {
    /// A tool, a hook's file name without its extension, or '*' for every tool of this project
    tool: String,
}

#[derive(clap::Args)]
pub struct AllowArgs {
    #[command(flatten)]
    tool: ToolArg,
    /// Read this file or folder; relative to the root
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// Read and write this file or folder
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// Connect to this host; '*' means any public address
    #[arg(long, value_name = "HOST[:PORT]")]
    net: Vec<String>,
    /// Run this program, confined to the tool's other grants
    #[arg(long, value_name = "PROGRAM")]
    run: Vec<String>,
    /// Run this program with full access to your account
    #[arg(long, value_name = "PROGRAM")]
    run_unconfined: Vec<String>,
    /// Read this environment variable
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Get this secret
    #[arg(long, value_name = "KEY")]
    secret: Vec<String>,
}

async fn open(global: &Global, tool: &ToolArg) -> anyhow::Result<(Host, Store, Target)> {
    let host = global.host()?;
    let target = host.target(&tool.tool).await.map_err(Usage::new)?;
    let store = Store::new(host.project());
    Ok((host, store, target))
}

pub async fn allow(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let (host, store, target) = open(global, &args.tool).await?;
    let project = host.project();
    let lists = [
        ("read", args.read),
        ("write", args.write),
        ("net", args.net),
        ("run", args.run),
        ("unconfined", args.run_unconfined),
        ("env", args.env),
        ("secret", args.secret),
    ];
    let needs = lists
        .iter()
        .flat_map(|(kind, texts)| texts.iter().map(|text| Need::parse(kind, text, &project.root, &project.dirs.home)));
    let needs = needs.collect::<Result<Vec<_>, _>>().map_err(Usage::new)?;
    store.allow(&target, &needs)?;
    output::tell(&format!(
        "{} may be called{}",
        args.tool.tool,
        needs.iter().map(|need| format!("\n  and may {need}")).collect::<String>()
    ));
    Ok(())
}

pub async fn deny(global: &Global, args: ToolArg) -> anyhow::Result<()> {
    let (_host, store, target) = open(global, &args).await?;
    store.deny(&target)?;
    output::tell(&format!("{} is denied", args.tool));
    Ok(())
}

pub async fn revoke(global: &Global, args: ToolArg) -> anyhow::Result<()> {
    let (_host, store, target) = open(global, &args).await?;
    store.revoke(&target)?;
    output::tell(&format!("forgot what was allowed or denied for {}", args.tool));
    Ok(())
}
