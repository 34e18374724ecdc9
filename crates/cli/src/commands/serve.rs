//! `toolhost serve`: serves the tools to MCP clients over stdio or HTTP.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use tokio::net::TcpListener;
use toolhost::mcp::{HttpError, HttpOptions, Search, ServeOptions};

use crate::cli::Global;
use crate::commands::check::check_in_background;
use crate::commands::install::Client;
use crate::exit::Usage;
use crate::{output, signals};

const TOKEN_VARIABLE: &str = "TOOLHOST_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    /// Serve Streamable HTTP at /mcp instead of stdio, on PORT or HOST:PORT. Clients send TOOLHOST_TOKEN as a bearer token
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:7373", value_parser = address)]
    http: Option<SocketAddr>,
    /// Need no token. Any program or user on this machine can then call the tools; only on loopback
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// Accept this name in the Host header, as behind a proxy; repeatable
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
    /// Never ask a client anything, since its answer might reach another replica
    #[arg(long, requires = "http")]
    stateless: bool,
    /// Write audit records to standard output instead of the project's log
    #[arg(long, requires = "http")]
    audit_stdout: bool,
    /// Add toolhost_search and toolhost_call, for clients that ignore list changes
    #[arg(long)]
    search: bool,
    /// List only those two, for very large tool sets
    #[arg(long, conflicts_with = "search")]
    search_only: bool,
    /// The client that starts this server, as `install` writes it, so that its habits are made up for
    #[arg(long, value_name = "CLIENT", conflicts_with = "http")]
    client: Option<Client>,
}

impl Args {
    /// Removes the empty variables that some clients send in place of unset ones.
    ///
    /// # Safety
    /// No other thread may be running.
    pub unsafe fn restore_unset_variables(&self) {
        if self.client.is_some_and(Client::sends_unset_as_empty) {
            for (name, _) in std::env::vars_os().filter(|(_, value)| value.is_empty()) {
                // SAFETY: the caller promises that nothing else reads the environment.
                unsafe { std::env::remove_var(name) };
            }
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, Usage> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text
        .to_socket_addrs()
        .map_err(|error| Usage::new(format!("{error}; give PORT or HOST:PORT, as in 127.0.0.1:7373")))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| Usage::new("that name has no address"))
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    output::drop_messages_when_stderr_is_full();
    let search = match (args.search, args.search_only) {
        (_, true) => Search::Only,
        (true, _) => Search::Added,
        _ => Search::Off,
    };
    let options = ServeOptions { search, is_stateless: args.stateless, shutdown: signals::shutdown()? };
    let builder = global.builder().watch();
    let builder = if args.audit_stdout { builder.audit_to_stdout() } else { builder };
    let builder = if args.client == Some(Client::Opencode) { builder.without_opencode_servers() } else { builder };
    let start = || global.open(builder).inspect(check_in_background);
    let Some(address) = args.http else {
        return Ok(start()?.serve_stdio(options).await?);
    };

    let http =
        HttpOptions { token: if args.no_auth { None } else { Some(token(address)?) }, allowed_hosts: args.allow_host };
    http.check(address.ip()).map_err(|error| match error {
        HttpError::TokenNeeded(_) => Usage::new(format!("{error}; leave out --no-auth and set {TOKEN_VARIABLE}")),
        error => Usage::new(format!("{TOKEN_VARIABLE}: {error}")),
    })?;
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|error| Usage::new(format!("cannot listen on {address}: {error}; choose another with --http ADDR")))?;
    let host = start()?;
    output::tell(&format!("listening on http://{}/mcp", listener.local_addr()?));
    Ok(host.serve_http(listener, options, http).await?)
}

/// The bearer token. One is generated and printed only on loopback, since elsewhere standard error tends to be a log
/// that others read.
fn token(address: SocketAddr) -> Result<String, Usage> {
    match std::env::var_os(TOKEN_VARIABLE) {
        Some(token) => Ok(token.to_string_lossy().trim().into()),
        None if address.ip().is_loopback() => {
            let token = format!("{:032x}", rand::random::<u128>());
            output::tell(&format!("{TOKEN_VARIABLE} is not set, so this run's bearer token is {token}"));
            Ok(token)
        }
        None => Err(Usage::new(format!(
            "{}; set {TOKEN_VARIABLE} to a long random string",
            HttpError::TokenNeeded(address.ip())
        ))),
    }
}
