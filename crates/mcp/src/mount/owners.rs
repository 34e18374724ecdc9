//! Which server a prompt's name or a resource's URI belongs to.
//!
//! Invariant: what a server listed stays its own while it is down, so that no other answers in its place.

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
use super::link::{InUse, Link, StartError, Status};
use super::lists::{self, Entry};

/// A server that takes longer to start or to list counts as down. A change is announced once it is up.
pub const TIME_TO_JOIN_A_LIST: Duration = Duration::from_secs(10);

/// A running server, which stays up while this is held.
pub struct Live {
    pub link: Arc<Link>,
    pub connection: Arc<Connection>,
    pub in_use: InUse,
}

/// A configured server, as it was when it was looked at.
#[derive(Clone)]
pub struct Server {
    link: Arc<Link>,
    status: Status,
}

/// One server's list: today's, else the last that it gave.
pub struct Offer<T> {
    pub server: Server,
    /// `None` if it has never given one, and so could own anything.
    entries: Option<Vec<T>>,
}

impl Server {
    /// Whether it is running, or is expected to start when needed.
    pub fn is_available(&self) -> bool {
        matches!(self.status, Status::Up { .. } | Status::Stopped)
    }

    /// Brings the cached list up to date, and says whether it changed. Starts the server only if there is none.
    async fn refresh<T: Entry>(&self) -> Result<bool, StartError> {
        let is_cached = self.link.cache.get().as_ref().is_some_and(|known| known.lists.contains_key(T::KEY));
        let _in_use = matches!(self.status, Status::Stopped if !is_cached).then(|| self.link.in_use());
        let connection = match &self.status {
            Status::Up { connection, .. } => connection.clone(),
            Status::Stopped if !is_cached => self.link.connected().await?.0,
            _ => return Ok(false),
        };
        let entries = lists::fetch_if_declared::<T>(&connection).await?;
        Ok(self.link.cache.update(|known| drop(known.lists.insert(T::KEY.into(), entries))))
    }

    fn may_have_resources(&self) -> bool {
        self.link.cache.get().as_ref().is_none_or(|known| known.capabilities.resources.is_some())
    }
}

impl<T> Offer<T> {
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.entries.iter().flatten()
    }

    /// Its server, if nothing is known of what that has.
    fn unknown(&self) -> Option<&Server> {
        self.entries.is_none().then_some(&self.server)
    }
}

impl Mounts {
    /// In the configuration's order.
    pub(super) async fn servers(&self) -> Vec<Server> {
        self.start_all();
        let look = async |link: Arc<Link>| {
            let is_known = link.cache.get().is_some();
            let status =
                match timeout(if is_known { Duration::ZERO } else { TIME_TO_JOIN_A_LIST }, link.settled()).await {
                    Ok(status) => status,
                    Err(_) if is_known => Status::Stopped,
                    Err(_) => Status::Starting,
                };
            Server { link, status }
        };
        join_all(self.links().into_iter().map(look)).await
    }

    pub(super) async fn gather<T: Entry>(&self, servers: &[Server]) -> Vec<Offer<T>> {
        let outcomes = join_all(servers.iter().map(|server| timeout(TIME_TO_JOIN_A_LIST, server.refresh::<T>()))).await;
        let offer = |(mut server, outcome): (Server, Result<Result<bool, StartError>, _>)| {
            let outcome = outcome.unwrap_or_else(|_| Err(format!("it took too long to list its {}s", T::NOUN).into()));
            let is_new = outcome.unwrap_or_else(|why| {
                server.status = Status::Down(why);
                false
            });
            let parsed =
                server.link.cache.get().as_ref().and_then(|known| Some(lists::parse(known.lists.get(T::KEY)?)));
            let (entries, problems) = parsed.unzip();
            for problem in problems.into_iter().flatten() {
                let level = if is_new { Level::Warn } else { Level::Debug };
                self.0.host.log(level, &format!("server:{}", server.link.name), &problem);
            }
            Offer { server, entries }
        };
        servers.iter().cloned().zip(outcomes).map(offer).collect()
    }

