//! `toolhost allow`, `deny` and `revoke`.

use toolhost::Need;
use toolhost::manage::{self, Permissions};

use crate::cli::Global;
use crate::output;

#[derive(clap::Args)]
pub struct AllowArgs {
    /// A tool; a file's stem or path or a server's name, for all of it; or '*' for the project's tool folders
    tool: String,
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
    /// Everything that a project's toolbox usually needs: programs, the project's files, packages and git history
    #[arg(long)]
    develop: bool,
}

impl AllowArgs {
    fn needs(&self, permissions: Permissions) -> Result<Vec<Need>, manage::Error> {
        let lists = [
            ("read", &self.read),
            ("write", &self.write),
            ("net", &self.net),
            ("run", &self.run),
            ("unconfined", &self.run_unconfined),
            ("env", &self.env),
            ("secret", &self.secret),
        ];
        let needs =
            lists.into_iter().flat_map(|(kind, texts)| texts.iter().map(move |text| permissions.need(kind, text)));
        needs.chain(self.develop.then_some(Ok(Need::Develop))).collect()
    }
}

pub async fn allow(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let is_not_a_name = |program: &&String| program.contains([' ', ',']) && !program.contains('/');
    if let Some(text) = args.run.iter().chain(&args.run_unconfined).find(is_not_a_name) {
        let remedy = "name one program without its arguments, and repeat the flag for more";
        return Err(crate::exit::Usage::new(format!("`{text}` is not a program; {remedy}")).into());
    }
    let host = global.host()?;
    let (name, permissions) = (&args.tool, host.permissions());
    let allowed = permissions.allow(name, &args.needs(permissions)?).await?;
    let granted: String = allowed.granted.iter().map(|need| format!("\n  and may {need}")).collect();
    output::tell(&format!("{name} may be called{granted}"));
    for program in args.run.iter().chain(&args.run_unconfined).filter(|program| is_missing(program)) {
        output::tell(&format!("note: `{program}` is not on PATH; check its spelling"));
    }
    if let Some(rule) = allowed.stricter_rule {
        output::tell(&format!("note: a stricter rule still applies: {rule}"));
    }
    if !allowed.will_ask.is_empty() {
        let command = permissions.allow_command(name, &allowed.will_ask);
        output::tell(&format!(
            "note: its code looks like it needs more, which will be asked for. To grant that now:\n  {command}"
        ));
    }
    Ok(())
}

fn is_missing(program: &str) -> bool {
    !program.contains(['*', '/']) && which::which(program).is_err()
}

pub async fn deny(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let host = global.host()?;
    let (name, needs) = (&args.tool, args.needs(host.permissions())?);
    if needs.is_empty() {
        host.permissions().deny(name).await?;
        output::tell(&format!("{name} is denied"));
    } else {
        host.permissions().waive(name, &needs).await?;
        needs.iter().for_each(|need| output::tell(&format!("{name} may not {need}, and goes on without asking")));
    }
    Ok(())
}

pub async fn revoke(global: &Global, args: AllowArgs) -> anyhow::Result<()> {
    let host = global.host()?;
    let (name, needs) = (&args.tool, args.needs(host.permissions())?);
    let remaining = host.permissions().revoke(name, &needs).await?;
    if needs.is_empty() {
        output::tell(&format!("forgot what was allowed or denied for {name}"));
    }
    for need in &needs {
        output::tell(&format!("forgot whether {name} may {need}"));
    }
    if let Some(rule) = remaining.rule {
        output::tell(&format!("note: this still applies: {rule}"));
    }
    for grant in remaining.grants {
        output::tell(&format!("note: it may still {} ({})", grant.need, grant.origin));
    }
    Ok(())
}
