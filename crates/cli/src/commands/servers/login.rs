//! `toolhost login` and `logout`.

use std::io::IsTerminal;
use std::time::Duration;

use toolhost::Host;

use crate::cli::Global;
use crate::{browser, output, signals};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// A remote server, or a provider that has `oauth`
    name: String,
}

pub async fn login(global: &Global, Args { name }: Args) -> anyhow::Result<()> {
    let host = global.host()?;
    // Connect first, because the server's refusal says where to sign in, and for which scopes.
    super::start(&host, &name).await.ok();
    sign_in(&host, &name).await?;
    super::start(&host, &name).await.ok();
    Ok(())
}

pub async fn logout(global: &Global, Args { name }: Args) -> anyhow::Result<()> {
    let had_one = global.host()?.servers().logout(&name).await?;
    output::tell(&if had_one {
        format!("Signed out of `{name}`.")
    } else {
        format!("Nobody is signed in to `{name}`.")
    });
    Ok(())
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

pub async fn sign_in(host: &Host, name: &str) -> anyhow::Result<()> {
    let pending = host.servers().login(name).await?;
    output::tell(&format!("Sign in to `{name}` at this address:"));
    output::print(pending.url())?;
    output::tell("If your browser is on another machine, paste here the address at which it ends.");
    if is_interactive() || std::env::var_os("BROWSER").is_some() {
        browser::open(pending.url());
    }
    let pasted = async {
        let line = || std::io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
        match tokio::task::spawn_blocking(line).await {
            Ok(Some(line)) => line,
            _ => std::future::pending().await,
        }
    };
    let finished = tokio::time::timeout(LOGIN_TIMEOUT, pending.finish(pasted));
    let Some(Ok(outcome)) = signals::cancellation()?.run_until_cancelled(finished).await else {
        anyhow::bail!("the sign-in was not finished; run `toolhost login {name}` to try again");
    };
    outcome?;
    output::tell(&format!("Signed in to `{name}`, for every client and project."));
    Ok(())
}
