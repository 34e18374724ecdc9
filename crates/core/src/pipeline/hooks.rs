//! One chain of hooks around every call: the embedding program's, then files and plugins, then commands.
//!
//! Invariant: a hook that fails refuses the call. After hooks can replace a result or an error message, but cannot turn
//! one into the other.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_policy::{CommandHook, Grants, HookEvent};
use toolhost_protocol::Fault;

use super::parts::Part;
use super::{Run, command_hooks};
use crate::call::{CallError, Output};
use crate::external::Before;
use crate::json;
use crate::permission::{Access, CallState, Consent, Mode};
use crate::registry::Hook;
use crate::rounding::{Rounding, survives_javascript, survives_value};
use crate::sandbox::{HookOutcome, Invocation};

/// What `runtime-js/src/formats/entry.ts` calls `HookInput`.
#[derive(Serialize)]
pub struct HookInput<'a> {
    pub name: &'a str,
    pub args: &'a RawValue,
    pub result: Option<&'a RawValue>,
    pub failed: bool,
    pub part: Option<Part>,
}

/// An after hook that failed, and why.
pub(super) struct HookFailure {
    hook: String,
    cause: Fault,
}

impl<'a> HookInput<'a> {
    fn before(name: &'a str, args: &'a RawValue) -> Self {
        Self { name, args, result: None, failed: false, part: None }
    }
}

impl Run<'_> {
    pub(super) fn has_hooks(&self) -> bool {
        !(self.state.hooks.is_empty()
            && self.pipeline.before_hooks.is_empty()
            && self.pipeline.after_hooks.is_empty()
            && self.state.policy.config().command_hooks.is_empty())
    }

    pub(super) fn has_after_hooks(&self) -> bool {
        !self.pipeline.after_hooks.is_empty()
            || self.state.hooks.iter().any(|hook| hook.file.manifest.has_after_hook)
            || !command_hooks::matching(self.state, HookEvent::After, &self.call_state.name).is_empty()
    }

    /// The arguments, if any hook replaced them.
    pub(super) async fn before_hooks(&self, sent: &RawValue) -> Result<Option<&RawValue>, CallError> {
        let Self { state, call_state, .. } = self;
        let name = call_state.name.as_str();
        let mut args = sent.to_owned();
        for hook in &self.pipeline.before_hooks {
            let decided = caught(async {
                let (value, rounding) = parsed(&args)?;
                match hook(name.into(), value).await {
                    Before::Continue => Ok(None),
                    Before::Replace(replacement) => exact(&json::raw(&replacement), &rounding).map(Some),
                    Before::Refuse(reason) => Err(Fault::Failed(reason)),
                }
            });
            args = decided.await.map_err(|reason| refusal(call_state, "a hook", reason))?.unwrap_or(args);
        }
        for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_before_hook) {
            let verdict = self.hook_in_sandbox(hook, "#before", &HookInput::before(name, &args)).await;
            args = verdict.map_err(|reason| refusal(call_state, &hook.label, reason))?.unwrap_or(args);
        }
        for hook in command_hooks::matching(state, HookEvent::Before, name) {
            let verdict = self.command_hook(hook, &HookInput::before(name, &args)).await;
            args = verdict.map_err(|reason| refusal(call_state, &hook.command, reason))?.unwrap_or(args);
        }
        Ok((args.get() != sent.get()).then(|| &**call_state.rewritten.get_or_init(|| args)))
    }

    pub(super) async fn after_hooks(
        &self,
        args: &RawValue,
        mut result: Result<Output, CallError>,
    ) -> Result<Output, CallError> {
        let original = match &result {
            Ok(output) => output.value.clone(),
            Err(error) => json::raw(&error.to_string()),
        };
        let withheld = |HookFailure { hook, cause }| {
            let name = &self.call_state.name;
            refused_by(&self.call_state, &hook, format!("{name} ran, but its result is withheld by {hook}: {cause}"))
        };
        let payload = self.chain(args, original.clone(), result.is_err(), None).await.map_err(withheld)?;
        match &mut result {
            Ok(output) if payload.get() == original.get() => self.hook_parts(args, output).await.map_err(withheld)?,
            // Drop everything else except bare media, since it may repeat what the hook redacted.
            Ok(output) => {
                let is_media = |block: &Value| matches!(block["type"].as_str(), Some("image" | "audio"));
                let bare = |block: Value| json!({ "type": block["type"], "mimeType": block["mimeType"], "data": block["data"] });
                let attachments = output.attachments.drain(..).filter(is_media).map(bare).collect();
                *output = Output { attachments, ..payload.into() };
            }
            Err(error) => *error.message_mut() = as_text(&payload),
        }
        result
    }

    /// Passes `payload` through every after hook. It is the call's result, or the `part` of the output that is named.
    pub(super) async fn chain(
        &self,
        args: &RawValue,
        mut payload: Box<RawValue>,
        failed: bool,
        part: Option<Part>,
    ) -> Result<Box<RawValue>, HookFailure> {
        let name = self.call_state.name.as_str();
        let failure = |hook: &str, cause| HookFailure { hook: hook.into(), cause };
        for hook in &self.pipeline.after_hooks {
            let decided = caught(async {
                let (value, rounding) = parsed(&payload)?;
                let outcome = if failed { Err(as_text(&payload)) } else { Ok(value) };
                let replacement = hook(name.into(), parsed(args)?.0, outcome).await;
                replacement.map(|replacement| exact(&json::raw(&replacement), &rounding)).transpose()
            });
            payload = decided.await.map_err(|cause| failure("a hook", cause))?.unwrap_or(payload);
        }
        for hook in self.state.hooks.iter().filter(|hook| hook.file.manifest.has_after_hook) {
            let input = HookInput { name, args, result: Some(&payload), failed, part };
            let verdict = self.hook_in_sandbox(hook, "#after", &input).await;
            payload = verdict.map_err(|cause| failure(&hook.label, cause))?.unwrap_or(payload);
        }
        for hook in command_hooks::matching(self.state, HookEvent::After, name) {
            let verdict =
                self.command_hook(hook, &HookInput { name, args, result: Some(&payload), failed, part }).await;
            payload = verdict.map_err(|cause| failure(&hook.command, cause))?.unwrap_or(payload);
        }
        Ok(payload)
    }

    async fn hook_in_sandbox(&self, hook: &Hook, entry: &str, input: &HookInput<'_>) -> HookOutcome {
        let input = json::raw(input);
        let (input, rounding) = Rounding::apply(input.get(), survives_javascript);
        let invocation = Invocation { file: &hook.file, entry, input: &input, only_validate: false };
        let mut once = Grants::default();
        if !hook.unit.refused_at_load().is_empty() {
            let access = Access::new(&self.call_state, &hook.unit, &Arc::default(), Mode::Calling, Grants::default());
            Box::pin(access.ask_first(Consent::NotNeeded, "", None)).await?;
            once = access.once();
        }
        let failed = |error: &dyn Display| Fault::Failed(error.to_string());
        let output = self.in_sandbox(&hook.unit, &invocation, once).await.map_err(|error| failed(&error))?;
        let replacement = output.parse::<Option<Vec<Box<RawValue>>>>().map_err(|error| failed(&error))?;
        let replacement = replacement.ok_or_else(|| failed(&"it returned null"))?.pop();
        replacement.map(|replacement| exact(&replacement, &rounding)).transpose()
    }

    async fn command_hook(&self, hook: &CommandHook, input: &HookInput<'_>) -> HookOutcome {
        let real = Box::pin(command_hooks::run(hook, input, &self.call_state));
        self.performer.run_command_hook(&self.call_state, &hook.command, real).await
    }
}

