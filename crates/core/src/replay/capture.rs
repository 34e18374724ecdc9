//! Keeping a body or a program's output for a case, while it flows on.

use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;

use toolhost_protocol::MAX_RECORDED_BYTES;

use super::tape::Tape;

type OnEnd = Box<dyn FnOnce(&Tape, &[u8]) + Send>;

/// Collects a stream, and hands it over when dropped, unless it is empty. The case waits for that.
pub(super) struct Capture {
    tape: Arc<Tape>,
    bytes: Vec<u8>,
    on_end: Option<OnEnd>,
    _pending: TaskTrackerToken,
}

impl Capture {
    pub fn new(tape: &Arc<Tape>, on_end: impl FnOnce(&Tape, &[u8]) + Send + 'static) -> Self {
        Self { tape: tape.clone(), bytes: Vec::new(), on_end: Some(Box::new(on_end)), _pending: tape.captures.token() }
    }

    pub fn add(&mut self, chunk: &[u8]) {
        if self.bytes.len() <= MAX_RECORDED_BYTES {
            self.bytes.extend_from_slice(chunk);
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if let Some(on_end) = self.on_end.take().filter(|_| !self.bytes.is_empty()) {
            on_end(&self.tape, &self.bytes);
        }
    }
}
