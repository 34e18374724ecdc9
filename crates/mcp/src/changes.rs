//! Telling clients that something they listed or read is out of date.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::Server;
use super::connection::Connection;
use super::message::Outgoing;
use toolhost_mount::MountChange;

pub enum Change {
    Tools,
    Mounted(MountChange),
}

/// Announces a new catalog only if clients would see a difference.
async fn announce_tool_changes(server: Arc<Server>) {
    let mut catalogs = server.host.changes();
    let mut last = server.listing().await;
    while let Some(catalog) = catalogs.next().await {
        let listing = server.listing_of(&catalog);
        if !listing.shown().map(RawValue::get).eq(last.shown().map(RawValue::get)) {
            server.tools_changed.send(()).ok();
        }
        last = listing;
    }
}

impl Server {
    /// Builds the listing, and keeps it current until the server closes. Each transport calls this once.
    pub fn watch_tools(self: &Arc<Self>) {
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(announce_tool_changes(self.clone())));
    }

    /// Every change from now until the server closes.
    pub fn changes(&self) -> impl Stream<Item = Change> + Send + use<> {
        let tools = received(self.tools_changed.subscribe(), &[]).map(|()| Change::Tools);
        let mounted =
            received(self.mounts.changes(), &[MountChange::ResourceList, MountChange::PromptList]).map(Change::Mounted);
        futures::stream::select(tools, mounted).take_until(self.closing.clone().cancelled_owned())
    }

    /// [`Server::changes`] as notifications, for a client with a handshake. Modern clients use `subscriptions/listen`
    /// instead.
    pub fn notifications(&self, connection: Arc<Connection>) -> impl Stream<Item = Outgoing> + Send + use<> {
        self.changes().filter_map(move |change| {
            let list_changed =
                |list: &str| Some(Outgoing::notification(&format!("notifications/{list}/list_changed"), &json!({})));
            std::future::ready(match change {
                Change::Tools => list_changed("tools"),
                Change::Mounted(MountChange::ResourceList) => list_changed("resources"),
                Change::Mounted(MountChange::PromptList) => list_changed("prompts"),
                Change::Mounted(MountChange::Resource(uri)) => connection
                    .is_subscribed(&uri)
                    .then(|| Outgoing::notification("notifications/resources/updated", &json!({ "uri": uri }))),
            })
        })
    }
}

/// A broadcast channel as a stream. A reader that lags gets `instead` in place of the items that it missed.
fn received<T: Clone + Send + Sync>(receiver: Receiver<T>, instead: &'static [T]) -> impl Stream<Item = T> + Send {
    let batches = futures::stream::unfold(receiver, move |mut receiver| async move {
        match receiver.recv().await {
            Ok(change) => Some((vec![change], receiver)),
            Err(RecvError::Lagged(_)) => Some((instead.to_vec(), receiver)),
            Err(RecvError::Closed) => None,
        }
    });
    batches.flat_map(futures::stream::iter)
}
