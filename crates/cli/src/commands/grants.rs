//! `toolhost allow`, `deny` and `revoke`.

use toolhost::manage::as_enforced;
use toolhost::policy::{CallAction, Need, Policy, Project, Store, Target, allow_command};
use toolhost::{Host, explained};

use crate::cli::Global;
use crate::exit::Usage;
use crate::output;

#[derive(clap::Args)]
pub struct ToolArg {
    /// A tool; a file's stem or a server's name, for all of it; or '*' for the project's tool folders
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

impl AllowArgs {
    fn needs(&self, project: &Project) -> Result<Vec<Need>, Usage> {
        let lists = [
            ("read", &self.read),
            ("write", &self.write),
            ("net", &self.net),
            ("run", &self.run),
            ("unconfined", &self.run_unconfined),
            ("env", &self.env),
            ("secret", &self.secret),
        ];
        let written = lists.into_iter().flat_map(|(kind, texts)| texts.iter().map(move |text| (kind, text)));
        let needs = written.map(|(kind, text)| Need::parse(kind, text, &project.root, &project.dirs.home));
        needs.map(|need| need.map(as_enforced)).collect::<Result<_, _>>().map_err(Usage::new)
    }
}

async fn open(global: &Global, tool: &str) -> anyhow::Result<(Host, Target)> {
    let host = global.host()?;
    let target = host.target(tool).await.map_err(Usage::new)?;
    Ok((host, target))
}

pub async fn allow(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let name = &args.tool.tool;
    let (host, target) = open(global, name).await?;
    let (project, needs) = (host.project(), args.needs(host.project())?);
    host.allow(&target, &needs).map_err(|error| match error {
        toolhost::policy::StoreError::Never { .. } => Usage::new(error).into(),
        other => anyhow::Error::from(other),
    })?;
    let granted: String = needs.iter().map(|need| format!("\n  and may {}", explained(need))).collect();
    output::tell(&format!("{name} may be called{granted}"));

    let Target::Tool { source, name: tool } = &target else { return Ok(()) };
    let rule = Policy::load(project).call_rule(source, tool);
    if rule.action != CallAction::Allow {
        output::tell(&format!("note: a stricter rule still applies: {}", rule.reason));
    }
    let mut likely = host.ungranted_needs(tool);
    likely.retain(|need| !needs.iter().any(|granted| granted.covers(need)));
    if !likely.is_empty() {
        let command = project.command(&allow_command(name, &likely, &project.root));
        output::tell(&format!(
            "note: its code looks like it needs more, which will be asked for. To grant that now:\n  {command}"
        ));
    }
    Ok(())
}

pub async fn deny(global: &Global, args: ToolArg) -> anyhow::Result<()> {
    let (host, target) = open(global, &args.tool).await?;
    Store::new(host.project()).deny(&target)?;
    output::tell(&format!("{} is denied", args.tool));
    Ok(())
}

pub async fn revoke(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let name = &args.tool.tool;
    let (host, target) = open(global, name).await?;
    let (store, needs) = (Store::new(host.project()), args.needs(host.project())?);
    if needs.is_empty() {
        store.revoke(&target)?;
        output::tell(&format!("forgot what was allowed or denied for {name}"));
    }
    for need in &needs {
        store.revoke_need(&target, need)?;
        output::tell(&format!("forgot that {name} may {need}"));
    }

    // What comes from `'*'` or from configuration is not the tool's to forget.
    let Target::Tool { source, name: tool } = &target else { return Ok(()) };
    let policy = Policy::load(host.project());
    let rule = policy.call_rule(source, tool);
    if needs.is_empty() && rule.action != CallAction::AskOnce {
        output::tell(&format!("note: this still applies: {}", rule.reason));
    }
    let tools = host.sources().into_iter().find(|(own, _)| own == source).map(|(_, tools)| tools);
    for (kept, origin) in policy.explain(source, &tools.unwrap_or_default()) {
        if needs.is_empty() || needs.iter().any(|need| kept.covers(need)) {
            output::tell(&format!("note: it may still {kept} ({origin})"));
        }
    }
    Ok(())
}
