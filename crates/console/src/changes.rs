//! What a call changed, and undoing it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{App, Failure};

/// The id of an audit record. The page always names one, so that it never undoes a newer call than it shows.
#[derive(Deserialize)]
pub struct Chosen {
    call: String,
}

pub async fn diff(State(app): State<Arc<App>>, Query(Chosen { call }): Query<Chosen>) -> Result<Json<Value>, Failure> {
    let diff = app.host.history().diff(Some(&call)).await.map_err(Failure::gone)?;
    let mut shown = json!(diff);
    shown["notCovered"] = diff.not_covered.iter().map(ToString::to_string).collect();
    Ok(Json(shown))
}

pub async fn undo(State(app): State<Arc<App>>, Json(Chosen { call }): Json<Chosen>) -> Result<(), Failure> {
    // In a task of its own, so that neither a closed page nor Ctrl-C ends it between its changes and its audit record.
    let host = app.host.clone();
    let undone = app.tasks.spawn(async move { host.history().undo(Some(&call)).await });
    undone.await?.map(drop).map_err(Failure::gone)
}
