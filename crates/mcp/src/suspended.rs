//! Questions to the client in revision 2026-07-28, where a server answers `input_required` and the client retries.
//!
//! The call is not restarted: it waits in memory and the retry resumes it, so no effect happens twice. `requestState`
//! is an opaque random handle. It works once, for the same client, method, name and arguments, and only until it
//! expires.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{MaybeDone, maybe_done};
use parking_lot::Mutex;
use rmcp::ErrorData;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::message::{Outgoing, Params, decode, text};
use super::relay::{Answers, Relay};
use super::request::Request;
use super::tasks::{self, Outcome, TASK_THRESHOLD};

const EXPIRY: Duration = Duration::from_secs(10 * 60);
/// Questions that a tool asks together arrive one by one. Waiting this long lets them be sent in one round.
const QUESTION_BATCH_DELAY: Duration = Duration::from_millis(20);

type Retry = (Arc<Request>, Answers);

/// The calls that are waiting for a retry, by `requestState`.
#[derive(Default)]
pub struct SuspendedCalls(Mutex<HashMap<String, SuspendedCall>>);

struct SuspendedCall {
    identity: Arc<CallIdentity>,
    resume: oneshot::Sender<Retry>,
}

/// What a retry must repeat to resume a call: the client's name, the method, the tool's name and the arguments.
pub struct CallIdentity {
    names: [String; 3],
    arguments: Box<RawValue>,
}

impl CallIdentity {
    /// `None` for a request that can never be suspended.
    pub fn of(request: &Request, method: &str, name: &str, arguments: &RawValue) -> Option<Self> {
        let profile = &request.client.profile;
        let may_suspend = profile.is_modern() && !profile.abilities.is_empty();
        may_suspend
            .then(|| Self { names: [&profile.name, method, name].map(Into::into), arguments: arguments.to_owned() })
    }

    fn matches(&self, other: &Self) -> bool {
        // A client may write the same arguments another way the second time.
        let parsed = |identity: &Self| decode::<Value>(Some(&identity.arguments));
        let is_same_text = self.arguments.get() == other.arguments.get();
        self.names == other.names && (is_same_text || parsed(self).is_some_and(|ours| Some(ours) == parsed(other)))
    }
}

/// If `request` is a retry, resumes its call or refuses it, and returns `None`. Otherwise returns the request, with any
/// answers that it carries.
pub fn resume_if_retry(request: Arc<Request>, params: &Params, identity: Option<&CallIdentity>) -> Option<Retry> {
    let answers = decode(params.input_responses).unwrap_or_default();
    if params.request_state.is_none() {
        return Some((request, answers));
    }
    let server = request.server.clone();
    let handle = text(params.request_state).unwrap_or_default();
    let mut calls = server.suspended.0.lock();
    let is_its_own = calls.get(&*handle).zip(identity).is_some_and(|(call, identity)| call.identity.matches(identity));
    let (request, _) = match is_its_own.then(|| calls.remove(&*handle)).flatten() {
        Some(call) => call.resume.send((request, answers)).err()?,
        None => (request, answers),
    };
    let message = "`requestState` is unknown, expired, already used or for another request; start again without it";
    server
        .running
        .spawn(async move { request.respond(request.error(&ErrorData::invalid_params(message, None))).await });
    None
}

/// Runs `work` to its end, through as many rounds as its questions take. If the call became a task, also returns the
/// sender for the task's outcome. Otherwise the result belongs to the relay's current request, if the client came back.
pub async fn run_to_end<T>(
    relay: &Arc<Relay>,
    identity: Option<CallIdentity>,
    work: impl Future<Output = T>,
) -> (T, Option<oneshot::Sender<Outcome>>) {
    let mut work = pin!(maybe_done(work));
    let task = match identity {
        Some(identity) => Box::pin(rounds(relay, Arc::new(identity), work.as_mut())).await,
        None => None,
    };
    work.as_mut().await;
    (work.take_output().expect("it has just finished"), task)
}

/// Returns when the work is done or cancelled, or has become a task.
async fn rounds(
    relay: &Arc<Relay>,
    identity: Arc<CallIdentity>,
    mut work: Pin<&mut MaybeDone<impl Future>>,
) -> Option<oneshot::Sender<Outcome>> {
    let (mut cancel, mut allows_tasks) = (relay.cancel.clone(), relay.allows_tasks());
    loop {
        let is_asking = tokio::select! {
            biased;
            () = work.as_mut() => return None,
            () = cancel.cancelled() => break,
            () = async { relay.has_questions().await; tokio::time::sleep(QUESTION_BATCH_DELAY).await } => true,
            () = async { tokio::time::sleep(TASK_THRESHOLD).await }, if allows_tasks => false,
        };
        if allows_tasks && !relay.has_named_question() {
            match tasks::start(relay).await {
                None => allows_tasks = false,
                task => return task,
            }
        }
        if !is_asking {
            continue;
        }
        // The call goes on meanwhile. If it ends, its result waits for the retry.
        let mut waiting = pin!(suspend(relay, &identity));
        let retry = tokio::select! {
            retry = &mut waiting => retry,
            () = work.as_mut() => waiting.await,
        };
        let Some((request, answers)) = retry else { break };
        cancel = request.cancel.clone();
        relay.attach(request, answers);
    }
    relay.cancel.cancel();
    None
}

/// Answers the current request with `input_required`, and waits for the retry. `None` if none comes.
async fn suspend(relay: &Relay, identity: &Arc<CallIdentity>) -> Option<Retry> {
    let (server, request) = (&relay.server, relay.detach()?);
    let (handle, (resume, retry)) = (super::random_id(), oneshot::channel());
    server.suspended.0.lock().insert(handle.clone(), SuspendedCall { identity: identity.clone(), resume });
    let result =
        json!({ "resultType": "input_required", "inputRequests": relay.send_questions(), "requestState": handle });
    request.respond(Outgoing::result(&request.id, &result)).await;
    let retry = tokio::select! {
        biased;
        retry = retry => retry.ok(),
        () = request.cancel.cancelled() => None,
        () = server.closing.cancelled() => None,
        () = tokio::time::sleep(EXPIRY) => None,
    };
    server.suspended.0.lock().remove(&handle);
    retry
}
