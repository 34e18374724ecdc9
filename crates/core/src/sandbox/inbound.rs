//! The task that owns a sandbox's process and sockets, from its start to its death.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use toolhost_policy::Need;
use toolhost_protocol::{ActivityId, FromSandbox, Inbox, Level, Question, ToSandbox, encode, receive_with_descriptors};

use super::handle::{Activity, Table, Waiter};
use super::process::Process;
use super::requests;
use super::{Ended, Sandbox};
use crate::audit::Status;
use crate::permission::{Access, Ledger, Mode, Remark};
use crate::temp::TempFolder;

const MAX_LINES_A_SECOND: u32 = 1000;
const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_IMPORTS: usize = 10_000;
/// How long one record gathers what is done outside any call.
const BACKGROUND_PERIOD: Duration = Duration::from_millis(250);

pub async fn supervise(sandbox: Arc<Sandbox>, mut process: Process, temp: TempFolder) {
    // SAFETY: `process.main` stays open until this function ends.
    let main = unsafe { BorrowedFd::borrow_raw(process.main.as_raw_fd()) };
    let (reader, writer) = process.main.split();
    let printed = tokio::spawn(relay_printing(sandbox.clone(), process.printed));
    let ended = tokio::select! {
        biased;
        ended = write_main(&sandbox, writer) => ended,
        ended = read_main(&sandbox, reader) => ended,
        ended = serve_blocking(&sandbox, &mut process.blocking, main) => ended,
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
    let status = process.life.end().await;
    let last_words = tokio::time::timeout(Duration::from_millis(200), printed).await.ok().and_then(Result::ok);
    sandbox.kill(explain_exit(status, &last_words.unwrap_or_default(), process.options.memory_mb));

    sandbox.table.lock().activities.clear();
    if sandbox.table.lock().is_retired {
        temp.keep();
    }
}

async fn kill_past_quota(sandbox: &Sandbox, temp: &TempFolder) {
    let quota_mb = || sandbox.unit().policy.config().limits.temp_mb;
    temp.overflow(quota_mb).await;
    sandbox.kill(format!("its temp folder grew past the limit of {} MB (`limits.tempMb`)", quota_mb()));
}

fn explain_exit(status: io::Result<std::process::ExitStatus>, last_words: &str, memory_mb: u64) -> String {
    match status.map(|status| (status.signal(), status.code())) {
        // A failed allocation in V8's own C++ aborts without a word.
        Ok((Some(signal), _)) if signal == rustix::process::Signal::ABORT.as_raw() && last_words.is_empty() => {
            format!("its sandbox aborted, most likely at its memory limit of {memory_mb} MB (`limits.memoryMb`)")
        }
        _ if last_words.contains("memory")
            || last_words.contains("invalid size")
            || last_words.contains("invalid array length") =>
        {
            format!("the tool used more than its memory limit of {memory_mb} MB (`limits.memoryMb`)")
        }
        Ok((Some(signal), _)) => format!("its sandbox was killed by signal {signal}. {last_words}").trim_end().into(),
        _ => format!("its sandbox stopped unexpectedly. {last_words}").trim_end().into(),
    }
}

/// Never returns while the sandbox lives, so that a failed write still lets its last frames be read.
async fn write_main(sandbox: &Sandbox, mut socket: WriteHalf<'_>) -> io::Result<()> {
    let mut batch = Vec::new();
    loop {
        sandbox.has_mail.notified().await;
        std::mem::swap(&mut batch, &mut sandbox.table.lock().outbox);
        socket.write_all(&batch).await.ok();
        batch.clear();
        batch.shrink_to(4 << 20);
    }
}

async fn read_main(sandbox: &Arc<Sandbox>, mut socket: ReadHalf<'_>) -> io::Result<()> {
    let (mut inbox, mut rate) = (Inbox::default(), Rate::default());
    while socket.read_buf(inbox.buffer()).await? > 0 {
        while let Some(message) = inbox.take().map_err(malformed)? {
            sandbox.receive(message, &mut rate);
        }
    }
    Ok(())
}

/// Like [`write_main`], leaves noticing the sandbox's end to the reader.
async fn serve_blocking(sandbox: &Arc<Sandbox>, socket: &mut UnixStream, main: BorrowedFd<'_>) -> io::Result<()> {
    let (mut inbox, mut descriptors) = (Inbox::default(), Vec::new());
    loop {
        let received =
            socket.async_io(Interest::READABLE, || receive_with_descriptors(&*socket, &mut inbox, &mut descriptors));
        if !received.await.is_ok_and(|count| count > 0) {
            return std::future::pending().await;
        }
        while let Some(question) = inbox.take::<Question>().map_err(malformed)? {
            // What the sandbox sent before it asked is read first, so that a log line stays ahead of the next effect.
            while rustix::io::ioctl_fionread(main).is_ok_and(|unread| unread > 0) {
                tokio::task::yield_now().await;
            }
            let answer = requests::answer(sandbox, question, std::mem::take(&mut descriptors)).await;
            let mut frame = Vec::new();
            encode(&answer, &mut frame).map_err(malformed)?;
            socket.write_all(&frame).await.ok();
        }
    }
}

fn malformed(error: toolhost_protocol::FrameError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Logs what the sandbox and its children write to their standard streams. Gives the line that best explains a crash.
async fn relay_printing(sandbox: Arc<Sandbox>, pipe: impl AsyncRead + Unpin) -> String {
    let (mut pipe, mut rate, mut line, mut last_words) =
        (BufReader::new(pipe), Rate::default(), Vec::new(), String::new());
    while (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        let text = String::from_utf8_lossy(&line);
        if ["Fatal", "memory allocation", "the sandbox stopped", "overflowed"].iter().any(|sign| text.contains(sign)) {
            last_words = text.trim_matches(['#', ' ', '\n']).into();
        }
        if rate.admits(&sandbox) {
            sandbox.log(0, Level::Info, text.trim_end(), "");
        }
        line.clear();
    }
    last_words
}

/// Drops log lines and progress past a rate, and says so once a second.
#[derive(Default)]
struct Rate {
    second: Option<Instant>,
    count: u32,
}

impl Rate {
    fn admits(&mut self, sandbox: &Arc<Sandbox>) -> bool {
        if self.second.is_none_or(|second| second.elapsed() >= Duration::from_secs(1)) {
            *self = Self { second: Some(Instant::now()), count: 0 };
        }
        self.count = self.count.saturating_add(1);
        if self.count == MAX_LINES_A_SECOND + 1 {
            let notice = format!("log lines past the limit of {MAX_LINES_A_SECOND} a second were dropped");
            sandbox.log(0, Level::Warn, &notice, "");
        }
        self.count <= MAX_LINES_A_SECOND
    }
}

impl Sandbox {
    /// The activity that a message is for. Code that outlived its own call, such as a pooled connection's, acts for the
    /// newest one still running.
    pub(super) fn access_of(self: &Arc<Self>, id: ActivityId) -> Arc<Access> {
        if let Some(access) = self.performer.access() {
            return access;
        }
        let table = &mut *self.table.lock();
        let newest = || table.activities.iter().max_by_key(|(id, _)| **id).map(|(_, activity)| activity);
        if let Some(activity) = table.activities.get(&id).or_else(newest) {
            return activity.access.clone();
        }
        self.background_access(table)
    }

    /// For what is done outside any call.
    pub(super) fn background_access(self: &Arc<Self>, table: &mut Table) -> Arc<Access> {
        let unattended = |mode| {
            let ledger = Ledger::unattended(&self.services, &table.unit.members[0].label);
            Access::new(&ledger, &table.unit, &self.instance, mode, Default::default())
        };
        // A file that was only listed has nobody's consent to do anything.
        if !table.has_been_called {
            return unattended(Mode::Loading);
        }
        let open_record = || {
            tokio::spawn(self.clone().close_background_record());
            unattended(Mode::Background)
        };
        table.background.get_or_insert_with(open_record).clone()
    }

    /// Logs a line for the host, and for the caller of `id`. A line of no running call, such as one from the pipe that
    /// all calls share, may be any session's, so it goes to none.
    fn log(&self, id: ActivityId, level: Level, message: &str, fields: &str) {
        let origin = {
            let table = self.table.lock();
            let only = || table.activities.values().next().filter(|_| table.activities.len() == 1);
            let activity = table.activities.get(&id).or_else(only);
            activity.map_or(&table.unit.members[0].label, |activity| &activity.access.ledger.name).clone()
        };
        self.tell_caller(id, Remark::Log(self.services.log(level, &origin, message, fields)));
    }

    fn tell_caller(&self, id: ActivityId, remark: Remark) {
        let found = self.table.lock().activities.get(&id).map(|activity| (activity.access.clone(), activity.is_hook));
        match found {
            Some((access, true)) => access.ledger.deliver(remark),
            Some((access, false)) => access.ledger.remark(remark),
            None => {}
        }
    }

    async fn close_background_record(self: Arc<Self>) {
        tokio::time::sleep(BACKGROUND_PERIOD).await;
        let Some(access) = self.table.lock().background.take() else { return };
        // A write that was allowed a moment ago may not have happened yet.
        self.stopped.run_until_cancelled(tokio::time::sleep(BACKGROUND_PERIOD)).await;
        access.ledger.close_unattended().await;
    }

    fn receive(self: &Arc<Self>, message: FromSandbox, rate: &mut Rate) {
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
            FromSandbox::Question(number, question) => {
                let (sandbox, answer) = (self.clone(), requests::answer(self, question, Vec::new()));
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
                    self.tell_caller(id, Remark::Progress(progress));
                }
            }
            FromSandbox::Stray(error) if rate.admits(self) => {
                let ledger = Ledger::unattended(&self.services, &self.table.lock().unit.members[0].label);
                let error = self
                    .services
                    .log(Level::Error, &ledger.name, &format!("uncaught outside any call: {error}"), "")
                    .message;
                if self.table.lock().has_been_called {
                    tokio::spawn(async move { ledger.commit(Status::Failed, None, Some(&error)).await });
                }
            }
            FromSandbox::Log { .. } | FromSandbox::Progress(..) | FromSandbox::Stray(_) => {}
            FromSandbox::Used(id, need) => self.access_of(id).ledger.effect(need, true),
            FromSandbox::Refused(id, need, why) => drop(self.access_of(id).refuse(need, why)),
            FromSandbox::Imported(file) => {
                let mut table = self.table.lock();
                if table.imported.len() < MAX_IMPORTS
                    && table.unit.capabilities().check(&Need::Read(file.path.clone())).is_allowed()
                {
                    table.imported.push(file);
                    drop(table);
                    self.pool.upgrade().inspect(|pool| pool.has_new_import.notify_one());
                }
            }
            FromSandbox::OpenedDatabase => self.instance.note_database(),
            FromSandbox::Idle if self.is_idle() && !self.unit().keeps_state() => self.retire(),
            FromSandbox::Idle => {}
            FromSandbox::Dying(cause) => self.kill(cause.into()),
        }
    }
}
