//! Kition's `hooks.json`: commands that read the call on standard input and may answer with a decision.
//!
//! They run with the user's own rights, so a project's command hooks wait for `toolhost trust`.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use toolhost_policy::{CommandHook, HookEvent};
use toolhost_protocol::Fault;

use super::hooks::HookInput;
use super::parts::Part;
use crate::json;
use crate::permission::CallState;
use crate::registry::State;
use crate::sandbox::HookOutcome;

const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const MAX_QUOTED_CHARS: usize = 2000;

/// What a command reads. The JSON in it stays text, so that its numbers keep every digit.
#[derive(Serialize)]
struct Request<'a> {
    hook_event_name: &'a str,
    session_id: &'a str,
    cwd: &'a str,
    tool_name: &'a str,
    tool_input: &'a RawValue,
    tool_output: Option<&'a RawValue>,
    failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<Part>,
}

/// What a command prints. The aliases are Claude Code's field names: its hook scripts otherwise fit this protocol, so
/// ignoring their refusals would fail open.
#[derive(Deserialize)]
struct Answer {
    #[serde(alias = "permissionDecision")]
    decision: Option<String>,
    #[serde(alias = "permissionDecisionReason")]
    reason: Option<String>,
    #[serde(rename = "continue")]
    goes_on: Option<bool>,
    #[serde(rename = "stopReason")]
    stop_reason: Option<String>,
    #[serde(alias = "updatedInput")]
    tool_input: Option<Box<RawValue>>,
    tool_output: Option<Box<RawValue>>,
    #[serde(rename = "hookSpecificOutput")]
    nested: Option<Box<Answer>>,
}

pub fn matching<'a>(state: &'a State, event: HookEvent, tool: &str) -> Vec<&'a CommandHook> {
    state.policy.config().command_hooks.iter().filter(|hook| hook.event == event && hook.matches(tool)).collect()
}

pub async fn run(hook: &CommandHook, call: &HookInput<'_>, call_state: &CallState) -> HookOutcome {
    let input = json::raw(&Request {
        hook_event_name: if hook.event == HookEvent::Before { "PreToolUse" } else { "PostToolUse" },
        session_id: call_state.caller.session().id(),
        cwd: &call_state.services.project.root.to_string_lossy(),
        tool_name: call.name,
        tool_input: call.args,
        tool_output: call.result,
        failed: call.failed,
        part: call.part,
    });
    // A hook may read just one line. In JSON, a line break can only stand between tokens.
    let (status, printed, complaints) = execute(hook, &input.get().replace(['\n', '\r'], " "), call_state).await?;
    if !status.success() {
        let said: String =
            [complaints.trim(), printed.trim()].join(" ").trim().chars().take(MAX_QUOTED_CHARS).collect();
        return Err(Fault::Failed(format!("it ended with {status}: {said}")));
    }
    verdict(hook.event, &printed)
}

/// The exit status, standard output and standard error. Whatever the command leaves running ends with it.
async fn execute(
    hook: &CommandHook,
    input: &str,
    call_state: &CallState,
) -> Result<(ExitStatus, String, String), Fault> {
    let mut command = Command::new("sh");
    command.arg("-c").arg(&hook.command).current_dir(&call_state.services.project.root).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    crate::platform::end_with_host(&mut command);
    let mut child = command.spawn().map_err(|error| Fault::Failed(format!("it could not start: {error}")))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // A hook need not read its input.
        let _ = async { stdin?.write_all(input.as_bytes()).await.ok() }.await;
        std::future::pending().await
    };
    let ended = async {
        let status = tokio::select! { status = child.wait() => status, never = feed => never };
        drop(group);
        status.map_err(|error| Fault::Failed(error.to_string()))
    };
    let finished = async { tokio::try_join!(ended, read_all(stdout), read_all(stderr)) };
    let in_time = tokio::time::timeout(Duration::from_millis(hook.timeout_ms), finished);
    match call_state.cancel.run_until_cancelled(in_time).await {
        Some(Ok(outcome)) => outcome,
        _ => Err(Fault::Failed(format!("it ran past its limit of {} ms", hook.timeout_ms))),
    }
}

/// Kills a process group when dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|group| rustix::process::kill_process_group(group, Signal::KILL));
    }
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream
            .take(MAX_OUTPUT_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
            .map_err(|error| Fault::Failed(error.to_string()))?;
    }
    match bytes.len() as u64 > MAX_OUTPUT_BYTES {
        true => Err(Fault::Failed(format!("it printed more than the limit of {} MB", MAX_OUTPUT_BYTES >> 20))),
        false => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn verdict(event: HookEvent, printed: &str) -> HookOutcome {
    // Lines before the JSON answer, or in place of one, are ordinary output and are ignored.
    let talk: usize = printed.split_inclusive('\n').take_while(|line| !is_answer(line)).map(str::len).sum();
    let json = printed[talk..].find('{').map_or(&printed[talk..], |start| &printed[talk + start..]);
    let mut replacement = None;
    for answer in serde_json::Deserializer::from_str(json).into_iter::<Answer>() {
        let mut next = Some(
            answer.map_err(|error| Fault::Failed(format!("its answer is not a JSON object as expected: {error}")))?,
        );
        while let Some(answer) = next {
            if answer.goes_on == Some(false) {
                return Err(Fault::Denied(
                    answer.stop_reason.unwrap_or_else(|| "it answered `\"continue\": false`".into()),
                ));
            }
            match answer.decision.as_deref().map(str::to_lowercase).as_deref() {
                None | Some("allow" | "approve") => {}
                Some(decision) => {
                    return Err(Fault::Denied(answer.reason.unwrap_or_else(|| format!("it answered `{decision}`"))));
                }
            }
            replacement =
                if event == HookEvent::Before { answer.tool_input } else { answer.tool_output }.or(replacement);
            next = answer.nested.map(|nested| *nested);
        }
    }
    Ok(replacement)
}

/// Whether a line starts the answer. This is lenient, so that a garbled decision refuses the call and is not ignored.
fn is_answer(line: &str) -> bool {
    line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with('{') || line.contains('{') && line.contains("decision")
}
