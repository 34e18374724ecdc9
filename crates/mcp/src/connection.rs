//! What is remembered about one client between its messages: over stdio, in an HTTP session, or for one request.
//!
//! Invariant: a client can cancel only its own requests and answer only questions that were put to it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rapidhash::RapidHashMap;
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use toolhost_core::Level;

use super::client::{Client, Profile, known_version};
use super::message::{Message, Meta, Outgoing, Role, decode, text};
use super::outbox::Outbox;
use super::request::Request;
use toolhost_mount::ResourceSubscription;

/// One client's state: its profile, running requests, open questions and subscriptions.
#[derive(Default)]
pub struct Connection(Mutex<State>);

#[derive(Default)]
struct State {
    /// The client as its handshake described it.
    handshake_client: Option<Arc<Client>>,
    /// The client from the last request that described one in `_meta`. Kept so that later requests share its session.
    recent: Option<Arc<Client>>,
    log_threshold: Option<Threshold>,
    running: RapidHashMap<Box<str>, Weak<Request>>,
    awaited: HashMap<String, oneshot::Sender<Result<Value, NoAnswer>>>,
    subscriptions: HashMap<String, ResourceSubscription>,
}

/// The lowest level that a client wants logged, or `None` if that is above all of our levels.
pub type Threshold = Option<Level>;

/// Reads one of MCP's eight level names.
pub fn threshold(name: &str) -> Threshold {
    match name {
        "debug" => Some(Level::Debug),
        "info" => Some(Level::Info),
        "notice" | "warning" => Some(Level::Warn),
        "error" => Some(Level::Error),
        _ => None,
    }
}

impl Connection {
    /// A connection whose handshake happened in another request, or not at all.
    pub fn of(profile: Profile) -> Self {
        Self(Mutex::new(State { handshake_client: Some(Arc::new(Client::new(profile))), ..State::default() }))
    }

    pub fn record_handshake(&self, profile: Profile) {
        self.0.lock().handshake_client = Some(Arc::new(Client::new(profile)));
    }

    /// The client as its handshake described it. A script that skips the handshake is served too.
    pub fn handshake_client(&self) -> Arc<Client> {
        let anonymous = || Arc::new(Client::new(Profile::new(ProtocolVersion::LATEST_WITH_INITIALIZE, None, None)));
        self.0.lock().handshake_client.get_or_insert_with(anonymous).clone()
    }

    /// Who sent a request with this `_meta`.
    pub fn sender(&self, meta: &Meta) -> Result<Arc<Client>, ErrorData> {
        let Some(named) = meta.protocol_version else { return Ok(self.handshake_client()) };
        let Some(version) = text(Some(named)).and_then(|name| known_version(&name)) else {
            let unsupported =
                |version| ErrorData::unsupported_protocol_version(version, ProtocolVersion::KNOWN_VERSIONS);
            return Err(decode(Some(named)).map_or_else(|| missing_meta("protocolVersion"), unsupported));
        };
        if !meta.capabilities.is_some_and(|capabilities| capabilities.get().starts_with('{')) {
            return if version.has_initialize() {
                Ok(self.handshake_client())
            } else {
                Err(missing_meta("clientCapabilities"))
            };
        }
        let profile = Profile::new(version, meta.capabilities, meta.client_info);
        let recent = &mut self.0.lock().recent;
        recent.take_if(|client| client.profile != profile);
        Ok(recent.get_or_insert_with(|| Arc::new(Client::new(profile))).clone())
    }

    pub fn log_threshold(&self) -> Threshold {
        self.0.lock().log_threshold.unwrap_or(Some(Level::Info))
    }

    pub fn set_log_threshold(&self, threshold: Threshold) {
        self.0.lock().log_threshold = Some(threshold);
    }

    pub fn subscribe(&self, uri: String, subscription: ResourceSubscription) {
        self.0.lock().subscriptions.insert(uri, subscription);
    }

    pub fn unsubscribe(&self, uri: &str) {
        self.0.lock().subscriptions.remove(uri);
    }

    /// To this resource, or to one above it.
    pub fn is_subscribed(&self, uri: &str) -> bool {
        let is_within = |parent: &String| {
            uri.strip_prefix(parent)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || parent.ends_with('/'))
        };
        self.0.lock().subscriptions.keys().any(is_within)
    }

    /// Lets the client cancel a request, until [`Connection::forget`].
    pub fn track(&self, request: &Arc<Request>) {
        self.0.lock().running.insert(request.id.get().into(), Arc::downgrade(request));
    }

    pub fn forget(&self, id: &RawValue) {
        self.0.lock().running.remove(id.get());
    }

    /// Handles a cancellation, or the answer to a request of ours. Other notifications are ignored.
    pub fn handle_incoming(&self, message: &Message) {
        let mut state = self.0.lock();
        if message.method == "notifications/cancelled" {
            let request = message.params().request_id.and_then(|id| state.running.get(id.get()));
            request.into_iter().for_each(cancel);
        } else if let Some(asker) = text(message.id).and_then(|id| state.awaited.remove(&*id)) {
            let refusal = || {
                let error = decode::<Value>(message.error).unwrap_or_default();
                NoAnswer::Refused(error["message"].as_str().unwrap_or("no reason given").into())
            };
            asker.send(decode(message.result).ok_or_else(refusal)).ok();
        }
    }

    /// Sends the client a request. Dropping the future withdraws it.
    pub async fn ask(&self, outbox: &Outbox, method: &str, params: Value) -> Result<Value, NoAnswer> {
        // Unguessable, so that an answer cannot be sent ahead of its question.
        let guard = RequestGuard { connection: self, outbox, id: super::random_id() };
        let (asker, answer) = oneshot::channel();
        self.0.lock().awaited.insert(guard.id.clone(), asker);
        let request = json!({ "jsonrpc": "2.0", "id": guard.id, "method": method, "params": params });
        outbox.send(Outgoing::new(&request, Role::Interim)).await;
        tokio::select! {
            Ok(answer) = answer => answer,
            () = outbox.closed() => Err(NoAnswer::Gone),
        }
    }

    /// Cancels everything that the client started.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.running.values().for_each(cancel);
        state.subscriptions.clear();
    }
}

fn cancel(request: &Weak<Request>) {
    if let Some(request) = request.upgrade() {
        request.cancel.cancel();
    }
}

/// Why a question to the client has no answer.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("{0}")]
    Unable(&'static str),
    #[error("this server is stateless, so it cannot wait for an answer from the MCP client")]
    Stateless,
    #[error("the MCP client is no longer there to answer")]
    Gone,
    #[error("the MCP client refused: {0}")]
    Refused(String),
}

pub fn missing_meta(field: &str) -> ErrorData {
    ErrorData::invalid_params(format!("`_meta` lacks a valid `io.modelcontextprotocol/{field}`"), None)
}

/// Guards a request to the client. If it is dropped before the answer comes, it cancels the request.
struct RequestGuard<'a> {
    connection: &'a Connection,
    outbox: &'a Outbox,
    id: String,
}

impl Drop for RequestGuard<'_> {
    fn drop(&mut self) {
        if self.connection.0.lock().awaited.remove(&self.id).is_some() {
            self.outbox
                .send_or_drop(Outgoing::notification("notifications/cancelled", &json!({ "requestId": self.id })));
        }
    }
}
