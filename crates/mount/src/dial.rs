//! Connects to a configured server, trying each transport and protocol revision that it may speak.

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

use super::connection::{Connection, Location};
use super::handle::StartError;
use super::http::{Headers, HttpClient};
use super::inbound::{Inbound, InterceptingTransport};
use super::process::Process;
use super::sse::SseTransport;
use super::supervisor::Supervisor;

const MAX_REDIRECTS: usize = 5;
const MAX_CONCURRENT_POSTS: usize = 256;

/// How to open a session: by probing for the newest revision, or with the older `initialize` handshake. The handshake
/// gets an attempt of its own, because some servers exit or hang up on a request that they do not know.
#[derive(Clone, Copy)]
enum OpenMode {
    Probe,
    Handshake,
}

pub async fn connect(supervisor: &Supervisor) -> Result<Connection, StartError> {
    match (&supervisor.handle.config.kind, &supervisor.handle.program) {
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
            let start = async |mode| {
                let (process, transport) = Process::start(program, command.clone(), &supervisor.log).await?;
                open(supervisor, mode, Location::Local(process), |_| transport).await
            };
            match start(OpenMode::Probe).await {
                Err(_) => start(OpenMode::Handshake).await,
                connected => connected,
            }
        }
        (ServerKind::Local(_), None) => unreachable!("a local server's handle has its program"),
        // Try both transports: opencode's `remote` means either, and people often write `sse` for Streamable HTTP.
        (ServerKind::Remote(settings), _) => {
            let remote = Remote::new(supervisor, settings).await?;
            match settings.prefers_sse {
                true => or_else(remote.legacy(supervisor), remote.streamable(supervisor)).await,
                false => or_else(remote.streamable(supervisor), remote.legacy(supervisor)).await,
            }
        }
    }
}

/// Tries `first`, then `second`. If both fail, returns the first error, unless the second got as far as needing a
/// login.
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
    mode: OpenMode,
    location: Location,
    transport: impl FnOnce(&CancellationToken) -> T,
) -> Result<Connection, StartError> {
    let lifecycle = match mode {
        OpenMode::Probe => {
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
        }
        OpenMode::Handshake => ClientLifecycleMode::Initialize,
    };
    let inbound = Inbound::new(supervisor);
    let intercepted = InterceptingTransport::new(transport(&inbound.lost), inbound.clone());
    match Box::pin(inbound.clone().serve_with_lifecycle(intercepted, lifecycle)).await {
        Ok(service) => Ok(Connection::new(service, inbound, location).await),
        Err(error) if error.auth_challenge().is_some() => Err(location.needs_login()),
        Err(error) => Err(location.explain(describe_open_error(&error)).await.into()),
    }
}

fn describe_open_error(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe_open_error(fallback),
        ClientInitializeError::TransportError { error, .. } => root_cause(&*error.error),
        other => other.to_string(),
    }
}

/// The innermost error's message. The outer errors only say that sending failed.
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
        let command = host.project().command(&format!("toolhost login {}", shell_quote(&supervisor.handle.name)));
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

    fn location(&self) -> Location {
        Location::Remote { url: self.url.clone(), if_unauthorized: self.if_unauthorized.clone() }
    }

    async fn streamable(&self, supervisor: &Supervisor) -> Result<Connection, StartError> {
        let transport = |lost: &CancellationToken| {
            let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
                .custom_headers(self.headers.clone())
                .max_concurrent_requests(MAX_CONCURRENT_POSTS)
                // A new session may have other tools, which must be listed before any is called.
                .reinit_on_expired_session(false);
            config.retry_config = Arc::new(ResumeBriefly(lost.clone()));
            StreamableHttpClientTransport::with_client(self.client.clone(), config)
        };
        let attempt = |mode| open(supervisor, mode, self.location(), transport);
        or_else(attempt(OpenMode::Probe), attempt(OpenMode::Handshake)).await
    }

    async fn legacy(&self, supervisor: &Supervisor) -> Result<Connection, StartError> {
        let location = self.location();
        match SseTransport::connect(&self.client, &self.url, &self.headers).await {
            Ok(transport) => open(supervisor, OpenMode::Handshake, location, |_| transport).await,
            Err(super::http::Error::AuthRequired(_)) => Err(location.needs_login()),
            Err(error) => Err(location.explain(root_cause(&error)).await.into()),
        }
    }
}

/// Briefly tries to resume a broken event stream, which repeats no request. If that fails, marks the connection as
/// lost.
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
