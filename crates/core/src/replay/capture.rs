//! Captures a response body or a program's output for a case, while it streams to the tool.

use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;

use toolhost_protocol::MAX_RECORDED_BYTES;

use super::transcript::Transcript;

type OnEnd = Box<dyn FnOnce(&Transcript, &[u8]) + Send>;

/// Collects a stream's bytes, and passes them to a callback when dropped, unless there are none. The case is not
/// finished until every capture is dropped.
pub(super) struct Capture {
    transcript: Arc<Transcript>,
    bytes: Vec<u8>,
    on_end: Option<OnEnd>,
    _pending: TaskTrackerToken,
}

impl Capture {
    pub fn new(transcript: &Arc<Transcript>, on_end: impl FnOnce(&Transcript, &[u8]) + Send + 'static) -> Self {
        Self {
            transcript: transcript.clone(),
            bytes: Vec::new(),
            on_end: Some(Box::new(on_end)),
            _pending: transcript.captures.token(),
        }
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
            on_end(&self.transcript, &self.bytes);
        }
    }
}