    /// Also changes `name` to the server's own. `server_name` always works, whichever name is shown just now.
    pub(super) async fn owner_of_prompt(&self, name: &mut String) -> Result<Live, ErrorData> {
        let offers = self.gather(&self.servers().await).await;
        let named = prompt_names(&offers);
        let shown = named.iter().find(|(shown, ..)| shown == name);
        let in_full = || named.iter().find(|(_, server, prompt)| full_name(server, prompt) == *name);
        if let Some((_, owner, prompt)) = shown.or_else(in_full) {
            name.clone_from(&prompt.name);
            return self.reach(owner).await;
        }
        match offers.iter().find_map(Offer::unknown) {
            Some(possible_owner) => self.reach(possible_owner).await,
            None => Err(ErrorData::invalid_params(format!("there is no prompt named `{name}`"), None)),
        }
    }

    /// The only server with resources, or the one that lists the URI, or the one with the URI or template most like it.
    pub(super) async fn owner_of(&self, uri: &str) -> Result<Live, ErrorData> {
        let mut servers = self.servers().await;
        servers.retain(Server::may_have_resources);
        if let [only] = servers.as_slice() {
            return self.reach(only).await;
        }
        let (resources, templates) =
            tokio::join!(self.gather::<Resource>(&servers), self.gather::<ResourceTemplate>(&servers));
        let listed = resources.iter().flat_map(|offer| offer.entries().map(|entry| (&offer.server, &entry.uri)));
        let patterns =
            templates.iter().flat_map(|offer| offer.entries().map(|entry| (&offer.server, &entry.uri_template)));
        // The last of equals wins, and the first server should.
        let ranked = listed.chain(patterns).rev().filter_map(|(server, known)| Some((likeness(uri, known)?, server)));
        match (ranked.max_by_key(|(likeness, _)| *likeness), resources.iter().find_map(Offer::unknown)) {
            (Some(((true, _, _) | (_, true, _), owner)), _) | (_, Some(owner)) | (Some((_, owner)), None) => {
                self.reach(owner).await
            }
            (None, None) => {
                let message = "no mounted server has this resource";
                Err(ErrorData::new(ErrorCode::RESOURCE_NOT_FOUND, message, Some(json!({ "uri": uri }))))
            }
        }
    }

    /// Starts the server if need be.
    async fn reach(&self, Server { link, .. }: &Server) -> Result<Live, ErrorData> {
        let in_use = link.in_use();
        match link.connected().await {
            Ok((connection, _)) => Ok(Live { link: link.clone(), connection, in_use }),
            Err(why) => {
                Err(ErrorData::internal_error(self.0.host.masker().text(&link.unavailable(why)).into_owned(), None))
            }
        }
    }
}

/// Each prompt with the name that clients know it by. It keeps its own only where no earlier server can have that.
pub fn prompt_names(offers: &[Offer<Prompt>]) -> Vec<(String, &Server, &Prompt)> {
    let (mut named, mut taken, mut is_all_known) = (Vec::new(), HashSet::new(), true);
    for offer in offers {
        for prompt in offer.entries() {
            let own = is_all_known.then(|| prompt.name.clone());
            let free =
                own.into_iter().chain([full_name(&offer.server, prompt)]).find(|name| taken.insert(name.clone()));
            named.extend(free.map(|name| (name, &offer.server, prompt)));
        }
        is_all_known &= offer.unknown().is_none();
    }
    named
}

fn full_name(server: &Server, prompt: &Prompt) -> String {
    mounted_name(&server.link.name, "") + prompt.name.as_str()
}

/// How well a listed URI or template stands for `uri`: exactly, as a template that fits, or by a shared start.
/// `None` if even their schemes differ.
fn likeness(uri: &str, known: &str) -> Option<(bool, bool, usize)> {
    let shared = uri.bytes().zip(known.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let fits = known.as_bytes().get(shared) == Some(&b'{');
    (fits || uri == known || uri.find(':').is_some_and(|colon| colon < shared)).then_some((uri == known, fits, shared))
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
