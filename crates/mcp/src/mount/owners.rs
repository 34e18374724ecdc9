//! Which server a prompt's name or a resource's URI belongs to.
//!
//! Invariant: what a server listed stays its own while it is down, so that no other answers in its place.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, Prompt, Resource, ResourceTemplate};
use serde_json::{Value, json};
use tokio::time::timeout;
use toolhost_core::Level;
use toolhost_policy::mounted_name;

use super::Mounts;
use super::connection::Connection;
use super::lists::{self, Entry};
use super::supervisor::Link;

/// A server that takes longer to start or to list counts as down. A change is announced once it is up.
pub const TIME_TO_JOIN_A_LIST: Duration = Duration::from_secs(10);

pub struct Live {
    pub link: Arc<Link>,
    pub connection: Arc<Connection>,
}

/// A configured server, with its connection or the reason why it has none.
#[derive(Clone)]
pub struct Server {
    link: Arc<Link>,
    connection: Result<Arc<Connection>, String>,
}

/// One server's list: today's, else the last that it gave.
pub struct Offer<T> {
    pub server: Server,
    /// `None` if it has never given one, and so could own anything.
    entries: Option<Vec<T>>,
}

impl Server {
    pub fn is_up(&self) -> bool {
        self.connection.is_ok()
    }

    async fn list<T: Entry>(&self) -> Result<Vec<Value>, String> {
        let connection = self.connection.as_ref()?;
        if !T::is_declared(&connection.capabilities) {
            return Ok(Vec::new());
        }
        let listed = timeout(TIME_TO_JOIN_A_LIST, lists::fetch::<T>(connection)).await;
        let listed = listed.unwrap_or_else(|_| Err(format!("it took too long to list its {}s", T::NOUN)));
        listed.map_err(|why| self.link.unavailable(&why))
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
        let links: Vec<_> = self.0.servers.lock().running.values().map(|mounted| mounted.link.clone()).collect();
        let connect = |link: Arc<Link>| async move {
            let connected = timeout(TIME_TO_JOIN_A_LIST, link.connected()).await;
            let connected = connected.unwrap_or_else(|_| Err(link.unavailable("it is still starting")));
            Server { connection: connected.map(|(connection, _)| connection), link }
        };
        join_all(links.into_iter().map(connect)).await
    }

    pub(super) async fn gather<T: Entry>(&self, servers: &[Server]) -> Vec<Offer<T>> {
        let lists = join_all(servers.iter().map(Server::list::<T>)).await;
        let offer = |(mut server, listed): (Server, _)| {
            let link = server.link.clone();
            let mut last_lists = link.last_lists.lock();
            let is_new = match listed {
                Ok(entries) => last_lists.insert(T::KEY, entries).as_ref() != last_lists.get(T::KEY),
                Err(why) => {
                    server.connection = Err(why);
                    false
                }
            };
            let (entries, problems) = last_lists.get(T::KEY).map(|entries| lists::parse(entries)).unzip();
            for problem in problems.into_iter().flatten().filter(|_| is_new) {
                self.0.host.log(Level::Warn, &format!("server:{}", link.name), &problem);
            }
            Offer { server, entries }
        };
        servers.iter().cloned().zip(lists).map(offer).collect()
    }

    /// Also changes `name` to the server's own. `server_name` always works, whichever name is shown just now.
    pub(super) async fn owner_of_prompt(&self, name: &mut String) -> Result<Live, ErrorData> {
        let offers = self.gather(&self.servers().await).await;
        let named = prompt_names(&offers);
        let shown = named.iter().find(|(shown, ..)| shown == name);
        let in_full = || named.iter().find(|(_, server, prompt)| full_name(server, prompt) == *name);
        if let Some((_, owner, prompt)) = shown.or_else(in_full) {
            name.clone_from(&prompt.name);
            return self.reach(owner);
        }
        match offers.iter().find_map(Offer::unknown) {
            Some(possible_owner) => self.reach(possible_owner),
            None => Err(ErrorData::invalid_params(format!("there is no prompt named `{name}`"), None)),
        }
    }

    /// The only server with resources, or the one that lists the URI, or the one with the URI or template most like it.
    pub(super) async fn owner_of(&self, uri: &str) -> Result<Live, ErrorData> {
        let mut servers = self.servers().await;
        servers.retain(|server| !server.connection.as_ref().is_ok_and(|up| up.capabilities.resources.is_none()));
        if let [only] = servers.as_slice() {
            return self.reach(only);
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
                self.reach(owner)
            }
            (None, None) => {
                let message = "no mounted server has this resource";
                Err(ErrorData::new(ErrorCode::RESOURCE_NOT_FOUND, message, Some(json!({ "uri": uri }))))
            }
        }
    }

    fn reach(&self, server: &Server) -> Result<Live, ErrorData> {
        match &server.connection {
            Ok(connection) => Ok(Live { link: server.link.clone(), connection: connection.clone() }),
            Err(why) => Err(ErrorData::internal_error(self.0.host.masker().text(why).into_owned(), None)),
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
