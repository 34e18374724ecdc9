//! The tasks extension: a call that takes long, or waits for a person, is answered with a handle that the client polls.
//!
//! rmcp keeps each task's state. The call runs outside of it, so that it is audited even when its task expires.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, CreateTaskResult};
use rmcp::task_manager::{TaskContext, TaskExit, TaskManager, TaskOptions};
use tokio::sync::oneshot;

use super::message::Outgoing;
use super::relay::{Question, Relay};

/// A call that runs for this long becomes a task. A quicker one is not worth a client's polling.
pub const TASK_THRESHOLD: Duration = Duration::from_millis(750);
const POLL_INTERVAL_MS: u64 = 500;
/// Time for a person to answer prompts. It is added to a call's time limit, which is paused during a prompt.
const PROMPT_ALLOWANCE: Duration = Duration::from_secs(10 * 60);
/// Each task keeps its result until it expires. Past this many, calls are answered directly.
const MAX_KEPT_TASKS: usize = 2048;

/// How a task's call ended.
pub type Outcome = Result<CallToolResult, TaskExit>;

#[derive(Default)]
pub struct Tasks {
    pub manager: TaskManager,
    /// When each task will have been forgotten, soonest first.
    expiries: Mutex<VecDeque<Instant>>,
}

impl Tasks {
    /// Reserves a slot for a new task, or returns false if all are taken.
    fn make_room(&self, lifetime: Duration) -> bool {
        let (mut expiries, now) = (self.expiries.lock(), Instant::now());
        while expiries.pop_front_if(|expiry| *expiry <= now).is_some() {}
        let has_room = expiries.len() < MAX_KEPT_TASKS;
        // rmcp keeps a finished task for a second lifetime.
        expiries.extend(has_room.then(|| now + 2 * lifetime));
        has_room
    }
}

/// Answers the relay's request with a new task, and returns the sender for its outcome. `None` if there are too many
/// tasks.
pub async fn start(relay: &Arc<Relay>) -> Option<oneshot::Sender<Outcome>> {
    let server = &relay.server;
    let lifetime = Duration::from_millis(server.host.policy().config().limits.timeout_ms) + PROMPT_ALLOWANCE;
    let request = server.tasks.make_room(lifetime).then(|| relay.detach())??;
    let options = TaskOptions::new().with_ttl_ms(lifetime.as_millis() as u64).with_poll_interval_ms(POLL_INTERVAL_MS);
    let (end, ended) = oneshot::channel();
    let task = server.tasks.manager.spawn(options, |context| {
        relay.report_to(context.clone());
        Box::pin(follow(relay.clone(), context, ended))
    });
    request.respond(Outgoing::result(&request.id, &CreateTaskResult::new(task))).await;
    // The client gave up before it learnt of the task, so it can never cancel it.
    if request.cancel.is_cancelled() {
        relay.cancel.cancel();
    }
    Some(end)
}

/// Passes questions and cancellation between the task and its call, until the call ends.
async fn follow(relay: Arc<Relay>, context: TaskContext, mut ended: oneshot::Receiver<Outcome>) -> Outcome {
    let _if_expired = relay.cancel.clone().drop_guard();
    let (mut asking, mut asked) = (FuturesUnordered::new(), 0);
    loop {
        tokio::select! {
            outcome = &mut ended => return outcome.unwrap_or(Err(TaskExit::Cancelled)),
            () = context.cancelled(), if !relay.cancel.is_cancelled() => relay.cancel.cancel(),
            () = relay.has_questions() => {
                for question in relay.take_questions() {
                    // A key may be used only once in a task's life.
                    asked += 1;
                    asking.push(ask(&context, format!("{}_{asked}", question.key), question));
                }
            }
            Some(()) = asking.next() => {}
        }
    }
}

async fn ask(context: &TaskContext, key: String, Question { request, mut asker, .. }: Question) {
    let Ok(request) = serde_json::from_value(request) else { return };
    let answer = tokio::select! {
        answer = context.request_input(key, request) => answer.ok(),
        () = asker.closed() => None,
    };
    if let Some(answer) = answer {
        asker.send(answer).ok();
    }
}
