//! One chain of hooks around every call: the embedding program's, then files and plugins, then commands.
//!
//! Invariant: a hook that fails refuses the call. After hooks change what is said, never whether the call worked.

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
use crate::permission::{Access, Consent, Ledger, Mode};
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
            || !command_hooks::matching(self.state, HookEvent::After, &self.ledger.name).is_empty()
    }

    /// The arguments, if any hook replaced them.
    pub(super) async fn before_hooks(&self, sent: &RawValue) -> Result<Option<&RawValue>, CallError> {
        let Self { state, ledger, .. } = self;
        let name = ledger.name.as_str();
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
            args = decided.await.map_err(|reason| refusal(ledger, "a hook", reason))?.unwrap_or(args);
        }
        for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_before_hook) {
            let verdict = self.hook_in_sandbox(hook, "#before", &HookInput::before(name, &args)).await;
            args = verdict.map_err(|reason| refusal(ledger, &hook.label, reason))?.unwrap_or(args);
        }
        for hook in command_hooks::matching(state, HookEvent::Before, name) {
            let verdict = self.command_hook(hook, &HookInput::before(name, &args)).await;
            args = verdict.map_err(|reason| refusal(ledger, &hook.command, reason))?.unwrap_or(args);
        }
        Ok((args.get() != sent.get()).then(|| &**ledger.rewritten.get_or_init(|| args)))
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
            let name = &self.ledger.name;
            refused_by(&self.ledger, &hook, format!("{name} ran, but its result is withheld by {hook}: {cause}"))
        };
        let said = self.chain(args, original.clone(), result.is_err(), None).await.map_err(withheld)?;
        match &mut result {
            Ok(output) if said.get() == original.get() => self.hook_parts(args, output).await.map_err(withheld)?,
            // Other wordings of the old value would undo a redaction.
            Ok(output) => {
                let is_media = |block: &Value| matches!(block["type"].as_str(), Some("image" | "audio"));
                let bare = |block: Value| json!({ "type": block["type"], "mimeType": block["mimeType"], "data": block["data"] });
                let attachments = output.attachments.drain(..).filter(is_media).map(bare).collect();
                *output = Output { attachments, ..said.into() };
            }
            Err(error) => *error.message_mut() = as_text(&said),
        }
        result
    }

    /// What the after hooks make of `said`, which is the result unless it is a `part`.
    pub(super) async fn chain(
        &self,
        args: &RawValue,
        mut said: Box<RawValue>,
        failed: bool,
        part: Option<Part>,
    ) -> Result<Box<RawValue>, HookFailure> {
        let name = self.ledger.name.as_str();
        let failure = |hook: &str, cause| HookFailure { hook: hook.into(), cause };
        for hook in &self.pipeline.after_hooks {
            let decided = caught(async {
                let (value, rounding) = parsed(&said)?;
                let outcome = if failed { Err(as_text(&said)) } else { Ok(value) };
                let replacement = hook(name.into(), parsed(args)?.0, outcome).await;
                replacement.map(|replacement| exact(&json::raw(&replacement), &rounding)).transpose()
            });
            said = decided.await.map_err(|cause| failure("a hook", cause))?.unwrap_or(said);
        }
        for hook in self.state.hooks.iter().filter(|hook| hook.file.manifest.has_after_hook) {
            let input = HookInput { name, args, result: Some(&said), failed, part };
            let verdict = self.hook_in_sandbox(hook, "#after", &input).await;
            said = verdict.map_err(|cause| failure(&hook.label, cause))?.unwrap_or(said);
        }
        for hook in command_hooks::matching(self.state, HookEvent::After, name) {
            let verdict = self.command_hook(hook, &HookInput { name, args, result: Some(&said), failed, part }).await;
            said = verdict.map_err(|cause| failure(&hook.command, cause))?.unwrap_or(said);
        }
        Ok(said)
    }

    async fn hook_in_sandbox(&self, hook: &Hook, entry: &str, input: &HookInput<'_>) -> HookOutcome {
        let input = json::raw(input);
        let (input, rounding) = Rounding::apply(input.get(), survives_javascript);
        let invocation = Invocation { file: &hook.file, entry, input: &input, only_validate: false };
        let mut once = Grants::default();
        if !hook.unit.refused_at_load().is_empty() {
            let access = Access::new(&self.ledger, &hook.unit, &Arc::default(), Mode::Calling, Grants::default());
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
        let real = Box::pin(command_hooks::run(hook, input, &self.ledger));
        self.performer.run_command_hook(&self.ledger, &hook.command, real).await
    }
}

async fn caught(hook: impl Future<Output = HookOutcome>) -> HookOutcome {
    AssertUnwindSafe(hook).catch_unwind().await.map_err(|_| Fault::Failed("it panicked".into()))?
}

fn refusal(ledger: &Ledger, hook: &str, reason: impl Display) -> CallError {
    refused_by(ledger, hook, format!("the call of {} was refused by {hook}: {reason}", ledger.name))
}

fn refused_by(ledger: &Ledger, hook: &str, message: String) -> CallError {
    if ledger.cancel.is_cancelled() {
        return CallError::cancelled();
    }
    ledger.decide(format!("hook: {hook}"));
    CallError::Refused(message)
}

/// For a hook in Rust. What it cannot be shown must not pass it.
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
