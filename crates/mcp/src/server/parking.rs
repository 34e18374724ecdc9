//! Asking in 2026-07-28, where a server answers `input_required` and the client repeats its request.
//!
//! The call keeps running and is joined by the retry, so nothing that it did is done twice. `requestState` is a random
//! handle with no content: it works once, for the same client, method, name and arguments, and only until it expires.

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
use super::tasks::{self, LONG_CALL, Outcome};

const EXPIRY: Duration = Duration::from_secs(10 * 60);
/// Questions that a tool asks together arrive one by one, and should leave in one round.
const GATHERING: Duration = Duration::from_millis(20);

type Retry = (Request, Answers);

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Parked>>);

struct Parked {
    binding: Arc<Binding>,
    resume: oneshot::Sender<Retry>,
}

/// What a retry must repeat.
pub struct Binding {
    names: [String; 3],
    arguments: Box<RawValue>,
}

impl Binding {
    /// `None` for a request that can never be parked.
    pub fn of(request: &Request, method: &str, name: &str, arguments: &RawValue) -> Option<Self> {
        let profile = &request.client.profile;
        let may_park = profile.is_modern() && !profile.abilities.is_empty();
        may_park.then(|| Self { names: [&profile.name, method, name].map(Into::into), arguments: arguments.to_owned() })
    }

    fn matches(&self, other: &Self) -> bool {
        // A client may write the same arguments another way the second time.
        let parsed = |binding: &Self| decode::<Value>(Some(&binding.arguments));
        let is_same_text = self.arguments.get() == other.arguments.get();
        self.names == other.names && (is_same_text || parsed(self).is_some_and(|ours| Some(ours) == parsed(other)))
    }
}

/// Hands a retry to its parked call, or refuses it. Any other request comes back, with the answers that it brought.
pub fn unless_retry(request: Request, params: &Params, binding: Option<&Binding>) -> Option<Retry> {
    let answers = decode(params.input_responses).unwrap_or_default();
    if params.request_state.is_none() {
        return Some((request, answers));
    }
    let server = request.server.clone();
    let handle = text(params.request_state).unwrap_or_default();
    let mut parked = server.parking.0.lock();
    let is_its_own = parked.get(&*handle).zip(binding).is_some_and(|(parked, binding)| parked.binding.matches(binding));
    let (request, _) = match is_its_own.then(|| parked.remove(&*handle)).flatten() {
        Some(parked) => parked.resume.send((request, answers)).err()?,
        None => (request, answers),
    };
    let message = "`requestState` is unknown, expired, already used or for another request; start again without it";
    server
        .running
        .spawn(async move { request.respond(request.error(&ErrorData::invalid_params(message, None))).await });
    None
}

/// Runs `work` to its end, through as many rounds as its questions take. Its result is owed to the task that the call
/// became, if one is given, or else to the relay's request, unless the client never came back.
pub async fn converse<T>(
    relay: &Arc<Relay>,
    binding: Option<Binding>,
    work: impl Future<Output = T>,
) -> (T, Option<oneshot::Sender<Outcome>>) {
    let mut work = pin!(maybe_done(work));
    let task = match binding {
        Some(binding) => Box::pin(rounds(relay, Arc::new(binding), work.as_mut())).await,
        None => None,
    };
    work.as_mut().await;
    (work.take_output().expect("it has just finished"), task)
}

/// Returns when the work is done or cancelled, or has become a task.
async fn rounds(
    relay: &Arc<Relay>,
    binding: Arc<Binding>,
    mut work: Pin<&mut MaybeDone<impl Future>>,
) -> Option<oneshot::Sender<Outcome>> {
    let (mut cancel, mut allows_tasks) = (relay.cancel.clone(), relay.allows_tasks());
    loop {
        let is_asking = tokio::select! {
            biased;
            () = work.as_mut() => return None,
            () = cancel.cancelled() => break,
            () = async { relay.has_questions().await; tokio::time::sleep(GATHERING).await } => true,
            () = async { tokio::time::sleep(LONG_CALL).await }, if allows_tasks => false,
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
        let mut waiting = pin!(park(relay, &binding));
        let retry = tokio::select! {
            retry = &mut waiting => retry,
            () = work.as_mut() => waiting.await,
        };
        let Some((request, answers)) = retry else { break };
        cancel = request.cancel.clone();
        relay.attach(Arc::new(request), answers);
    }
    relay.cancel.cancel();
    None
}

async fn park(relay: &Relay, binding: &Arc<Binding>) -> Option<Retry> {
    let (server, request) = (&relay.server, relay.detach()?);
    let (handle, (resume, retry)) = (super::unguessable(), oneshot::channel());
    server.parking.0.lock().insert(handle.clone(), Parked { binding: binding.clone(), resume });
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
    server.parking.0.lock().remove(&handle);
    retry
}
