//! What running calls are waiting to hear from the page. Each question takes one answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{App, Failure};

#[derive(Default)]
pub struct Questions {
    asked: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

impl Questions {
    /// A new question's id, and its answer. Dropping the receiver withdraws it.
    pub fn open(&self) -> (u64, oneshot::Receiver<Value>) {
        let (id, (sender, receiver)) = (self.asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let mut open = self.open.lock();
        open.retain(|_, sender| !sender.is_closed());
        open.insert(id, sender);
        (id, receiver)
    }
}

#[derive(Deserialize)]
pub struct Answer {
    id: u64,
    value: Value,
}

pub async fn answer(State(app): State<Arc<App>>, Json(answer): Json<Answer>) -> Result<(), Failure> {
    let sender = app.questions.open.lock().remove(&answer.id);
    sender.and_then(|sender| sender.send(answer.value).ok()).ok_or_else(|| Failure::gone("that call has moved on"))
}
