//! The handle through which calls and subscriptions reach a server and start it on demand. It outlives restarts.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::Tool;
use tokio::sync::watch;
use toolhost_core::server::{LaunchError, ServerProgram};
use toolhost_core::{Context, Host, ValueError};
use toolhost_policy::{Server, ServerKind};

use super::cache::Cache;
use super::connection::Connection;

const MIN_RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// For `npx` and `uvx`, which may have to download the server first.
const MIN_DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_REMEMBERED_SESSIONS: usize = 10_000;

/// Why a server did not start. Each holds the cause, and the remedy where there is one.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum StartError {
    /// The server wants the user to sign in.
    #[error("{0}")]
    NeedsLogin(String),
    /// The server failed after it was refused a permission that the user has yet to decide on.
    #[error("{0}")]
    Refused(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl From<String> for StartError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<LaunchError> for StartError {
    fn from(error: LaunchError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<ValueError> for StartError {
    fn from(error: ValueError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Where a server is in its life cycle.
#[derive(Clone)]
pub enum Status {
    /// Not running, until something needs it.
    Stopped,
    Starting,
    Up {
        connection: Arc<Connection>,
        tools: Arc<[Tool]>,
    },
    /// Its last start failed.
    Down(StartError),
    Unmounted,
}

/// One mounted server's state, shared between its supervisor and its users.
pub struct ServerHandle {
    pub name: String,
    pub config: Server,
    pub cache: Cache,
    /// `None` for a remote server.
    pub program: Option<ServerProgram>,
    pub status: watch::Sender<Status>,
    /// How many subscriptions each resource has.
    pub subscribed: watch::Sender<BTreeMap<String, usize>>,
    /// Signalled to ask the supervisor to start the server.
    pub demand: watch::Sender<()>,
    /// How many [`InUse`] there are.
    pub users: watch::Sender<usize>,
    /// Why the server last stopped, worded to follow "because".
    pub last_stop: Mutex<String>,
    /// The connection on which each client session last made a call.
    last_used: Mutex<HashMap<String, Weak<Connection>>>,
}

/// While this is held, the server does not count as idle.
pub struct InUse(watch::Sender<usize>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.send_modify(|users| *users -= 1);
    }
}

impl ServerHandle {
    pub fn new(host: &Host, name: &str, config: &Server) -> Self {
        let cache = Cache::open(host, name, config);
        let status = if cache.get().is_some() { Status::Stopped } else { Status::Starting };
        Self {
            name: name.into(),
            config: config.clone(),
            cache,
            program: match &config.kind {
                ServerKind::Local(local) => Some(host.server_program(name, local)),
                ServerKind::Remote(_) => None,
            },
            status: watch::Sender::new(status),
            subscribed: watch::Sender::default(),
            demand: watch::Sender::default(),
            users: watch::Sender::default(),
            last_stop: Mutex::default(),
            last_used: Mutex::default(),
        }
    }

    /// The limit on one request, from the configuration.
    pub fn timeout(&self) -> Option<Duration> {
        self.config.timeout_ms.map(Duration::from_millis)
    }

    /// The limit on starting, and on requests that are not calls.
    pub fn response_timeout(&self) -> Duration {
        let downloads = matches!(&self.config.kind, ServerKind::Local(local) if local.is_package_runner());
        self.timeout().unwrap_or_default().max(if downloads { MIN_DOWNLOAD_TIMEOUT } else { MIN_RESPONSE_TIMEOUT })
    }

    pub fn unavailable(&self, why: impl std::fmt::Display) -> String {
        format!("the server `{}` is not available: {why}", self.name)
    }

    /// Take this before [`ServerHandle::connected`], so that the server is not stopped in between.
    pub fn in_use(&self) -> InUse {
        self.users.send_modify(|users| *users += 1);
        InUse(self.users.clone())
    }

    /// Starts the server unless it is running. One that failed before gets a new try.
    pub async fn connected(&self) -> Result<(Arc<Connection>, Arc<[Tool]>), StartError> {
        let (mut statuses, mut has_waited) = (self.status.subscribe(), false);
        loop {
            match &*statuses.borrow_and_update() {
                Status::Up { connection, tools } if !connection.is_lost() => {
                    return Ok((connection.clone(), tools.clone()));
                }
                Status::Down(why) if has_waited => return Err(why.clone()),
                Status::Unmounted => return Err("it was unmounted, or its settings changed".to_owned().into()),
                Status::Starting => {}
                Status::Up { .. } | Status::Stopped | Status::Down(_) => self.demand.send_replace(()),
            }
            statuses.changed().await.ok();
            has_waited = true;
        }
    }

    /// Waits for a start that is under way, and causes none.
    pub async fn settled(&self) -> Status {
        let mut statuses = self.status.subscribe();
        let settled = statuses.wait_for(|status| !matches!(status, Status::Starting)).await;
        settled.map_or(Status::Stopped, |status| status.clone())
    }

    /// Adds a notice to `call` if the server has restarted since the session's last call, and so has lost its state.
    pub fn report_restart(&self, connection: &Arc<Connection>, call: &Context) {
        let mut last_used = self.last_used.lock();
        if last_used.len() >= MAX_REMEMBERED_SESSIONS {
            last_used.clear();
        }
        let now = Arc::downgrade(connection);
        let before = last_used.insert(call.session().id().into(), now.clone());
        if connection.can_keep_state() && before.is_some_and(|before| !before.ptr_eq(&now)) {
            call.notice(format!(
                "the server `{}` has lost whatever it kept in memory from earlier calls, because {}",
                self.name,
                self.last_stop.lock()
            ));
        }
    }
}
