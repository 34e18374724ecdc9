//! The requests that rmcp decodes and checks: discovery, log levels, subscriptions, tasks, and what mounted servers offer.

#![expect(deprecated, reason = "what the newest revision deprecates is part of all the others")]

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::Server;
use super::changes::Change;
use super::connection::{Connection, threshold};
use toolhost_mount::MountChange;

pub const NAME: &str = "toolhost";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

/// rmcp's handler for one request.
#[derive(Clone)]
pub struct Handler {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
}

/// The answer to `initialize`. Resources and prompts are always declared, since a server can be mounted at any time.
pub fn initialize_result(server: &Server, version: ProtocolVersion) -> InitializeResult {
    let capabilities = ServerCapabilities::builder()
        .enable_logging()
        .enable_completions()
        .enable_prompts()
        .enable_prompts_list_changed()
        .enable_resources()
        .enable_resources_list_changed()
        .enable_resources_subscribe()
        .enable_tools()
        .enable_tool_list_changed()
        .build();
    let mut initialize_result =
        InitializeResult::new(capabilities).with_server_info(Implementation::new(NAME, VERSION));
    initialize_result.instructions = server.mounts.instructions();
    initialize_result.with_protocol_version(version)
}

/// rmcp signals a cancellation but does not drop the work, and dropping it is what tells the mounted server.
async fn unless_cancelled<T>(
    context: Context,
    work: impl Future<Output = Result<T, ErrorData>>,
) -> Result<T, ErrorData> {
    context
        .ct
        .run_until_cancelled(work)
        .await
        .unwrap_or_else(|| Err(ErrorData::internal_error("the request was cancelled", None)))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = initialize_result(&self.server, ProtocolVersion::LATEST);
        // A stateless server offers no tasks, since a poll might reach another replica.
        if !self.server.options.is_stateless {
            info.capabilities.extensions = ServerCapabilities::builder().enable_tasks().build().extensions;
        }
        info
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Result<GetTaskResult, ErrorData> {
        self.server.tasks.manager.get_task(&request.task_id).map(GetTaskResult::new)
    }

    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Result<(), ErrorData> {
        self.server.tasks.manager.update_task(&request.task_id, request.input_responses)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        self.server.tasks.manager.cancel_task(&request.task_id)
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        self.connection.set_log_threshold(serde_json::json!(request.level).as_str().and_then(threshold));
        Ok(())
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(self.server.mounts.list_resources().await))
    }

    async fn list_resource_templates(&self, _: Page, _: Context) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(self.server.mounts.list_resource_templates().await))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        unless_cancelled(context, self.server.mounts.read_resource(request)).await
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(self.server.mounts.list_prompts().await))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        unless_cancelled(context, self.server.mounts.get_prompt(request)).await
    }

    async fn complete(&self, request: CompleteRequestParams, context: Context) -> Result<CompleteResult, ErrorData> {
        unless_cancelled(context, self.server.mounts.complete(request)).await
    }

    async fn subscribe(&self, request: SubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        let subscription = self.server.mounts.subscribe(&request.uri).await?;
        self.connection.subscribe(request.uri, subscription);
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.connection.unsubscribe(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = pin!(self.server.changes().take_until(context.cancelled()));
        let uris = context.accepted().resource_subscriptions.iter().flatten();
        let _subscriptions = futures::future::join_all(uris.map(|uri| self.server.mounts.subscribe(uri))).await;
        let sink = context.sink();
        while let Some(change) = changes.next().await {
            // The sink rejects the notifications that this client did not ask for.
            let sent = match change {
                Change::Tools => sink.notify_tool_list_changed().await,
                Change::Mounted(MountChange::ResourceList) => sink.notify_resource_list_changed().await,
                Change::Mounted(MountChange::PromptList) => sink.notify_prompt_list_changed().await,
                Change::Mounted(MountChange::Resource(uri)) => sink.notify_resource_updated(uri).await,
            };
            sent.ok();
        }
        Ok(())
    }
}
