//! Outbound HTTP for every kind of tool.
//!
//! Invariant: each redirect is authorised like a new request, because an allowed server can point anywhere.
//!
//! Invariant: a host that is granted by a wildcard is reached only at the public address that was checked.

mod client;
mod decode;
mod echo;
mod provider;
mod redirect;
mod retry;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, StreamExt};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use toolhost_policy::{Endpoint, Provider, Reach, Template};
use toolhost_protocol::Fault;
use url::Url;

pub use self::client::client_for;
use self::client::{Clients, PrivateAddress};
use self::provider::Route;
pub(crate) use self::redirect::is_credential_header;
pub use self::retry::retry_after;
use self::retry::{Failure, Retries};
use crate::mask::Masker;

const MAX_REDIRECTS: usize = 20;

/// What a request is checked against, on behalf of one call.
pub trait Gate: Send + Sync {
    /// Checks a host. Called for the URL that the tool gave, and for each redirect.
    fn authorize<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Reach, FetchError>>;
    /// Reports that a [`Reach::PublicOnly`] host has a private address, and gives the refusal's message.
    fn refuse_address(&self, endpoint: &Endpoint) -> String;
    /// Fills in the value of a provider's header.
    fn render<'a>(&'a self, template: &'a Template) -> BoxFuture<'a, Result<String, Fault>>;
    /// The access token of a provider with `oauth`. If the server has `refused` a token, returns a renewed one.
    fn token<'a>(&'a self, provider: &'a Provider, refused: Option<String>) -> BoxFuture<'a, Result<String, Fault>>;
    /// Knows the secrets that [`Gate::render`] has filled in.
    fn masker(&self) -> &Masker;
}

/// A request as the tool made it.
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Body,
    pub redirect: Redirect,
}

impl Request {
    /// A request with no headers and no body, which follows redirects.
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Body::Empty, redirect: Redirect::Follow }
    }
}

/// What a request carries.
#[derive(Default)]
pub enum Body {
    #[default]
    Empty,
    Bytes(Bytes),
    /// Can be sent once only, so it is neither retried nor sent on after a redirect.
    Stream(BoxStream<'static, io::Result<Bytes>>),
}

/// What to do with a redirect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Redirect {
    #[default]
    Follow,
    /// Hand it to the tool.
    Manual,
    Error,
}

/// A response whose body is still arriving. Dropping the body ends the transfer.
pub struct Response {
    pub status: StatusCode,
    /// The server's own words after the status, or else the standard ones.
    pub reason: String,
    /// The URL as the tool knows it, before any provider rewrote it.
    pub url: Url,
    pub redirected: bool,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

/// A request that got no response.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The gate's refusal.
    #[error("{0}")]
    Denied(String),
    /// `url` lacks its query and password, which often hold secrets.
    #[error("fetch failed for {url}: {cause}")]
    Failed { url: String, cause: String, code: Option<&'static str> },
}

impl FetchError {
    /// Whether a permission stopped the request.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Denied(_))
    }

    pub(crate) fn into_fault(self) -> Fault {
        match self {
            Self::Denied(message) => Fault::Denied(message),
            Self::Failed { code: Some(code), .. } => Fault::System { code: code.into(), message: self.to_string() },
            Self::Failed { code: None, .. } => Fault::Failed(self.to_string()),
        }
    }

    /// Takes the code of the operating system's error behind `error`, if there is one.
    fn with_code_of(mut self, error: &(dyn Error + 'static)) -> Self {
        if let Self::Failed { code, .. } = &mut self {
            *code = causes(error).find_map(|cause| deno_error::get_error_code(cause.downcast_ref()?));
        }
        self
    }

    fn failed(url: &Url, cause: impl Into<String>) -> Self {
        let url = match url.has_host() {
            true => format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]),
            false => format!("a {}: URL", url.scheme()),
        };
        Self::Failed { url, cause: cause.into(), code: None }
    }
}

/// Sends requests, and keeps connections for the next ones.
#[derive(Default)]
pub struct Fetcher {
    clients: Clients,
}

impl Fetcher {
    /// Sends `request` by the first of `providers` that matches it, if any. Dropping the future cancels it.
    pub async fn send(
        &self,
        mut request: Request,
        providers: &[Provider],
        gate: &dyn Gate,
    ) -> Result<Response, FetchError> {
        sanitize(&mut request)?;
        let origin = request.url.origin();
        let (mut left_origin, mut added, mut refused_token) = (false, Vec::new(), None);
        for redirects in 0..=MAX_REDIRECTS {
            if !matches!(request.url.scheme(), "http" | "https") {
                return Err(FetchError::failed(&request.url, "only http: and https: URLs can be fetched"));
            }
            request.url.set_fragment(None);
            let reach = gate.authorize(&Endpoint::from_url(&request.url)).await?;
            let route = Route::find(providers, &request.url)?;
            left_origin |= request.url.origin() != origin;
            // After a redirect to another origin, no credentials are sent, even to a provider's own URL. Otherwise that
            // server could choose which authenticated request is made.
            let mut headers =
                if left_origin { redirect::without_credentials(&request.headers) } else { request.headers.clone() };
            let mut token = None;
            if !left_origin {
                token = route.token(refused_token.clone(), gate).await?;
                added.extend(route.add_headers(&mut headers, token.as_deref(), gate).await?);
            }

            let streamed = matches!(request.body, Body::Stream(_));
            let mut response = self.exchange(&mut request, headers, &route, reach, gate).await?;
            let status = response.status();
            // A server that refuses a token has not acted, so a renewed one gets one try.
            if status == StatusCode::UNAUTHORIZED && token.is_some() && refused_token.is_none() && !streamed {
                refused_token = token;
                continue;
            }
            let mut headers = std::mem::take(response.headers_mut());
            route.hide_base_url(&mut headers);
            if !redirect::advance(&mut request, status, &headers, streamed)? {
                let reason = reason_of(&response);
                let body = decode::decode(&headers, body_stream(response, route.timeout()));
                let response = Response {
                    status,
                    reason,
                    url: request.url,
                    redirected: redirects > usize::from(refused_token.is_some()),
                    headers,
                    body,
                };
                return Ok(echo::mask(response, gate.masker(), &added));
            }
        }
        Err(FetchError::failed(&request.url, format!("more than {MAX_REDIRECTS} redirects")))
    }

