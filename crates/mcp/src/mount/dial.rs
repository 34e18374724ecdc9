//! From a server's settings to a connection, by whichever transport and protocol era it turns out to speak.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use reqwest::{Url, redirect};
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::common::client_side_sse::SseRetryPolicy;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use tokio_util::sync::CancellationToken;
use toolhost_core::Host;
use toolhost_core::server::ServerCommand;
use toolhost_policy::{RemoteServer, ServerKind, Template, looks_secret, shell_quote};

use super::connection::{Connection, Place};
use super::http::{Headers, HttpClient};
use super::inbound::{Inbound, Tap};
use super::link::StartError;
use super::process::Process;
use super::sse::SseTransport;
use super::supervisor::Supervisor;

const MAX_REDIRECTS: usize = 5;
const MAX_CONCURRENT_POSTS: usize = 256;

/// Some servers end or hang up on the first request that they do not know, so the old handshake gets a try of its own.
#[derive(Clone, Copy)]
enum Opening {
    Probe,
    Handshake,
}

pub async fn connect(supervisor: &Supervisor) -> Result<Connection, StartError> {
    match (&supervisor.link.config.kind, &supervisor.link.program) {
        (ServerKind::Local(local), Some(program)) => {
            let (host, mut args) = (&supervisor.host, Vec::new());
            for word in &local.args {
                args.push(host.render(word).await?);
            }
            let command = ServerCommand {
                program: host.render(&local.command).await?,
                args,
                env: render_pairs(host, &local.env).await?,
            };
            let start = async |opening| {
                let (process, transport) = Process::start(program, command.clone(), &supervisor.log).await?;
                open(supervisor, opening, Place::Local(process), |_| transport).await
            };
            match start(Opening::Probe).await {
                Err(_) => start(Opening::Handshake).await,
                connected => connected,
            }
        }
        (ServerKind::Local(_), None) => unreachable!("a local server's link has its program"),
        // opencode's `remote` means either transport, and `sse` is often written for the newer one.
        (ServerKind::Remote(settings), _) => {
            let remote = Remote::new(supervisor, settings).await?;
            match settings.prefers_sse {
                true => or_else(remote.legacy(supervisor), remote.streamable(supervisor)).await,
                false => or_else(remote.streamable(supervisor), remote.legacy(supervisor)).await,
            }
        }
    }
}

/// When both fail, the first one's failure is the one that matters, unless the second got as far as needing a login.
async fn or_else<T>(
    first: impl Future<Output = Result<T, StartError>>,
    second: impl Future<Output = Result<T, StartError>>,
) -> Result<T, StartError> {
    match Box::pin(first).await {
        Err(why @ StartError::Failed(_)) => {
            Box::pin(second).await.map_err(|other| if matches!(other, StartError::Failed(_)) { why } else { other })
        }
        done => done,
    }
}

async fn render_pairs(host: &Host, pairs: &[(String, Template)]) -> Result<Vec<(String, String)>, StartError> {
    let mut rendered = Vec::new();
    for (name, template) in pairs {
        let value = host.render(template).await?;
        let credential = ["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(&value);
        if looks_secret(name) {
            host.masker().add_if_distinctive(credential);
        }
        rendered.push((name.clone(), value));
    }
    Ok(rendered)
}

async fn open<T: Transport<RoleClient> + 'static>(
    supervisor: &Supervisor,
    opening: Opening,
    place: Place,
    transport: impl FnOnce(&CancellationToken) -> T,
) -> Result<Connection, StartError> {
    let lifecycle = match opening {
        Opening::Probe => {
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
        }
        Opening::Handshake => ClientLifecycleMode::Initialize,
    };
    let inbound = Inbound::new(supervisor);
    let tap = Tap::new(transport(&inbound.lost), inbound.clone());
    match Box::pin(inbound.clone().serve_with_lifecycle(tap, lifecycle)).await {
        Ok(service) => Ok(Connection::new(service, inbound, place).await),
        Err(error) if error.auth_challenge().is_some() => Err(place.needs_login()),
        Err(error) => Err(place.explain(opening_failure(&error)).await.into()),
    }
}

fn opening_failure(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => opening_failure(fallback),
        ClientInitializeError::TransportError { error, .. } => root_cause(&*error.error),
        other => other.to_string(),
    }
}

