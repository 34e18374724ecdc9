//! Resources, prompts and completions, passed between clients and the server that owns each, and masked on the way.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{
    ClientRequest, CompleteRequest, CompleteRequestParams, CompleteResult, GetPromptRequest, GetPromptRequestParams,
    GetPromptResponse, Prompt, ReadResourceRequest, ReadResourceRequestParams, ReadResourceResponse, Reference,
    Resource, ResourceTemplate, ServerResult,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use toolhost_core::Host;

use super::Mounts;
use super::connection::Failure;
use super::handle::{InUse, ServerHandle};
use super::lists::Entry;
use super::owners::{LIST_TIMEOUT, RunningServer, prompt_names};
use super::wire;

/// While this is held, changes to one resource come as [`MountChange::Resource`](super::MountChange::Resource).
pub struct ResourceSubscription {
    handle: Arc<ServerHandle>,
    uri: String,
    _in_use: InUse,
}

impl Drop for ResourceSubscription {
    fn drop(&mut self) {
        self.handle.subscribed.send_modify(|counts| {
            counts.entry(self.uri.clone()).and_modify(|count| *count -= 1);
            counts.retain(|_, count| *count > 0);
        });
    }
}

impl Mounts {
    /// Every server's resources. Where two have one URI, the first server in the configuration has it.
    pub async fn list_resources(&self) -> Vec<Resource> {
        self.list_by_uri(|resource: &Resource| &resource.uri).await
    }

    /// Every server's resource templates.
    pub async fn list_resource_templates(&self) -> Vec<ResourceTemplate> {
        self.list_by_uri(|template: &ResourceTemplate| &template.uri_template).await
    }

    async fn list_by_uri<T: Entry + Serialize>(&self, uri_of: fn(&T) -> &String) -> Vec<T> {
        let (server_lists, mut seen) = (self.gather::<T>(&self.servers().await).await, HashSet::new());
        let entries =
            server_lists.iter().flat_map(|server_list| server_list.entries().map(move |entry| (server_list, entry)));
        let shown =
            entries.filter(|(server_list, entry)| seen.insert(uri_of(entry)) && server_list.server.is_available());
        shown.filter_map(|(_, entry)| masked(&self.0.host, entry).ok()).collect()
    }

    /// Reads from the server that has the URI. A request for input is returned, for the client to answer.
    pub async fn read_resource(
        &self,
        mut params: ReadResourceRequestParams,
    ) -> Result<ReadResourceResponse, ErrorData> {
        params.meta = None;
        let owner = self.owner_of(&params.uri).await?;
        match self.forward(&owner, ReadResourceRequest::new(params).into()).await? {
            ServerResult::InputRequiredResult(asked) => {
                masked(&self.0.host, &asked).map(ReadResourceResponse::InputRequired)
            }
            result => masked(&self.0.host, &result).map(ReadResourceResponse::Complete),
        }
    }

    /// Asks the resource's server to report its changes. The subscription survives the server's restarts.
    pub async fn subscribe(&self, uri: &str) -> Result<ResourceSubscription, ErrorData> {
        let RunningServer { handle, connection, in_use } = self.owner_of(uri).await?;
        if connection.capabilities.resources.as_ref().is_none_or(|resources| resources.subscribe != Some(true)) {
            return Err(ErrorData::invalid_params(
                format!("the server `{}` does not report changes to resources", handle.name),
                None,
            ));
        }
        handle.subscribed.send_modify(|counts| *counts.entry(uri.into()).or_default() += 1);
        let subscription = ResourceSubscription { handle, uri: uri.into(), _in_use: in_use };
        timeout(LIST_TIMEOUT, connection.followed.subscribe().wait_for(|followed| followed.contains(uri))).await.ok();
        Ok(subscription)
    }

    /// Every server's prompts. A prompt gets its server's name as a prefix if an earlier server has, or may have, one
    /// of the same name.
    pub async fn list_prompts(&self) -> Vec<Prompt> {
        let server_lists = self.gather(&self.servers().await).await;
        let shown = prompt_names(&server_lists).into_iter().filter(|(_, server, _)| server.is_available());
        let renamed = shown.map(|(name, _, prompt)| {
            let mut prompt = prompt.clone();
            prompt.name = name;
            prompt
        });
        renamed.filter_map(|prompt| masked(&self.0.host, &prompt).ok()).collect()
    }

    /// Gets a prompt from its server. A request for input is returned, for the client to answer.
    pub async fn get_prompt(&self, mut params: GetPromptRequestParams) -> Result<GetPromptResponse, ErrorData> {
        params.meta = None;
        let owner = self.owner_of_prompt(&mut params.name).await?;
        match self.forward(&owner, GetPromptRequest::new(params).into()).await? {
            ServerResult::InputRequiredResult(asked) => {
                masked(&self.0.host, &asked).map(GetPromptResponse::InputRequired)
            }
            result => masked(&self.0.host, &result).map(GetPromptResponse::Complete),
        }
    }

    /// Completes an argument of a prompt or a resource template.
    pub async fn complete(&self, mut params: CompleteRequestParams) -> Result<CompleteResult, ErrorData> {
        params.meta = None;
        let owner = match &mut params.r#ref {
            Reference::Prompt(prompt) => self.owner_of_prompt(&mut prompt.name).await?,
            Reference::Resource(template) => self.owner_of(&template.uri).await?,
            _ => return Ok(CompleteResult::default()),
        };
        if owner.connection.capabilities.completions.is_none() {
            return Ok(CompleteResult::default());
        }
        masked(&self.0.host, &self.forward(&owner, CompleteRequest::new(params).into()).await?)
    }

    async fn forward(
        &self,
        RunningServer { handle, connection, .. }: &RunningServer,
        request: ClientRequest,
    ) -> Result<ServerResult, ErrorData> {
        self.0.host.mask_granted().await;
        let why = match timeout(handle.response_timeout(), connection.request(request, None)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(Failure::Answered(said))) => return Err(masked(&self.0.host, &said)?),
            Ok(Err(Failure::Broken(why))) => why,
            Ok(Err(Failure::Unauthorized(why))) => why.to_string(),
            Ok(Err(Failure::SessionExpired)) => "its session expired; try again".into(),
            Err(_) => "it took too long".into(),
        };
        let message = format!("the server `{}` did not answer: {why}", handle.name);
        Err(ErrorData::internal_error(self.0.host.masker().text(&message).into_owned(), None))
    }
}

/// Masks the secrets in `value`'s JSON, and parses the result as a `T`.
pub fn masked<T: DeserializeOwned>(host: &Host, value: &impl Serialize) -> Result<T, ErrorData> {
    let read = wire::encode(value).and_then(|json| serde_json::from_str(&host.masker().json(&json)));
    read.map_err(|error| ErrorData::internal_error(format!("a mounted server's answer is malformed: {error}"), None))
}
