//! Chooses the HTTP client for a request: direct, restricted to public addresses, or through a proxy.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::OnceLock;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use tokio::sync::OnceCell;
use toolhost_policy::{Endpoint, Reach};
use url::Url;

type BoxError = Box<dyn Error + Send + Sync>;

/// A host that may only be reached at a public address has none.
#[derive(Debug, thiserror::Error)]
#[error("the host has no public address")]
pub struct PrivateAddress;

/// How a request connects. Each mode has its own connection pool, or a public-only request could reuse a connection to
/// a private address.
#[derive(Clone, Copy)]
enum ConnectionMode {
    Direct,
    PublicOnly,
    Proxy,
}

/// Two clients for each mode: without and with the system's certificates, which take milliseconds to load.
#[derive(Default)]
pub struct Clients {
    clients: [[OnceCell<Client>; 2]; 3],
    proxies: OnceLock<Matcher>,
}

impl Clients {
    pub async fn for_url(&self, url: &Url, reach: Reach) -> Result<&Client, BoxError> {
        let endpoint = Endpoint::from_url(url);
        // An IP literal never reaches the resolver, so it is checked here.
        if endpoint.address().is_some_and(|address| !reach.admits(address)) {
            return Err(PrivateAddress.into());
        }
        let proxy = match is_loopback(&endpoint) {
            true => None,
            false => {
                self.proxies.get_or_init(Matcher::from_system).intercept(&url.origin().ascii_serialization().parse()?)
            }
        };
        let mode = match (&proxy, reach) {
            (None, Reach::Named) => ConnectionMode::Direct,
            (None, Reach::PublicOnly) => ConnectionMode::PublicOnly,
            (Some(_), Reach::Named) => ConnectionMode::Proxy,
            (Some(_), Reach::PublicOnly) => {
                // The proxy resolves the name itself, and may be the only one that can. Refuse the request only if a
                // local lookup finds nothing but private addresses.
                if let Ok(addresses) = tokio::net::lookup_host((endpoint.host.as_str(), 0)).await {
                    public_only(addresses)?;
                }
                ConnectionMode::Proxy
            }
        };
        let tls = url.scheme() == "https" || proxy.is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"));
        // reqwest's own decoding would drop all but the first member of a gzip body.
        let undecoding = move || builder(mode, tls).no_gzip().no_deflate().no_brotli().no_zstd().build();
        let build = || async move { Ok(tokio::task::spawn_blocking(undecoding).await??) };
        self.clients[mode as usize][usize::from(tls)].get_or_try_init(build).await
    }
}

/// For an address that the user configured, such as a mounted server's. Building it may block.
pub fn client_for(url: &Url) -> ClientBuilder {
    match is_loopback(&Endpoint::from_url(url)) {
        true => builder(ConnectionMode::Direct, url.scheme() == "https"),
        false => builder(ConnectionMode::Proxy, true),
    }
}

fn builder(mode: ConnectionMode, tls: bool) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("toolhost/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(std::time::Duration::from_secs(10));
    let builder = if tls { builder.tls_certs_merge(extra_authorities()) } else { builder.tls_certs_only([]) };
    match mode {
        ConnectionMode::Direct => builder.no_proxy(),
        ConnectionMode::PublicOnly => builder.no_proxy().dns_resolver(PublicResolver),
        ConnectionMode::Proxy => builder,
    }
}

fn extra_authorities() -> Vec<reqwest::Certificate> {
    let bundle = std::env::var_os(toolhost_protocol::EXTRA_CA_CERTS_VARIABLE).and_then(|file| std::fs::read(file).ok());
    let authorities = bundle.and_then(|bundle| reqwest::Certificate::from_pem_bundle(&bundle).ok());
    // As in Node, a damaged bundle is ignored, so that the system's authorities still work.
    authorities.filter(|all| Client::builder().tls_certs_only(all.clone()).build().is_ok()).unwrap_or_default()
}

/// Loopback addresses bypass the proxy, which would take them to mean its own machine.
fn is_loopback(endpoint: &Endpoint) -> bool {
    match endpoint.address() {
        Some(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => endpoint.host == "localhost" || endpoint.host.ends_with(".localhost"),
    }
}

/// Filters addresses in the lookup that the connection uses, since a separate lookup could answer differently.
struct PublicResolver;

impl Resolve for PublicResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = public_only(tokio::net::lookup_host((name.as_str(), 0)).await?)?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn public_only(addresses: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, PrivateAddress> {
    let public: Vec<_> = addresses.filter(|address| Reach::PublicOnly.admits(address.ip())).collect();
    if public.is_empty() { Err(PrivateAddress) } else { Ok(public) }
}
