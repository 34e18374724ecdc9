//! Decides when a request is retried. One that may have had an effect is retried only if it has an idempotency key.

use std::time::Duration;

use http::{HeaderMap, Method, header};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::{Body, Request};

const DEFAULT_ATTEMPTS: u32 = 3;
const INITIAL_BACKOFF: Duration = Duration::from_millis(200);
/// If a server asks for a longer pause, its answer goes to the tool.
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// A transient failure. The variants are ordered by how much the server may already have done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    NotSent,
    /// The server said that it did not take the request.
    Declined,
    Unknown,
}

impl Failure {
    pub fn of_response(response: &reqwest::Response) -> Option<Self> {
        match response.status().as_u16() {
            429 | 503 => Some(Self::Declined),
            502 | 504 => Some(Self::Unknown),
            _ => None,
        }
    }

    pub fn of_error(error: &reqwest::Error) -> Option<Self> {
        if error.is_connect() { Some(Self::NotSent) } else { error.is_request().then_some(Self::Unknown) }
    }
}

/// The attempts that one request has left.
pub struct Retries {
    left: u32,
    /// The riskiest failure after which the request may be retried.
    tolerates: Failure,
    backoff: Duration,
}

impl Retries {
    pub fn new(request: &Request, headers: &HeaderMap, attempts: Option<u32>) -> Self {
        let has_key = ["idempotency-key", "x-idempotency-key"]
            .iter()
            .any(|name| headers.get(*name).is_some_and(|key| !key.is_empty()));
        let tolerates = match request.method {
            _ if has_key || request.method.is_safe() => Failure::Unknown,
            Method::PUT | Method::DELETE => Failure::Declined,
            _ => Failure::NotSent,
        };
        let attempts = if matches!(request.body, Body::Stream(_)) { 1 } else { attempts.unwrap_or(DEFAULT_ATTEMPTS) };
        Self { left: attempts.saturating_sub(1), tolerates, backoff: INITIAL_BACKOFF }
    }

    /// The pause before the next attempt, if there is to be one.
    pub fn next(&mut self, failure: Failure, asked: Option<Duration>) -> Option<Duration> {
        if failure > self.tolerates || asked > Some(MAX_BACKOFF) {
            return None;
        }
        self.left = self.left.checked_sub(1)?;
        // Jitter keeps calls that failed together from returning together.
        let pause = self.backoff.mul_f64(rand::random_range(0.5..1.0));
        self.backoff = (self.backoff * 2).min(MAX_BACKOFF);
        Some(pause.max(asked.unwrap_or_default()))
    }
}

/// `Retry-After`, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let until = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()?;
        Some(until.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_honour_the_server() {
        let request = Request::new(Method::GET, "http://a.test".parse().unwrap());
        let mut retries = Retries::new(&request, &request.headers, Some(4));
        let mut next = |asked: &str| {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, asked.parse().unwrap())]);
            retries.next(Failure::Declined, retry_after(&headers)).map(|pause| pause.as_millis())
        };
        assert!(matches!(next("soon"), Some(100..=200)));
        assert!(matches!(next("Sun, 06 Nov 1994 08:49:37 GMT"), Some(200..=400)));
        assert_eq!(
            [next("Fri, 31 Dec 2100 23:59:59 GMT"), next("31"), next("7"), next("7")],
            [None, None, Some(7000), None]
        );
    }
}
