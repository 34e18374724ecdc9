//! Resources, prompts and completions. They keep their servers' own names and URIs, and are masked on the way.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use rmcp::ErrorData;
use rmcp::model::{
    ClientRequest, CompleteRequest, CompleteRequestParams, CompleteResult, ErrorCode, GetPromptRequest,
    GetPromptRequestParams, GetPromptResponse, Prompt, ReadResourceRequest, ReadResourceRequestParams,
    ReadResourceResponse, Reference, Resource, ResourceTemplate, ServerResult,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::timeout;
use toolhost_core::Host;
use toolhost_policy::mounted_name;

use super::Mounts;
use super::connection::{Connection, Failure};
use super::supervisor::Link;

/// A server that takes longer to start or to list is left out. A change is announced once it is up.
const TIME_TO_JOIN_A_LIST: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Live {
    link: Arc<Link>,
    connection: Arc<Connection>,
}

/// While this is held, changes to one resource come as [`MountChange::Resource`](super::MountChange::Resource).
pub struct ResourceSubscription {
    link: Arc<Link>,
    uri: String,
}

impl Drop for ResourceSubscription {
    fn drop(&mut self) {
        self.link.subscribed.send_modify(|counts| {
            counts.entry(self.uri.clone()).and_modify(|count| *count -= 1);
            counts.retain(|_, count| *count > 0);
        });
    }
}

impl Mounts {
    /// Every server's resources. Where two have one URI, the first server in the configuration has it.
    pub async fn list_resources(&self) -> Vec<Resource> {
        let mut seen = HashSet::new();
        let listed = self.resources().await.into_iter().filter(|(_, resource)| seen.insert(resource.uri.clone()));
        listed.filter_map(|(_, resource)| masked(&self.0.host, &resource).ok()).collect()
    }

    /// Every server's resource templates.
    pub async fn list_resource_templates(&self) -> Vec<ResourceTemplate> {
        let mut seen = HashSet::new();
        let listed =
            self.templates().await.into_iter().filter(|(_, template)| seen.insert(template.uri_template.clone()));
        listed.filter_map(|(_, template)| masked(&self.0.host, &template).ok()).collect()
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

    /// Has the resource's server report its changes, across restarts.
    pub async fn subscribe(&self, uri: &str) -> Result<ResourceSubscription, ErrorData> {
        let Live { link, connection } = self.owner_of(uri).await?;
        if connection.capabilities.resources.as_ref().is_none_or(|resources| resources.subscribe != Some(true)) {
            return Err(ErrorData::invalid_params(
                format!("the server `{}` does not report changes to resources", link.name),
                None,
            ));
        }
        link.subscribed.send_modify(|counts| *counts.entry(uri.into()).or_default() += 1);
        let subscription = ResourceSubscription { link, uri: uri.into() };
        timeout(TIME_TO_JOIN_A_LIST, connection.followed.subscribe().wait_for(|followed| followed.contains(uri)))
            .await
            .ok();
        Ok(subscription)
    }

    /// Every server's prompts. One whose name an earlier server has taken is `server_name`.
    pub async fn list_prompts(&self) -> Vec<Prompt> {
        let renamed = self.prompts().await.into_iter().map(|(name, _, mut prompt)| {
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

    async fn live(&self) -> Vec<Live> {
        self.start_all();
        let links: Vec<_> = self.0.servers.lock().running.values().map(|mounted| mounted.link.clone()).collect();
        let connecting = links.into_iter().map(|link| async move {
            let (connection, _) = timeout(TIME_TO_JOIN_A_LIST, link.connected()).await.ok()?.ok()?;
            Some(Live { link, connection })
        });
        join_all(connecting).await.into_iter().flatten().collect()
    }

    /// A server that fails to list has nothing in the list. `list` gives `None` for one that offers no such thing.
    async fn gather<T, F>(&self, list: impl Fn(Arc<Connection>) -> F) -> Vec<(Live, T)>
    where
        F: Future<Output = Option<Vec<T>>>,
    {
        let servers = self.live().await;
        let listing: Vec<_> =
            servers.iter().map(|server| timeout(TIME_TO_JOIN_A_LIST, list(server.connection.clone()))).collect();
        let lists = join_all(listing).await.into_iter().map(|list| list.ok().flatten().unwrap_or_default());
        servers
            .iter()
            .zip(lists)
            .flat_map(|(server, list)| list.into_iter().map(|item| (server.clone(), item)))
            .collect()
    }

    async fn resources(&self) -> Vec<(Live, Resource)> {
        self.gather(|server| async move {
            server.capabilities.resources.as_ref()?;
            server.peer.list_all_resources().await.ok()
        })
        .await
    }

    async fn templates(&self) -> Vec<(Live, ResourceTemplate)> {
        self.gather(|server| async move {
            server.capabilities.resources.as_ref()?;
            server.peer.list_all_resource_templates().await.ok()
        })
        .await
    }

    /// Each with the name that clients know it by.
    async fn prompts(&self) -> Vec<(String, Live, Prompt)> {
        let listed = self.gather(|server| async move {
            server.capabilities.prompts.as_ref()?;
            server.peer.list_all_prompts().await.ok()
        });
        let listed = listed.await;
        let mut taken = HashSet::new();
        let named = listed.into_iter().filter_map(|(server, prompt)| {
            let names = [prompt.name.clone(), mounted_name(&server.link.name, &prompt.name)];
            Some((names.into_iter().find(|name| taken.insert(name.clone()))?, server, prompt))
        });
        named.collect()
    }

    /// Also changes `name` to the server's own.
    async fn owner_of_prompt(&self, name: &mut String) -> Result<Live, ErrorData> {
        let found = self.prompts().await.into_iter().find(|(known, ..)| known == name);
        let (_, owner, prompt) =
            found.ok_or_else(|| ErrorData::invalid_params(format!("there is no prompt named `{name}`"), None))?;
        *name = prompt.name;
        Ok(owner)
    }

    /// The only server with resources, or the one that lists the URI, or the one with the URI or template most like it.
    async fn owner_of(&self, uri: &str) -> Result<Live, ErrorData> {
        let mut servers = self.live().await;
        servers.retain(|server| server.connection.capabilities.resources.is_some());
        if let [only] = servers.as_slice() {
            return Ok(only.clone());
        }
        let (resources, templates) = tokio::join!(self.resources(), self.templates());
        let resources = resources.into_iter().map(|(server, resource)| (server, resource.uri));
        let known = resources.chain(templates.into_iter().map(|(server, template)| (server, template.uri_template)));
        // The last of equals wins, and the first server should.
        let best = known
            .rev()
            .filter_map(|(server, known)| Some((likeness(uri, &known)?, server)))
            .max_by_key(|(likeness, _)| *likeness);
        let missing = || {
            ErrorData::new(
                ErrorCode::RESOURCE_NOT_FOUND,
                "no mounted server has this resource",
                Some(json!({ "uri": uri })),
            )
        };
        best.map(|(_, server)| server).ok_or_else(missing)
    }

    async fn forward(
        &self,
        Live { link, connection }: &Live,
        request: ClientRequest,
    ) -> Result<ServerResult, ErrorData> {
        let why = match timeout(link.time_to_answer(), connection.request(request, None)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(Failure::Answered(said))) => return Err(masked(&self.0.host, &said)?),
            Ok(Err(Failure::Broken(why))) => why,
            Ok(Err(Failure::SessionExpired)) => "its session expired; try again".into(),
            Err(_) => "it took too long".into(),
        };
        let message = format!("the server `{}` did not answer: {why}", link.name);
        Err(ErrorData::internal_error(self.0.host.masker().text(&message).into_owned(), None))
    }
}

/// How well a listed URI or template stands for `uri`: exactly, as a template that fits, or by a shared start.
/// `None` if even their schemes differ.
fn likeness(uri: &str, known: &str) -> Option<(bool, bool, usize)> {
    let shared = uri.bytes().zip(known.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let fits = known.as_bytes().get(shared) == Some(&b'{');
    (fits || uri == known || uri.find(':').is_some_and(|colon| colon < shared)).then_some((uri == known, fits, shared))
}

/// `value` with its secrets masked, as whichever type has that JSON.
pub fn masked<T: DeserializeOwned>(host: &Host, value: &impl Serialize) -> Result<T, ErrorData> {
    let read = serde_json::to_string(value).and_then(|json| serde_json::from_str(&host.masker().json(&json)));
    read.map_err(|error| ErrorData::internal_error(format!("a mounted server's answer is malformed: {error}"), None))
}

#[cfg(test)]
mod tests {
    use super::likeness;

    #[test]
    fn a_uri_goes_to_its_listing_then_a_template_then_a_neighbour() {
        let ranked = ["notes://a/1", "notes://a/{id}", "notes://{path}", "notes://a/12", "notes://b"]
            .map(|known| likeness("notes://a/1", known));
        assert!(
            ranked.iter().all(Option::is_some) && ranked.is_sorted_by(|better, worse| better > worse),
            "{ranked:?}"
        );
        assert_eq!(likeness("notes://a/1", "note://a/1"), None);
    }
}
