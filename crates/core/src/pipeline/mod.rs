//! The steps that every call goes through, from any front end to any kind of tool:
//!
//! resolve → before hooks → validate → permission → run → check output → after hooks → keep or roll back its changes →
//! mask → truncate → audit → reply
//!
//! Invariant: each call leaves exactly one final audit record, before its reply.

mod command_hooks;
mod consent;
mod execute;
mod hooks;
mod nulls;
mod parts;
mod present;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde_json::value::RawValue;
use toolhost_policy::Grants;

use crate::audit::Status;
use crate::call::{Call, CallError, Output, Reply};
use crate::external::{AfterHook, BeforeHook};
use crate::json;
use crate::mask::{GrantedSecrets, MASK};
use crate::permission::{CallState, Consent, FirstPrompts};
use crate::registry::{Registry, State, Tool};
use crate::sandbox::{Performer, Pool};
use crate::schema::SchemaCheck;
use crate::services::Services;

const MAX_INPUT_BYTES: usize = 16 << 20;
const MAX_NESTING: usize = 100;
const MAX_CONCURRENT_CALLS: usize = 1024;

/// Runs calls. A host has one.
pub struct Pipeline {
    pub services: Arc<Services>,
    pub registry: Arc<Registry>,
    pub pool: Arc<Pool>,
    before_hooks: Vec<BeforeHook>,
    after_hooks: Vec<AfterHook>,
    pub granted_secrets: GrantedSecrets,
    first_prompts: FirstPrompts,
    calls_running: AtomicUsize,
}

/// One call as it goes through the pipeline.
struct Run<'a> {
    pipeline: &'a Pipeline,
    /// The tools and hooks as they were when the call began.
    state: &'a State,
    call_state: Arc<CallState>,
    performer: &'a Arc<dyn Performer>,
}

impl Pipeline {
    pub fn new(
        services: Arc<Services>,
        registry: Arc<Registry>,
        pool: Arc<Pool>,
        before_hooks: Vec<BeforeHook>,
        after_hooks: Vec<AfterHook>,
    ) -> Self {
        let (granted_secrets, first_prompts, calls_running) = Default::default();
        Self { services, registry, pool, before_hooks, after_hooks, granted_secrets, first_prompts, calls_running }
    }

    pub async fn run(&self, call: Call, performer: &Arc<dyn Performer>) -> Reply {
        let (started, running) = (Instant::now(), RunningCall::count(&self.calls_running));
        let found = match self.registry.find_now(&call.name, running.others == 0) {
            None => Box::pin(call.cancel.run_until_cancelled(self.registry.wait_for_tool(&call.name))).await,
            found => found,
        };
        let state = found.unwrap_or_else(|| self.registry.state());
        if performer.has_effects() {
            self.granted_secrets.mask(&state.policy, &self.services.secrets, &self.services.masker).await;
        }
        let tool = state.tools.get(&call.name);
        let mut call_state = CallState::new(&self.services, call, tool.map(|tool| tool.info.clone()), started);
        call_state.is_audited = performer.has_effects();
        let run = Run { pipeline: self, state: &state, call_state: Arc::new(call_state), performer };

        let result = match (run.admit(running.others), tool) {
            (Err(error), _) => Err(error),
            (Ok(()), None) => Err(CallError::UnknownTool(state.unknown_tool(&run.call_state.name))),
            (Ok(()), Some(tool)) => run.call_tool(tool).await,
        };
        run.reply(result).await
    }
}

/// Counts a call while it runs.
struct RunningCall<'a> {
    count: &'a AtomicUsize,
    others: usize,
}

