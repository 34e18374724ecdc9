//! Record and replay. A [`Tape`] rides along with one call and stands between its sandboxes and the world.
//!
//! Invariant: a replay has no grant and performs nothing. Whatever its case cannot answer fails the case, even if the
//! tool catches the error.

mod capture;
mod case;
mod clock;
mod content;
mod effect;
mod external;
mod fetch;
mod programs;
mod scrub;
mod services;
mod tape;

use std::sync::Arc;

use serde_json::{Value, json};

use self::case::Outcome;
pub use self::case::{Case, CaseError};
pub(crate) use self::tape::Tape;
use crate::audit::Status;
use crate::host::Inner;
use crate::registry::Registry;
use crate::{Call, CallError, Output, Reply, pipeline};

/// How a case went when it was played back.
#[derive(Debug)]
pub enum Replayed {
    /// The same requests and the same result.
    Same,
    /// The recording answered everything, but the tool now does this.
    Changed(Box<Case>),
    /// Why the recording says nothing about the tool as it is now.
    Unplayable(Vec<String>),
}

pub(crate) async fn record(host: &Arc<Inner>, call: Call) -> (Reply, Result<Case, CaseError>) {
    let tape = Tape::recording(host, call.caller.session());
    let (name, input) = (call.name.clone(), serde_json::from_str(call.arguments.get()));
    let reply = pipeline::run(host, call, Some(tape.clone())).await;
    let reached_tool = tape.has_run();
    let (case, problems) = tape.finish(name, input.as_ref().cloned().unwrap_or_default(), outcome(&reply.result)).await;
    let problem = match (&reply.result, input) {
        (Err(CallError::UnknownTool(_) | CallError::Cancelled(_) | CallError::TimedOut(_)), _) => {
            Some("the call did not finish".into())
        }
        (Err(CallError::Refused(_)), _) if !reached_tool => Some("the call was refused before anything ran".into()),
        (_, Err(error)) => Some(format!("its input cannot be stored: {error}")),
        _ => problems.into_iter().next(),
    };
    (reply, problem.map_or(Ok(case), |problem| Err(CaseError::Unrecordable(problem))))
}

pub(crate) async fn replay(host: &Arc<Inner>, case: &Case) -> Result<Replayed, CaseError> {
    let tape = Tape::replaying(host, case)?;
    external::stand_in_for_server(host, case);
    let state = Registry::find(host, &case.tool).await;
    let obstacle = match state.tools.get(&case.tool) {
        Some(tool) => tool.guard.clone().or_else(|| state.broken_hook.clone()),
        None => Some(state.unknown_tool(&case.tool)),
    };
    if let Some(obstacle) = obstacle {
        return Ok(Replayed::Unplayable(vec![obstacle]));
    }

    let call = Call::new(&case.tool, crate::json::raw(&tape.restored(case.input.clone())), host.session.clone());
    let reply = pipeline::run(host, Call { is_direct: true, ..call }, Some(tape.clone())).await;
    let (now, problems) = tape.finish(case.tool.clone(), case.input.clone(), outcome(&reply.result)).await;
    Ok(match now {
        _ if !problems.is_empty() => Replayed::Unplayable(problems),
        now if now == *case => Replayed::Same,
        now => Replayed::Changed(now.into()),
    })
}

fn outcome(result: &Result<Output, CallError>) -> Outcome {
    match result {
        Ok(result) => {
            let output = match result.parse() {
                Ok(Value::String(text)) => content::lines(&text),
                Ok(value) => json!({ "json": value }),
                Err(_) => json!({ "text": result.value.get() }),
            };
            Outcome { status: Status::Ok, output, attachments: result.attachments.clone(), error: Value::Null }
        }
        Err(error) => {
            // Line numbers change with every edit.
            let message = error.to_string();
            let message = message.lines().filter(|line| !line.starts_with("    at ")).collect::<Vec<_>>().join("\n");
            Outcome {
                status: error.status(),
                output: Value::Null,
                attachments: Vec::new(),
                error: content::lines(&message),
            }
        }
    }
}
