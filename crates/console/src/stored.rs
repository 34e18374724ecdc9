//! What the page keeps across reloads and restarts: each tool's input, the view, the audit filters and the theme.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::Notify;
use toolhost::{CancellationToken, Host, Level};

const FORMAT_VERSION: u32 = 1;
/// Each keystroke is a change, so changes are gathered before the file is written.
const WRITE_DELAY: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    values: Map<String, Value>,
}

/// The page's key-value store, which is written to a file in the background.
pub struct Stored {
    host: Host,
    values: Mutex<Map<String, Value>>,
    changed: Notify,
}

impl Stored {
    /// Reads the stored values. An unreadable file counts as empty, so that the console still starts.
    pub fn read(host: &Host) -> Self {
        let file = host.page_store().read().and_then(|text| serde_json::from_str::<File>(&text).ok());
        let values = file.filter(|file| file.version == FORMAT_VERSION).map(|file| file.values).unwrap_or_default();
        Self { host: host.clone(), values: Mutex::new(values), changed: Notify::new() }
    }

    pub fn all(&self) -> Map<String, Value> {
        self.values.lock().clone()
    }

    pub fn set(&self, key: String, value: Value) {
        self.values.lock().insert(key, value);
        self.changed.notify_one();
    }

    /// Schedules another write, since a call may have revealed that some stored input is a secret and must be masked.
    pub fn mask_again(&self) {
        self.changed.notify_one();
    }

    /// Writes each change, and the last one when `stop` comes.
    pub async fn keep_writing(&self, stop: &CancellationToken) {
        loop {
            tokio::select! { biased; () = self.changed.notified() => {}, () = stop.cancelled() => return }
            stop.run_until_cancelled(tokio::time::sleep(WRITE_DELAY)).await;
            let file = serde_json::json!(File { version: FORMAT_VERSION, values: self.all() });
            let store = self.host.page_store();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || store.write(&file.to_string())).await {
                self.host.log(Level::Warn, "console", &format!("the page's input will not outlast a restart: {error}"));
            }
        }
    }
}
