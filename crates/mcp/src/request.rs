//! One request that is waiting for its response.

use std::sync::Arc;

use rmcp::ErrorData;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::client::Client;
use super::connection::{Connection, Threshold, threshold};
use super::handler::{NAME, VERSION};
use super::message::{Message, Outgoing, is_identifier, text};
use super::outbox::Outbox;

/// A client's request, with what is needed to respond to it and to cancel it.
pub struct Request {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    pub client: Arc<Client>,
    pub outbox: Outbox,
    pub cancel: CancellationToken,
    pub id: Box<RawValue>,
    pub progress_token: Option<Box<RawValue>>,
    pub trace_parent: Option<String>,
    log_threshold: Threshold,
}

impl Request {
    /// Registers the request so that it can be cancelled. The error is the response to send instead.
    pub fn open(
        server: &Arc<Server>,
        connection: &Arc<Connection>,
        outbox: Outbox,
        id: &RawValue,
        message: &Message,
        trace_header: Option<&str>,
    ) -> Result<Arc<Self>, Outgoing> {
        let meta = message.meta();
        let client = connection.sender(&meta).map_err(|error| Outgoing::rejection(id, &error))?;
        let request = Arc::new(Self {
            server: server.clone(),
            connection: connection.clone(),
            client,
            outbox,
            cancel: server.abort.child_token(),
            id: id.to_owned(),
            progress_token: meta.progress_token.filter(|token| is_identifier(token)).map(ToOwned::to_owned),
            trace_parent: text(meta.traceparent).as_deref().or(trace_header).map(Into::into),
            log_threshold: text(meta.log_level).and_then(|name| threshold(&name)),
        });
        connection.track(&request);
        Ok(request)
    }

    pub fn log_threshold(&self) -> Threshold {
        if self.client.profile.is_modern() { self.log_threshold } else { self.connection.log_threshold() }
    }

    /// A successful response, with what the client's revision wants around `result`.
    pub fn complete(&self, result: &impl Serialize, mut meta: Map<String, Value>) -> Outgoing {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Complete<T> {
            #[serde(flatten)]
            result: T,
            #[serde(skip_serializing_if = "Option::is_none")]
            result_type: Option<&'static str>,
            #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
            meta: Map<String, Value>,
        }
        let is_modern = self.client.profile.is_modern();
        if is_modern {
            meta.insert("io.modelcontextprotocol/serverInfo".into(), json!({ "name": NAME, "version": VERSION }));
        }
        Outgoing::result(&self.id, &Complete { result, result_type: is_modern.then_some("complete"), meta })
    }

    pub fn error(&self, error: &ErrorData) -> Outgoing {
        Outgoing::error(&self.id, error)
    }

    pub fn notify(&self, method: &str, params: &impl Serialize) {
        if !self.is_withdrawn() {
            self.outbox.send_or_drop(Outgoing::notification(method, params));
        }
    }

    pub async fn respond(&self, response: Outgoing) {
        self.connection.forget(&self.id);
        if !self.is_withdrawn() {
            self.outbox.send(response).await;
        }
    }

    /// Whether the client cancelled the request, and so must get no more messages about it. A request that the server
    /// aborts is still answered.
    fn is_withdrawn(&self) -> bool {
        self.cancel.is_cancelled() && !self.server.abort.is_cancelled()
    }
}
