//! Relays `fetch` to the host, which checks, routes and retries it. The JavaScript half is `runtime-js/src/fetch.ts`.

use std::sync::atomic::{AtomicU32, Ordering};

use deno_core::{ByteString, JsBuffer, ToJsBuffer, op2};
use deno_error::JsErrorBox;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use toolhost_protocol::{Answer, Chunk, Fault, FetchStart, Reply, Request, UploadBody};

use super::{js_error, with_code};
use crate::link;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing {
    id: u32,
    method: String,
    url: String,
    headers: Vec<(ByteString, ByteString)>,
    body: Option<JsBuffer>,
    is_streamed: bool,
    redirect: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    status: u16,
    status_text: String,
    url: String,
    redirected: bool,
    headers: Vec<(ByteString, ByteString)>,
    arrived: Download,
}

/// The next bytes of the body, and whether they are the last.
type Download = (ToJsBuffer, bool);

fn to_js(chunk: Chunk) -> Download {
    (chunk.bytes.into_vec().into(), chunk.is_last)
}

/// A network failure is a `TypeError`, as the standard says; a denial is not, so that it is not retried.
fn failure(answer: Answer) -> JsErrorBox {
    match answer.err().unwrap_or_else(link::unexpected) {
        denial @ Fault::Denied(_) => js_error(denial),
        Fault::System { code, message } => with_code(JsErrorBox::type_error(message), code),
        fault => JsErrorBox::type_error(fault.to_string()),
    }
}

/// The next request id. The counter is process-wide, because workers share the host's table of requests.
#[op2(fast)]
pub fn op_toolhost_fetch_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[op2]
#[serde]
pub async fn op_toolhost_fetch(#[smi] activity: u32, #[serde] request: Outgoing) -> Result<Head, JsErrorBox> {
    let Outgoing { id, method, url, headers, body, is_streamed, redirect } = request;
    let headers = headers.into_iter().map(|(name, value)| (name.to_vec(), value.to_vec())).collect();
    let body = match body {
        Some(bytes) => UploadBody::Whole(ByteBuf::from(bytes.to_vec())),
        None if is_streamed => UploadBody::Streamed,
        None => UploadBody::Empty,
    };
    match link::ask(activity, Request::Fetch(Box::new(FetchStart { id, method, url, headers, body, redirect }))).await {
        Ok(Reply::Head(head)) => Ok(Head {
            status: head.status,
            status_text: head.status_text,
            url: head.url,
            redirected: head.redirected,
            headers: head.headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            arrived: to_js(head.arrived),
        }),
        other => Err(failure(other)),
    }
}

#[op2]
pub async fn op_toolhost_fetch_upload(#[smi] id: u32, #[buffer] chunk: Option<JsBuffer>) -> Result<(), JsErrorBox> {
    let chunk = chunk.map(|bytes| ByteBuf::from(bytes.to_vec()));
    link::ask(0, Request::FetchUpload(id, chunk)).await.map(drop).map_err(|fault| failure(Err(fault)))
}

#[op2]
#[serde]
pub async fn op_toolhost_fetch_download(#[smi] id: u32) -> Result<Download, JsErrorBox> {
    match link::ask(0, Request::FetchDownload(id)).await {
        Ok(Reply::Chunk(chunk)) => Ok(to_js(chunk)),
        other => Err(failure(other)),
    }
}

#[op2(fast)]
pub fn op_toolhost_fetch_abort(#[smi] id: u32) {
    link::tell(Request::FetchAbort(id));
}