    /// One hop, with its retries.
    async fn exchange(
        &self,
        request: &mut Request,
        headers: HeaderMap,
        route: &Route<'_>,
        reach: Reach,
        gate: &dyn Gate,
    ) -> Result<reqwest::Response, FetchError> {
        let explain = |error: &(dyn Error + 'static)| match causes(error).any(|cause| cause.is::<PrivateAddress>()) {
            true => FetchError::Denied(gate.refuse_address(&Endpoint::from_url(&route.asked))),
            false => route.failed(describe(error)).with_code_of(error),
        };
        // A base URL is named in trusted configuration, so it may be private.
        let reach = if route.is_rewritten() { Reach::Named } else { reach };
        let client = self.clients.for_url(&route.target, reach).await.map_err(|error| explain(&*error))?;
        let mut retries = Retries::new(request, &headers, route.attempts());
        loop {
            let attempt = client.request(request.method.clone(), route.target.clone()).headers(headers.clone());
            let attempt = match &mut request.body {
                Body::Bytes(bytes) if !bytes.is_empty() => attempt.body(bytes.clone()),
                Body::Stream(body) => {
                    attempt.body(reqwest::Body::wrap_stream(std::mem::replace(body, stream::empty().boxed())))
                }
                _ if matches!(request.method, Method::POST | Method::PUT | Method::PATCH) => {
                    attempt.header(header::CONTENT_LENGTH, 0)
                }
                _ => attempt,
            };
            let (failure, outcome) = match within(route.timeout(), attempt.send()).await {
                Ok(Ok(response)) => (Failure::of_response(&response), Ok(response)),
                Ok(Err(error)) => (Failure::of_error(&error), Err(explain(&error.without_url()))),
                Err(timeout) => (Some(Failure::Unknown), Err(explain(&timeout))),
            };
            let retry_after = outcome.as_ref().ok().and_then(|response| retry::retry_after(response.headers()));
            let denied = outcome.as_ref().is_err_and(FetchError::is_denial);
            let Some(pause) = failure.filter(|_| !denied).and_then(|failure| retries.next(failure, retry_after)) else {
                return outcome;
            };
            drop(outcome);
            tokio::time::sleep(pause).await;
        }
    }
}

/// Removes headers that could send a request somewhere other than its URL, and rejects methods that could tunnel or
/// echo a provider's headers.
fn sanitize(request: &mut Request) -> Result<(), FetchError> {
    if ["CONNECT", "TRACE", "TRACK"].iter().any(|name| request.method.as_str().eq_ignore_ascii_case(name)) {
        return Err(FetchError::failed(&request.url, format!("the method {} is not allowed", request.method)));
    }
    let headers = &mut request.headers;
    for name in ["host", "connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"] {
        headers.remove(name);
    }
    if !matches!(request.body, Body::Stream(_)) {
        headers.remove(header::CONTENT_LENGTH);
    }
    // A range of compressed bytes cannot be decompressed.
    let accepted =
        if headers.contains_key(header::RANGE) { HeaderValue::from_static("identity") } else { decode::ACCEPTED };
    headers.entry(header::ACCEPT_ENCODING).or_insert(accepted);
    Ok(())
}

fn reason_of(response: &reqwest::Response) -> String {
    match response.extensions().get::<hyper::ext::ReasonPhrase>() {
        Some(own) => String::from_utf8_lossy(own.as_bytes()).into(),
        None => response.status().canonical_reason().unwrap_or_default().into(),
    }
}

fn body_stream(response: reqwest::Response, timeout: Option<Duration>) -> BoxStream<'static, io::Result<Bytes>> {
    let next = move |mut response: reqwest::Response| async move {
        let chunk = within(timeout, response.chunk()).await?;
        let broken = |error: reqwest::Error| io::Error::other(describe(&error.without_url()));
        Ok(chunk.map_err(broken)?.map(|chunk| (chunk, response)))
    };
    stream::try_unfold(response, next).fuse().boxed()
}

async fn within<T>(timeout: Option<Duration>, work: impl Future<Output = T>) -> io::Result<T> {
    let Some(timeout) = timeout else { return Ok(work.await) };
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {} ms", timeout.as_millis()));
    tokio::time::timeout(timeout, work).await.map_err(timed_out)
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn describe(error: &(dyn Error + 'static)) -> String {
    let mut texts: Vec<String> = causes(error).map(ToString::to_string).collect();
    texts.dedup();
    // The outermost layers only say that there was an error.
    let noise = |text: &&String| *text == "error sending request" || text.starts_with("client error (");
    let skipped = texts.iter().take_while(noise).count().min(texts.len() - 1);
    let text = texts[skipped..].join(": ");
    if text.starts_with("invalid peer certificate") {
        text + ". To trust a private authority, install it or set SSL_CERT_FILE"
    } else {
        text
    }
}
