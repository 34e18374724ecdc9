//! What a tool says to its caller while it runs. Where there are after hooks, it waits for them.

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolhost_protocol::Level;

use super::Ledger;
use crate::caller::{LogLine, Progress};

/// Past this, hooks are too slow for the tool, and the caller misses some. The host's log has every line.
const MAX_WAITING: usize = 1000;

pub enum Remark {
    Log(LogLine),
    Progress(Progress),
}

#[derive(Default)]
pub(super) struct Remarks {
    /// `None` while they go straight to the caller.
    waiting: Mutex<Option<Vec<Remark>>>,
    arrived: Notify,
}

impl Ledger {
    pub fn log(&self, level: Level, message: &str, fields: &str) {
        self.remark(Remark::Log(self.services.log(level, &self.name, message, fields)));
    }

    pub fn progress(&self, progress: Progress) {
        self.remark(Remark::Progress(progress));
    }

    pub fn remark(&self, remark: Remark) {
        if let Some(waiting) = &mut *self.remarks.waiting.lock() {
            waiting.extend((waiting.len() < MAX_WAITING).then_some(remark));
            return self.remarks.arrived.notify_one();
        }
        self.deliver(remark);
    }

    /// From now on, remarks wait for [`Self::next_remarks`].
    pub fn hold_remarks(&self) {
        *self.remarks.waiting.lock() = Some(Vec::new());
    }

    pub async fn next_remarks(&self) -> Vec<Remark> {
        self.remarks.arrived.notified().await;
        self.remarks.waiting.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Masks a remark, and gives it to the caller.
    pub fn deliver(&self, remark: Remark) {
        let masker = &self.services.masker;
        match remark {
            Remark::Log(mut line) => {
                line.message = masker.text(&line.message).into_owned();
                line.fields = line.fields.map(|fields| masker.json(&fields).into_owned());
                self.caller.log(&line);
            }
            Remark::Progress(mut progress) => {
                progress.message = progress.message.map(|message| masker.text(&message).into_owned());
                self.caller.progress(progress);
            }
        }
    }
}
