//! One live connection to a mounted server, in a protocol revision with or without the `initialize` handshake.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, GetExtensions, ServerCapabilities, ServerResult, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{ClientCacheConfig, PeerRequestOptions, RunningService, Subscription};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use toolhost_core::Context;

use super::dial::root_cause;
use super::handle::StartError;
use super::in_flight::{InFlightRequest, InFlightRequests};
use super::inbound::Inbound;
use super::process::Process;

const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);

/// Where a server runs.
pub enum Location {
    Local(Process),
    /// `if_unauthorized` tells the user what to do when the server rejects their credentials.
    Remote {
        url: Url,
        if_unauthorized: StartError,
    },
}

impl Location {
    /// Adds what is known of a failure's cause to `symptom`. A URL is cut to its origin, since the rest may hold a key.
    pub async fn explain(&self, symptom: String) -> String {
        match self {
            Self::Local(process) => process.explain(symptom).await,
            Self::Remote { url, .. } => {
                let origin = url.origin().ascii_serialization();
                format!("{origin}: {}", symptom.replace(url.as_str(), &origin).lines().next().unwrap_or_default())
            }
        }
    }

    pub fn needs_login(&self) -> StartError {
        match self {
            Self::Local(_) => StartError::Failed("it wants credentials".into()),
            Self::Remote { if_unauthorized, .. } => if_unauthorized.clone(),
        }
    }
}

/// Why a request has no result.
pub enum Failure {
    /// The server answered with an error.
    Answered(ErrorData),
    /// The server has forgotten our session, and so did not look at the request.
    SessionExpired,
    /// The server wants other credentials, and so did not look at the request.
    Unauthorized(StartError),
    /// The transport failed, so the server may or may not have acted on the request.
    Broken(String),
}

/// An rmcp client session with one server, and the server's process if it is local.
pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub capabilities: ServerCapabilities,
    pub instructions: Option<String>,
    /// The resources that the server has been asked to report on.
    pub followed: watch::Sender<BTreeSet<String>>,
    has_handshake: bool,
    inbound: Inbound,
    service: Mutex<Option<RunningService<RoleClient, Inbound>>>,
    location: Location,
}

impl Connection {
    pub async fn new(service: RunningService<RoleClient, Inbound>, inbound: Inbound, location: Location) -> Self {
        let peer = service.peer().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let info = peer.peer_info();
        Self {
            capabilities: info.as_ref().map(|info| info.capabilities.clone()).unwrap_or_default(),
            instructions: info.as_ref().and_then(|info| info.instructions.clone()),
            has_handshake: info.is_none_or(|info| info.protocol_version.has_initialize()),
            followed: watch::Sender::default(),
            service: Mutex::new(Some(service)),
            peer,
            inbound,
            location,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.location, Location::Remote { .. })
    }

    pub fn process(&self) -> Option<&Process> {
        if let Location::Local(process) = &self.location { Some(process) } else { None }
    }

    /// Whether the server can lose state when this connection ends. A remote server with no handshake has no session,
    /// so it cannot.
    pub fn can_keep_state(&self) -> bool {
        self.has_handshake || !self.is_remote()
    }

    pub fn needs_login(&self) -> StartError {
        self.location.needs_login()
    }

    pub async fn explain_start(&self, why: StartError) -> StartError {
        match why {
            StartError::Failed(symptom) => StartError::Failed(self.explain(symptom).await),
            other => other,
        }
    }

    pub fn is_lost(&self) -> bool {
        self.inbound.lost.is_cancelled()
    }

    pub async fn lost(&self) {
        self.inbound.lost.cancelled().await;
    }

    /// Completes when no request is in flight.
    pub async fn idle(&self) {
        self.inbound.in_flight.idle().await;
    }

    pub async fn list_may_have_changed(&self) {
        self.inbound.list_changed.notified().await;
    }

    pub async fn explain(&self, symptom: String) -> String {
        self.location.explain(symptom).await
    }

