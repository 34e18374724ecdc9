//! Starts one server when it is needed, stops it when it is idle, and keeps the host told of its tools.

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
use super::link::{Link, StartError, Status};
use super::lists::Entry;
use super::log::ServerLog;
use super::offers::masked;
use super::{MountChange, Shared, dial, lists, tools};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A server that stays up this long is restarted promptly again.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// For a server that was started only to be listed. It may still announce more tools, or get its first call.
const IDLE_TIME_WHEN_UNUSED: Duration = Duration::from_secs(5);
/// How long its tools wait for its other lists, which are fetched with them for the cache.
const TIME_FOR_OTHER_LISTS: Duration = Duration::from_secs(2);

/// A server that is being supervised. Dropping it ends the server, once its running calls have finished.
pub struct Mounted {
    pub link: Arc<Link>,
    supervisor: Arc<Supervisor>,
}

impl Mounted {
    pub(super) fn new(shared: &Shared, name: &str, config: &Server) -> Self {
        let link = Arc::new(Link::new(&shared.host, name, config));
        let supervisor = Arc::new(Supervisor {
            host: shared.host.clone(),
            link: link.clone(),
            log: Arc::new(ServerLog::new(&shared.host, name)),
            changes: shared.changes.clone(),
            retired: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            offering: Mutex::new(()),
        });
        shared.host.mount(name, supervisor.known_tools().map(|(_, offered)| Ok(offered)));
        supervisor.announce_lists();
        shared.supervisors.spawn(supervisor.clone().run(link.demand.subscribe()));
        Self { link, supervisor }
    }

    /// When this is dropped, running calls will not be waited for.
    pub fn interrupt_calls(&self) {
        self.supervisor.interrupted.cancel();
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _offering = self.supervisor.offering.lock();
        self.supervisor.retired.cancel();
    }
}

pub struct Supervisor {
    pub host: Host,
    pub link: Arc<Link>,
    pub log: Arc<ServerLog>,
    pub changes: broadcast::Sender<MountChange>,
    retired: CancellationToken,
    interrupted: CancellationToken,
    /// Held while speaking to the registry, so that a retired supervisor cannot undo what its successor said.
    offering: Mutex<()>,
}

impl Supervisor {
    async fn run(self: Arc<Self>, mut demand: watch::Receiver<()>) {
        self.retired.run_until_cancelled(self.supervise(&mut demand)).await;
        self.announce_lists();
        if let Status::Up { connection, .. } = self.link.status.send_replace(Status::Unmounted) {
            self.interrupted.run_until_cancelled(connection.idle()).await;
            connection.close().await;
        }
    }

