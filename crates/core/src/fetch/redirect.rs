//! Redirects, by the rules of the Fetch standard.

use http::{HeaderMap, HeaderName, Method, StatusCode, header};

use super::{Body, FetchError, Redirect, Request};

/// Turns `request` into the next hop, and returns false if the response is for the tool instead.
pub fn advance(
    request: &mut Request,
    status: StatusCode,
    headers: &HeaderMap,
    streamed: bool,
) -> Result<bool, FetchError> {
    let status = status.as_u16();
    if !matches!(status, 301..=303 | 307 | 308) || request.redirect == Redirect::Manual {
        return Ok(false);
    }
    let failed = |cause: &str| FetchError::failed(&request.url, cause);
    if request.redirect == Redirect::Error {
        return Err(failed("it redirects, and the request says `redirect: \"error\"`"));
    }
    let Some(location) = headers.get(header::LOCATION) else { return Ok(false) };
    let next = request.url.join(&String::from_utf8_lossy(location.as_bytes()));
    let next = next.map_err(|_| failed("it redirects to something that is not a URL"))?;

    if status == 303 && request.method != Method::HEAD || status < 303 && request.method == Method::POST {
        request.method = Method::GET;
        request.body = Body::Empty;
        for name in ["content-encoding", "content-language", "content-length", "content-location", "content-type"] {
            request.headers.remove(name);
        }
    } else if streamed {
        return Err(failed("it redirects, and a streamed body cannot be sent twice"));
    }
    request.url = next;
    Ok(true)
}

/// The standard counts only `Authorization`, but many services take their key in a header of their own naming.
pub fn is_credential_header(name: &HeaderName) -> bool {
    let words = ["auth", "cookie", "credential", "jwt", "key", "password", "secret", "session", "signature", "token"];
    words.iter().any(|word| name.as_str().contains(word))
}

pub fn without_credentials(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !is_credential_header(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
