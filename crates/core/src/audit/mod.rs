//! The audit log: one JSON line for each call, and a short one before a call's first effect.
//!
//! Invariant: a line has been handed to the kernel when [`AuditLog::commit`] returns, so it outlives the host.

mod file;
mod filter;
mod read;
mod record;
mod snapshot;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use serde_json::value::RawValue;

use self::file::LogFile;
pub use self::filter::Query;
pub use self::read::{AuditReader, Follower};
pub use self::record::{Effect, EffectEntry, Entry, Record, Status};

/// The most that is buffered while the log cannot be written. No call runs meanwhile, so only refusals accumulate.
const MAX_BACKLOG_BYTES: usize = 16 << 20;

/// The audit log cannot be written or read.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AuditError {
    /// Writing failed. Calls are refused until it works again.
    #[error("cannot write the audit log ({place}): {cause}")]
    Write {
        /// The file, or standard output.
        place: String,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// Reading failed.
    #[error("cannot read the audit log ({}): {cause}", path.display())]
    Read {
        /// The log.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
}

impl AuditError {
    /// The message with which calls are refused.
    pub fn refusal(&self) -> String {
        format!("calls are refused until the audit log works again: {self}")
    }
}

/// Where records go.
pub struct AuditLog(Mutex<State>);

struct State {
    sink: Sink,
    /// Whole lines that wait for the next write.
    pending: Vec<u8>,
    /// Counts successful writes, so that a call can tell whether another call's write included its line.
    writes: u64,
    failing: bool,
}

enum Sink {
    File(LogFile),
    Stdout,
}

impl AuditLog {
    /// A log in an owner-only file that git ignores. Nothing is opened until the first call.
    pub fn file(path: PathBuf) -> Self {
        Self::new(Sink::File(LogFile::new(path, file::ROTATE_AT_BYTES)))
    }

    /// A log on standard output, for a collector to pick up.
    pub fn stdout() -> Self {
        Self::new(Sink::Stdout)
    }

    fn new(sink: Sink) -> Self {
        Self(Mutex::new(State { sink, pending: Vec::new(), writes: 0, failing: false }))
    }

    /// Whether a call may start. After a failure, this tries again to write what was held back.
    pub fn ready(&self) -> Result<(), AuditError> {
        let mut state = self.0.lock();
        let unopened = matches!(&state.sink, Sink::File(file) if !file.is_open());
        if state.failing || unopened { state.flush() } else { Ok(()) }
    }

    /// Whether a call could start, found out without making the file.
    pub fn check(&self) -> Result<(), AuditError> {
        let mut state = self.0.lock();
        match &state.sink {
            _ if state.failing => state.flush(),
            Sink::File(file) => file.check().map_err(|cause| state.error(cause)),
            Sink::Stdout => Ok(()),
        }
    }

    /// Writes one record. Calls that finish in the same turn of the runtime share one write.
    pub async fn commit(&self, record: &Record<'_, &RawValue>) -> Result<(), AuditError> {
        let writes = self.0.lock().append(record)?;
        let mut guard = FlushGuard { log: self, writes: Some(writes) };
        yield_once().await;
        guard.finish()
    }
}

impl State {
    fn append(&mut self, record: &Record<'_, &RawValue>) -> Result<u64, AuditError> {
        if self.pending.len() > MAX_BACKLOG_BYTES {
            self.flush()?;
        }
        record.write_line(&mut self.pending);
        Ok(self.writes)
    }

    fn flush(&mut self) -> Result<(), AuditError> {
        let written = match &mut self.sink {
            Sink::File(file) => file.append(&self.pending),
            Sink::Stdout => io::stdout().lock().write_all(&self.pending),
        };
        self.failing = written.is_err();
        written.map_err(|cause| self.error(cause))?;
        self.pending.clear();
        self.writes += 1;
        Ok(())
    }

    fn error(&self, cause: io::Error) -> AuditError {
        let place = match &self.sink {
            Sink::File(file) => file.path().display().to_string(),
            Sink::Stdout => "standard output".to_owned(),
        };
        AuditError::Write { place, cause: Arc::new(cause) }
    }
}

/// Makes sure that an appended line is written, even if the future that appended it is dropped.
struct FlushGuard<'a> {
    log: &'a AuditLog,
    writes: Option<u64>,
}

impl FlushGuard<'_> {
    fn finish(&mut self) -> Result<(), AuditError> {
        let Some(writes) = self.writes.take() else { return Ok(()) };
        let mut state = self.log.0.lock();
        if state.writes == writes { state.flush() } else { Ok(()) }
    }
}

impl Drop for FlushGuard<'_> {
    fn drop(&mut self) {
        // A failure is kept in the state, and refuses the next call.
        _ = self.finish();
    }
}

/// Unlike `tokio::task::yield_now`, this does not wait for a poll of the I/O driver, which costs a system call.
async fn yield_once() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
