//! The HTTP client for remote servers. It adds the user's login token, and encodes and decodes messages with [`wire`].

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};
use toolhost_core::login::{Login, LoginError};

use super::wire;

const SESSION_HEADER: &str = "mcp-session-id";
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_QUOTED_BYTES: usize = 300;

pub type Error = StreamableHttpError<reqwest::Error>;
pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

#[derive(Clone)]
pub struct HttpClient {
    pub client: reqwest::Client,
    /// `None` where the configuration has an `Authorization` header of its own.
    pub login: Option<Login>,
}

impl HttpClient {
    /// Runs `send` with the login's token. If the server rejects the token it has not acted, so this renews the token
    /// and retries once.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Some(login) = &self.login else { return send(None).await };
        let failed = |error| match error {
            LoginError::Expired | LoginError::Unreadable => Error::AuthRequired(AuthRequiredError::new(String::new())),
            other => Error::Io(io::Error::other(other.to_string())),
        };
        let token = login.token().await.map_err(failed)?;
        let mut outcome = send(token.clone()).await;
        let is_refused = matches!(outcome, Err(Error::AuthRequired(_)));
        if let Some(refused) = token.filter(|_| is_refused) {
            match login.renew(refused).await {
                Ok(token) => outcome = send(Some(token)).await,
                Err(LoginError::Expired) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        match &outcome {
            Err(Error::AuthRequired(refusal)) => login.note_challenge(&refusal.www_authenticate_header),
            Err(Error::InsufficientScope(refusal)) => login.note_challenge(&refusal.www_authenticate_header),
            _ => {}
        }
        outcome
    }

    /// Posts one message. Any status but those that ask for a login is left to the caller.
    pub async fn post(
        &self,
        uri: &str,
        message: &ClientJsonRpcMessage,
        headers: &Headers,
    ) -> Result<reqwest::Response, Error> {
        let body = bytes::Bytes::from(wire::encode(message)?);
        self.authorized(|token| {
            let request = self.client.post(uri).header(ACCEPT, "text/event-stream, application/json");
            let request =
                request.header(CONTENT_TYPE, "application/json").headers(headers.clone().into_iter().collect());
            let sent = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth).body(body.clone()).send();
            async {
                let response = sent.await?;
                match (response.status(), header(&response, WWW_AUTHENTICATE.as_str())) {
                    (StatusCode::UNAUTHORIZED, challenge) => {
                        Err(Error::AuthRequired(AuthRequiredError::new(challenge.unwrap_or_default())))
                    }
                    (StatusCode::FORBIDDEN, Some(challenge)) => {
                        Err(Error::InsufficientScope(InsufficientScopeError::new(challenge, None)))
                    }
                    _ => Ok(response),
                }
            }
        })
        .await
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let id = match &message {
            // rmcp knows the many ways in which older servers refuse this request.
            JsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::DiscoverRequest(_)) => {
                let send = |token| {
                    self.client.post_message(uri.clone(), message.clone(), session.clone(), token, headers.clone())
                };
                return self.authorized(send).await;
            }
            JsonRpcMessage::Request(sent) => Some(sent.id.clone()),
            _ => None,
        };
        let session = session.and_then(|session| HeaderValue::from_str(&session).ok());
        headers.extend(session.clone().map(|session| (HeaderName::from_static(SESSION_HEADER), session)));
        let response = self.post(&uri, &message, &headers).await?;

        let (status, new_session) = (response.status(), header(&response, SESSION_HEADER));
        if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) || status.is_success() && id.is_none() {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let kind = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        if status.is_success() && kind.starts_with("text/event-stream") {
            return Ok(StreamableHttpPostResponse::Sse(events(response), new_session));
        }
        let body = whole_body(response).await?;
        let body = String::from_utf8_lossy(&body);
        let answer = serde_json::from_str::<ServerJsonRpcMessage>(&wire::decode(&body)).ok();
        match answer {
            Some(answer) if status.is_success() => Ok(StreamableHttpPostResponse::Json(answer, new_session)),
            _ if session.is_some() && has_lost_session(status, answer.as_ref()) => Err(Error::SessionExpired),
            // Such an error often lacks the request's id.
            Some(JsonRpcMessage::Error(said)) => {
                Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::error(said.error, id), new_session))
            }
            _ => {
                let quoted = &body[..body.floor_char_boundary(MAX_QUOTED_BYTES)];
                Err(Error::UnexpectedServerResponse(format!("HTTP {status}: {quoted}").into()))
            }
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.authorized(|token| self.client.delete_session(uri.clone(), session.clone(), token, headers.clone())).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let open =
            |token| self.client.get_stream(uri.clone(), session.clone(), last_event.clone(), token, headers.clone());
        Ok(self.authorized(open).await?.map_ok(decoded).boxed())
    }
}

/// Whether the server has forgotten the session. The protocol says 404, but many servers send 400. A 400 whose error is
/// about the request itself is an ordinary answer.
fn has_lost_session(status: StatusCode, answer: Option<&ServerJsonRpcMessage>) -> bool {
    let about_the_request = [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INTERNAL_ERROR];
    let is_answer = matches!(answer, Some(JsonRpcMessage::Error(said)) if about_the_request.contains(&said.error.code));
    status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST && !is_answer
}

fn header(response: &reqwest::Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

async fn whole_body(mut response: reqwest::Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(Error::ResponseBodyTooLarge { max_size: MAX_MESSAGE_BYTES });
        }
    }
    Ok(body)
}

fn events(response: reqwest::Response) -> Events {
    let since_last_event = Arc::new(AtomicUsize::new(0));
    let counted = since_last_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        match counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES {
            true => Err(io::Error::other(format!("an event is over the limit of {} MB", MAX_MESSAGE_BYTES >> 20))),
            false => Ok(chunk),
        }
    });
    let events = SseStream::from_bytes_stream(chunks).inspect(move |_| since_last_event.store(0, Ordering::Relaxed));
    events.map_ok(decoded).boxed()
}

fn decoded(mut event: Sse) -> Sse {
    if matches!(event.event.as_deref(), None | Some("message")) {
        event.data = event.data.map(|data| wire::decode(&data).into_owned());
    }
    event
}
