//! Keeps a provider's secret from the tool when the server repeats it, as debug endpoints and error pages do.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::HeaderValue;

use super::Response;
use crate::mask::Masker;

/// Masks, in `response`, those of the `known` secrets that were in the `added` header values.
pub fn mask(mut response: Response, known: &Masker, added: &[u8]) -> Response {
    if added.is_empty() {
        return response;
    }
    let masker = known.narrowed_to(added);
    if masker.is_empty() {
        return response;
    }
    for value in response.headers.values_mut() {
        if let Cow::Owned(masked) = masker.bytes(value.as_bytes()) {
            *value = HeaderValue::try_from(masked).expect("masking adds only plain characters");
        }
    }
    if let Cow::Owned(masked) = masker.text(response.url.as_str()) {
        response.url = masked.parse().unwrap_or(response.url);
    }
    let reason = masker.text(&response.reason).into_owned();
    Response { reason, body: masked_stream(masker, response.body), ..response }
}

/// Masks a stream. Only a tail that may be the start of a secret is buffered, so that streamed events are not delayed.
fn masked_stream(masker: Masker, body: BoxStream<'static, io::Result<Bytes>>) -> BoxStream<'static, io::Result<Bytes>> {
    let mut buffer = Vec::new();
    let release = move |chunk: Option<Bytes>| {
        buffer.extend_from_slice(chunk.as_deref().unwrap_or_default());
        let length = if chunk.is_some() { masker.settled_length(&buffer) } else { buffer.len() };
        let released = Bytes::from(masker.bytes(&buffer[..length]).into_owned());
        buffer.drain(..length);
        released
    };
    let chunks = body.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(release);
    chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_is_masked_however_the_body_is_cut() {
        let known = Masker::default();
        ["token-that-ends-in-t", "another-secret-value", "admin"].iter().for_each(|secret| known.add(secret));
        let body = b"admin: token-that-ends-in-t, another-secret-value, token-that";
        for size in 1..=body.len() {
            let chunks = stream::iter(body.chunks(size).map(|chunk| Ok(Bytes::from_static(chunk)))).boxed();
            let masked = masked_stream(known.narrowed_to(b"admin token-that-ends-in-t"), chunks);
            let masked = masked.try_collect::<Vec<_>>().await.unwrap().concat();
            assert_eq!(masked, b"admin: [masked], another-secret-value, token-that", "{size}");
        }
    }
}
