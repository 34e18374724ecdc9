//! What is remembered about one client between its messages: over stdio, in an HTTP session, or for one request.
//!
//! Invariant: a client can cancel only its own requests and answer only questions that were put to it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolhost_core::Level;

use super::client::{Client, Profile, known_version};
use super::message::{Message, Meta, Outgoing, Role, decode, text};
use super::outlet::Outlet;
use crate::ResourceSubscription;

#[derive(Default)]
pub struct Connection(Mutex<State>);

#[derive(Default)]
struct State {
    /// From the handshake.
    greeted: Option<Arc<Client>>,
    /// From the last request that described its own client. Kept so that its session lasts.
    recent: Option<Arc<Client>>,
    log_threshold: Option<Threshold>,
    running: HashMap<Box<str>, CancellationToken>,
    awaited: HashMap<String, oneshot::Sender<Result<Value, NoAnswer>>>,
    subscriptions: HashMap<String, ResourceSubscription>,
}

/// The least level that a client wants logged, or `None` for one above all of ours.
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
    /// One whose handshake happened elsewhere, or never.
    pub fn of(profile: Profile) -> Self {
        Self(Mutex::new(State { greeted: Some(Arc::new(Client::new(profile))), ..State::default() }))
    }

    pub fn greet(&self, profile: Profile) {
        self.0.lock().greeted = Some(Arc::new(Client::new(profile)));
    }

    /// The client as its handshake described it. A script that skips the handshake is served too.
    pub fn greeted(&self) -> Arc<Client> {
        let stranger = || Arc::new(Client::new(Profile::new(ProtocolVersion::LATEST_WITH_INITIALIZE, None, None)));
        self.0.lock().greeted.get_or_insert_with(stranger).clone()
    }

    /// Who sent a request with this `_meta`.
    pub fn sender(&self, meta: &Meta) -> Result<Arc<Client>, ErrorData> {
        let Some(named) = meta.protocol_version else { return Ok(self.greeted()) };
        let Some(version) = text(Some(named)).and_then(|name| known_version(&name)) else {
            let unsupported =
                |version| ErrorData::unsupported_protocol_version(version, ProtocolVersion::KNOWN_VERSIONS);
            return Err(decode(Some(named)).map_or_else(|| missing_meta("protocolVersion"), unsupported));
        };
        if !meta.capabilities.is_some_and(|capabilities| capabilities.get().starts_with('{')) {
            return if version.has_initialize() { Ok(self.greeted()) } else { Err(missing_meta("clientCapabilities")) };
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
    pub fn track(&self, id: &RawValue, cancel: CancellationToken) {
        self.0.lock().running.insert(id.get().into(), cancel);
    }

    pub fn forget(&self, id: &RawValue) {
        self.0.lock().running.remove(id.get());
    }

    /// Takes in a notification or an answer.
    pub fn absorb(&self, message: &Message) {
        let mut state = self.0.lock();
        if message.method == "notifications/cancelled" {
            let request = message.params().request_id.and_then(|id| state.running.get(id.get()));
            request.into_iter().for_each(CancellationToken::cancel);
        } else if let Some(asker) = text(message.id).and_then(|id| state.awaited.remove(&*id)) {
            let refusal = || {
                let error = decode::<Value>(message.error).unwrap_or_default();
                NoAnswer::Refused(error["message"].as_str().unwrap_or("no reason given").into())
            };
            asker.send(decode(message.result).ok_or_else(refusal)).ok();
        }
    }

    /// Sends the client a request. Dropping the future withdraws it.
    pub async fn ask(&self, outlet: &Outlet, method: &str, params: Value) -> Result<Value, NoAnswer> {
        // Unguessable, so that an answer cannot be sent ahead of its question.
        let question = Question { connection: self, outlet, id: super::unguessable() };
        let (asker, answer) = oneshot::channel();
        self.0.lock().awaited.insert(question.id.clone(), asker);
        let request = json!({ "jsonrpc": "2.0", "id": question.id, "method": method, "params": params });
        outlet.send(Outgoing::new(&request, Role::Interim)).await;
        tokio::select! {
            Ok(answer) = answer => answer,
            () = outlet.closed() => Err(NoAnswer::Gone),
        }
    }

    /// Cancels everything that the client started.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.running.values().for_each(CancellationToken::cancel);
        state.subscriptions.clear();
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

struct Question<'a> {
    connection: &'a Connection,
    outlet: &'a Outlet,
    id: String,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if self.connection.0.lock().awaited.remove(&self.id).is_some() {
            self.outlet.offer(Outgoing::notification("notifications/cancelled", &json!({ "requestId": self.id })));
        }
    }
}
