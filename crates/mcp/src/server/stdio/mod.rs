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
use super::handler::{Handler, introduction};
use super::message::{Message, Outgoing, Role, Route, id_in};
use super::outlet::Outlet;
use super::request::Request;
use super::{MAX_MESSAGE_BYTES, ServeOptions, Server, WIND_UP_LIMIT, tools};

/// Past this many requests, reading waits for one to end, so that a burst is queued instead of refused.
const BUSY: usize = 512;
/// If none ends for this long, reading goes on, since a cancellation or an answer may be next.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
/// Reading makes way after this many requests, so that a sandbox works on them while the next are read.
const REQUESTS_A_TURN: usize = 16;
const MAX_BATCH_BYTES: usize = 64 << 10;

/// Serves one client until its input ends and the calls that are running have been answered.
pub async fn serve_stdio(host: Host, mounts: crate::Mounts, options: ServeOptions) -> io::Result<()> {
    let (input, output, _restore) = streams::open()?;
    let server = Server::start(host, mounts, options);
    server.mounts.wait_for_instructions().await;
    let (outlet, outgoing) = Outlet::new(&server.unread_replies);
    let (stop, all_said) = (server.options.shutdown.child_token(), CancellationToken::new());
    let reader =
        Reader { server: server.clone(), connection: Arc::default(), outlet, is_greeted: false, is_stuck: false };
    let _if_dropped = [&server.abort, &stop, &all_said].map(|token| token.clone().drop_guard());

    // As tasks, they take turns with the calls, which is what gathers replies into one write.
    let mut writing = tokio::spawn(write(output, outgoing, all_said.clone(), stop.clone().drop_guard()));
    let read = tokio::spawn(stop.clone().run_until_cancelled_owned(reader.read(input))).await?;
    server.drain(std::future::ready(()), stop.cancelled()).await;
    all_said.cancel();
    // A slow reader loses nothing, unless we are told to stop.
    let written = match stop.run_until_cancelled(&mut writing).await {
        Some(written) => written?,
        None => tokio::time::timeout(WIND_UP_LIMIT, writing).await.unwrap_or(Ok(Ok(())))?,
    };
    let is_client_gone =
        |error: &io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
    read.unwrap_or(Ok(())).and(written).or_else(|error| if is_client_gone(&error) { Ok(()) } else { Err(error) })
}

/// Serving stops when this does, since nobody is left to answer.
async fn write(
    mut output: Output,
    mut outgoing: Receiver<Outgoing>,
    all_said: CancellationToken,
    _stop: DropGuard,
) -> io::Result<()> {
    let mut all_said = pin!(all_said.cancelled());
    loop {
        let mut batch = tokio::select! {
            biased;
            Some(message) = outgoing.recv() => message.json,
            () = &mut all_said => return Ok(()),
        };
        batch.push(b'\n');
        while batch.len() < MAX_BATCH_BYTES
            && let Ok(message) = outgoing.try_recv()
        {
            batch.extend(message.json);
            batch.push(b'\n');
        }
        if batch.len() > 2 * MAX_BATCH_BYTES {
            streams::widen(io::stdout());
        }
        output.write_all(&batch).await?;
        output.flush().await?;
    }
}

struct Reader {
    server: Arc<Server>,
    connection: Arc<Connection>,
    outlet: Outlet,
    is_greeted: bool,
    is_stuck: bool,
}

impl Reader {
    async fn read(mut self, input: Input) -> io::Result<()> {
        let mut lines = Lines::new(input, MAX_MESSAGE_BYTES, || streams::widen(io::stdin()));
        let mut count = 0usize;
        while let Some(line) = lines.next().await? {
            let response = match line {
                Line::Whole(line) if line.trim_ascii().is_empty() => None,
                Line::Whole(line) => self.take(line).unwrap_or_else(Some),
                Line::TooLong(outline) => Some(Outgoing::too_large(id_in(&outline))),
            };
            if let Some(response) = response {
                self.outlet.send(response).await;
            }
            self.server.unread_replies.has_room().await;
            count += 1;
            if count.is_multiple_of(REQUESTS_A_TURN) {
                tokio::task::yield_now().await;
            }
            if self.server.running.len() < BUSY {
                self.is_stuck = false;
            } else if !self.is_stuck {
                self.is_stuck = tokio::time::timeout(BUSY_PATIENCE, self.server.call_ended.notified()).await.is_err();
            }
        }
        Ok(())
    }

    /// Gives the response, where it is known at once.
    fn take(&mut self, line: &[u8]) -> Result<Option<Outgoing>, Outgoing> {
        let message = Message::parse(line)?;
        let open = |id| Request::open(&self.server, &self.connection, self.outlet.clone(), id, &message);
        match message.route() {
            Route::Tools(id) => tools::serve(open(id)?, &message),
            Route::Connection => self.connection.absorb(&message),
            Route::Rmcp(id) => {
                let decoded = serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
                let decoded = decoded
                    .map_err(|error| Outgoing::error(id, &ErrorData::invalid_request(error.to_string(), None)))?;
                self.server.running.spawn(through_rmcp(open(id)?, decoded));
            }
            Route::Initialize(id) => {
                let profile = Profile::greeting(&message.params());
                self.connection.greet(profile.clone());
                if !std::mem::replace(&mut self.is_greeted, true) {
                    tokio::spawn(forward(self.server.notifications(self.connection.clone()), self.outlet.clone()));
                }
                return Ok(Some(Outgoing::result(id, &introduction(&self.server, profile.version))));
            }
        }
        Ok(None)
    }
}

async fn forward(notifications: impl futures::Stream<Item = Outgoing>, outlet: Outlet) {
    let mut notifications = pin!(notifications);
    while let Some(notification) = notifications.next().await {
        outlet.send(notification).await;
    }
}

/// A service for one request, as rmcp's own HTTP server makes them.
async fn through_rmcp(request: Request, message: ClientJsonRpcMessage) {
    let handler = Handler { server: request.server.clone(), connection: request.connection.clone() };
    let peer = InitializeRequestParams::default().with_protocol_version(request.client.profile.version.clone());
    let (transport, mut replies) = OneshotTransport::<RoleServer>::new(message);
    let _service = rmcp::service::serve_directly_with_ct(handler, transport, Some(peer), request.cancel.child_token());
    while let Some(Some(reply)) = request.cancel.run_until_cancelled(replies.recv()).await {
        if matches!(reply, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
            return request.respond(Outgoing::new(&reply, Role::Response)).await;
        }
        request.outlet.send(Outgoing::new(&reply, Role::Interim)).await;
    }
    request.connection.forget(&request.id);
}