/// The layers above it only say that sending failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    use rmcp::transport::streamable_http_client::StreamableHttpError::{self, Client};
    match (error.downcast_ref::<StreamableHttpError<reqwest::Error>>(), error.source()) {
        (Some(Client(inner)), _) => root_cause(inner),
        (_, Some(inner)) => root_cause(inner),
        (_, None) => error.to_string(),
    }
}

struct Remote {
    client: HttpClient,
    url: Url,
    headers: Headers,
    if_unauthorized: StartError,
}

impl Remote {
    async fn new(
        supervisor: &Supervisor,
        RemoteServer { url, headers, .. }: &RemoteServer,
    ) -> Result<Self, StartError> {
        let host = &supervisor.host;
        let parsed = Url::parse(&host.render(url).await?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or_else(|| "its `url` is not an http or https address".to_owned())?;
        let header = |(name, value): (String, String)| match (
            HeaderName::try_from(&name),
            HeaderValue::try_from(value.trim()),
        ) {
            (Ok(name), Ok(value)) => Ok((name, value)),
            _ => Err(format!("its header `{name}` holds a character that HTTP does not allow")),
        };
        let headers: Headers = render_pairs(host, headers).await?.into_iter().map(header).collect::<Result<_, _>>()?;
        // The headers are meant for this origin alone.
        let origin = url.origin();
        let redirects = redirect::Policy::custom(move |attempt| match attempt.url().origin() == origin {
            true if attempt.previous().len() <= MAX_REDIRECTS => attempt.follow(),
            true => attempt.error("it redirects in a loop"),
            false => attempt.error("it redirects to another origin; configure the address that it moved to"),
        });
        let builder = toolhost_core::fetch::client_for(&url).redirect(redirects);
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?;
        let login = (!headers.contains_key(&AUTHORIZATION)).then(|| host.login(&url));
        let command = host.project().command(&format!("toolhost login {}", shell_quote(&supervisor.link.name)));
        let if_unauthorized = match login {
            Some(_) => StartError::NeedsLogin(format!(
                "it wants credentials. A person can sign in with `{command}`, or put a valid key in the server's `headers`"
            )),
            None => {
                StartError::Failed("it wants credentials other than those in its `headers`; replace the token".into())
            }
        };
        let client = HttpClient { client: built.map_err(|error| root_cause(&error))?, login };
        Ok(Self { client, url, headers, if_unauthorized })
    }

    fn place(&self) -> Place {
        Place::Remote { url: self.url.clone(), if_unauthorized: self.if_unauthorized.clone() }
    }

    async fn streamable(&self, supervisor: &Supervisor) -> Result<Connection, StartError> {
        let transport = |lost: &CancellationToken| {
            let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
                .custom_headers(self.headers.clone())
                .max_concurrent_requests(MAX_CONCURRENT_POSTS)
                // A new session may have other tools, which must be looked at before any is called.
                .reinit_on_expired_session(false);
            config.retry_config = Arc::new(ResumeBriefly(lost.clone()));
            StreamableHttpClientTransport::with_client(self.client.clone(), config)
        };
        let attempt = |opening| open(supervisor, opening, self.place(), transport);
        or_else(attempt(Opening::Probe), attempt(Opening::Handshake)).await
    }

    async fn legacy(&self, supervisor: &Supervisor) -> Result<Connection, StartError> {
        let place = self.place();
        match SseTransport::connect(&self.client, &self.url, &self.headers).await {
            Ok(transport) => open(supervisor, Opening::Handshake, place, |_| transport).await,
            Err(super::http::Error::AuthRequired(_)) => Err(place.needs_login()),
            Err(error) => Err(place.explain(root_cause(&error)).await.into()),
        }
    }
}

/// Resumes a broken event stream, which runs nothing again. Where that fails, the connection counts as lost.
#[derive(Debug)]
struct ResumeBriefly(CancellationToken);

impl SseRetryPolicy for ResumeBriefly {
    fn retry(&self, failures: usize) -> Option<Duration> {
        if failures >= 2 {
            self.0.cancel();
        }
        (failures < 2).then_some(Duration::from_millis(500))
    }
}
