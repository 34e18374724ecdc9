//! Progress notifications: a tool's own, and the heartbeats that keep a client from timing out on a silent tool.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Number;
use toolhost_core::Progress;

/// Well under the 60 seconds after which clients give up on a silent call.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// Too little to move a bar, or to overtake the tool's next figure.
const HEARTBEAT_STEP: f64 = 1e-6;

/// The progress that was last sent for one call.
#[derive(Default)]
pub struct ProgressTracker {
    progress: Option<f64>,
    total: Option<f64>,
    message: Option<String>,
    told_at: Option<Instant>,
}

#[derive(Serialize)]
pub struct Update {
    progress: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl ProgressTracker {
    /// What to send for a tool's report.
    pub fn advance(&mut self, Progress { progress, total, message }: Progress) -> Option<Update> {
        // The protocol requires each figure to exceed the last, even for a report that has only a message.
        let wanted = progress.unwrap_or(self.progress.unwrap_or(0.0).floor() + 1.0);
        let sent = self.progress.map_or(wanted, |last| wanted.max(last.next_up()));
        // Raise the total along with the figure, so that a raised figure does not fill the bar.
        let total = total.map(|total| total + (sent - wanted).floor());
        *self = Self { progress: Some(sent), total, message: message.clone(), told_at: Some(Instant::now()) };
        Some(Update { progress: number(sent)?, total: total.and_then(number), message })
    }

    /// The last report again, unless the tool has just made one.
    pub fn heartbeat(&self) -> Option<Progress> {
        self.told_at.is_none_or(|time| time.elapsed() >= HEARTBEAT).then(|| Progress {
            progress: Some(self.progress.map_or(0.0, |last| last + HEARTBEAT_STEP)),
            total: self.total,
            message: self.message.clone(),
        })
    }
}

/// Written as JavaScript wrote it: 3, not 3.0.
fn number(value: f64) -> Option<Number> {
    let whole = value as i64;
    if whole as f64 == value { Some(whole.into()) } else { Number::from_f64(value) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn heartbeats_rise_and_leave_the_tools_own_figures_alone() {
        let mut tracker = ProgressTracker::default();
        let beat = |tracker: &mut ProgressTracker| {
            tracker.told_at = None;
            let heartbeat = tracker.heartbeat().unwrap();
            json!(tracker.advance(heartbeat))
        };
        let report = |done| Progress { progress: Some(done), total: Some(3.0), message: Some("Copying".into()) };
        assert_eq!([beat(&mut tracker), beat(&mut tracker)], [json!({ "progress": 0 }), json!({ "progress": 1e-6 })]);
        assert_eq!(json!(tracker.advance(report(1.0)))["progress"], 1);
        assert_eq!(beat(&mut tracker), json!({ "progress": 1.000001, "total": 3, "message": "Copying" }));
        assert_eq!(json!(tracker.advance(report(2.0))), json!({ "progress": 2, "total": 3, "message": "Copying" }));
    }
}
