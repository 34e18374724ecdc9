//! Which server a prompt's name or a resource's URI belongs to.
//!
//! Invariant: a server keeps the names and URIs that it listed while it is down, so that no other server answers for
//! them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, Prompt, Resource, ResourceTemplate};
use serde_json::json;
use tokio::time::timeout;
use toolhost_core::Level;
use toolhost_policy::mounted_name;

use super::Mounts;
use super::connection::Connection;
use super::handle::{InUse, ServerHandle, StartError, Status};
use super::lists::{self, Entry};

/// A server that takes longer to start or to list counts as down. A change is announced once it is up.
pub const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// A running server, which stays up while this is held.
pub struct RunningServer {
    pub handle: Arc<ServerHandle>,
    pub connection: Arc<Connection>,
    pub in_use: InUse,
}

/// A configured server and its status at one moment.
#[derive(Clone)]
pub struct ServerSnapshot {
    handle: Arc<ServerHandle>,
    status: Status,
}

/// One server's list: freshly fetched if possible, else the cached one.
pub struct ServerList<T> {
    pub server: ServerSnapshot,
    /// `None` if the server has never given this list, and so could own any name.
    entries: Option<Vec<T>>,
}

impl ServerSnapshot {
    /// Whether it is running, or is expected to start when needed.
    pub fn is_available(&self) -> bool {
        matches!(self.status, Status::Up { .. } | Status::Stopped)
    }

    /// Refreshes the cached list, and returns whether it changed. Starts a stopped server only if no list is cached.
    async fn refresh<T: Entry>(&self) -> Result<bool, StartError> {
        let is_cached = self.handle.cache.get().as_ref().is_some_and(|known| known.lists.contains_key(T::KEY));
        let _in_use = matches!(self.status, Status::Stopped if !is_cached).then(|| self.handle.in_use());
        let connection = match &self.status {
            Status::Up { connection, .. } => connection.clone(),
            Status::Stopped if !is_cached => self.handle.connected().await?.0,
            _ => return Ok(false),
        };
        let entries = lists::fetch_if_declared::<T>(&connection).await?;
        Ok(self.handle.cache.update(|known| drop(known.lists.insert(T::KEY.into(), entries))))
    }

    fn may_have_resources(&self) -> bool {
        self.handle.cache.get().as_ref().is_none_or(|known| known.capabilities.resources.is_some())
    }
}

impl<T> ServerList<T> {
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.entries.iter().flatten()
    }

    /// The server, if its list is unknown.
    fn unknown(&self) -> Option<&ServerSnapshot> {
        self.entries.is_none().then_some(&self.server)
    }
}

impl Mounts {
    /// Mounts every server, and returns a snapshot of each in the configuration's order.
    pub(super) async fn servers(&self) -> Vec<ServerSnapshot> {
        self.start_all();
        let look = async |handle: Arc<ServerHandle>| {
            let is_known = handle.cache.get().is_some();
            let status = match timeout(if is_known { Duration::ZERO } else { LIST_TIMEOUT }, handle.settled()).await {
                Ok(status) => status,
                Err(_) if is_known => Status::Stopped,
                Err(_) => Status::Starting,
            };
            ServerSnapshot { handle, status }
        };
        join_all(self.handles().into_iter().map(look)).await
    }

    /// Each server's list of `T`. A server that fails to list is marked as down.
    pub(super) async fn gather<T: Entry>(&self, servers: &[ServerSnapshot]) -> Vec<ServerList<T>> {
        let outcomes = join_all(servers.iter().map(|server| timeout(LIST_TIMEOUT, server.refresh::<T>()))).await;
        let server_list = |(mut server, outcome): (ServerSnapshot, Result<Result<bool, StartError>, _>)| {
            let outcome = outcome.unwrap_or_else(|_| Err(format!("it took too long to list its {}s", T::NOUN).into()));
            let is_new = outcome.unwrap_or_else(|why| {
                server.status = Status::Down(why);
                false
            });
            let parsed =
                server.handle.cache.get().as_ref().and_then(|known| Some(lists::parse(known.lists.get(T::KEY)?)));
            let (entries, problems) = parsed.unzip();
            for problem in problems.into_iter().flatten() {
                let level = if is_new { Level::Warn } else { Level::Debug };
                self.0.host.log(level, &format!("server:{}", server.handle.name), &problem);
            }
            ServerList { server, entries }
        };
        servers.iter().cloned().zip(outcomes).map(server_list).collect()
    }

