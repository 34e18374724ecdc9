//! One client on standard input and output, a message to a line.

mod lines;
mod streams;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, InitializeRequestParams, JsonRpcMessage};
use rmcp::transport::OneshotTransport;
use rmcp::{ErrorData, RoleServer};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolhost_core::Host;

use self::lines::{Line, Lines};
use self::streams::{Input, Output};
use super::client::Profile;
use super::connection::Connection;
use super::handler::{Handler, initialize_result};
use super::message::{Message, Outgoing, Role, Route, id_in};
use super::outbox::Outbox;
use super::platform::widen_pipe;
use super::request::Request;
use super::{CANCEL_GRACE_PERIOD, MAX_MESSAGE_BYTES, ServeOptions, Server, tools};

/// Past this many requests, reading waits for one to end, so that a burst is queued instead of refused.
const BACKPRESSURE_THRESHOLD: usize = 512;
/// If no request ends for this long, reading resumes, since the next message may be a cancellation or an answer.
const MAX_BACKPRESSURE_WAIT: Duration = Duration::from_secs(2);
/// The reader yields after this many requests, so that a sandbox works on them while the next are read. If the number
/// divides how many a client keeps in flight, host and sandbox fall into waiting for each other, so it is a prime.
const REQUESTS_PER_YIELD: usize = 19;
const MAX_BATCH_BYTES: usize = 64 << 10;

/// Serves one client until its input ends and the calls that are running have been answered.
pub async fn serve_stdio(host: Host, mounts: toolhost_mount::Mounts, options: ServeOptions) -> io::Result<()> {
    let (input, output, _restore) = streams::open()?;
    let server = Server::start(host, mounts, options);
    server.mounts.wait_for_instructions().await;
    let (outbox, outgoing) = Outbox::new(&server.unread_replies);
    let (stop, all_queued) = (server.options.shutdown.child_token(), CancellationToken::new());
    let reader =
        Reader { server: server.clone(), connection: Arc::default(), outbox, is_initialized: false, is_stuck: false };
    let _if_dropped = [&server.abort, &stop, &all_queued].map(|token| token.clone().drop_guard());

    // The reader and writer are tasks, so they take turns with the calls. That lets replies gather into one write.
    let mut writing = tokio::spawn(write(output, outgoing, all_queued.clone(), stop.clone().drop_guard()));
    let read = tokio::spawn(stop.clone().run_until_cancelled_owned(reader.read(input))).await?;
    server.drain(std::future::ready(()), stop.cancelled()).await;
    all_queued.cancel();
    // A slow reader loses nothing, unless we are told to stop.
    let written = match stop.run_until_cancelled(&mut writing).await {
        Some(written) => written?,
        None => tokio::time::timeout(CANCEL_GRACE_PERIOD, writing).await.unwrap_or(Ok(Ok(())))?,
    };
    let is_client_gone =
        |error: &io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
    read.unwrap_or(Ok(())).and(written).or_else(|error| if is_client_gone(&error) { Ok(()) } else { Err(error) })
}

/// Writes queued messages in batches. Serving stops when this returns, since no reply could be delivered.
async fn write(
    mut output: Output,
    mut outgoing: Receiver<Outgoing>,
    all_queued: CancellationToken,
    _stop: DropGuard,
) -> io::Result<()> {
    let mut all_queued = pin!(all_queued.cancelled());
    loop {
        let mut batch = tokio::select! {
            biased;
            Some(message) = outgoing.recv() => message.json,
            () = &mut all_queued => return Ok(()),
        };
        batch.push(b'\n');
        while batch.len() < MAX_BATCH_BYTES
            && let Ok(message) = outgoing.try_recv()
        {
            batch.extend(message.json);
            batch.push(b'\n');
        }
        if batch.len() > 2 * MAX_BATCH_BYTES {
            widen_pipe(io::stdout());
        }
        output.write_all(&batch).await?;
        output.flush().await?;
    }
}

