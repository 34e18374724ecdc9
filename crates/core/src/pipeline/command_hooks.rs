//! Kition's `hooks.json`: commands that read the call on standard input and may answer with a decision.
//!
//! They run with the user's own rights, which is why a project's wait for `toolhost trust`.

use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncWriteExt;
use toolhost_policy::{CommandHook, HookEvent};

use super::hooks::{HookInput, Verdict};
use crate::permission::Ledger;
use crate::registry::State;

#[derive(Default, Deserialize)]
struct Answer {
    decision: Option<String>,
    reason: Option<String>,
    tool_input: Option<Box<RawValue>>,
    tool_output: Option<Box<RawValue>>,
}

pub fn matching<'a>(state: &'a State, event: HookEvent, tool: &str) -> Vec<&'a CommandHook> {
    state.policy.config().command_hooks.iter().filter(|hook| hook.event == event && hook.matches(tool)).collect()
}

pub async fn run(hook: &CommandHook, call: &HookInput<'_>, ledger: &Ledger) -> Verdict {
    match &ledger.tape {
        Some(tape) => tape.run_command_hook(ledger, &hook.command, run_command(hook, call, ledger)).await,
        None => run_command(hook, call, ledger).await,
    }
}

async fn run_command(hook: &CommandHook, call: &HookInput<'_>, ledger: &Ledger) -> Verdict {
    let root = &ledger.host.project.root;
    let input = serde_json::json!({
        "hook_event_name": if hook.event == HookEvent::Before { "PreToolUse" } else { "PostToolUse" },
        "session_id": ledger.caller.session().id(),
        "cwd": root,
        "tool_name": call.name,
        "tool_input": call.args,
        "tool_output": call.result,
        "failed": call.failed,
    });
    let mut command = tokio::process::Command::new("sh");
    command
        .arg("-c")
        .arg(&hook.command)
        .current_dir(root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child =
        command.process_group(0).kill_on_drop(true).spawn().map_err(|error| format!("it could not start: {error}"))?;
    let (group, stdin) =
        (child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())), child.stdin.take());
    // A hook need not read its input.
    let feed = async move { stdin?.write_all(input.to_string().as_bytes()).await.ok() };
    let finished = tokio::time::timeout(Duration::from_millis(hook.timeout_ms), async {
        tokio::join!(feed, child.wait_with_output()).1
    });
    let Some(Ok(output)) = ledger.cancel.run_until_cancelled(finished).await else {
        group.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
        return Err(format!("it ran past its limit of {} ms", hook.timeout_ms));
    };

    let output = output.map_err(|error| error.to_string())?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        return Err(format!(
            "it ended with {}: {}{}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim(),
            printed.trim()
        ));
    }
    // Anything that is not meant as JSON is just the hook talking.
    let decision = printed
        .find('{')
        .map(|start| &printed[start..])
        .filter(|json| printed.trim_start() == *json || json.contains("\"decision\""));
    let answer: Answer = decision
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| format!("its answer is not valid JSON: {error}"))?
        .unwrap_or_default();
    match answer.decision.as_deref().map(str::to_lowercase).as_deref() {
        None | Some("allow" | "approve") => {
            Ok(if hook.event == HookEvent::Before { answer.tool_input } else { answer.tool_output })
        }
        Some(decision) => Err(answer.reason.unwrap_or_else(|| format!("it answered `{decision}`"))),
    }
}
