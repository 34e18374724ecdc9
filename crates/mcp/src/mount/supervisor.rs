//! Keeps one server connected, and the host told of its tools.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::Tool;
use serde_json::Value;
use tokio::sync::{Notify, broadcast, watch};
use tokio_util::sync::CancellationToken;
use toolhost_core::{Host, Level, ServerTools};
use toolhost_policy::Server;

use super::connection::Connection;
use super::log::ServerLog;
use super::{MountChange, Shared, dial, lists, tools};

const LEAST_TIME_TO_ANSWER: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A server that stays up this long is restarted promptly again.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Status {
    /// For the first time, or after it went away.
    Starting,
    Up {
        connection: Arc<Connection>,
        tools: Arc<[Tool]>,
    },
    Down(String),
}

/// What calls and subscriptions know of a server, across its restarts.
pub struct Link {
    pub name: String,
    pub config: Server,
    pub status: watch::Sender<Status>,
    /// How many subscriptions each resource has.
    pub subscribed: watch::Sender<BTreeMap<String, usize>>,
    /// The prompts, resources and templates that it last listed, by [`Entry::KEY`](lists::Entry::KEY).
    pub last_lists: Mutex<HashMap<&'static str, Vec<Value>>>,
    /// A call is waiting, so the pause before a restart is cut short.
    is_needed: Notify,
}

impl Link {
    /// The limit on one request, from the configuration.
    pub fn timeout(&self) -> Option<Duration> {
        let (Server::Stdio { timeout_ms, .. } | Server::Http { timeout_ms, .. } | Server::Sse { timeout_ms, .. }) =
            self.config;
        timeout_ms.map(Duration::from_millis)
    }

    /// The limit on starting, and on requests that are not calls.
    pub fn time_to_answer(&self) -> Duration {
        self.timeout().unwrap_or_default().max(LEAST_TIME_TO_ANSWER)
    }

    pub fn unavailable(&self, why: &str) -> String {
        format!("the server `{}` is not available: {why}", self.name)
    }

    /// Waits out a start or restart.
    pub async fn connected(&self) -> Result<(Arc<Connection>, Arc<[Tool]>), String> {
        let mut statuses = self.status.subscribe();
        loop {
            match &*statuses.borrow_and_update() {
                Status::Up { connection, tools } if !connection.is_lost() => {
                    return Ok((connection.clone(), tools.clone()));
                }
                Status::Down(why) => return Err(self.unavailable(why)),
                Status::Up { .. } | Status::Starting => self.is_needed.notify_one(),
            }
            statuses.changed().await.ok();
        }
    }
}

/// A server that is being kept up. Dropping it ends the server, once its running calls have finished.
pub struct Mounted {
    pub link: Arc<Link>,
    supervisor: Arc<Supervisor>,
}

impl Mounted {
    pub(super) fn start(shared: &Shared, name: &str, config: &Server) -> Self {
        let link = Arc::new(Link {
            name: name.into(),
            config: config.clone(),
            status: watch::Sender::new(Status::Starting),
            subscribed: watch::Sender::default(),
            last_lists: Mutex::default(),
            is_needed: Notify::new(),
        });
        let supervisor = Arc::new(Supervisor {
            host: shared.host.clone(),
            link: link.clone(),
            log: Arc::new(ServerLog::new(&shared.host, name)),
            changes: shared.changes.clone(),
            retired: CancellationToken::new(),
            interrupted: CancellationToken::new(),
            offering: Mutex::new(()),
        });
        shared.host.mount(name, None);
        shared.supervisors.spawn(supervisor.clone().run());
        Self { link, supervisor }
    }

    pub fn config(&self) -> &Server {
        &self.link.config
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
    async fn run(self: Arc<Self>) {
        self.retired.run_until_cancelled(self.keep_up()).await;
        let last = self.link.status.send_replace(Status::Down("it was unmounted, or its settings changed".into()));
        if let Status::Up { connection, .. } = last {
            self.announce_lists(&connection);
            self.interrupted.run_until_cancelled(connection.idle()).await;
            connection.close().await;
        }
    }

    async fn keep_up(&self) {
        let (mut pause, mut last_complaint) = (FIRST_PAUSE, String::new());
        loop {
            let started = Instant::now();
            let complaint = match self.within_time(dial::connect(self)).await {
                Ok(connection) => self.attend(&Arc::new(connection)).await,
                Err(why) => self.give_up(why),
            };
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            if complaint != last_complaint || pause == FIRST_PAUSE {
                self.log.write(format!("[toolhost] {}", complaint.lines().next().unwrap_or_default()).as_bytes());
                self.host.log(Level::Debug, &format!("server:{}", self.link.name), &complaint);
            }
            tokio::time::timeout(pause, self.link.is_needed.notified()).await.ok();
            (pause, last_complaint) = ((pause * 2).min(LONGEST_PAUSE), complaint);
        }
    }

    /// Follows a connection's tools until it is lost, and says why it was.
    async fn attend(&self, connection: &Arc<Connection>) -> String {
        let mut listed = None;
        let list_tools = async {
            loop {
                // Asked even of a server that declares no tools, since small servers often forget to.
                let entries = match self.within_time(lists::fetch::<Tool>(connection)).await {
                    Ok(entries) => entries,
                    // One bad answer is no reason to end a program that works, and to lose its state.
                    Err(why) if listed.is_some() && !connection.is_remote() => {
                        self.log.write(format!("[toolhost] its tools could not be listed again: {why}").as_bytes());
                        connection.list_may_have_changed().await;
                        continue;
                    }
                    Err(why) => return why,
                };
                if listed.as_ref() != Some(&entries) {
                    let (tools, left_out) = lists::parse(&entries);
                    let tools: Arc<[Tool]> = tools.into();
                    self.link.status.send_replace(Status::Up { connection: connection.clone(), tools: tools.clone() });
                    self.offer(Ok(ServerTools { tools: tools::adapt(&self.host, &self.link, &tools), left_out }));
                    if listed.replace(entries).is_none() {
                        self.announce_lists(connection);
                    }
                }
                connection.list_may_have_changed().await;
            }
        };
        let why = tokio::select! {
            why = list_tools => why,
            () = connection.lost() => "the connection was lost".into(),
            never = connection.follow(self.link.subscribed.subscribe()) => match never {},
        };
        if listed.is_none() {
            return self.give_up(connection.explain(why).await);
        }
        // Its tools stay listed while it restarts, and calls wait.
        self.link.status.send_replace(Status::Starting);
        connection.explain(why).await
    }

    fn give_up(&self, why: String) -> String {
        self.link.status.send_replace(Status::Down(why.clone()));
        self.offer(Err(why.clone()));
        why
    }

    fn offer(&self, tools: Result<ServerTools, String>) {
        let _offering = self.offering.lock();
        if !self.retired.is_cancelled() {
            self.host.mount(&self.link.name, Some(tools));
        }
    }

    fn announce_lists(&self, connection: &Connection) {
        let resources = connection.capabilities.resources.as_ref().map(|_| MountChange::ResourceList);
        let prompts = connection.capabilities.prompts.as_ref().map(|_| MountChange::PromptList);
        resources.into_iter().chain(prompts).for_each(|change| drop(self.changes.send(change)));
    }

    async fn within_time<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let limit = self.link.time_to_answer();
        let late = |_| format!("it did not answer within {} seconds{}", limit.as_secs(), self.log.last_words());
        tokio::time::timeout(limit, work).await.map_err(late)?
    }
}
