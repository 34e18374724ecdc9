//! Replacements for Deno's spawning ops. The host checks and starts each program, and the sandbox only holds its pipes.

use std::io;
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::time::{Duration, Instant};

use deno_core::{JsBuffer, OpState, ToJsBuffer, op2};
use deno_error::JsErrorBox;
use serde::{Deserialize, Serialize};
use toolhost_files::PathAccess;
use toolhost_protocol::{Answer, Command, Fault, Reply, Request};

use super::js_error;
use super::pipes::{self, Stdio, Stop};
use crate::process_state::process_state;
use crate::{checks, link};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spawn {
    cmd: String,
    args: Vec<String>,
    argv0: Option<String>,
    cwd: Option<String>,
    env: Vec<(String, String)>,
    stdin: Stdio,
    stdout: Stdio,
    stderr: Stdio,
    #[serde(default)]
    extra_stdio: Vec<Stdio>,
    input: Option<JsBuffer>,
    timeout: Option<u64>,
    max_buffer: Option<usize>,
    kill_signal: Option<Signal>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Signal {
    Name(String),
    Number(i32),
}

impl Signal {
    fn number(&self) -> io::Result<i32> {
        match self {
            Self::Name(name) => deno_signals::signal_str_to_int(name).map_err(io::Error::other),
            Self::Number(number) => Ok(*number),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Child {
    rid: u32,
    pid: u32,
    stdin_fd: Option<i32>,
    stdout_fd: Option<i32>,
    stderr_fd: Option<i32>,
    ipc_pipe_rid: Option<u32>,
    extra_pipe_fds: Vec<Option<i32>>,
}

#[derive(Serialize)]
struct Status {
    success: bool,
    code: i32,
    signal: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Finished {
    pid: u32,
    status: Status,
    stdout: Option<ToJsBuffer>,
    stderr: Option<ToJsBuffer>,
    killed_by_timeout: bool,
    killed_by_max_buffer: bool,
}

/// A started program, and our end of each of its descriptors that is a pipe.
struct Started {
    pid: u32,
    standard: [Option<OwnedFd>; 3],
    extra: Vec<Option<OwnedFd>>,
}

fn start(state: &OpState, spawn: &Spawn) -> Result<Started, JsErrorBox> {
    // The child needs the temp folder, which this check creates.
    checks::check_access(PathAccess::Inspect, &process_state().temp).map_err(JsErrorBox::from_err)?;
    let command = Command {
        program: spawn.cmd.clone(),
        args: spawn.args.clone(),
        argv0: spawn.argv0.clone(),
        cwd: std::env::current_dir().map_err(JsErrorBox::from_err)?.join(spawn.cwd.as_deref().unwrap_or_default()),
        env: spawn.env.clone(),
    };
    let wanted: Vec<_> = [&spawn.stdin, &spawn.stdout, &spawn.stderr].into_iter().chain(&spawn.extra_stdio).collect();
    let (theirs, ours) = pipes::connect(state, &wanted).map_err(JsErrorBox::from_err)?;
    let mut ours = ours.into_iter();
    let descriptors: Vec<_> = theirs.iter().map(AsFd::as_fd).collect();
    match link::ask_blocking(Request::Spawn(Box::new(command)), &descriptors) {
        Ok(Reply::Started(pid)) => {
            Ok(Started { pid, standard: std::array::from_fn(|_| ours.next().flatten()), extra: ours.collect() })
        }
        other => Err(js_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

fn status(answer: Answer) -> io::Result<Status> {
    match answer {
        Ok(Reply::Exited { code, signal }) => Ok(Status {
            success: code == Some(0),
            code: code.unwrap_or(128 + signal.unwrap_or(0)),
            signal: signal.and_then(|signal| deno_signals::signal_int_to_str(signal).ok()),
        }),
        other => Err(link::io_error(other.err().unwrap_or_else(link::unexpected))),
    }
}

fn signal(pid: i32, signal: i32) -> io::Result<()> {
    link::ask_blocking(Request::Signal(pid, signal), &[]).map(drop).map_err(link::io_error)
}

#[op2]
#[serde]
pub fn op_start_program(state: &mut OpState, #[serde] spawn: Spawn) -> Result<Child, JsErrorBox> {
    let Started { pid, standard, extra } = start(state, &spawn)?;
    let release = |pipe: Option<OwnedFd>| pipe.map(IntoRawFd::into_raw_fd);
    let [stdin_fd, stdout_fd, stderr_fd] = standard.map(release);
    let extra_pipe_fds = extra.into_iter().map(release).collect();
    Ok(Child { rid: pid, pid, stdin_fd, stdout_fd, stderr_fd, ipc_pipe_rid: None, extra_pipe_fds })
}

#[op2]
#[serde]
pub fn op_run_program(state: &mut OpState, #[serde] mut spawn: Spawn) -> Result<Finished, JsErrorBox> {
    if spawn.input.is_some() {
        spawn.stdin = Stdio::Mode("piped".into());
    }
    finish(start(state, &spawn)?, spawn).map_err(JsErrorBox::from_err)
}

/// Feeds a program its input, collects its output, and waits for it to end.
fn finish(started: Started, spawn: Spawn) -> io::Result<Finished> {
    let Started { pid, standard: pipes, extra: _kept_open } = started;
    let piped = [pipes[1].is_some(), pipes[2].is_some()];
    let deadline = spawn.timeout.map(|ms| Instant::now() + Duration::from_millis(ms));
    let input = spawn.input.as_deref().unwrap_or_default();
    let ([stdout, stderr], mut stop) = pipes::pump(pipes, input, deadline, spawn.max_buffer.unwrap_or(usize::MAX))?;
    if let (Some(deadline), Stop::Closed) = (deadline, stop) {
        let left = deadline.saturating_duration_since(Instant::now()).as_millis() as u64;
        stop = link::ask_blocking(Request::ExitWithin(pid, left), &[]).map_or(Stop::TimedOut, |_| Stop::Closed);
    }
    if stop != Stop::Closed {
        signal(pid.cast_signed(), spawn.kill_signal.map_or(Ok(libc::SIGTERM), |signal| signal.number())?).ok();
    }
    Ok(Finished {
        pid,
        status: status(link::ask_blocking(Request::Wait(pid), &[]))?,
        stdout: piped[0].then(|| stdout.into()),
        stderr: piped[1].then(|| stderr.into()),
        killed_by_timeout: stop == Stop::TimedOut,
        killed_by_max_buffer: stop == Stop::TooMuchOutput,
    })
}

#[op2]
#[serde]
pub async fn op_wait_for_program(#[smi] pid: u32) -> Result<Status, io::Error> {
    status(link::ask(0, Request::Wait(pid)).await)
}

#[op2]
pub fn op_signal_program(#[smi] pid: i32, #[serde] which: Signal) -> Result<(), JsErrorBox> {
    let number = which.number().map_err(JsErrorBox::from_err)?;
    signal(pid, number).map_err(|_| JsErrorBox::type_error("Child process has already terminated"))
}

/// `process.kill`, which reaches this sandbox's own children and nothing else. Returns an errno.
#[op2(fast)]
pub fn op_signal_by_pid(#[smi] pid: i32, #[smi] number: i32) -> i32 {
    match (pid.unsigned_abs() == std::process::id(), number) {
        (true, 0) => 0,
        (true, _) => link::die(&format!("the tool sent itself signal {number}")),
        (false, _) => match link::ask_blocking(Request::Signal(pid, number), &[]) {
            Ok(_) => 0,
            Err(Fault::Denied(_)) => libc::EPERM,
            Err(_) => libc::ESRCH,
        },
    }
}

/// `ref` and `unref` change nothing: the host decides how long a child lives.
#[op2(fast)]
pub fn op_keep_program(#[smi] _pid: u32) {}

#[op2]
#[string]
pub fn op_toolhost_which(#[string] name: &str, #[string] path: Option<String>) -> Option<String> {
    let path = path.or_else(|| process_state().variables.lock().get("PATH").cloned());
    Some(which::which_in(name, path, std::env::current_dir().ok()?).ok()?.to_string_lossy().into_owned())
}

#[op2]
#[string]
pub fn op_toolhost_parse_shell(#[string] line: &str) -> Result<String, JsErrorBox> {
    let tree =
        deno_task_shell::parser::parse(line).map_err(|error| JsErrorBox::new("SyntaxError", error.to_string()))?;
    serde_json::to_string(&tree).map_err(JsErrorBox::from_err)
}
