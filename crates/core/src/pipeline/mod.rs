//! The one way that every call goes, from any front end to any kind of tool:
//!
//! resolve → before hooks → validate → permission → run → check output → after hooks → mask → truncate → audit → reply
//!
//! Invariant: each call leaves exactly one final audit record, before its reply.

mod command_hooks;
mod execute;
mod hooks;
mod present;
mod schema;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use serde_json::value::RawValue;
use toolhost_policy::{CallAction, Grants};

pub use self::schema::SchemaCheck;
use crate::audit::Status;
use crate::host::Inner;
use crate::permission::{Access, Consent, Ledger, Mode};
use crate::registry::{Registry, State, Tool};
use crate::replay::Tape;
use crate::{Call, CallError, Output, Reply, json};

const MOST_INPUT_BYTES: usize = 16 << 20;
const MOST_NESTING: usize = 100;
const MOST_CALLS_AT_ONCE: usize = 1024;

pub async fn run(host: &Arc<Inner>, call: Call, tape: Option<Arc<Tape>>) -> Reply {
    let (started, running) = (Instant::now(), Running::count(host));
    let found = match Registry::find_now(host, &call.name) {
        None => Box::pin(call.cancel.run_until_cancelled(Registry::wait_for_tool(host, &call.name))).await,
        found => found,
    };
    let state = found.unwrap_or_else(|| host.registry.state());
    let (tool, is_direct) = (state.tools.get(&call.name), call.is_direct);
    let ledger = Ledger::new(host, call, tool.map(|tool| tool.info.clone()), tape, started);

    let mut result = match (admit(&ledger, &running), tool) {
        (Err(error), _) => Err(error),
        (Ok(()), None) => Err(CallError::UnknownTool(state.unknown_tool(&ledger.name))),
        (Ok(()), Some(tool)) => call_tool(&state, tool, &ledger, is_direct).await,
    };

    if matches!(result, Err(CallError::Invalid(_))) && ledger.rewritten.get().is_some() {
        ledger.notice("a hook changed the arguments before they were checked".into());
    }
    present::mask(host, &mut result);
    if let (Ok(output), false) = (&mut result, is_direct) {
        present::truncate(&ledger, &state.policy.config().limits, output);
    }
    let audited = match &result {
        Ok(output) => ledger.commit(Status::Ok, Some(output.value.get()), None).await,
        Err(error) => ledger.commit(error.status(), None, Some(&error.to_string())).await,
    };
    match audited {
        Err(error) if result.is_ok() => {
            result = Err(CallError::Refused(format!("the tool ran, but its result is withheld: {error}")));
        }
        Err(error) if result.as_ref().is_err_and(|said| !said.to_string().contains(&error.to_string())) => {
            ledger.notice(error.to_string())
        }
        _ => {}
    }
    Reply { id: ledger.id.clone(), tool: ledger.tool.clone(), result, notices: ledger.take_notices() }
}

/// Counts a call while it runs.
struct Running<'a> {
    host: &'a Inner,
    others: usize,
}

