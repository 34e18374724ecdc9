//! Mounts other MCP servers: their tools join the host's pipeline, and their resources and prompts pass through.
//!
//! Invariant: a call that a server may have received is never sent again.
//!
//! Invariant: nothing that the registry holds refers back to the host, so dropping the last handle stops everything.

mod cache;
mod connection;
mod dial;
mod handle;
mod http;
mod in_flight;
mod inbound;
mod lists;
mod log;
mod owners;
mod passthrough;
mod process;
mod sse;
mod supervisor;
mod tools;
mod wire;

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use toolhost_core::server::ServerProgram;
use toolhost_core::{Caller, Host};
use toolhost_policy::mounted_name;

pub use self::handle::StartError;
use self::handle::{ServerHandle, Status};
pub use self::passthrough::ResourceSubscription;
use self::supervisor::Mounted;

const MAX_UNREAD_CHANGES: usize = 256;
/// How long a client's handshake waits for a server that has never run.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_secs(2);

/// The servers that a host's configuration names. Clones share them, and dropping the last one ends them.
#[derive(Clone)]
pub struct Mounts(Arc<Shared>);

/// A change that a mounted server announced. Changes to tools come through [`Host::changes`] instead.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum MountChange {
    ResourceList,
    PromptList,
    /// The URI of a resource that somebody subscribed to, or of one beneath it.
    Resource(String),
}

struct Shared {
    host: Host,
    servers: Mutex<Servers>,
    changes: broadcast::Sender<MountChange>,
    supervisors: TaskTracker,
}

#[derive(Default)]
struct Servers {
    /// In the configuration's order.
    running: IndexMap<String, Mounted>,
    wants_all: bool,
    wanted: HashSet<String>,
    /// Ends the task that follows the configuration.
    following: Option<DropGuard>,
}

impl Mounts {
    /// Mounts every configured server, and follows the configuration from then on.
    pub fn start(host: &Host) -> Self {
        let mounts = Self::on_demand(host);
        mounts.start_all();
        mounts
    }

    /// Mounts nothing until [`Mounts::start_all`] or [`Mounts::start_for`] is called.
    pub fn on_demand(host: &Host) -> Self {
        let changes = broadcast::Sender::new(MAX_UNREAD_CHANGES);
        Self(Arc::new(Shared {
            host: host.clone(),
            servers: Mutex::default(),
            changes,
            supervisors: TaskTracker::new(),
        }))
    }

    /// Mounts every server. Only those with no cached list are started, in parallel and in the background.
    pub fn start_all(&self) {
        self.0.want(|servers| servers.wants_all = true);
    }

    /// Mounts one server.
    pub fn start_one(&self, server: &str) {
        self.0.want(|servers| servers.wanted.extend([server.to_owned()]));
    }

    /// Mounts the servers that could have a tool of this name, unless a file or the program has one.
    pub async fn start_for(&self, tool: &str) {
        let candidates: Vec<String> = {
            let servers = self.0.servers.lock();
            if servers.wants_all {
                return;
            }
            let could_have_it =
                |name: &&String| !servers.wanted.contains(*name) && tool.starts_with(&mounted_name(name, ""));
            self.0.host.policy().config().servers.keys().filter(could_have_it).cloned().collect()
        };
        if !candidates.is_empty() && self.0.host.tool(tool).await.is_none() {
            self.0.want(|servers| servers.wanted.extend(candidates.clone()));
            if self.0.host.tool(tool).await.is_none() {
                // A cached list may be older than the tool.
                let is_stopped = |handle: &Arc<ServerHandle>| matches!(*handle.status.borrow(), Status::Stopped);
                let handles =
                    self.handles().into_iter().filter(|handle| candidates.contains(&handle.name) && is_stopped(handle));
                join_all(handles.map(async |handle| handle.connected().await.is_ok())).await;
            }
        }
    }

