//! Ops that report results, logs and progress to the host. The JavaScript half is `runtime-js/src/calls.ts` and
//! `loading.ts`.

use deno_core::url::Url;
use deno_core::{OpState, op2};
use serde::Deserialize;
use toolhost_protocol::{Ending, FromSandbox, Level, LoadError, Manifest, Position, ShapeMismatch, ToolDefinition};

use crate::{activity, link, process_state};

/// A longer log line is cut.
const MAX_LOG_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Description {
    tools: Vec<ToolDefinition>,
    has_before_hook: bool,
    has_after_hook: bool,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
    location: Option<(String, u32, u32)>,
    export: Option<String>,
    key: Option<String>,
    mismatch: Option<ShapeMismatch>,
}

#[op2]
pub fn op_toolhost_described(#[serde] description: Description) {
    let Description { tools, has_before_hook, has_after_hook } = description;
    finish_load(Manifest { tools, has_before_hook, has_after_hook, ..process_state::end_description() });
}

#[op2]
pub fn op_toolhost_load_failed(#[serde] failure: Failure) {
    let Failure { message, location, export, key, mismatch } = failure;
    let position = location.and_then(|(url, line, column)| {
        Some(Position { path: Url::parse(&url).ok()?.to_file_path().ok()?, line, column })
    });
    finish_load(Manifest {
        error: Some(LoadError { message, position, export, key, mismatch }),
        ..process_state::end_description()
    });
}

fn finish_load(manifest: Manifest) {
    if let Some(id) = activity::load() {
        link::send(&FromSandbox::Loaded(id, Box::new(manifest)));
    }
    activity::set_load(None);
}

#[op2(fast)]
pub fn op_toolhost_end(#[smi] id: u32, #[smi] ending: u32, #[string] text: &str) {
    crate::checks::forget_announcements();
    activity::call_ended(id);
    let endings = [Ending::Text, Ending::Value, Ending::Rich, Ending::Invalid];
    let ending = endings.get(ending as usize).copied().unwrap_or(Ending::Failed);
    if let Err(error) = link::try_send(&FromSandbox::Ended { id, ending, text }) {
        link::send(&FromSandbox::Ended {
            id,
            ending: Ending::Failed,
            text: &format!("the tool ran, but the result is too large: {error}"),
        });
    }
}

#[op2(fast)]
pub fn op_toolhost_log(#[smi] id: u32, #[smi] level: u32, #[string] message: &str, #[string] fields: &str) {
    let level = [Level::Debug, Level::Info, Level::Warn].get(level as usize).copied().unwrap_or(Level::Error);
    log(id, level, message, fields);
}

/// Replaces `op_print`, which Deno's own code uses for warnings.
#[op2(fast)]
pub fn op_print_to_log(#[string] message: &str, is_error: bool) {
    log(0, if is_error { Level::Warn } else { Level::Info }, message.trim_end(), "");
}

fn log(id: u32, level: Level, message: &str, fields: &str) {
    let id = if id == 0 { activity::known().unwrap_or(0) } else { id };
    // Packages print Deno's denial, whose advice names a flag that toolhost lacks.
    let message = &*message.replace(", run again with the --allow-net flag", "");
    // Cut at whitespace, because the host's masking would not recognise half a secret.
    let kept = &message[..message.floor_char_boundary(MAX_LOG_BYTES)];
    let message = if kept.len() < message.len() {
        kept.rsplit_once(char::is_whitespace).map_or("…", |cut| cut.0)
    } else {
        kept
    };
    let fields = if fields.len() > MAX_LOG_BYTES { r#"{"fields":"too large to log"}"# } else { fields };
    link::send_now(&FromSandbox::Log { id, level, message, fields });
}

#[op2(fast)]
pub fn op_toolhost_progress(#[smi] id: u32, #[string] progress: &str) {
    link::send_now(&FromSandbox::Progress(id, progress));
}

#[op2(fast)]
pub fn op_toolhost_uncaught(#[string] error: &str) {
    link::send(&FromSandbox::Uncaught(error));
}

/// Replaces `op_exit`.
#[op2(fast)]
pub fn op_exit_sandbox(state: &mut OpState) {
    let code = state.try_borrow::<deno_runtime::deno_os::ExitCode>().map_or(0, |code| code.get());
    match crate::program::is_program() {
        true => link::die(&format!("it exited with code {code}")),
        false => link::die(&format!("the tool called process.exit({code})")),
    }
}

/// Replaces `op_process_abort`.
#[op2(fast)]
pub fn op_abort_sandbox() {
    link::die("the tool called process.abort()");
}