impl<'a> Running<'a> {
    fn count(host: &'a Inner) -> Self {
        Self { host, others: host.calls_running.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.host.calls_running.fetch_sub(1, Ordering::Relaxed);
    }
}

fn admit(ledger: &Ledger, running: &Running) -> Result<(), CallError> {
    if !ledger.is_replay() {
        ledger
            .host
            .audit
            .ready()
            .map_err(|error| refuse(ledger, format!("calls are refused until the audit log works again: {error}")))?;
    }
    if ledger.cancel.is_cancelled() {
        return Err(CallError::cancelled());
    }
    if running.others >= MOST_CALLS_AT_ONCE {
        return Err(refuse(
            ledger,
            format!("the limit of {MOST_CALLS_AT_ONCE} calls at once is reached; try again shortly"),
        ));
    }
    check_shape(&ledger.input)
}

fn check_shape(input: &RawValue) -> Result<(), CallError> {
    Err(CallError::Invalid(match input.get() {
        text if !text.starts_with('{') => "the arguments must be a JSON object".into(),
        text if text.len() > MOST_INPUT_BYTES => {
            format!("the arguments are over the limit of {} MB", MOST_INPUT_BYTES >> 20)
        }
        text if json::nests_deeper(text, MOST_NESTING) => {
            format!("the arguments nest deeper than the limit of {MOST_NESTING}")
        }
        _ => return Ok(()),
    }))
}

fn refuse(ledger: &Ledger, reason: String) -> CallError {
    ledger.decide("refused".into());
    CallError::Refused(reason)
}

pub fn timed_out(limit_ms: u64) -> CallError {
    CallError::TimedOut(format!("the call ran past its time limit of {limit_ms} ms (`limits.timeoutMs`)"))
}

async fn call_tool(
    state: &State,
    tool: &Arc<Tool>,
    ledger: &Arc<Ledger>,
    is_direct: bool,
) -> Result<Output, CallError> {
    if let Some(reason) = tool.guard.as_ref().or(state.broken_hook.as_ref()) {
        return Err(refuse(ledger, reason.clone()));
    }
    let has_hooks = hooks::any(state, &ledger.host);
    // A denied tool is refused before any hook sees the call. A rule that looks at arguments has to wait for them.
    if !tool.rule.by_arguments {
        consent_needed(tool.rule.action, &tool.rule.reason, ledger, is_direct)?;
    }
    let rewritten = if has_hooks { Box::pin(hooks::before(state, ledger)).await? } else { None };
    rewritten.map(check_shape).transpose()?;
    let input = rewritten.unwrap_or(&ledger.input);
    let completed = tool.input_check.as_ref().map(|check| check.parse_input(input, &ledger.name)).transpose()?;
    let input = completed.as_deref().unwrap_or(input);

    let consent = match tool.rule.by_arguments {
        false => consent_needed(tool.rule.action, &tool.rule.reason, ledger, is_direct)?,
        true => {
            let rule = state.policy.call_rule_for(
                &tool.source,
                &ledger.name,
                &serde_json::from_str(input.get()).unwrap_or_default(),
            );
            consent_needed(rule.action, &rule.reason, ledger, is_direct)?
        }
    };
    let (tool, once) =
        match consent != Consent::NotNeeded || !(tool.unit.refused_at_load().is_empty() || ledger.is_replay()) {
            true => Box::pin(ask_first(tool, input, ledger, consent)).await?,
            false => (tool.clone(), Grants::default()),
        };

    tool.file_notice.iter().for_each(|notice| ledger.notice(notice.clone()));
    let mut result = execute::run(&tool, input, ledger, once).await;
    if let (Ok(output), Some(check)) = (&result, &tool.output_check) {
        result = check.check_output(&output.value).and(result);
    }
    if let Err(CallError::Failed(message)) = &mut result
        && ledger.has_denial()
    {
        result = Err(CallError::Refused(std::mem::take(message)));
    }
    match result {
        Err(CallError::Invalid(_) | CallError::Cancelled(_)) => result,
        _ if has_hooks => Box::pin(hooks::after(state, ledger, input, result)).await,
        _ => result,
    }
}

fn consent_needed(action: CallAction, reason: &str, ledger: &Ledger, is_direct: bool) -> Result<Consent, CallError> {
    match action {
        _ if ledger.is_replay() => Ok(Consent::NotNeeded),
        CallAction::Deny => {
            ledger.decide(format!("deny: {reason}"));
            Err(CallError::Refused(format!("{} is denied: {reason}", ledger.name)))
        }
        CallAction::AskAlways => Ok(Consent::EveryCall),
        CallAction::AskOnce if !is_direct => Ok(Consent::FirstCall),
        CallAction::AskOnce => {
            ledger.decide("direct".into());
            Ok(Consent::NotNeeded)
        }
        CallAction::Allow => Ok(Consent::NotNeeded),
    }
}

/// Validates, so that nobody is asked about a call that cannot run, then asks. Gives the tool as it is after the answer,
/// which may have reloaded it, and what was allowed for this call alone.
async fn ask_first(
    tool: &Arc<Tool>,
    input: &RawValue,
    ledger: &Arc<Ledger>,
    consent: Consent,
) -> Result<(Arc<Tool>, Grants), CallError> {
    let host = &ledger.host;
    execute::validate(tool, input, ledger).await?;
    // Calls that arrive together wait here, and find the first one's answer.
    let _turn = match consent {
        Consent::EveryCall => None,
        _ => ledger.cancel.run_until_cancelled(host.first_prompts.lock(&ledger.name)).await,
    };
    Registry::current_policy(host);
    let current = || async {
        Registry::find(host, &ledger.name)
            .await
            .tools
            .get(&ledger.name)
            .filter(|now| now.source == tool.source)
            .cloned()
    };
    let tool = current()
        .await
        .ok_or_else(|| CallError::Failed(format!("{} was removed while the call waited", ledger.name)))?;
    let consent = match consent {
        Consent::FirstCall if !tool.rule.by_arguments => {
            consent_needed(tool.rule.action, &tool.rule.reason, ledger, false)?
        }
        other => other,
    };
    let refused_at_load = tool.unit.refused_at_load();
    if consent == Consent::NotNeeded && refused_at_load.is_empty() {
        return Ok((tool, Grants::default()));
    }

    let access = Access::new(ledger, &tool.unit, &Arc::default(), Mode::Calling, Grants::default());
    let once =
        access.ask_first(consent, refused_at_load, input.get(), tool.definition()).await.map_err(
            |reason| match ledger.cancel.is_cancelled() {
                true => CallError::cancelled(),
                false => refuse(ledger, reason),
            },
        )?;
    // The answer was about the definition that was shown, and a mounted tool's runner refuses any other.
    Ok((current().await.filter(|now| now.definition() == tool.definition()).unwrap_or(tool), once))
}