    async fn supervise(&self, demand: &mut watch::Receiver<()>) {
        let mut pause = Duration::ZERO;
        loop {
            // With no list, no call can come. With subscriptions, their holders are waiting.
            let restarts_by_itself = self.link.cache.get().is_none() || !self.link.subscribed.borrow().is_empty();
            match restarts_by_itself {
                // Only a person's answer can help, and each try would add a refusal to the audit log.
                true if matches!(*self.link.status.borrow(), Status::Down(StartError::Refused(_))) => {
                    tokio::select! { _ = demand.changed() => {}, () = self.policy_changes() => {} }
                }
                true => drop(timeout(pause, demand.changed()).await),
                false => drop(demand.changed().await),
            }
            let (started, users) = (Instant::now(), self.link.users.subscribe());
            self.link.status.send_replace(Status::Starting);
            demand.mark_unchanged();
            let why = self.start_and_attend(users).await.unwrap_or_else(|why| self.give_up(self.with_remedy(why)));
            self.log.write(format!("[toolhost] {}", why.lines().next().unwrap_or_default()).as_bytes());
            self.host.log(Level::Debug, &format!("server:{}", self.link.name), &why);
            let has_lasted = started.elapsed() > LONGEST_PAUSE;
            pause = if has_lasted { FIRST_PAUSE } else { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
        }
    }

    async fn policy_changes(&self) {
        let known = self.host.policy();
        self.host.policy_changes().any(|policy| std::future::ready(!Arc::ptr_eq(&policy, &known))).await;
    }

    async fn start_and_attend(&self, users: watch::Receiver<usize>) -> Result<String, StartError> {
        if let Some(program) = &self.link.program {
            program.install().await?;
            program.calls.begin_start();
        }
        let connection = self.within_time(dial::connect(self)).await?;
        self.attend(&Arc::new(connection), users).await
    }

    /// The refusal that a start met is its likely cause.
    fn with_remedy(&self, why: StartError) -> StartError {
        let Some(program) = &self.link.program else { return why };
        let why = program.advice().map_or_else(|| why.to_string(), |advice| format!("{why}\n{advice}"));
        match program.calls.end_start() {
            Some(refusal) => StartError::Refused(format!("{why}\n{refusal}")),
            None => StartError::Failed(why),
        }
    }

    /// Follows a connection until it is lost or idle, and says which. Fails if the server never listed its tools.
    async fn attend(&self, connection: &Arc<Connection>, users: watch::Receiver<usize>) -> Result<String, StartError> {
        let went_without = OnceLock::new();
        let lost = tokio::select! {
            biased;
            why = self.follow_tools(connection, &went_without) => Some(why),
            () = connection.lost() => Some(StartError::Failed("the connection was lost".into())),
            never = connection.follow(self.link.subscribed.subscribe()) => match never {},
            () = self.stop_when_idle(users, &went_without) => None,
        };
        let why = match lost {
            None => {
                connection.close().await;
                match went_without.get() {
                    Some(()) => "it had started without something that it needed, and was stopped".into(),
                    None => {
                        "it was stopped while idle. To keep it running, set \"stateful\": true in its settings".into()
                    }
                }
            }
            Some(why) if matches!(*self.link.status.borrow(), Status::Starting) => {
                return Err(connection.explain_start(why).await);
            }
            // Its tools stay listed, and the next call starts it.
            Some(why) => {
                self.link.status.send_replace(Status::Stopped);
                connection.explain(why.to_string()).await
            }
        };
        *self.link.last_stop.lock() = why.lines().next().unwrap_or_default().into();
        Ok(why)
    }

    /// Returns only when the tools cannot be listed. Sets `went_without` if the start left a need undecided.
    async fn follow_tools(&self, connection: &Arc<Connection>, went_without: &OnceLock<()>) -> StartError {
        let mut is_up = false;
        loop {
            // Asked even of a server that declares no tools, since small servers often forget to.
            let listed = async { masked_tools(&self.host, lists::fetch::<Tool>(connection).await?) };
            let others = async { if is_up { Vec::new() } else { other_lists(connection).await } };
            match tokio::join!(self.within_time(listed), others) {
                (Ok(entries), others) => {
                    let has_changed = self.link.cache.update(|known| {
                        known.capabilities = connection.capabilities.clone();
                        known.instructions = connection.instructions.clone();
                        known.lists.extend(others.into_iter().chain([(Tool::KEY.into(), entries)]));
                    });
                    if self.link.program.as_ref().and_then(|program| program.calls.end_start()).is_some() {
                        went_without.set(()).ok();
                    }
                    if let Some((tools, offered)) = (has_changed || !is_up).then(|| self.known_tools()).flatten() {
                        let is_wanted = went_without.get().is_none() || *self.link.users.borrow() > 0;
                        self.offer(Ok(offered));
                        let up = Status::Up { connection: connection.clone(), tools };
                        self.link.status.send_replace(if is_wanted { up } else { Status::Stopped });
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

    /// Returns once the status is [`Status::Stopped`]. A remote server costs nothing while idle, so it stays.
    async fn stop_when_idle(&self, mut users: watch::Receiver<usize>, went_without: &OnceLock<()>) {
        let ServerKind::Local(local) = &self.link.config.kind else { return std::future::pending().await };
        let when_used = local.idle_timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let mut limit = if *users.borrow() > 0 { when_used } else { IDLE_TIME_WHEN_UNUSED.min(when_used) };
        if matches!(self.link.settled().await, Status::Stopped) {
            return;
        }
        // It may hold a wrong value in place of what it was refused. The next call starts it again, and can ask.
        if went_without.get().is_some() {
            users.wait_for(|users| *users == 0).await.ok();
            self.link.status.send_replace(Status::Stopped);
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
            if self.link.status.send_if_modified(stop) {
                return;
            }
        }
    }

    /// The tools that it last listed, and the same as the host takes them.
    fn known_tools(&self) -> Option<(Arc<[Tool]>, ServerTools)> {
        let (tools, left_out) = lists::parse(self.link.cache.get().as_ref()?.lists.get(Tool::KEY)?);
        let tools: Arc<[Tool]> = tools.into();
        let offered = ServerTools { tools: tools::adapt(&self.link, &tools), left_out };
        Some((tools, offered))
    }

    fn give_up(&self, why: StartError) -> String {
        let message = why.to_string();
        self.offer(self.known_tools().ok_or_else(|| message.clone()).map(|(_, mut offered)| {
            offered.left_out.push(message.clone());
            offered
        }));
        self.link.status.send_replace(Status::Down(why));
        message
    }

    fn offer(&self, tools: Result<ServerTools, String>) {
        let _offering = self.offering.lock();
        if !self.retired.is_cancelled() {
            self.host.mount(&self.link.name, Some(tools));
        }
    }

    fn announce_lists(&self) {
        let Some(known) = &*self.link.cache.get() else { return };
        let resources = known.capabilities.resources.as_ref().map(|_| MountChange::ResourceList);
        let prompts = known.capabilities.prompts.as_ref().map(|_| MountChange::PromptList);
        resources.into_iter().chain(prompts).for_each(|change| drop(self.changes.send(change)));
    }

    async fn within_time<T>(&self, work: impl Future<Output = Result<T, StartError>>) -> Result<T, StartError> {
        let limit = self.link.time_to_answer();
        let late = || format!("it did not answer within {} seconds{}", limit.as_secs(), self.log.last_words());
        let time_passes = async {
            match &self.link.program {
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

/// Clients ask for these as they connect. One that is slow or fails is left out, and fetched when it is asked for.
async fn other_lists(connection: &Connection) -> Vec<(String, Vec<Value>)> {
    async fn fetch<T: Entry>(connection: &Connection) -> Option<(String, Vec<Value>)> {
        let entries = timeout(TIME_FOR_OTHER_LISTS, lists::fetch_if_declared::<T>(connection)).await.ok()?.ok()?;
        Some((T::KEY.into(), entries))
    }
    let lists =
        tokio::join!(fetch::<Prompt>(connection), fetch::<Resource>(connection), fetch::<ResourceTemplate>(connection));
    <[_; 3]>::from(lists).into_iter().flatten().collect()
}
