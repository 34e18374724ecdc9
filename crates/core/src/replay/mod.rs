//! Record and replay. A [`Recorder`] or a [`Player`] replaces the live performer of effects for one call.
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
mod files;
mod player;
mod programs;
mod recorder;
mod requests;
mod scrub;
mod transcript;

use std::sync::Arc;

use serde_json::{Value, json};

use self::case::Outcome;
pub use self::case::{Case, CaseError};
use self::player::Player;
use self::recorder::Recorder;
use crate::audit::Status;
use crate::call::{Call, CallError, Output, Reply};
use crate::numbers;
use crate::pipeline::Pipeline;

/// How a case went when it was played back.
#[derive(Debug)]
pub enum Replayed {
    /// The same requests and the same result.
    Same,
    /// The recording answered everything, but the tool now does this.
    Changed(Box<Case>),
    /// The case cannot be replayed against the current tool, for these reasons.
    Unplayable(Vec<String>),
}

pub(crate) async fn record(pipeline: &Pipeline, call: Call) -> (Reply, Result<Case, CaseError>) {
    let recorder = Arc::new(Recorder::new(&pipeline.services, call.caller.session()));
    let (name, input) = (call.name.clone(), serde_json::from_str(&numbers::protect(call.arguments.get())));
    let reply = pipeline.run(call, &(recorder.clone() as _)).await;
    let reached_tool = recorder.transcript.has_run();
    let (case, problems) =
        recorder.finish(name, input.as_ref().cloned().unwrap_or_default(), outcome(&reply.result)).await;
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

pub(crate) async fn replay(pipeline: &Pipeline, case: &Case) -> Result<Replayed, CaseError> {
    let player = Arc::new(Player::new(&pipeline.services, case)?);
    external::list_recorded_tool(&pipeline.registry, case);
    let state = pipeline.registry.find(&case.tool).await;
    let obstacle = match state.tools.get(&case.tool) {
        Some(tool) => tool.block_reason.clone().or_else(|| state.broken_hook.clone()),
        None => Some(state.unknown_tool(&case.tool)),
    };
    if let Some(obstacle) = obstacle {
        return Ok(Replayed::Unplayable(vec![obstacle]));
    }

    let input = numbers::restore(&player.transcript.restored(case.input.clone()).to_string()).into_owned();
    let input = serde_json::value::RawValue::from_string(input).expect("JSON that was just written");
    let call = Call::new(&case.tool, input, pipeline.services.session.clone());
    let reply = pipeline.run(Call { is_direct: true, ..call }, &(player.clone() as _)).await;
    let (now, problems) = player.finish(case, outcome(&reply.result)).await;
    Ok(match now {
        _ if !problems.is_empty() => Replayed::Unplayable(problems),
        now if now.is_same_call(case) => Replayed::Same,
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
