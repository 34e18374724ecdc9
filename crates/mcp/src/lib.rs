//! Serves a host's tools to MCP clients, in every revision of the protocol.
//!
//! Both transports read a message once, with its arguments left as text. The handshake, `tools/list` and `tools/call`
//! are answered here, because rmcp's decoding alone costs more than a whole call may. rmcp answers all other requests.
//!
//! Invariant: every `tools/call`, other than a retry with `requestState`, reaches [`Host::submit`] exactly once and is
//! awaited to its end, so it is audited however the client behaves. The exception is `toolhost_search`, which only
//! lists.

mod apps;
mod changes;
mod client;
mod connection;
mod consent;
mod handler;
mod http;
mod listing;
mod message;
mod outbox;
mod output;
mod platform;
mod progress;
mod relay;
mod request;
mod result;
mod schema;
mod search;
mod stdio;
mod suspended;
mod tasks;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolhost_core::Host;

pub use self::http::{Guard, HttpError, HttpOptions, serve_http};
pub use self::listing::{as_listed, client_warnings};
pub use self::stdio::serve_stdio;
use toolhost_mount::Mounts;

/// Twice the limit on arguments, so that a call past that limit still gets the pipeline's own answer and record.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Under the 30 seconds that Kubernetes allows between SIGTERM and SIGKILL.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);
/// How long shutdown waits for cancelled calls to be audited and answered.
const CANCEL_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Options for both stdio and HTTP.
#[derive(Clone, Default)]
pub struct ServeOptions {
    pub search: Search,
    /// Never waits for an answer from a client, since it might reach another replica. Nobody is asked anything.
    pub is_stateless: bool,
    /// Cancel this to stop serving. Over HTTP running calls get time to finish; over stdio they are cancelled.
    pub shutdown: CancellationToken,
}

/// Whether to list `toolhost_search` and `toolhost_call`, which reach any tool without the client listing it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Search {
    #[default]
    Off,
    /// Beside the tools, for clients that ignore list changes.
    Added,
    /// Instead of the tools, for sets too large to show a model.
    Only,
}

/// What all of a server's connections share.
struct Server {
    host: Host,
    mounts: Mounts,
    options: ServeOptions,
    listings: listing::Listings,
    suspended: suspended::SuspendedCalls,
    tools_changed: broadcast::Sender<()>,
    tasks: tasks::Tasks,
    unread_replies: Arc<outbox::Backlog>,
    /// Tracks a task for each unanswered request, and for each call that has outlived its request.
    running: TaskTracker,
    call_ended: Notify,
    /// Cancelled once no more messages will arrive, so that nothing waits for one.
    closing: CancellationToken,
    /// The parent of `closing` and of every request's token.
    abort: CancellationToken,
}

impl Server {
    fn start(host: Host, mounts: Mounts, options: ServeOptions) -> Arc<Self> {
        mounts.start_all();
        let abort = CancellationToken::new();
        Arc::new(Self {
            mounts,
            host,
            options,
            listings: Default::default(),
            suspended: Default::default(),
            tools_changed: broadcast::Sender::new(1),
            tasks: Default::default(),
            unread_replies: Arc::default(),
            running: TaskTracker::new(),
            call_ended: Notify::new(),
            closing: abort.child_token(),
            abort,
        })
    }

    /// Waits for `arrivals` and then for running calls, until [`DRAIN_LIMIT`] or until `hurry` completes. Then cancels
    /// the calls that are left.
    async fn drain(&self, arrivals: impl Future<Output = ()>, hurry: impl Future<Output = ()>) {
        self.closing.cancel();
        self.running.close();
        tokio::select! {
            () = async { arrivals.await; self.running.wait().await } => {}
            () = tokio::time::sleep(DRAIN_LIMIT) => {}
            () = hurry => {}
        }
        self.abort.cancel();
        tokio::time::timeout(CANCEL_GRACE_PERIOD, self.running.wait()).await.ok();
    }
}

/// An unguessable id, for ids that let their holder answer a question or use a session.
fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