    /// Starts one server, even if its list is cached, and returns the number of its tools. `caller` is asked for the
    /// permissions that it needs.
    pub async fn try_server(&self, server: &str, caller: Arc<dyn Caller>) -> Result<usize, StartError> {
        self.start_one(server);
        let handle = self.handles().into_iter().find(|handle| handle.name == server);
        let handle = handle.ok_or_else(|| StartError::Failed("it is not in force".into()))?;
        let _held = (handle.in_use(), handle.program.as_ref().map(|program| program.calls.attach_caller(caller)));
        let masked = |text: String| self.0.host.masker().text(&text).into_owned();
        match handle.connected().await {
            Ok((_, tools)) => Ok(tools.len()),
            Err(StartError::Failed(why)) => Err(StartError::Failed(masked(why))),
            Err(StartError::Refused(why)) => Err(StartError::Refused(masked(why))),
            Err(other) => Err(other),
        }
    }

    /// Waits briefly for servers that have never run, whose instructions are not known yet.
    pub async fn wait_for_instructions(&self) {
        let handles = self.handles();
        let new = handles.iter().filter(|handle| handle.cache.get().is_none());
        tokio::time::timeout(INSTRUCTIONS_TIMEOUT, join_all(new.map(|handle| handle.settled()))).await.ok();
    }

    /// What the servers say about using their tools, for a client's model.
    pub fn instructions(&self) -> Option<String> {
        let section = |handle: &Arc<ServerHandle>| {
            let text = handle.cache.get().as_ref()?.instructions.clone().filter(|text| !text.trim().is_empty())?;
            let (text, prefix) = (self.0.host.masker().text(text.trim()), mounted_name(&handle.name, ""));
            Some(format!("From the server `{}`, whose tools have the prefix `{prefix}` here:\n{text}", handle.name))
        };
        let sections: Vec<_> = self.handles().iter().filter_map(section).collect();
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    /// In the configuration's order.
    fn handles(&self) -> Vec<Arc<ServerHandle>> {
        self.0.servers.lock().running.values().map(|mounted| mounted.handle.clone()).collect()
    }

    /// Subscribes to the changes that servers announce.
    pub fn changes(&self) -> broadcast::Receiver<MountChange> {
        self.0.changes.subscribe()
    }

    /// Asks each server to end, and waits briefly for that. Without this, programs are killed when the host goes.
    pub async fn shut_down(&self) {
        let servers = std::mem::take(&mut *self.0.servers.lock());
        servers.running.values().for_each(Mounted::interrupt_calls);
        drop(servers);
        self.0.supervisors.close();
        self.0.supervisors.wait().await;
    }
}

impl Shared {
    /// Lets `more` add to the set of wanted servers, mounts them, and starts following the configuration.
    fn want(self: &Arc<Self>, more: impl FnOnce(&mut Servers)) {
        let servers = &mut *self.servers.lock();
        more(servers);
        servers.following.get_or_insert_with(|| {
            let (stop, policies) = (CancellationToken::new(), self.host.policy_changes());
            tokio::spawn(stop.clone().run_until_cancelled_owned(follow(Arc::downgrade(self), policies)));
            stop.drop_guard()
        });
        self.reconcile(servers);
    }

    /// Mounts the wanted servers, remounts those whose settings changed, and unmounts the rest.
    fn reconcile(&self, servers: &mut Servers) {
        let policy = self.host.policy();
        let configured = &policy.config().servers;
        let mut before = std::mem::take(&mut servers.running);
        for (name, server) in configured.iter().filter(|(name, _)| servers.wants_all || servers.wanted.contains(*name))
        {
            let unchanged = before.swap_remove(name).filter(|mounted| mounted.handle.config == *server);
            servers.running.insert(name.clone(), unchanged.unwrap_or_else(|| Mounted::new(self, name, server)));
        }
        servers
            .running
            .values()
            .filter_map(|mounted| mounted.handle.program.as_ref())
            .for_each(ServerProgram::follow_policy);
        for (name, mounted) in before {
            drop(mounted);
            self.host.unmount(&name);
        }
    }
}

async fn follow(shared: Weak<Shared>, mut policies: impl futures::Stream + Unpin) {
    while policies.next().await.is_some() {
        let Some(shared) = shared.upgrade() else { return };
        shared.reconcile(&mut shared.servers.lock());
    }
}