    /// Finds the prompt's server, and changes `name` to that server's own name for it. The prefixed name always works,
    /// even while the plain one is listed.
    pub(super) async fn owner_of_prompt(&self, name: &mut String) -> Result<RunningServer, ErrorData> {
        let server_lists = self.gather(&self.servers().await).await;
        let named = prompt_names(&server_lists);
        let shown = named.iter().find(|(shown, ..)| shown == name);
        let in_full = || named.iter().find(|(_, server, prompt)| full_name(server, prompt) == *name);
        if let Some((_, owner, prompt)) = shown.or_else(in_full) {
            name.clone_from(&prompt.name);
            return self.ensure_running(owner).await;
        }
        match server_lists.iter().find_map(ServerList::unknown) {
            Some(possible_owner) => self.ensure_running(possible_owner).await,
            None => Err(ErrorData::invalid_params(format!("there is no prompt named `{name}`"), None)),
        }
    }

    /// Finds a resource's server: the only one with resources, else the one that lists the URI, else the one with the
    /// most similar URI or template.
    pub(super) async fn owner_of(&self, uri: &str) -> Result<RunningServer, ErrorData> {
        let mut servers = self.servers().await;
        servers.retain(ServerSnapshot::may_have_resources);
        if let [only] = servers.as_slice() {
            return self.ensure_running(only).await;
        }
        let (resources, templates) =
            tokio::join!(self.gather::<Resource>(&servers), self.gather::<ResourceTemplate>(&servers));
        let listed = resources
            .iter()
            .flat_map(|server_list| server_list.entries().map(|entry| (&server_list.server, &entry.uri)));
        let patterns = templates
            .iter()
            .flat_map(|server_list| server_list.entries().map(|entry| (&server_list.server, &entry.uri_template)));
        // Reversed, because `max_by_key` picks the last of equal items and the first server should win.
        let ranked = listed.chain(patterns).rev().filter_map(|(server, known)| Some((similarity(uri, known)?, server)));
        match (ranked.max_by_key(|(similarity, _)| *similarity), resources.iter().find_map(ServerList::unknown)) {
            (Some(((true, _, _) | (_, true, _), owner)), _) | (_, Some(owner)) | (Some((_, owner)), None) => {
                self.ensure_running(owner).await
            }
            (None, None) => {
                let message = "no mounted server has this resource";
                Err(ErrorData::new(ErrorCode::RESOURCE_NOT_FOUND, message, Some(json!({ "uri": uri }))))
            }
        }
    }

    /// Starts the server if need be.
    async fn ensure_running(&self, ServerSnapshot { handle, .. }: &ServerSnapshot) -> Result<RunningServer, ErrorData> {
        let in_use = handle.in_use();
        match handle.connected().await {
            Ok((connection, _)) => Ok(RunningServer { handle: handle.clone(), connection, in_use }),
            Err(why) => {
                Err(ErrorData::internal_error(self.0.host.masker().text(&handle.unavailable(why)).into_owned(), None))
            }
        }
    }
}

/// Each prompt with the name that clients see. The name is prefixed unless no earlier server can have the same one.
pub fn prompt_names(server_lists: &[ServerList<Prompt>]) -> Vec<(String, &ServerSnapshot, &Prompt)> {
    let (mut named, mut taken, mut is_all_known) = (Vec::new(), HashSet::new(), true);
    for server_list in server_lists {
        for prompt in server_list.entries() {
            let own = is_all_known.then(|| prompt.name.clone());
            let free =
                own.into_iter().chain([full_name(&server_list.server, prompt)]).find(|name| taken.insert(name.clone()));
            named.extend(free.map(|name| (name, &server_list.server, prompt)));
        }
        is_all_known &= server_list.unknown().is_none();
    }
    named
}

fn full_name(server: &ServerSnapshot, prompt: &Prompt) -> String {
    mounted_name(&server.handle.name, "") + prompt.name.as_str()
}

/// How well a listed URI or template matches `uri`: whether it is equal, whether it is a template that fits, and the
/// length of the common prefix. `None` if even the schemes differ.
fn similarity(uri: &str, known: &str) -> Option<(bool, bool, usize)> {
    let shared = uri.bytes().zip(known.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let fits = known.as_bytes().get(shared) == Some(&b'{');
    (fits || uri == known || uri.find(':').is_some_and(|colon| colon < shared)).then_some((uri == known, fits, shared))
}

#[cfg(test)]
mod tests {
    use super::similarity;

    #[test]
    fn a_uri_goes_to_its_listing_then_a_template_then_a_neighbour() {
        let ranked = ["notes://a/1", "notes://a/{id}", "notes://{path}", "notes://a/12", "notes://b"]
            .map(|known| similarity("notes://a/1", known));
        assert!(
            ranked.iter().all(Option::is_some) && ranked.is_sorted_by(|better, worse| better > worse),
            "{ranked:?}"
        );
        assert_eq!(similarity("notes://a/1", "note://a/1"), None);
    }
}