struct Reader {
    server: Arc<Server>,
    connection: Arc<Connection>,
    outbox: Outbox,
    is_initialized: bool,
    /// The wait for a request to end timed out, so reading goes on without waiting until the load drops.
    is_stuck: bool,
}

impl Reader {
    async fn read(mut self, input: Input) -> io::Result<()> {
        let mut lines = Lines::new(input, MAX_MESSAGE_BYTES, || widen_pipe(io::stdin()));
        let mut count = 0usize;
        while let Some(line) = lines.next().await? {
            let response = match line {
                Line::Whole(line) if line.trim_ascii().is_empty() => None,
                Line::Whole(line) => self.dispatch(line).unwrap_or_else(Some),
                Line::TooLong(outline) => Some(Outgoing::too_large(id_in(&outline))),
            };
            if let Some(response) = response {
                self.outbox.send(response).await;
            }
            // No sooner, so that the listing is built while the client reads the answer to its handshake.
            if count == 0 {
                self.server.watch_tools();
            }
            self.server.unread_replies.wait_for_room().await;
            count += 1;
            if count.is_multiple_of(REQUESTS_PER_YIELD) {
                tokio::task::yield_now().await;
            }
            if self.server.running.len() < BACKPRESSURE_THRESHOLD {
                self.is_stuck = false;
            } else if !self.is_stuck {
                self.is_stuck =
                    tokio::time::timeout(MAX_BACKPRESSURE_WAIT, self.server.call_ended.notified()).await.is_err();
            }
        }
        Ok(())
    }

    /// Dispatches one message, and returns its response if that is known at once.
    fn dispatch(&mut self, line: &[u8]) -> Result<Option<Outgoing>, Outgoing> {
        let message = Message::parse(line)?;
        let open = |id| Request::open(&self.server, &self.connection, self.outbox.clone(), id, &message, None);
        match message.route() {
            Route::Tools(id) => tools::serve(&self.server, open(id)?, &message),
            Route::Connection => self.connection.handle_incoming(&message),
            Route::Rmcp(id) => {
                let decoded = serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
                let decoded = decoded
                    .map_err(|error| Outgoing::error(id, &ErrorData::invalid_request(error.to_string(), None)))?;
                self.server.running.spawn(through_rmcp(open(id)?, decoded));
            }
            Route::Initialize(id) => {
                let profile = Profile::from_initialize(&message.params());
                self.connection.record_handshake(profile.clone());
                if !std::mem::replace(&mut self.is_initialized, true) {
                    tokio::spawn(forward(self.server.notifications(self.connection.clone()), self.outbox.clone()));
                }
                return Ok(Some(Outgoing::result(id, &initialize_result(&self.server, profile.version))));
            }
        }
        Ok(None)
    }
}

async fn forward(notifications: impl futures::Stream<Item = Outgoing>, outbox: Outbox) {
    let mut notifications = pin!(notifications);
    while let Some(notification) = notifications.next().await {
        outbox.send(notification).await;
    }
}

/// Answers one request with an rmcp service made for it alone, as rmcp's own HTTP server does.
async fn through_rmcp(request: Arc<Request>, message: ClientJsonRpcMessage) {
    let handler = Handler { server: request.server.clone(), connection: request.connection.clone() };
    let peer = InitializeRequestParams::default().with_protocol_version(request.client.profile.version.clone());
    let (transport, mut replies) = OneshotTransport::<RoleServer>::new(message);
    let _service = rmcp::service::serve_directly_with_ct(handler, transport, Some(peer), request.cancel.child_token());
    while let Some(Some(reply)) = request.cancel.run_until_cancelled(replies.recv()).await {
        if matches!(reply, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
            return request.respond(Outgoing::new(&reply, Role::Response)).await;
        }
        request.outbox.send(Outgoing::new(&reply, Role::Interim)).await;
    }
    request.connection.forget(&request.id);
}
