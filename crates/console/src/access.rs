//! Access control for the console, and the security headers on its responses.
//!
//! The token is the first part of every path. A cookie would also be sent to every other port of this machine.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;
use toolhost_mcp::{Guard, HttpOptions};

use crate::App;

/// No inline code, no other origin, no frame, and no way to turn a string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub struct Access {
    address: SocketAddr,
    /// Checks only `Host` and `Origin`, since a browser cannot send a bearer token when it loads a page or its scripts.
    guard: Guard,
    token: String,
    /// The secret in the one-time address, which redirects to the real one.
    ticket: String,
    is_ticket_used: AtomicBool,
}

impl Access {
    pub fn new(address: SocketAddr) -> Self {
        let secret = || format!("{:032x}", rand::random::<u128>());
        let guard = Guard::new(HttpOptions::default(), address.ip()).expect("the console listens on loopback");
        Self { address, guard, token: secret(), ticket: secret(), is_ticket_used: AtomicBool::new(false) }
    }

    pub fn base(&self) -> String {
        format!("/{}/", self.token)
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.base())
    }

    pub fn one_time_url(&self) -> String {
        format!("http://{}/{}", self.address, self.ticket)
    }

    /// The refusal or redirect to send instead of serving the request, if any.
    fn intercept(&self, request: &Request) -> Option<Response> {
        if self.guard.admit(request.headers()).is_err() {
            return Some((StatusCode::FORBIDDEN, "The console answers only its own page.\n").into_response());
        }
        let path = request.uri().path().strip_prefix('/').unwrap_or_default();
        let (given, is_bare) = path.split_once('/').map_or((path, true), |(first, _)| (first, false));
        let is = |secret: &str| bool::from(given.as_bytes().ct_eq(secret.as_bytes()));
        if is(&self.token) && !is_bare {
            None
        } else if is(&self.token) || (is(&self.ticket) && !self.is_ticket_used.swap(true, Ordering::Relaxed)) {
            Some(Redirect::to(&self.base()).into_response())
        } else {
            let remedy = "Open the address that `toolhost dev` printed. It is a new one each time.\n";
            Some((StatusCode::UNAUTHORIZED, remedy).into_response())
        }
    }
}

pub async fn admit(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.access.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_time_address_leads_to_the_page_once() {
        let access = Access::new("127.0.0.1:7400".parse().unwrap());
        let visit = |url: String| {
            let request = Request::get(url).header("host", "127.0.0.1:7400").body(Default::default()).unwrap();
            access.intercept(&request)
        };
        assert_eq!(visit(access.one_time_url()).unwrap().headers()["location"], access.base());
        assert_eq!(visit(access.one_time_url()).unwrap().status(), StatusCode::UNAUTHORIZED);
        assert!(visit(access.url()).is_none());
    }
}
