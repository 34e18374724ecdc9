//! One chain of hooks around every call: the embedding program's, then files and plugins, then commands.
//!
//! Invariant: a hook that fails refuses the call. After hooks change what is said, never whether the call worked.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_policy::{Grants, HookEvent};

use super::{command_hooks, execute};
use crate::host::Inner;
use crate::permission::{Access, Consent, Ledger, Mode};
use crate::registry::{Hook, State};
use crate::sandbox::Invocation;
use crate::{Before, CallError, Output, json};

/// What `runtime-js/src/formats/entry.ts` calls `HookInput`.
#[derive(Serialize)]
pub struct HookInput<'a> {
    pub name: &'a str,
    pub args: &'a RawValue,
    pub result: Option<&'a RawValue>,
    pub failed: bool,
}

/// A replacement or none; `Err` holds a reason to refuse.
pub type Verdict = Result<Option<Box<RawValue>>, String>;

pub fn any(state: &State, host: &Inner) -> bool {
    !(state.hooks.is_empty()
        && host.before_hooks.is_empty()
        && host.after_hooks.is_empty()
        && state.policy.config().command_hooks.is_empty())
}

/// The arguments, if any hook replaced them.
pub async fn before<'a>(state: &State, ledger: &'a Arc<Ledger>) -> Result<Option<&'a RawValue>, CallError> {
    let name = ledger.name.as_str();
    let mut args = ledger.input.clone();
    for hook in &ledger.host.before_hooks {
        let decided = caught(async { hook(name.into(), parsed(&args)).await }).await;
        match decided.unwrap_or_else(Before::Refuse) {
            Before::Continue => {}
            Before::Replace(replacement) => args = json::raw(&replacement),
            Before::Refuse(reason) => return Err(refusal(ledger, "a hook", reason)),
        }
    }
    for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_before_hook) {
        let verdict =
            in_sandbox(hook, "#before", &HookInput { name, args: &args, result: None, failed: false }, ledger).await;
        args = verdict.map_err(|reason| refusal(ledger, &hook.label, reason))?.unwrap_or(args);
    }
    for hook in command_hooks::matching(state, HookEvent::Before, name) {
        let verdict =
            command_hooks::run(hook, &HookInput { name, args: &args, result: None, failed: false }, ledger).await;
        args = verdict.map_err(|reason| refusal(ledger, &hook.command, reason))?.unwrap_or(args);
    }
    Ok((args.get() != ledger.input.get()).then(|| &**ledger.rewritten.get_or_init(|| args)))
}

pub async fn after(
    state: &State,
    ledger: &Arc<Ledger>,
    args: &RawValue,
    mut result: Result<Output, CallError>,
) -> Result<Output, CallError> {
    let original = match &result {
        Ok(output) => output.value.clone(),
        Err(error) => json::raw(&error.to_string()),
    };
    let said = chain(state, ledger, args, original.clone(), result.is_err()).await?;
    match &mut result {
        // A hook that redacts must also see what the result says beside its value.
        Ok(output) if said.get() == original.get() => {
            let is_wording = |text: &&mut String| serde_json::from_str::<Value>(text).ok() != Some(parsed(&original));
            let blocks = output.attachments.iter_mut().filter_map(|block| {
                let pointer = if block["type"] == "text" { "/text" } else { "/resource/text" };
                if let Value::String(text) = block.pointer_mut(pointer)? { Some(text) } else { None }
            });
            let texts: Vec<_> =
                output.text.iter_mut().filter(is_wording).chain(blocks).filter(|text| !text.is_empty()).collect();
            for text in texts {
                *text = as_text(&chain(state, ledger, args, json::raw(text), false).await?);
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

async fn chain(
    state: &State,
    ledger: &Arc<Ledger>,
    args: &RawValue,
    mut said: Box<RawValue>,
    failed: bool,
) -> Result<Box<RawValue>, CallError> {
    let name = ledger.name.as_str();
    let withheld =
        |hook: &str, reason| refusal(ledger, hook, format!("{reason}\nThe tool did run; its result is withheld."));
    for hook in &ledger.host.after_hooks {
        let outcome = if failed { Err(as_text(&said)) } else { Ok(parsed(&said)) };
        let decided = caught(async { hook(name.into(), parsed(args), outcome).await }).await;
        said =
            decided.map_err(|reason| withheld("a hook", reason))?.map_or(said, |replacement| json::raw(&replacement));
    }
    for hook in state.hooks.iter().filter(|hook| hook.file.manifest.has_after_hook) {
        let verdict = in_sandbox(hook, "#after", &HookInput { name, args, result: Some(&said), failed }, ledger).await;
        said = verdict.map_err(|reason| withheld(&hook.label, reason))?.unwrap_or(said);
    }
    for hook in command_hooks::matching(state, HookEvent::After, name) {
        let verdict = command_hooks::run(hook, &HookInput { name, args, result: Some(&said), failed }, ledger).await;
        said = verdict.map_err(|reason| withheld(&hook.command, reason))?.unwrap_or(said);
    }
    Ok(said)
}

async fn caught<T>(hook: impl Future<Output = T>) -> Result<T, String> {
    futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(hook)).await.map_err(|_| "it panicked".into())
}

async fn in_sandbox(hook: &Hook, entry: &str, input: &HookInput<'_>, ledger: &Arc<Ledger>) -> Verdict {
    let input = json::raw(input);
    let invocation = Invocation { file: &hook.file, entry, input: input.get(), only_validate: false };
    let once = match hook.unit.refused_at_load() {
        refused if refused.is_empty() => Grants::default(),
        refused => {
            let access = Access::new(ledger, &hook.unit, &Arc::default(), Mode::Calling, Grants::default());
            Box::pin(access.ask_first(Consent::NotNeeded, refused, "", None)).await?
        }
    };
    let output = execute::in_sandbox(&hook.unit, &invocation, ledger, once).await.map_err(|error| error.to_string())?;
    match output.parse::<Option<Vec<Box<RawValue>>>>() {
        Ok(Some(mut replacement)) => Ok(replacement.pop()),
        Ok(None) => Err("it returned null".into()),
        Err(error) => Err(error.to_string()),
    }
}

fn refusal(ledger: &Ledger, hook: &str, reason: String) -> CallError {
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
