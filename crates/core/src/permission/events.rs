//! Delivers a running tool's log lines and progress to its caller. They are queued if after hooks must see them first.

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolhost_protocol::Level;

use super::CallState;
use crate::caller::{LogLine, Progress};

/// Events past this are dropped when hooks cannot keep up with the tool. The host's log still has every line.
const MAX_WAITING: usize = 1000;

/// Something that a tool reports to its caller while it runs.
pub enum CallEvent {
    Log(LogLine),
    Progress(Progress),
}

#[derive(Default)]
pub(super) struct EventQueue {
    /// `None` while events go straight to the caller.
    waiting: Mutex<Option<Vec<CallEvent>>>,
    arrived: Notify,
}

impl CallState {
    pub fn log(&self, level: Level, message: &str, fields: &str) {
        self.emit(CallEvent::Log(self.services.log(level, &self.name, message, fields)));
    }

    pub fn progress(&self, progress: Progress) {
        self.emit(CallEvent::Progress(progress));
    }

    /// Delivers an event, or queues it for the after hooks.
    pub fn emit(&self, event: CallEvent) {
        if let Some(waiting) = &mut *self.events.waiting.lock() {
            waiting.extend((waiting.len() < MAX_WAITING).then_some(event));
            return self.events.arrived.notify_one();
        }
        self.deliver(event);
    }

    /// Queues later events for [`Self::next_events`] instead of delivering them.
    pub fn queue_events(&self) {
        *self.events.waiting.lock() = Some(Vec::new());
    }

    pub async fn next_events(&self) -> Vec<CallEvent> {
        self.events.arrived.notified().await;
        self.events.waiting.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Masks an event, and passes it to the caller.
    pub fn deliver(&self, event: CallEvent) {
        let masker = &self.services.masker;
        match event {
            CallEvent::Log(mut line) => {
                line.message = masker.text(&line.message).into_owned();
                line.fields = line.fields.map(|fields| masker.json(&fields).into_owned());
                self.caller.log(&line);
            }
            CallEvent::Progress(mut progress) => {
                progress.message = progress.message.map(|message| masker.text(&message).into_owned());
                self.caller.progress(progress);
            }
        }
    }
}
