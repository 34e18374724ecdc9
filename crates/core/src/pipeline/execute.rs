//! The "run" step, in a sandbox or in Rust.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use toolhost_policy::Grants;

use super::timed_out;
use crate::permission::{Access, Ledger, Mode, Unit};
use crate::registry::{Runs, Tool};
use crate::sandbox::{Ended, Invocation};
use crate::{CallError, Context, Output, Runner};

pub async fn run(tool: &Tool, input: &RawValue, ledger: &Arc<Ledger>, once: Grants) -> Result<Output, CallError> {
    match &tool.runs {
        Runs::File { file, entry } => {
            in_sandbox(&tool.unit, &Invocation { file, entry, input: input.get(), only_validate: false }, ledger, once)
                .await
        }
        Runs::External { runner, definition } => {
            // What a mounted server does is unseen, so the call itself counts as an effect.
            if definition.is_some() {
                ledger.announce().await.map_err(|error| CallError::Refused(error.to_string()))?;
            }
            let run = Box::pin(in_host(&**runner, &tool.unit, input, ledger, once));
            match &ledger.tape {
                Some(tape) => Box::pin(tape.run_tool(ledger, input, run)).await,
                None => run.await,
            }
        }
    }
}

/// Parses the input with the tool's own schema, and runs nothing else.
pub async fn validate(tool: &Tool, input: &RawValue, ledger: &Arc<Ledger>) -> Result<(), CallError> {
    let Runs::File { file, entry } = &tool.runs else { return Ok(()) };
    let invocation = Invocation { file, entry, input: input.get(), only_validate: true };
    in_sandbox(&tool.unit, &invocation, ledger, Grants::default()).await.map(drop)
}

pub async fn in_sandbox(
    unit: &Arc<Unit>,
    call: &Invocation<'_>,
    ledger: &Arc<Ledger>,
    once: Grants,
) -> Result<Output, CallError> {
    let host = &ledger.host;
    // What a file reads while loading stays in its memory, so "once" needs a sandbox that ends with the call.
    let is_throwaway = !once.is_empty() && unit.refused_at_load().iter().any(|need| once.covers(need));
    let widened = is_throwaway.then(|| Arc::new(unit.under(host, &unit.policy, &once)));
    let tape = ledger.tape.as_ref().filter(|_| !call.only_validate);
    let found = match (tape, &widened) {
        (Some(tape), _) => tape.sandbox_for(widened.as_ref().unwrap_or(unit)).map(|sandbox| (sandbox, false)),
        (None, Some(widened)) => host.pool.start(host, widened, unit.flavor(), None).map(|sandbox| (sandbox, false)),
        (None, None) => host.pool.sandbox_for(host, unit),
    };
    let (sandbox, is_new) = found.map_err(CallError::Failed)?;
    let mode = if call.only_validate { Mode::Loading } else { Mode::Calling };
    let access = Access::new(ledger, unit, &sandbox.clock, mode, once);
    let ended = sandbox.clone().call(call, access.clone());
    if is_throwaway && tape.is_none() {
        sandbox.retire();
    } else if is_new {
        // This call may have waited while its code or grants were replaced, and later calls must not inherit them.
        host.pool.reconcile(&host.registry.state());
    }

    let ended = ended.await;
    if tape.is_none() && access.may_keep_something_allowed_once() {
        sandbox.retire();
    }
    match ended? {
        Ended::Returned(output) => Ok(output),
        Ended::Invalid(problems) => {
            Err(CallError::Invalid(format!("invalid arguments for {}: {problems}", ledger.name)))
        }
        Ended::Failed(error) => Err(CallError::Failed(tidy_error(&error, unit))),
    }
}

/// Stack frames as paths that an editor opens, and a failed allocation as the limit that it is.
fn tidy_error(text: &str, unit: &Unit) -> String {
    let project = unit.policy.project();
    let tidy_frame = |line: &str| {
        let (before, url) = line.split_once("file://").filter(|_| line.starts_with("    at "))?;
        let path = percent_encoding::percent_decode_str(url).decode_utf8().ok()?;
        Some(format!("{before}{}", project.display_path(path.as_ref().as_ref())))
    };
    let mut tidied =
        text.lines().map(|line| tidy_frame(line).unwrap_or_else(|| line.into())).collect::<Vec<_>>().join("\n");
    if text.contains("allocation failed") {
        tidied += &format!("\nThe memory limit is {} MB (`limits.memoryMb`).", unit.policy.config().limits.memory_mb);
    }
    tidied
}

async fn in_host(
    runner: &dyn Runner,
    unit: &Arc<Unit>,
    input: &RawValue,
    ledger: &Arc<Ledger>,
    once: Grants,
) -> Result<Output, CallError> {
    let access = Access::new(ledger, unit, &Arc::default(), Mode::Calling, once);
    let limit = unit.policy.config().limits.timeout_ms;
    let run =
        futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(runner.run(input, Context(access.clone()))));
    tokio::select! {
        biased;
        result = run => result.unwrap_or_else(|_| Err(CallError::Failed("the tool panicked".into()))),
        () = ledger.cancel.cancelled() => Err(CallError::cancelled()),
        () = access.clock.run_out(Duration::from_millis(limit)) => Err(timed_out(limit)),
    }
}