async fn caught(hook: impl Future<Output = HookOutcome>) -> HookOutcome {
    AssertUnwindSafe(hook).catch_unwind().await.map_err(|_| Fault::Failed("it panicked".into()))?
}

fn refusal(call_state: &CallState, hook: &str, reason: impl Display) -> CallError {
    refused_by(call_state, hook, format!("the call of {} was refused by {hook}: {reason}", call_state.name))
}

fn refused_by(call_state: &CallState, hook: &str, message: String) -> CallError {
    if call_state.cancel.is_cancelled() {
        return CallError::cancelled();
    }
    call_state.set_decision(format!("hook: {hook}"));
    CallError::Refused(message)
}

/// Parses JSON for a Rust hook. JSON that cannot be parsed fails the call, so that it does not bypass the hook.
fn parsed(json: &RawValue) -> Result<(Value, Rounding), Fault> {
    let (json, rounding) = Rounding::apply(json.get(), survives_value);
    let value =
        serde_json::from_str(&json).map_err(|error| Fault::Failed(format!("it cannot read this JSON: {error}")))?;
    Ok((value, rounding))
}

fn exact(replacement: &RawValue, rounding: &Rounding) -> Result<Box<RawValue>, Fault> {
    RawValue::from_string(rounding.undo(replacement.get()).into()).map_err(|error| Fault::Failed(error.to_string()))
}

pub(super) fn as_text(json: &RawValue) -> String {
    Output::from(json.to_owned()).to_text().into_owned()
}
