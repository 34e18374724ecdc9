//! Handles the messages that a server initiates: notifications, and elicitation and sampling requests.
#![expect(deprecated, reason = "servers still log and sample")]

use std::sync::Arc;

use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ClientResult, CustomResult, ErrorCode, GetExtensions, GetMeta, Implementation,
    JsonRpcMessage, LoggingLevel, ProtocolVersion, ServerJsonRpcMessage, ServerNotification, ServerRequest,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleClient, Service};
use serde_json::{Value, json};
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use toolhost_core::{ClientMethod, Context, Level, Progress};

use super::MountChange;
use super::in_flight::{InFlightRequest, InFlightRequests};
use super::log::ServerLog;
use super::supervisor::Supervisor;
use super::wire;

/// The client-side handler of one connection.
#[derive(Clone)]
pub struct Inbound {
    pub in_flight: Arc<InFlightRequests>,
    pub list_changed: Arc<Notify>,
    pub lost: CancellationToken,
    log: Arc<ServerLog>,
    changes: broadcast::Sender<MountChange>,
}

impl Inbound {
    pub fn new(supervisor: &Supervisor) -> Self {
        let (in_flight, list_changed, lost) = Default::default();
        Self { in_flight, list_changed, lost, log: supervisor.log.clone(), changes: supervisor.changes.clone() }
    }

    /// Handles `notification` and returns true, or returns false if it should be left to rmcp.
    fn intercept(&self, notification: &ServerNotification) -> bool {
        let announce = |change| drop(self.changes.send(change));
        match notification {
            ServerNotification::ToolListChangedNotification(_) => self.list_changed.notify_one(),
            ServerNotification::ResourceListChangedNotification(_) => announce(MountChange::ResourceList),
            ServerNotification::PromptListChangedNotification(_) => announce(MountChange::PromptList),
            ServerNotification::ResourceUpdatedNotification(updated) => {
                announce(MountChange::Resource(updated.params.uri.clone()))
            }
            ServerNotification::ProgressNotification(reported) => {
                let reported = &reported.params;
                if let Some(call) = self.in_flight.with_token(&reported.progress_token) {
                    call.progress(Progress {
                        progress: Some(reported.progress),
                        total: reported.total,
                        message: reported.message.clone(),
                    });
                }
            }
            ServerNotification::LoggingMessageNotification(logged) => {
                let data = &logged.params.data;
                let text = data.as_str().map_or_else(|| wire::encode(data).unwrap_or_default(), str::to_owned);
                self.log.write(text.as_bytes());
                if let Some(call) = self.in_flight.unambiguous_call() {
                    call.log(level(logged.params.level), &text);
                }
            }
            _ => return false,
        }
        true
    }
}

fn level(level: LoggingLevel) -> Level {
    match level {
        LoggingLevel::Debug => Level::Debug,
        LoggingLevel::Info | LoggingLevel::Notice => Level::Info,
        LoggingLevel::Warning => Level::Warn,
        _ => Level::Error,
    }
}

/// Passes a server's `{method, params}` to the caller of `call`. `key` is what the server calls this question.
pub async fn relay(call: &Context, mut request: Value, key: Option<&str>) -> Result<Value, String> {
    let method = match request["method"].as_str().unwrap_or_default() {
        "elicitation/create" => ClientMethod::Elicit,
        "sampling/createMessage" => ClientMethod::Sample,
        other => return Err(format!("toolhost does not relay `{other}`")),
    };
    let Value::Object(mut params) = request["params"].take() else {
        return Err("the request has no parameters".into());
    };
    params.remove("_meta");
    params.extend(key.map(|key| ("key".into(), key.into())));
    call.request(method, wire::to_value(&params)).await.map_err(|error| error.to_string())
}

impl Service<RoleClient> for Inbound {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => return Ok(ClientResult::empty(())),
            _ if matches!(request.method(), "elicitation/create" | "sampling/createMessage") => {}
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method().to_owned(), None)),
        }
        let call = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => self.in_flight.with_id(id),
            _ => self.in_flight.unambiguous_call(),
        };
        let failed = |why: String| ErrorData::internal_error(why, None);
        let call = call.ok_or_else(|| failed("toolhost cannot tell whose call this request belongs to".into()))?;
        let answer = context.ct.run_until_cancelled(relay(&call, json!(request), None)).await;
        let answer = answer.unwrap_or_else(|| Err("the request was withdrawn".into())).map_err(failed)?;
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    /// Roots are not offered: some servers would swap the folders that they were configured with for ours.
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({
            "elicitation": { "form": {}, "url": {} },
            "sampling": {},
            "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] } },
        });
        let implementation = Implementation::new("toolhost", env!("CARGO_PKG_VERSION"));
        let mut info = ClientConfig::new(serde_json::from_value(capabilities).unwrap_or_default(), implementation);
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }
}

/// Wraps a transport to handle notifications in the order that they arrive, and to record the id of each request sent.
/// rmcp would spawn a task for each notification, so progress could be reordered with a result.
pub struct InterceptingTransport<T> {
    transport: T,
    inbound: Inbound,
}

impl<T> InterceptingTransport<T> {
    pub fn new(transport: T, inbound: Inbound) -> Self {
        Self { transport, inbound }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for InterceptingTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &mut message
            && let Some(tracked) = sent.request.extensions_mut().remove::<Arc<InFlightRequest>>()
        {
            tracked.sent_as.set((sent.id.clone(), sent.request.get_meta().get_progress_token())).ok();
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.transport.receive().await {
                Some(JsonRpcMessage::Notification(sent)) if self.inbound.intercept(&sent.notification) => {}
                Some(message) => return Some(message),
                None => {
                    self.inbound.lost.cancel();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
