//! Recording and replaying `fetch`, as the tool sees it: before providers, retries and redirects.

use std::io;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, StatusCode, header};
use serde_json::{Value, json};
use toolhost_protocol::Fault;

use super::capture::Capture;
use super::effect::Kind;
use super::player::Player;
use super::recorder::Recorder;
use super::transcript::Transcript;
use super::{content, scrub};
use crate::fetch::{Body, FetchError, Request, Response, is_credential_header};
use crate::mask::MASK;
use crate::permission::{Access, CallState};

/// Stands for the random boundary of a multipart body.
const BOUNDARY: &str = "<toolhost:boundary>";

impl Player {
    pub(super) async fn replay_fetch(&self, call_state: &CallState, mut request: Request) -> Result<Response, Fault> {
        let (_, response) =
            self.take(call_state, Kind::Fetch, self.transcript.read_request(&mut request).await?).await?;
        to_response(&response, request).ok_or_else(|| self.malformed("fetch"))
    }
}

impl Recorder {
    pub(super) async fn record_fetch(&self, access: &Access, mut request: Request) -> Result<Response, Fault> {
        let transcript = self.transcript.clone();
        let slot = transcript.begin(Kind::Fetch, transcript.read_request(&mut request).await?);
        let sent = access.fetch(request).await.map_err(FetchError::into_fault);
        let mut response =
            sent.inspect_err(|fault| transcript.amend(slot, |effect| effect.error = Some(fault.into())))?;
        let mut head = json!({
            "status": response.status.as_u16(),
            "headers": describe_headers(&response.headers, |name| name == header::SET_COOKIE),
        });
        transcript.mask_in_case(scrub::cookies_in(&response.headers));
        if response.status.canonical_reason().unwrap_or_default() != response.reason {
            head["statusText"] = response.reason.as_str().into();
        }
        if response.redirected {
            head["redirectedTo"] = response.url.as_str().into();
        }
        transcript.amend(slot, |effect| effect.response = head);

        // Only what the tool reads is kept, so an endless body can be recorded too.
        let mut capture = Capture::new(&transcript, move |transcript, bytes| {
            let mut tokens = Vec::new();
            scrub::tokens_in(&serde_json::from_slice(bytes).unwrap_or_default(), &mut tokens);
            transcript.mask_in_case(tokens);
            let body = transcript.content(bytes);
            transcript.amend(slot, |effect| effect.response["body"] = body);
        });
        let keep = move |chunk: &io::Result<Bytes>| match chunk {
            Ok(chunk) => capture.add(chunk),
            Err(error) => transcript.amend(slot, |effect| effect.response["brokeOff"] = error.to_string().into()),
        };
        response.body = response.body.inspect(keep).boxed();
        Ok(response)
    }
}

impl Transcript {
    /// Takes in the whole of a streamed body, and gives the request as a case shows it.
    async fn read_request(&self, request: &mut Request) -> Result<Value, Fault> {
        let body = match std::mem::take(&mut request.body) {
            Body::Empty => None,
            Body::Bytes(bytes) => Some(bytes),
            Body::Stream(chunks) => {
                let chunks: Vec<_> = chunks.try_collect().await.map_err(|error| Fault::Failed(error.to_string()))?;
                Some(chunks.concat().into())
            }
        };
        let asked = self.describe_request(request, body.as_deref());
        request.body = body.map_or(Body::Empty, Body::Bytes);
        Ok(asked)
    }

    fn describe_request(&self, request: &Request, body: Option<&[u8]>) -> Value {
        let mut asked = json!({ "method": request.method.as_str(), "url": request.url.as_str() });
        if !request.headers.is_empty() {
            asked["headers"] = describe_headers(&request.headers, is_credential_header);
        }
        let Some(body) = body else { return asked };
        let content_type = request.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        asked["body"] = match content_type.and_then(|text| text.split_once("boundary=")) {
            Some((start, boundary)) if !boundary.is_empty() => {
                asked["headers"]["content-type"] = format!("{start}boundary={BOUNDARY}").into();
                let (mut steady, mut copied) = (Vec::new(), 0);
                for at in memchr::memmem::find_iter(body, boundary) {
                    steady.extend([&body[copied..at], BOUNDARY.as_bytes()].concat());
                    copied = at + boundary.len();
                }
                self.content(&[&steady, &body[copied..]].concat())
            }
            _ => self.content(body),
        };
        asked
    }
}

fn describe_headers(headers: &HeaderMap, is_hidden: impl Fn(&HeaderName) -> bool) -> Value {
    let describe = |name: &HeaderName| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let hide = |value: &str| match value.split_once('=').filter(|_| name == header::SET_COOKIE) {
            Some((cookie, _)) => format!("{cookie}={MASK}"),
            None => MASK.into(),
        };
        let mut values: Vec<String> =
            values.map(|value| if is_hidden(name) { hide(&value) } else { value.into() }).collect();
        (name.to_string(), if values.len() == 1 { Value::from(values.remove(0)) } else { values.into() })
    };
    headers.keys().map(describe).collect()
}

fn to_response(recorded: &Value, mut request: Request) -> Option<Response> {
    let mut headers = HeaderMap::new();
    for (name, values) in recorded["headers"].as_object().into_iter().flatten() {
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            headers.try_append(HeaderName::try_from(name).ok()?, value.as_str()?.try_into().ok()?).ok()?;
        }
    }
    let redirected_to = recorded["redirectedTo"].as_str();
    request.url.set_fragment(None);
    let chunks = [Ok(content::decode(&recorded["body"])?.into())];
    let broken = recorded["brokeOff"].as_str().map(|cause| Err(io::Error::other(cause)));
    let status = StatusCode::from_u16(recorded["status"].as_u64()?.try_into().ok()?).ok()?;
    Some(Response {
        status,
        reason: recorded["statusText"].as_str().or(status.canonical_reason()).unwrap_or_default().into(),
        url: redirected_to.and_then(|url| url.parse().ok()).unwrap_or(request.url),
        redirected: redirected_to.is_some(),
        headers,
        body: stream::iter(chunks.into_iter().chain(broken)).boxed(),
    })
}
