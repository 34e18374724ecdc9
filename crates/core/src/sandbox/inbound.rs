//! The task that owns a sandbox's process and sockets, from its start to its death.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use toolhost_policy::Need;
use toolhost_protocol::{
    ActivityId, ActivityRequest, FromSandbox, Inbox, Level, ToSandbox, encode, receive_with_descriptors,
};

use super::handle::{Activity, SandboxState, Waiter};
use super::outbound::write_main;
use super::process::Process;
use super::requests;
use super::socket::Socket;
use super::{Ended, Sandbox};
use crate::audit::Status;
use crate::call::CallError;
use crate::permission::{Access, CallEvent, CallState, Mode};
use crate::temp::TempFolder;

const MAX_LINES_PER_SECOND: u32 = 1000;
const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_IMPORTS: usize = 10_000;
/// What V8, Rust and the sandbox itself print as the process dies.
const CRASH_SIGNS: [&str; 5] = ["Fatal", "memory allocation", "overflowed", "panicked at", "the sandbox stopped"];
/// How long effects outside any call are collected into one audit record.
const BACKGROUND_PERIOD: Duration = Duration::from_millis(250);

pub async fn supervise(sandbox: Arc<Sandbox>, process: Process, temp: TempFolder) {
    let printed = tokio::spawn(relay_printing(sandbox.clone(), process.printed));
    let ended = tokio::select! {
        biased;
        ended = write_main(&sandbox, &process.main) => ended,
        ended = read_main(&sandbox, &process.main) => ended,
        ended = serve_blocking(&sandbox, &process.blocking, &process.main) => ended,
        () = sandbox.stopped.cancelled() => Ok(()),
        () = kill_past_quota(&sandbox, &temp) => Ok(()),
    };
    if let Err(error) =
        ended.or_else(|error| if error.kind() == io::ErrorKind::InvalidData { Err(error) } else { Ok(()) })
    {
        sandbox.kill(format!("its sandbox was killed after it sent {error}"));
    }
    sandbox.programs.kill_all();
    sandbox.fetches.abort_all();
    // A retired sandbox lets go before it is reaped. Otherwise its successor could fail first, and leave the folder.
    let mut temp = Some(temp);
    keep_if_retired(&sandbox, &mut temp);
    let status = process.handle.end().await;
    let crash_message = tokio::time::timeout(Duration::from_millis(200), printed).await.ok().and_then(Result::ok);
    sandbox.kill(explain_exit(status, &crash_message.unwrap_or_default(), process.options.memory_mb));

    sandbox.state.lock().activities.clear();
    keep_if_retired(&sandbox, &mut temp);
}

fn keep_if_retired(sandbox: &Sandbox, temp: &mut Option<TempFolder>) {
    if let Some(temp) = temp.take_if(|_| sandbox.state.lock().is_retired) {
        temp.keep();
    }
}

async fn kill_past_quota(sandbox: &Sandbox, temp: &TempFolder) {
    let quota_mb = || sandbox.unit().policy.config().limits.temp_mb;
    temp.wait_for_overflow(quota_mb).await;
    sandbox.kill(format!("its temp folder grew past the limit of {} MB (`limits.tempMb`)", quota_mb()));
}

fn explain_exit(status: io::Result<std::process::ExitStatus>, crash_message: &str, memory_mb: u64) -> String {
    match status.map(|status| (status.signal(), status.code())) {
        // A failed allocation in V8's own C++ aborts without a message.
        Ok((Some(signal), _)) if signal == rustix::process::Signal::ABORT.as_raw() && crash_message.is_empty() => {
            format!("its sandbox aborted, most likely at its memory limit of {memory_mb} MB (`limits.memoryMb`)")
        }
        _ if crash_message.contains("memory")
            || crash_message.contains("invalid size")
            || crash_message.contains("invalid array length") =>
        {
            format!("the tool used more than its memory limit of {memory_mb} MB (`limits.memoryMb`)")
        }
        Ok((Some(signal), _)) => {
            format!("its sandbox was killed by signal {signal}. {crash_message}").trim_end().into()
        }
        _ => format!("its sandbox stopped unexpectedly. {crash_message}").trim_end().into(),
    }
}

async fn read_main(sandbox: &Arc<Sandbox>, socket: &Socket) -> io::Result<()> {
    let (mut inbox, mut rate) = (Inbox::default(), RateLimiter::default());
    while socket.read(inbox.buffer()).await? > 0 {
        while let Some(message) = inbox.take().map_err(malformed)? {
            sandbox.receive(message, &mut rate);
        }
    }
    Ok(())
}