    /// Sends one request, on behalf of `call`. Dropping the future cancels it at the server.
    pub async fn request(&self, mut request: ClientRequest, call: Option<&Context>) -> Result<ServerResult, Failure> {
        let in_flight = &self.inbound.in_flight;
        let mut pending = Pending { tracked: in_flight.begin(call), in_flight, peer: &self.peer, unanswered: None };
        request.extensions_mut().insert(pending.tracked.clone());
        let answer = match self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
            Ok(sent) => {
                pending.unanswered = Some(sent.id.clone());
                sent.await_response().await
            }
            Err(error) => Err(error),
        };
        pending.unanswered = None;
        drop(pending);
        match answer {
            Ok(result) => Ok(result),
            Err(error) => Err(Box::pin(self.diagnose(error)).await),
        }
    }

    async fn diagnose(&self, error: ServiceError) -> Failure {
        if is_unauthorized(&error) {
            return Failure::Unauthorized(self.needs_login());
        }
        // Over HTTP nothing else shows that the server has gone or restarted, so list its tools again to find out.
        if self.is_remote() {
            self.inbound.list_changed.notify_one();
        }
        match error {
            ServiceError::McpError(said) => Failure::Answered(said),
            ServiceError::TransportSend(sent)
                if matches!(sent.error.downcast_ref(), Some(StreamableHttpError::<reqwest::Error>::SessionExpired)) =>
            {
                self.inbound.lost.cancel();
                Failure::SessionExpired
            }
            other => Failure::Broken(self.explain(describe(&other)).await),
        }
    }

    /// Keeps the server reporting changes: to its lists, and to the resources in `subscribed`.
    pub async fn follow(&self, mut subscribed: watch::Receiver<BTreeMap<String, usize>>) -> Infallible {
        let mut listening: Option<Subscription> = None;
        loop {
            let wanted: BTreeSet<String> = subscribed.borrow_and_update().keys().cloned().collect();
            match self.has_handshake {
                true => self.subscribe_to(&wanted).await,
                false => listening = self.listen_to(&wanted).await,
            }
            self.followed.send_replace(wanted);
            let ended = async {
                let Some(listening) = &mut listening else { return std::future::pending().await };
                while let Ok(Some(_)) = listening.next().await {}
                tokio::time::sleep(RESUBSCRIBE_DELAY).await;
            };
            tokio::select! {
                Ok(()) = subscribed.changed() => {}
                () = ended => {}
            }
        }
    }

    #[expect(deprecated, reason = "the only way before 2026-07-28")]
    async fn subscribe_to(&self, wanted: &BTreeSet<String>) {
        let followed = self.followed.borrow().clone();
        for uri in wanted.difference(&followed) {
            self.peer.subscribe(SubscribeRequestParams::new(uri)).await.ok();
        }
        for uri in followed.difference(wanted) {
            self.peer.unsubscribe(UnsubscribeRequestParams::new(uri)).await.ok();
        }
    }

    async fn listen_to(&self, wanted: &BTreeSet<String>) -> Option<Subscription> {
        let offered = &self.capabilities;
        let mut filter = SubscriptionFilter::new();
        filter.tools_list_changed =
            offered.tools.as_ref().and_then(|tools| tools.list_changed).filter(|is_sent| *is_sent);
        filter.prompts_list_changed =
            offered.prompts.as_ref().and_then(|prompts| prompts.list_changed).filter(|is_sent| *is_sent);
        filter.resources_list_changed =
            offered.resources.as_ref().and_then(|resources| resources.list_changed).filter(|is_sent| *is_sent);
        filter.resource_subscriptions = (!wanted.is_empty()).then(|| wanted.iter().cloned().collect());
        if filter == SubscriptionFilter::new() {
            return None;
        }
        let listening = self.peer.listen(filter).await;
        // A list may have changed before this subscription began.
        self.inbound.list_changed.notify_one();
        if self.is_remote() && matches!(listening, Err(ServiceError::TransportSend(_) | ServiceError::TransportClosed))
        {
            self.inbound.lost.cancel();
        }
        listening.ok()
    }

    /// Ends the session, and the program if there is one.
    pub async fn close(&self) {
        if let Some(process) = self.process() {
            // A server may write as it ends, as SQLite does with its log. It has to end even if no copy can be saved.
            process.running.save_open_files().await.ok();
        }
        let service = self.service.lock().take();
        if let Some(mut service) = service {
            service.close_with_timeout(CLOSE_TIMEOUT).await.ok();
        }
        if let Some(process) = self.process() {
            process.end().await;
        }
    }
}

pub fn is_unauthorized(error: &ServiceError) -> bool {
    use super::http::Error;
    let ServiceError::TransportSend(sent) = error else { return false };
    matches!(sent.error.downcast_ref(), Some(Error::AuthRequired(_) | Error::InsufficientScope(_)))
}

pub fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(said) => said.message.to_string(),
        ServiceError::TransportSend(sent) => root_cause(&*sent.error),
        ServiceError::TransportClosed => "the connection was lost".into(),
        ServiceError::ResponseTooLarge { max_line_length } => {
            format!("its answer is over the limit of {} MB", max_line_length >> 20)
        }
        other => other.to_string(),
    }
}

/// Guards a request in flight. If it is dropped before the answer comes, it cancels the request at the server.
struct Pending<'a> {
    tracked: Arc<InFlightRequest>,
    in_flight: &'a InFlightRequests,
    peer: &'a Peer<RoleClient>,
    unanswered: Option<rmcp::model::RequestId>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.in_flight.end(&self.tracked, self.unanswered.is_none());
        if let (Some(id), Ok(runtime)) = (self.unanswered.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(
                async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await.ok() },
            );
        }
    }
}
