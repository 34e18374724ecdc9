//! Starts one server when it is needed, stops it when it is idle, and publishes its tools to the host.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolhost_core::{Host, Level, ServerTools};
use toolhost_policy::{Server, ServerKind};

use super::connection::Connection;
use super::handle::{ServerHandle, StartError, Status};
use super::lists::Entry;
use super::log::ServerLog;
use super::passthrough::masked;
use super::{MountChange, Shared, dial, lists, tools};

const INITIAL_BACKOFF: Duration = Duration::from_millis(200);
/// The longest delay between restarts. The delay is reset once a server has stayed up this long.
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// The idle timeout of a server that was started only to be listed. It may still announce more tools, or get its first
/// call.
const UNUSED_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long publishing a server's tools waits for its prompts and resources, which are fetched with them for the cache.
const OTHER_LISTS_TIMEOUT: Duration = Duration::from_secs(2);

/// A server that is being supervised. Dropping it ends the server, once its running calls have finished.
pub struct Mounted {
    pub handle: Arc<ServerHandle>,
    supervisor: Arc<Supervisor>,
}

impl Mounted {
    pub(super) fn new(shared: &Shared, name: &str, config: &Server) -> Self {
        let handle = Arc::new(ServerHandle::new(&shared.host, name, config));
        let supervisor = Arc::new(Supervisor {
            host: shared.host.clone(),
            handle: handle.clone(),
            log: Arc::new(ServerLog::new(&shared.host, name)),
            changes: shared.changes.clone(),
            retired: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            publish_lock: Mutex::new(()),
        });
        shared.host.mount(name, supervisor.known_tools().map(|(_, offered)| Ok(offered)));
        supervisor.announce_lists();
        shared.supervisors.spawn(supervisor.clone().run(handle.demand.subscribe()));
        Self { handle, supervisor }
    }

    /// Makes the drop of `self` end the server without waiting for running calls.
    pub fn interrupt_calls(&self) {
        self.supervisor.interrupted.cancel();
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _publishing = self.supervisor.publish_lock.lock();
        self.supervisor.retired.cancel();
    }
}

/// The task that starts, monitors and stops one server.
pub struct Supervisor {
    pub host: Host,
    pub handle: Arc<ServerHandle>,
    pub log: Arc<ServerLog>,
    pub changes: broadcast::Sender<MountChange>,
    /// Cancelled when the server is unmounted, or replaced by one with new settings.
    retired: CancellationToken,
    /// Cancelled to stop waiting for running calls before the server is closed.
    interrupted: CancellationToken,
    /// Held while publishing to the registry, so that a retired supervisor cannot overwrite its successor's tools.
    publish_lock: Mutex<()>,
}

impl Supervisor {
    async fn run(self: Arc<Self>, mut demand: watch::Receiver<()>) {
        self.retired.run_until_cancelled(self.supervise(&mut demand)).await;
        self.announce_lists();
        if let Status::Up { connection, .. } = self.handle.status.send_replace(Status::Unmounted) {
            self.interrupted.run_until_cancelled(connection.idle()).await;
            connection.close().await;
        }
    }

    async fn supervise(&self, demand: &mut watch::Receiver<()>) {
        let mut backoff = Duration::ZERO;
        loop {
            // Do not wait for demand if no list is cached, since then no call can come, or if subscribers expect
            // updates.
            let restarts_by_itself = self.handle.cache.get().is_none() || !self.handle.subscribed.borrow().is_empty();
            match restarts_by_itself {
                // Only a person's answer can help, and each try would add a refusal to the audit log.
                true if matches!(*self.handle.status.borrow(), Status::Down(StartError::Refused(_))) => {
                    tokio::select! { _ = demand.changed() => {}, () = self.policy_changes() => {} }
                }
                true => drop(timeout(backoff, demand.changed()).await),
                false => drop(demand.changed().await),
            }
            let (started, users) = (Instant::now(), self.handle.users.subscribe());
            self.handle.status.send_replace(Status::Starting);
            demand.mark_unchanged();
            let why = self.start_and_monitor(users).await.unwrap_or_else(|why| self.mark_down(self.with_remedy(why)));
            self.log.write(format!("[toolhost] {}", why.lines().next().unwrap_or_default()).as_bytes());
            self.host.log(Level::Debug, &format!("server:{}", self.handle.name), &why);
            let has_lasted = started.elapsed() > MAX_BACKOFF;
            backoff = if has_lasted { INITIAL_BACKOFF } else { (backoff * 2).clamp(INITIAL_BACKOFF, MAX_BACKOFF) };
        }
    }