/// Answers the sandbox's synchronous requests. It leaves detecting the sandbox's exit to [`read_main`].
async fn serve_blocking(sandbox: &Arc<Sandbox>, socket: &Socket, main: &Socket) -> io::Result<()> {
    let (mut inbox, mut descriptors) = (Inbox::default(), Vec::new());
    loop {
        let received = socket.read_with(|socket| receive_with_descriptors(socket, &mut inbox, &mut descriptors));
        if !received.await.is_ok_and(|count| count > 0) {
            return std::future::pending().await;
        }
        while let Some(request) = inbox.take::<ActivityRequest>().map_err(malformed)? {
            // What the sandbox sent before it asked is read first, so that a log line stays ahead of the next effect.
            while rustix::io::ioctl_fionread(main).is_ok_and(|unread| unread > 0) {
                tokio::task::yield_now().await;
            }
            let answer = requests::answer(sandbox, request, std::mem::take(&mut descriptors)).await;
            let mut frame = Vec::new();
            encode(&answer, &mut frame).map_err(malformed)?;
            socket.write_all(&frame).await?;
        }
    }
}

fn malformed(error: toolhost_protocol::FrameError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Logs what the sandbox and its children write to their standard streams. Gives the line that best explains a crash.
async fn relay_printing(sandbox: Arc<Sandbox>, pipe: impl AsyncRead + Unpin) -> String {
    let (mut pipe, mut rate, mut line, mut crash_message) =
        (BufReader::new(pipe), RateLimiter::default(), Vec::new(), String::new());
    while (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        let text = String::from_utf8_lossy(&line);
        if CRASH_SIGNS.iter().any(|sign| text.contains(sign)) {
            crash_message = text.trim_matches(['#', ' ', '\n']).into();
        }
        if rate.admits(&sandbox) {
            sandbox.log(0, Level::Info, text.trim_end(), "");
        }
        line.clear();
    }
    crash_message
}

/// Drops log lines and progress past a rate, and says so once a second.
#[derive(Default)]
struct RateLimiter {
    second: Option<Instant>,
    count: u32,
}

impl RateLimiter {
    fn admits(&mut self, sandbox: &Arc<Sandbox>) -> bool {
        if self.second.is_none_or(|second| second.elapsed() >= Duration::from_secs(1)) {
            *self = Self { second: Some(Instant::now()), count: 0 };
        }
        self.count = self.count.saturating_add(1);
        if self.count == MAX_LINES_PER_SECOND + 1 {
            let notice = format!("log lines past the limit of {MAX_LINES_PER_SECOND} a second were dropped");
            sandbox.log(0, Level::Warn, &notice, "");
        }
        self.count <= MAX_LINES_PER_SECOND
    }
}

impl Sandbox {
    /// The access for a message from activity `id`. Code that outlived its own call, such as a pooled connection's,
    /// acts for the newest activity that is still running.
    pub(super) fn access_of(self: &Arc<Self>, id: ActivityId) -> Arc<Access> {
        if let Some(access) = self.performer.access() {
            return access;
        }
        let state = &mut *self.state.lock();
        let newest = || state.activities.iter().max_by_key(|(id, _)| **id).map(|(_, activity)| activity);
        if let Some(activity) = state.activities.get(&id).or_else(newest) {
            return activity.access.clone();
        }
        self.background_access(state)
    }

    /// The access for effects outside any call.
    pub(super) fn background_access(self: &Arc<Self>, state: &mut SandboxState) -> Arc<Access> {
        let unattended = |mode| {
            let call_state = CallState::unattended(&self.services, &state.unit.members[0].label);
            Access::new(&call_state, &state.unit, &self.instance, mode, Default::default())
        };
        // Nobody has consented to a file that was never called, so it may do only what a load may.
        if !state.has_been_called {
            return unattended(Mode::Loading);
        }
        let open_record = || {
            tokio::spawn(self.clone().close_background_record());
            unattended(Mode::Background)
        };
        state.background.get_or_insert_with(open_record).clone()
    }

    /// Logs a line for the host, and for the caller of `id`. A line that belongs to no running call, such as one from
    /// the shared output pipe, could be any session's, so no caller gets it.
    fn log(&self, id: ActivityId, level: Level, message: &str, fields: &str) {
        let origin = {
            let state = self.state.lock();
            let only = || state.activities.values().next().filter(|_| state.activities.len() == 1);
            let activity = state.activities.get(&id).or_else(only);
            activity.map_or(&state.unit.members[0].label, |activity| &activity.access.call_state.name).clone()
        };
        self.tell_caller(id, CallEvent::Log(self.services.log(level, &origin, message, fields)));
    }

    fn tell_caller(&self, id: ActivityId, event: CallEvent) {
        let found = self.state.lock().activities.get(&id).map(|activity| (activity.access.clone(), activity.is_hook));
        match found {
            Some((access, true)) => access.call_state.deliver(event),
            Some((access, false)) => access.call_state.emit(event),
            None => {}
        }
    }

    async fn close_background_record(self: Arc<Self>) {
        tokio::time::sleep(BACKGROUND_PERIOD).await;
        let Some(access) = self.state.lock().background.take() else { return };
        // A write that was allowed a moment ago may not have happened yet.
        self.stopped.run_until_cancelled(tokio::time::sleep(BACKGROUND_PERIOD)).await;
        while Arc::strong_count(&access) > 1 && !self.stopped.is_cancelled() {
            self.stopped.run_until_cancelled(tokio::time::sleep(BACKGROUND_PERIOD)).await;
        }
        access.call_state.close_unattended().await;
    }

    /// Saves the files that programs of earlier calls have open, in the record of their other changes. That record
    /// stays open while the result is held.
    pub async fn save_open_files(self: &Arc<Self>) -> Result<Option<Arc<Access>>, CallError> {
        let open = self.programs.open_for_update();
        if open.is_empty() {
            return Ok(None);
        }
        let background = self.background_access(&mut self.state.lock());
        Box::pin(background.save_open_files(open)).await?;
        Ok(Some(background))
    }

    fn receive(self: &Arc<Self>, message: FromSandbox, rate: &mut RateLimiter) {
        match message {
            FromSandbox::Ended { id, ending, text } => {
                if let Some(Activity { waiter: Waiter::Call(waiter), .. }) = self.finish(id) {
                    waiter.send(Ended::read(ending, text)).ok();
                }
            }
            FromSandbox::Loaded(id, manifest) => match self.finish(id) {
                Some(Activity { waiter: Waiter::Load(Some(waiter)), .. }) => drop(waiter.send(*manifest)),
                // V8 remembers a failed import, so the next call needs a fresh start.
                _ if manifest.error.is_some() => self.retire(),
                _ => {}
            },
            FromSandbox::Request(number, request) => {
                let (sandbox, answer) = (self.clone(), requests::answer(self, request, Vec::new()));
                tokio::spawn(async move {
                    if let Some(answer) = sandbox.stopped.run_until_cancelled(answer).await.filter(|_| number != 0) {
                        sandbox.send(&ToSandbox::Answer(number, answer));
                    }
                });
            }
            FromSandbox::Log { id, level, message, fields } if rate.admits(self) => {
                let is_json = fields.is_empty() || serde_json::from_str::<serde::de::IgnoredAny>(fields).is_ok();
                self.log(id, level, message, if is_json { fields } else { "" });
            }
            FromSandbox::Progress(id, progress) if rate.admits(self) => {
                if let Ok(progress) = serde_json::from_str(progress) {
                    self.tell_caller(id, CallEvent::Progress(progress));
                }
            }
            FromSandbox::Uncaught(error) if rate.admits(self) => {
                let call_state = CallState::unattended(&self.services, &self.state.lock().unit.members[0].label);
                let error = self
                    .services
                    .log(Level::Error, &call_state.name, &format!("uncaught outside any call: {error}"), "")
                    .message;
                if self.state.lock().has_been_called {
                    tokio::spawn(async move { call_state.commit(Status::Failed, None, Some(&error)).await });
                }
            }
            FromSandbox::Log { .. } | FromSandbox::Progress(..) | FromSandbox::Uncaught(_) => {}
            FromSandbox::Used(id, need) => self.access_of(id).call_state.effect(need, true),
            FromSandbox::Refused(id, need, why) => drop(self.access_of(id).refuse(need, why)),
            FromSandbox::Imported(file) => {
                let mut state = self.state.lock();
                if state.imported.len() < MAX_IMPORTS
                    && state.unit.capabilities().check(&Need::Read(file.path.clone())).is_allowed()
                {
                    state.imported.push(file);
                    drop(state);
                    self.pool.upgrade().inspect(|pool| pool.has_new_import.notify_one());
                }
            }
            FromSandbox::OpenedDatabase => self.instance.note_database(),
            FromSandbox::Idle if self.is_idle() && !self.unit().keeps_state() => self.retire(),
            FromSandbox::Idle => {}
            FromSandbox::Exiting(cause) => self.kill(cause.into()),
        }
    }
}
