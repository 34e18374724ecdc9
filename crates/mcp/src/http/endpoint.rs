//! Routes one HTTP request.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::StreamExt;
use http::header::{ACCEPT, ALLOW, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::value::RawValue;

use super::guard::Guard;
use super::headers::{self, SESSION, single_header};
use super::respond::{self, Response, refusal};
use super::sessions::{self, Sessions};
use crate::client::Profile;
use crate::connection::Connection;
use crate::handler::{Handler, initialize_result};
use crate::message::{Message, Outgoing, Route};
use crate::outbox::Outbox;
use crate::request::Request;
use crate::{MAX_MESSAGE_BYTES, Server, tools};

pub struct Endpoint {
    pub server: Arc<Server>,
    pub guard: Guard,
    pub sessions: Sessions,
}

impl Endpoint {
    pub async fn handle(&self, request: http::Request<Incoming>) -> Response {
        let mut response = match request.uri().path() {
            "/mcp" | "/mcp/" => self.mcp(request).await.unwrap_or_else(|(status, reason)| refusal(status, reason)),
            "/health" => self.health().await,
            _ => refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp"),
        };
        let extra = match response.status() {
            _ if self.server.options.shutdown.is_cancelled() => (CONNECTION, "close"),
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "GET, POST, DELETE"),
            _ => return response,
        };
        response.headers_mut().insert(extra.0, HeaderValue::from_static(extra.1));
        response
    }

    /// Needs no token, since health probes have none, and therefore reveals nothing about the project.
    async fn health(&self) -> Response {
        if self.server.options.shutdown.is_cancelled() {
            return respond::with_status(
                StatusCode::SERVICE_UNAVAILABLE,
                respond::json_body(r#"{"status":"draining"}"#),
            );
        }
        self.server.host.list().await;
        respond::json_body(r#"{"status":"ok"}"#)
    }

    async fn mcp(&self, request: http::Request<Incoming>) -> Result<Response, (StatusCode, &'static str)> {
        let (parts, body) = request.into_parts();
        self.guard.admit(&parts.headers)?;
        match (&parts.method, single_header(&parts.headers, SESSION)) {
            (&Method::POST, _) => self.post(parts, Body::new(body)).await,
            (&Method::GET, Some(id)) => {
                let connection = self.connection(&parts.headers)?;
                let replaced = self.sessions.replace_stream(id).cancelled_owned();
                Ok(respond::events(self.server.notifications(connection).take_until(replaced)))
            }
            (&Method::DELETE, Some(id)) => {
                self.connection(&parts.headers)?;
                self.sessions.end(id);
                Ok(respond::empty(StatusCode::OK))
            }
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "send MCP requests with POST; GET and DELETE need a session")),
        }
    }

    async fn post(&self, parts: Parts, body: Body) -> Result<Response, (StatusCode, &'static str)> {
        let media_type =
            single_header(&parts.headers, CONTENT_TYPE).and_then(|value| value.split(';').next()).unwrap_or_default();
        if !media_type.trim().eq_ignore_ascii_case("application/json") {
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "the Content-Type must be application/json"));
        }
        let may_fit = body.size_hint().lower() <= MAX_MESSAGE_BYTES as u64;
        let Some(body) = (if may_fit { axum::body::to_bytes(body, MAX_MESSAGE_BYTES).await.ok() } else { None }) else {
            return Ok(respond::with_status(
                StatusCode::PAYLOAD_TOO_LARGE,
                respond::json(Outgoing::too_large(RawValue::NULL)),
            ));
        };
        let message = match Message::parse(&body) {
            Ok(message) => message,
            Err(response) => return Ok(respond::json(response)),
        };
        Ok(match message.route() {
            Route::Initialize(id) => initialize(&self.server, id, &message),
            Route::Tools(id) => self.tools(&parts.headers, id, &message).await?,
            Route::Rmcp(_) => {
                Box::pin(self.through_rmcp(self.connection_for(&parts.headers, &message)?, parts, body.clone())).await
            }
            Route::Connection => {
                self.connection(&parts.headers)?.handle_incoming(&message);
                respond::empty(StatusCode::ACCEPTED)
            }
        })
    }

    async fn tools(
        &self,
        headers: &HeaderMap,
        id: &RawValue,
        message: &Message<'_>,
    ) -> Result<Response, (StatusCode, &'static str)> {
        self.server.unread_replies.wait_for_room().await;
        let connection = self.connection_for(headers, message)?;
        let (outbox, messages) = Outbox::new(&self.server.unread_replies);
        let checked = headers::check(headers, message).map_err(|error| Outgoing::rejection(id, &error));
        let open =
            |()| Request::open(&self.server, &connection, outbox, id, message, single_header(headers, "traceparent"));
        let request = match checked.and_then(open) {
            Ok(request) => request,
            Err(response) => return Ok(respond::json(response)),
        };
        // In a session a client cancels with a notification, so a dropped connection must not stop the call.
        let is_in_session = headers.contains_key(SESSION) && !request.client.profile.is_modern();
        let if_abandoned = (!is_in_session).then(|| request.cancel.clone().drop_guard());
        tools::serve(&self.server, request, message);
        Ok(respond::exchange(messages, if_abandoned).await)
    }

    fn connection_for(
        &self,
        headers: &HeaderMap,
        message: &Message,
    ) -> Result<Arc<Connection>, (StatusCode, &'static str)> {
        let stands_alone = message.meta().protocol_version.is_some() && !headers.contains_key(SESSION);
        if stands_alone { Ok(Arc::default()) } else { self.connection(headers) }
    }

    fn connection(&self, headers: &HeaderMap) -> Result<Arc<Connection>, (StatusCode, &'static str)> {
        match single_header(headers, SESSION) {
            Some(id) => {
                self.sessions.find(id).ok_or((StatusCode::NOT_FOUND, "there is no such session; initialize again"))
            }
            None => Ok(Arc::new(Connection::of(Profile::new(headers::version(headers), None, None)))),
        }
    }

    async fn through_rmcp(&self, connection: Arc<Connection>, mut parts: Parts, body: Bytes) -> Response {
        let handler = Handler { server: self.server.clone(), connection };
        // The guard has checked the host, and sessions are kept here.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true);
        let service =
            StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
        // As for tools, a script need not say that it accepts both kinds of response.
        parts.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        service.handle(http::Request::from_parts(parts, Body::from(body))).await.map(Body::new)
    }
}

fn initialize(server: &Server, id: &RawValue, message: &Message) -> Response {
    let profile = Profile::from_initialize(&message.params());
    let session = HeaderValue::try_from(sessions::new_id(&profile)).expect("ids are ASCII");
    let mut response = respond::json(Outgoing::result(id, &initialize_result(server, profile.version)));
    response.headers_mut().insert(SESSION, session);
    response
}