    async fn policy_changes(&self) {
        let known = self.host.policy();
        self.host.policy_changes().any(|policy| std::future::ready(!Arc::ptr_eq(&policy, &known))).await;
    }

    async fn start_and_monitor(&self, users: watch::Receiver<usize>) -> Result<String, StartError> {
        if let Some(program) = &self.handle.program {
            program.install().await?;
            program.calls.begin_start();
        }
        let connection = self.with_timeout(dial::connect(self)).await?;
        self.monitor(&Arc::new(connection), users).await
    }

    /// Adds advice to a start's error, and any permission that was refused during the start, which is the likely cause.
    fn with_remedy(&self, why: StartError) -> StartError {
        let Some(program) = &self.handle.program else { return why };
        let why = program.advice().map_or_else(|| why.to_string(), |advice| format!("{why}\n{advice}"));
        match program.calls.end_start() {
            Some(refusal) => StartError::Refused(format!("{why}\n{refusal}")),
            None => StartError::Failed(why),
        }
    }

    /// Monitors a connection until it is lost or idle, and returns why it ended. Fails if the server never listed its
    /// tools.
    async fn monitor(&self, connection: &Arc<Connection>, users: watch::Receiver<usize>) -> Result<String, StartError> {
        let lacked_permission = OnceLock::new();
        let lost = tokio::select! {
            biased;
            why = self.follow_tools(connection, &lacked_permission) => Some(why),
            () = connection.lost() => Some(StartError::Failed("the connection was lost".into())),
            never = connection.follow(self.handle.subscribed.subscribe()) => match never {},
            () = self.stop_when_idle(users, &lacked_permission) => None,
        };
        let why = match lost {
            None => {
                connection.close().await;
                match lacked_permission.get() {
                    Some(()) => "it had started without something that it needed, and was stopped".into(),
                    None => {
                        "it was stopped while idle. To keep it running, set \"stateful\": true in its settings".into()
                    }
                }
            }
            Some(why) if matches!(*self.handle.status.borrow(), Status::Starting) => {
                return Err(connection.explain_start(why).await);
            }
            // The server's tools stay listed, and the next call starts it.
            Some(why) => {
                self.handle.status.send_replace(Status::Stopped);
                connection.explain(why.to_string()).await
            }
        };
        *self.handle.last_stop.lock() = why.lines().next().unwrap_or_default().into();
        Ok(why)
    }

    /// Keeps the server's tools published. Returns only when they cannot be listed. Sets `lacked_permission` if the
    /// server started without a permission that the user has yet to decide on.
    async fn follow_tools(&self, connection: &Arc<Connection>, lacked_permission: &OnceLock<()>) -> StartError {
        let mut is_up = false;
        loop {
            // Asked even of a server that declares no tools, since small servers often forget to.
            let listed = async { masked_tools(&self.host, lists::fetch::<Tool>(connection).await?) };
            let others = async { if is_up { Vec::new() } else { other_lists(connection).await } };
            match tokio::join!(self.with_timeout(listed), others) {
                (Ok(entries), others) => {
                    let has_changed = self.handle.cache.update(|known| {
                        known.capabilities = connection.capabilities.clone();
                        known.instructions = connection.instructions.clone();
                        known.lists.extend(others.into_iter().chain([(Tool::KEY.into(), entries)]));
                    });
                    if self.handle.program.as_ref().and_then(|program| program.calls.end_start()).is_some() {
                        lacked_permission.set(()).ok();
                    }
                    if let Some((tools, offered)) = (has_changed || !is_up).then(|| self.known_tools()).flatten() {
                        let is_wanted = lacked_permission.get().is_none() || *self.handle.users.borrow() > 0;
                        self.publish_tools(Ok(offered));
                        let up = Status::Up { connection: connection.clone(), tools };
                        self.handle.status.send_replace(if is_wanted { up } else { Status::Stopped });
                    }
                    if !std::mem::replace(&mut is_up, true) && has_changed {
                        self.announce_lists();
                    }
                }
                // One bad answer is no reason to end a program that works, and to lose its state.
                (Err(why), _) if is_up && !connection.is_remote() => {
                    self.log.write(format!("[toolhost] its tools could not be listed again: {why}").as_bytes());
                }
                (Err(why), _) => return why,
            }
            connection.list_may_have_changed().await;
        }
    }