impl<'a> RunningCall<'a> {
    fn count(count: &'a AtomicUsize) -> Self {
        Self { count, others: count.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Run<'_> {
    fn admit(&self, other_calls: usize) -> Result<(), CallError> {
        let call_state = &self.call_state;
        if call_state.is_audited
            && let Err(error) = call_state.services.audit.ready()
        {
            return Err(self.refuse(error.refusal()));
        }
        if call_state.cancel.is_cancelled() {
            return Err(CallError::cancelled());
        }
        if other_calls >= MAX_CONCURRENT_CALLS {
            let reason = format!("the limit of {MAX_CONCURRENT_CALLS} calls at once is reached; try again shortly");
            return Err(self.refuse(reason));
        }
        check_shape(&call_state.input)
    }

    fn refuse(&self, reason: String) -> CallError {
        self.call_state.set_decision("refused".into());
        CallError::Refused(reason)
    }

    async fn call_tool(&self, tool: &Arc<Tool>) -> Result<Output, CallError> {
        let Self { state, call_state, .. } = self;
        if let Some(reason) = tool.block_reason.as_ref().or(state.broken_hook.as_ref()) {
            return Err(self.refuse(reason.clone()));
        }
        // A denied tool is refused before any hook sees the call. A rule that looks at arguments has to wait for them.
        let consent = (!tool.rule.by_arguments).then(|| self.consent_under(&tool.rule)).transpose()?;
        // A replay is exempt, because a recorded call has masks where its secrets were.
        if self.performer.has_effects() && call_state.services.masker.finds_mask_in(call_state.input.get()) {
            return Err(self.refuse(format!(
                "the arguments hold {MASK}, which stands for a secret and must not take its place. Leave that part \
                 out, as by changing only the text around it"
            )));
        }
        let without_unset = |input: &RawValue| nulls::without_unset(input, &tool.info.input_schema);
        let sent = without_unset(&call_state.input);
        let sent = sent.as_deref().unwrap_or(&call_state.input);
        let has_hooks = self.has_hooks();
        let rewritten = if has_hooks { Box::pin(self.before_hooks(sent)).await? } else { None };
        rewritten.map(check_shape).transpose()?;
        let tidied = rewritten.and_then(without_unset);
        let given = tidied.as_deref().or(rewritten).unwrap_or(sent);
        let (mut completed, mut result) = self.check_and_execute(tool, given, consent).await?;
        // A server that was listed from the cache has started, and defines the tool differently. Nothing ran.
        if call_state.has_outdated_definition.load(Ordering::Relaxed)
            && let Some(newer) = self.reloaded(tool).await
        {
            let consent = (!newer.rule.by_arguments).then(|| self.consent_under(&newer.rule)).transpose()?;
            (completed, result) = Box::pin(self.check_and_execute(&newer, given, consent)).await?;
        }
        let input = completed.as_deref().unwrap_or(given);
        match call_state.final_result(result) {
            result @ Err(CallError::Invalid(_) | CallError::Cancelled(_)) => result,
            result if has_hooks => call_state.final_result(Box::pin(self.after_hooks(input, result)).await),
            result => result,
        }
    }

    /// Gives the input with its defaults, if the host filled them in, and the tool's result. Fails if it did not run.
    async fn check_and_execute(
        &self,
        tool: &Arc<Tool>,
        input: &RawValue,
        consent: Option<Consent>,
    ) -> Result<(Option<Box<RawValue>>, Result<Output, CallError>), CallError> {
        let Self { state, call_state, .. } = self;
        // A mounted server checks its own input, and the user cannot fix its schemas, so an invalid one is skipped.
        let is_mounted = tool.definition().is_some();
        let applies = |check: &&SchemaCheck| !is_mounted || check.is_usable();
        let completed =
            tool.input_check.as_ref().filter(applies).map(|check| check.parse_input(input, &call_state.name));
        let completed = completed.transpose()?;
        let input = completed.as_deref().unwrap_or(input);

        let consent = match consent {
            Some(consent) => consent,
            None => {
                let arguments = serde_json::from_str(input.get()).map_err(|error| {
                    CallError::Invalid(format!("the arguments cannot be checked against the rules: {error}"))
                })?;
                self.consent_under(&state.policy.call_rule_for(&tool.source, &call_state.name, &arguments))?
            }
        };
        let (tool, once) = match self.must_ask(tool, consent) {
            true => Box::pin(self.ask_first(tool, input, consent)).await?,
            false => (tool.clone(), Grants::default()),
        };

        tool.file_notice.iter().chain(&tool.variable_notice).for_each(|notice| call_state.notice(notice.clone()));
        let (execution, has_after_hooks) = (self.execute(&tool, input, once), self.has_after_hooks());
        // A direct caller reads the host's own log, which hooks do not filter, so its events skip the hooks.
        let mut result = match has_after_hooks && !call_state.is_direct {
            true => Box::pin(self.with_events_hooked(input, execution)).await,
            false => execution.await,
        };
        if let (Ok(output), Some(check)) = (&result, tool.output_check.as_ref().filter(applies)) {
            match check.check_output(&output.value) {
                // The details quote the result, and hooks do not see notices.
                Err(_) if is_mounted && has_after_hooks => {
                    call_state.notice("the result does not match the tool's output schema".into())
                }
                Err(mismatch) if is_mounted => call_state.notice(mismatch.to_string()),
                Err(mismatch) => result = Err(mismatch),
                Ok(()) => {}
            }
        }
        Ok((completed, result))
    }

    async fn reply(&self, mut result: Result<Output, CallError>) -> Reply {
        let call_state = &self.call_state;
        if matches!(result, Err(CallError::Invalid(_))) && call_state.rewritten.get().is_some() {
            call_state.notice("a hook changed the arguments before they were checked".into());
        }
        let changes = call_state.close(&result).await;
        if present::mask(&call_state.services.masker, &mut result) {
            call_state.notice(format!("{MASK} stands for a secret. A call whose arguments hold it is refused"));
        }
        if let (Ok(output), false) = (&mut result, call_state.is_direct) {
            present::truncate(call_state, &self.state.policy.config().limits, output);
        }
        let audited = match &result {
            Ok(output) => call_state.commit(Status::Ok, Some(&output.value), None).await,
            Err(error) => call_state.commit(error.status(), None, Some(&error.to_string())).await,
        };
        match audited {
            Err(error) if result.is_ok() => {
                result = Err(CallError::Refused(format!("the tool ran, but its result is withheld: {error}")));
            }
            Err(error) if result.as_ref().is_err_and(|said| !said.to_string().contains(&error.to_string())) => {
                call_state.notice(error.to_string())
            }
            _ => {}
        }
        let mut notices = call_state.take_notices();
        if let (Err(CallError::Refused(error)), false) = (&mut result, self.performer.compares_results()) {
            call_state.lead_with_refusal(error, &mut notices);
        }
        Reply {
            id: call_state.id.clone(),
            tool: call_state.tool.clone(),
            result,
            notices,
            changes,
            duration: call_state.own_time(),
        }
    }
}

fn check_shape(input: &RawValue) -> Result<(), CallError> {
    Err(CallError::Invalid(match input.get() {
        text if !text.starts_with('{') => "the arguments must be a JSON object".into(),
        text if text.len() > MAX_INPUT_BYTES => {
            format!("the arguments are over the limit of {} MB", MAX_INPUT_BYTES >> 20)
        }
        text if json::nests_deeper(text, MAX_NESTING) => {
            format!("the arguments nest deeper than the limit of {MAX_NESTING}")
        }
        _ => return Ok(()),
    }))
}
