//! One sandbox's requests in flight. Bodies move a chunk at a time, only when the other side asks.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures::stream::{BoxStream, Peekable};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolhost_protocol::{Answer, Chunk, Fault, FetchHead, FetchStart, Reply, UploadBody};

use super::Performer;
use crate::fetch::{Body, Redirect, Request};
use crate::permission::Access;

const MAX_OPEN: usize = 4096;
const CHUNK_BYTES: usize = 256 << 10;

type Download = Peekable<BoxStream<'static, io::Result<Bytes>>>;

#[derive(Clone, Default)]
pub struct Fetches(Arc<Mutex<HashMap<u32, Open>>>);

struct Open {
    owner: Weak<Access>,
    aborted: CancellationToken,
    upload: Option<mpsc::Sender<Bytes>>,
    download: Option<Download>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.aborted.cancel();
    }
}

fn aborted() -> Fault {
    Fault::Failed("the request was aborted".into())
}

impl Fetches {
    pub fn start(
        &self,
        access: &Arc<Access>,
        start: FetchStart,
        performer: Arc<dyn Performer>,
    ) -> impl Future<Output = Answer> + use<> {
        let (fetches, access, id, token) = (self.clone(), access.clone(), start.id, CancellationToken::new());
        let (upload, chunks) = mpsc::channel(1);
        let request = to_request(start, chunks);
        let is_admitted = {
            let mut open = self.0.lock();
            open.insert(
                id,
                Open { owner: Arc::downgrade(&access), aborted: token.clone(), upload: Some(upload), download: None },
            );
            open.len() <= MAX_OPEN
        };
        let sent = async move {
            if !is_admitted {
                return Err(Fault::Failed(format!(
                    "more than the limit of {MAX_OPEN} requests are open; read or cancel their bodies"
                )));
            }
            token.run_until_cancelled(performer.fetch(&access, request?)).await.ok_or_else(aborted)?
        };
        async move {
            let response = sent.await.inspect_err(|_| fetches.abort(id))?;
            let arrived = fetches.take_arrived(id, response.body.peekable())?;
            Ok(Reply::Head(FetchHead {
                status: response.status.as_u16(),
                status_text: response.reason,
                url: response.url.into(),
                redirected: response.redirected,
                headers: response
                    .headers
                    .iter()
                    .map(|(name, value)| (name.as_str().into(), value.as_bytes().into()))
                    .collect(),
                arrived,
            }))
        }
    }

    pub fn upload(&self, id: u32, chunk: Option<ByteBuf>) -> impl Future<Output = Answer> + use<> {
        let sender = self
            .0
            .lock()
            .get_mut(&id)
            .and_then(|open| if chunk.is_some() { open.upload.clone() } else { open.upload.take() });
        async move {
            let sender = sender.ok_or_else(aborted)?;
            // An empty chunk marks the end, so that a body cut short is never taken for a whole one.
            match chunk {
                Some(chunk) if chunk.is_empty() => {}
                chunk => sender.send(chunk.unwrap_or_default().into_vec().into()).await.map_err(|_| aborted())?,
            }
            Ok(Reply::Done)
        }
    }

    pub fn download(&self, id: u32) -> impl Future<Output = Answer> + use<> {
        let fetches = self.clone();
        let taken = self.0.lock().get_mut(&id).and_then(|open| Some((open.download.take()?, open.aborted.clone())));
        async move {
            let (mut body, token) = taken.ok_or_else(aborted)?;
            let failure =
                token.run_until_cancelled(Pin::new(&mut body).next_if(Result::is_err)).await.ok_or_else(aborted)?;
            failure.transpose().map_err(|error| Fault::Failed(error.to_string())).inspect_err(|_| fetches.abort(id))?;
            fetches.take_arrived(id, body).map(Reply::Chunk)
        }
    }

    /// Takes what needs no waiting, up to any error, and keeps the rest of `body` for the next download.
    fn take_arrived(&self, id: u32, mut body: Download) -> Result<Chunk, Fault> {
        let mut chunk = Chunk::default();
        while chunk.bytes.len() < CHUNK_BYTES
            && let Some(Some(Ok(bytes))) = Pin::new(&mut body).next_if(Result::is_ok).now_or_never()
        {
            chunk.bytes.extend_from_slice(&bytes);
        }
        chunk.is_last = matches!(Pin::new(&mut body).peek().now_or_never(), Some(None));
        if chunk.is_last {
            self.abort(id);
        } else {
            self.0.lock().get_mut(&id).ok_or_else(aborted)?.download = Some(body);
        }
        Ok(chunk)
    }

    pub fn abort(&self, id: u32) {
        self.0.lock().remove(&id);
    }

    pub fn abort_for_call(&self, access: &Arc<Access>) {
        self.0.lock().retain(|_, open| open.owner.as_ptr() != Arc::as_ptr(access));
    }

    pub fn abort_all(&self) {
        self.0.lock().clear();
    }
}

fn to_request(start: FetchStart, chunks: mpsc::Receiver<Bytes>) -> Result<Request, Fault> {
    fn invalid(error: impl std::fmt::Display) -> Fault {
        Fault::Failed(format!("invalid request: {error}"))
    }
    let mut request = Request::new(start.method.parse().map_err(invalid)?, start.url.parse().map_err(invalid)?);
    for (name, value) in start.headers {
        let name = http::HeaderName::from_bytes(&name).map_err(invalid)?;
        request.headers.try_append(name, value.try_into().map_err(invalid)?).map_err(invalid)?;
    }
    request.redirect = match start.redirect.as_str() {
        "manual" => Redirect::Manual,
        "error" => Redirect::Error,
        _ => Redirect::Follow,
    };
    request.body = match start.body {
        UploadBody::Empty => Body::Empty,
        UploadBody::Whole(bytes) => Body::Bytes(bytes.into_vec().into()),
        UploadBody::Streamed => Body::Stream(Box::pin(futures::stream::try_unfold(chunks, |mut chunks| async {
            let chunk = chunks.recv().await.ok_or(io::ErrorKind::ConnectionAborted)?;
            Ok((!chunk.is_empty()).then_some((chunk, chunks)))
        }))),
    };
    Ok(request)
}
