//! Lists and answers the permission requests that this project's other hosts are waiting on.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use toolhost::{Choice, Host};

use crate::events::epoch_ms;
use crate::{App, Failure};

pub fn waiting(host: &Host) -> Value {
    let requests = host.project().approvals().list().into_iter().map(|request| {
        json!({
            "id": request.id,
            "tool": request.tool,
            "text": request.text,
            "askedAt": epoch_ms(request.asked_at),
            "choices": menu(request.choices()),
        })
    });
    requests.collect()
}

/// The answers to offer, worded as everywhere else.
pub fn menu(choices: &[Choice]) -> Value {
    choices.iter().map(|choice| json!({ "name": choice.name(), "label": choice.label() })).collect()
}

#[derive(Deserialize)]
pub struct Answer {
    id: String,
    choice: Choice,
}

pub async fn answer(State(app): State<Arc<App>>, Json(answer): Json<Answer>) -> Result<(), Failure> {
    app.host.project().approvals().answer(&answer.id, answer.choice).map_err(Failure::not_done)
}
