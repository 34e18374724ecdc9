//! One chain of hooks around every call: the embedding program's, then files and plugins, then commands.
//!
//! Invariant: a hook that fails refuses the call. After hooks change what is said, never whether the call worked.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_policy::{CommandHook, Grants, HookEvent};
use toolhost_protocol::Fault;

use super::{Run, command_hooks};
use crate::call::{CallError, Output};
use crate::external::Before;
use crate::json;
use crate::permission::{Access, Consent, Ledger, Mode};
use crate::registry::Hook;
use crate::sandbox::{HookOutcome, Invocation};

/// What `runtime-js/src/formats/entry.ts` calls `HookInput`.
#[derive(Serialize)]
pub struct HookInput<'a> {
    pub name: &'a str,
    pub args: &'a RawValue,
    pub result: Option<&'a RawValue>,
    pub failed: bool,
}

impl Run<'_> {
    pub(super) fn has_hooks(&self) -> bool {
        !(self.state.hooks.is_empty()
            && self.pipeline.before_hooks.is_empty()
            && self.pipeline.after_hooks.is_empty()
            && self.state.policy.config().command_hooks.is_empty())
    }

    /// The arguments, if any hook replaced them.
    pub(super) async fn before_hooks(&self) -> Result<Option<&RawValue>, CallError> {
        let Self { state, ledger, .. } = self;
        let name = ledger.name.as_str();
        let mut args = ledger.input.clone();
        for hook in &self.pipeline.before_hooks {
            let decided = caught(async { hook(name.into(), parsed(&args)).await }).await;
            match decided.unwrap_or_else(|fault| Before::Refuse(fault.to_string())) {
                Before::Continue => {}
                Before::Replace(replacement) => args = json::raw(&replacement),
                Before::Refuse(reason) => return Err(refusal(ledger, "a hook", reason)),
            }
        }
        for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_before_hook) {
            let verdict = self
                .hook_in_sandbox(hook, "#before", &HookInput { name, args: &args, result: None, failed: false })
                .await;
            args = verdict.map_err(|reason| refusal(ledger, &hook.label, reason))?.unwrap_or(args);
        }
        for hook in command_hooks::matching(state, HookEvent::Before, name) {
            let verdict = self.command_hook(hook, &HookInput { name, args: &args, result: None, failed: false }).await;
            args = verdict.map_err(|reason| refusal(ledger, &hook.command, reason))?.unwrap_or(args);
        }
        Ok((args.get() != ledger.input.get()).then(|| &**ledger.rewritten.get_or_init(|| args)))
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
        let said = self.chain(args, original.clone(), result.is_err()).await?;
        match &mut result {
            // A hook that redacts must also see what the result says beside its value.
            Ok(output) if said.get() == original.get() => {
                let is_wording =
                    |text: &&mut String| serde_json::from_str::<Value>(text).ok() != Some(parsed(&original));
                let blocks = output.attachments.iter_mut().filter_map(|block| {
                    let pointer = if block["type"] == "text" { "/text" } else { "/resource/text" };
                    if let Value::String(text) = block.pointer_mut(pointer)? { Some(text) } else { None }
                });
                let texts: Vec<_> =
                    output.text.iter_mut().filter(is_wording).chain(blocks).filter(|text| !text.is_empty()).collect();
                for text in texts {
                    *text = as_text(&self.chain(args, json::raw(text), false).await?);
                }
            }
            // Other wordings of the old value would undo a redaction.
            Ok(output) => {
                let is_media = |block: &Value| matches!(block["type"].as_str(), Some("image" | "audio"));
                let attachments = std::mem::take(&mut output.attachments).into_iter().filter(is_media).collect();
                *output = Output { attachments, ..said.into() };
            }
            Err(error) => *error.message_mut() = as_text(&said),
        }
        result
    }

    async fn chain(&self, args: &RawValue, mut said: Box<RawValue>, failed: bool) -> Result<Box<RawValue>, CallError> {
        let Self { state, ledger, .. } = self;
        let name = ledger.name.as_str();
        let withheld = |hook: &str, reason: Fault| {
            refusal(ledger, hook, format!("{reason}\nThe tool did run; its result is withheld."))
        };
        for hook in &self.pipeline.after_hooks {
            let outcome = if failed { Err(as_text(&said)) } else { Ok(parsed(&said)) };
            let decided = caught(async { hook(name.into(), parsed(args), outcome).await }).await;
            said = decided
                .map_err(|reason| withheld("a hook", reason))?
                .map_or(said, |replacement| json::raw(&replacement));
        }
        for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_after_hook) {
            let verdict =
                self.hook_in_sandbox(hook, "#after", &HookInput { name, args, result: Some(&said), failed }).await;
            said = verdict.map_err(|reason| withheld(&hook.label, reason))?.unwrap_or(said);
        }
        for hook in command_hooks::matching(state, HookEvent::After, name) {
            let verdict = self.command_hook(hook, &HookInput { name, args, result: Some(&said), failed }).await;
            said = verdict.map_err(|reason| withheld(&hook.command, reason))?.unwrap_or(said);
        }
        Ok(said)
    }

    async fn hook_in_sandbox(&self, hook: &Hook, entry: &str, input: &HookInput<'_>) -> HookOutcome {
        let input = json::raw(input);
        let invocation = Invocation { file: &hook.file, entry, input: input.get(), only_validate: false };
        let mut once = Grants::default();
        if !hook.unit.refused_at_load().is_empty() {
            let access = Access::new(&self.ledger, &hook.unit, &Arc::default(), Mode::Calling, Grants::default());
            Box::pin(access.ask_first(Consent::NotNeeded, "", None)).await?;
            once = access.once();
        }
        let failed = |error: &dyn Display| Fault::Failed(error.to_string());
        let output = self.in_sandbox(&hook.unit, &invocation, once).await.map_err(|error| failed(&error))?;
        let replacement = output.parse::<Option<Vec<Box<RawValue>>>>().map_err(|error| failed(&error))?;
        Ok(replacement.ok_or_else(|| failed(&"it returned null"))?.pop())
    }

    async fn command_hook(&self, hook: &CommandHook, input: &HookInput<'_>) -> HookOutcome {
        let real = Box::pin(command_hooks::run(hook, input, &self.ledger));
        self.performer.run_command_hook(&self.ledger, &hook.command, real).await
    }
}

async fn caught<T>(hook: impl Future<Output = T>) -> Result<T, Fault> {
    AssertUnwindSafe(hook).catch_unwind().await.map_err(|_| Fault::Failed("it panicked".into()))
}

fn refusal(ledger: &Ledger, hook: &str, reason: impl Display) -> CallError {
    if ledger.cancel.is_cancelled() {
        return CallError::cancelled();
    }
    ledger.decide(format!("hook: {hook}"));
    CallError::Refused(format!("the call of {} was refused by {hook}: {reason}", ledger.name))
}

fn parsed(json: &RawValue) -> Value {
    serde_json::from_str(json.get()).unwrap_or_default()
}

fn as_text(json: &RawValue) -> String {
    Output::from(json.to_owned()).to_text().into_owned()
}