    /// Waits until a local server is idle, and sets [`Status::Stopped`]. Never returns for a remote server, which costs
    /// nothing while idle.
    async fn stop_when_idle(&self, mut users: watch::Receiver<usize>, lacked_permission: &OnceLock<()>) {
        let ServerKind::Local(local) = &self.handle.config.kind else { return std::future::pending().await };
        let when_used = local.idle_timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let mut limit = if *users.borrow() > 0 { when_used } else { UNUSED_IDLE_TIMEOUT.min(when_used) };
        if matches!(self.handle.settled().await, Status::Stopped) {
            return;
        }
        // A server that was refused something at its start may be running with a wrong value for it. Stop it as soon as
        // it is unused: the next call starts it again, and can ask the user.
        if lacked_permission.get().is_some() {
            users.wait_for(|users| *users == 0).await.ok();
            self.handle.status.send_replace(Status::Stopped);
            return;
        }
        loop {
            if timeout(limit, users.changed()).await.is_ok() {
                limit = when_used;
                continue;
            }
            // Checked under the status's lock, so that a call sees either a server that stays or one that has stopped.
            let stop = |status: &mut Status| {
                let is_idle = *users.borrow() == 0;
                if is_idle {
                    *status = Status::Stopped;
                }
                is_idle
            };
            if self.handle.status.send_if_modified(stop) {
                return;
            }
        }
    }

    /// The server's cached tools, both in rmcp's form and in the form that the host takes.
    fn known_tools(&self) -> Option<(Arc<[Tool]>, ServerTools)> {
        let (tools, left_out) = lists::parse(self.handle.cache.get().as_ref()?.lists.get(Tool::KEY)?);
        let tools: Arc<[Tool]> = tools.into();
        let offered = ServerTools { tools: tools::adapt(&self.handle, &tools), left_out };
        Some((tools, offered))
    }

    /// Marks the server as down, publishes the error with any cached tools, and returns the error's message.
    fn mark_down(&self, why: StartError) -> String {
        let message = why.to_string();
        self.publish_tools(self.known_tools().ok_or_else(|| message.clone()).map(|(_, mut offered)| {
            offered.left_out.push(message.clone());
            offered
        }));
        self.handle.status.send_replace(Status::Down(why));
        message
    }

    fn publish_tools(&self, tools: Result<ServerTools, String>) {
        let _publishing = self.publish_lock.lock();
        if !self.retired.is_cancelled() {
            self.host.mount(&self.handle.name, Some(tools));
        }
    }

    fn announce_lists(&self) {
        let Some(known) = &*self.handle.cache.get() else { return };
        let resources = known.capabilities.resources.as_ref().map(|_| MountChange::ResourceList);
        let prompts = known.capabilities.prompts.as_ref().map(|_| MountChange::PromptList);
        resources.into_iter().chain(prompts).for_each(|change| drop(self.changes.send(change)));
    }

    /// Runs `work` under the server's timeout.
    async fn with_timeout<T>(&self, work: impl Future<Output = Result<T, StartError>>) -> Result<T, StartError> {
        let limit = self.handle.response_timeout();
        let late = || format!("it did not answer within {} seconds{}", limit.as_secs(), self.log.tail());
        let time_passes = async {
            match &self.handle.program {
                Some(program) => program.calls.time_passes(limit).await,
                None => tokio::time::sleep(limit).await,
            }
        };
        tokio::select! {
            done = work => done,
            () = time_passes => Err(late().into()),
        }
    }
}

/// Masked at once, so that a definition from the cache equals the one that the server gives.
fn masked_tools(host: &Host, entries: Vec<Value>) -> Result<Vec<Value>, StartError> {
    masked(host, &entries).map_err(|error| StartError::Failed(error.message.into()))
}

/// Fetches prompts, resources and templates, which clients ask for as they connect. A list that is slow or fails is
/// left out, and fetched on demand.
async fn other_lists(connection: &Connection) -> Vec<(String, Vec<Value>)> {
    async fn fetch<T: Entry>(connection: &Connection) -> Option<(String, Vec<Value>)> {
        let entries = timeout(OTHER_LISTS_TIMEOUT, lists::fetch_if_declared::<T>(connection)).await.ok()?.ok()?;
        Some((T::KEY.into(), entries))
    }
    let lists =
        tokio::join!(fetch::<Prompt>(connection), fetch::<Resource>(connection), fetch::<ResourceTemplate>(connection));
    <[_; 3]>::from(lists).into_iter().flatten().collect()
}
