//! HTTP responses: plain JSON where one message is all there is, and an event stream otherwise.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use rmcp::ErrorData;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::DropGuard;

use crate::message::{Outgoing, Role};

pub type Response = http::Response<Body>;

/// Proxies and clients give up on a response that stays silent.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub fn empty(status: StatusCode) -> Response {
    with_status(status, Response::default())
}

pub fn with_status(status: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = status;
    response
}

pub fn json_body(body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn json(message: Outgoing) -> Response {
    with_status(
        if message.role == Role::Rejection { StatusCode::BAD_REQUEST } else { StatusCode::OK },
        // The message counts as unread until the connection drops these bytes.
        json_body(Bytes::from_owner(message)),
    )
}

pub fn refusal(status: StatusCode, reason: &'static str) -> Response {
    with_status(status, json(Outgoing::error(RawValue::NULL, &ErrorData::invalid_request(reason, None))))
}

/// Responds with one request's messages. `if_abandoned` cancels its token only if the client leaves before the final
/// response.
pub async fn exchange(mut messages: Receiver<Outgoing>, if_abandoned: Option<DropGuard>) -> Response {
    let first = match tokio::time::timeout(KEEP_ALIVE, messages.recv()).await {
        Ok(Some(response)) if response.role != Role::Interim => {
            if_abandoned.map(DropGuard::disarm);
            return json(response);
        }
        first => first.ok().flatten(),
    };
    let rest = futures::stream::unfold(Some((messages, if_abandoned)), |open| async {
        let (mut messages, if_abandoned) = open?;
        let message = messages.recv().await?;
        if message.role == Role::Interim {
            return Some((message, Some((messages, if_abandoned))));
        }
        if_abandoned.map(DropGuard::disarm);
        Some((message, None))
    });
    events(futures::stream::iter(first).chain(rest))
}

pub fn events(messages: impl Stream<Item = Outgoing> + Send + 'static) -> Response {
    fn comment() -> Bytes {
        Bytes::from_static(b":\n\n")
    }
    let frames = futures::stream::unfold(messages.boxed(), |mut messages| async {
        let frame = match tokio::time::timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => {
                let mut message = message?;
                message.json = [b"event: message\ndata: ", &message.json[..], b"\n\n"].concat();
                Bytes::from_owner(message)
            }
            Err(_) => comment(),
        };
        Some((frame, messages))
    });
    // The opening comment makes proxies pass the headers on.
    let mut response =
        Response::new(Body::from_stream(futures::stream::iter([comment()]).chain(frames).map(Ok::<_, Infallible>)));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
