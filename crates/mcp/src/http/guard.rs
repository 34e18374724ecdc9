//! Access control for HTTP: the bearer token, and the `Host` and `Origin` checks that keep web pages out.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::headers::single_header;
use super::{HttpError, HttpOptions};

/// Decides which HTTP requests a listener answers.
pub struct Guard {
    options: HttpOptions,
    is_loopback: bool,
}

impl HttpOptions {
    /// Whether a server may listen on `address` with these. [`serve_http`](super::serve_http) checks too.
    pub fn check(&self, address: IpAddr) -> Result<(), HttpError> {
        match &self.token {
            None if !address.is_loopback() => Err(HttpError::TokenNeeded(address)),
            Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(HttpError::BadToken)
            }
            _ => Ok(()),
        }
    }
}

impl Guard {
    /// A guard for a listener on `address`.
    pub fn new(options: HttpOptions, address: IpAddr) -> Result<Self, HttpError> {
        options.check(address)?;
        Ok(Self { options, is_loopback: address.is_loopback() })
    }

    /// Checks a request's `Host`, `Origin` and token, and gives the status and the reason of a refusal.
    pub fn admit(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let Some(host) = single_header(headers, HOST).filter(|host| self.is_ours(host)) else {
            return Err((StatusCode::FORBIDDEN, "this Host is not allowed; start the server with --allow-host NAME"));
        };
        let origin = single_header(headers, ORIGIN)
            .and_then(|origin| origin.strip_prefix("http://").or(origin.strip_prefix("https://")));
        if headers.contains_key(ORIGIN) && !origin.is_some_and(|origin| origin.eq_ignore_ascii_case(host)) {
            return Err((StatusCode::FORBIDDEN, "requests from other web origins are not allowed"));
        }
        let Some(token) = &self.options.token else { return Ok(()) };
        match single_header(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, sent))
                if scheme.eq_ignore_ascii_case("bearer") && sent.trim().as_bytes().ct_eq(token.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err((StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`")),
        }
    }

    /// Whether a `Host` header names this server. Names must be listed, to prevent DNS rebinding. An IP address cannot
    /// be rebound.
    fn is_ours(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || name.eq_ignore_ascii_case("localhost")
            || self
                .options
                .allowed_hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(name) || allowed.eq_ignore_ascii_case(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(address: &str, token: Option<&str>) -> Result<Guard, HttpError> {
        Guard::new(
            HttpOptions { token: token.map(Into::into), allowed_hosts: vec!["tools.test".into()] },
            address.parse().unwrap(),
        )
    }

    fn status(guard: &Guard, headers: &[(&'static str, &str)]) -> u16 {
        let headers =
            headers.iter().map(|(name, value)| (http::HeaderName::from_static(name), value.parse().unwrap())).collect();
        guard.admit(&headers).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn the_token_can_be_waived_only_on_loopback() {
        assert!(guard("127.0.0.1", None).is_ok() && guard("::1", None).is_ok());
        assert!(matches!(guard("0.0.0.0", None), Err(HttpError::TokenNeeded(_))));
        assert!(matches!(guard("127.0.0.1", Some("")), Err(HttpError::BadToken)));
    }

    #[test]
    fn only_the_whole_token_is_accepted() {
        let guard = guard("127.0.0.1", Some("abc")).unwrap();
        for (sent, expected) in [
            ("Bearer abc", 200),
            ("bearer abc", 200),
            ("Bearer ab", 401),
            ("Bearer abcd", 401),
            ("Basic abc", 401),
            ("abc", 401),
        ] {
            assert_eq!(status(&guard, &[("host", "localhost"), ("authorization", sent)]), expected, "{sent}");
        }
        assert_eq!(status(&guard, &[("host", "localhost")]), 401);
    }

    #[test]
    fn hosts_must_be_local_or_listed() {
        let local = guard("127.0.0.1", None).unwrap();
        for host in ["localhost:80", "LOCALHOST", "127.0.0.1:1", "[::1]:1", "Tools.test:443"] {
            assert_eq!(status(&local, &[("host", host)]), 200, "{host}");
        }
        for host in
            ["other.test", "localhost.other.test", "127.0.0.1.other.test", "other.test@localhost", "192.0.2.1", ""]
        {
            assert_eq!(status(&local, &[("host", host)]), 403, "{host}");
        }
        assert_eq!(status(&local, &[]), 403);
        let public = guard("0.0.0.0", Some("t")).unwrap();
        assert_eq!(status(&public, &[("host", "192.0.2.1:80"), ("authorization", "Bearer t")]), 200);
        assert_eq!(status(&public, &[("host", "other.test"), ("authorization", "Bearer t")]), 403);
    }

    #[test]
    fn only_the_servers_own_origin_is_accepted() {
        let guard = guard("127.0.0.1", None).unwrap();
        for (origin, expected) in
            [("http://localhost:1", 200), ("http://localhost:2", 403), ("https://other.test", 403), ("null", 403)]
        {
            assert_eq!(status(&guard, &[("host", "localhost:1"), ("origin", origin)]), expected, "{origin}");
        }
    }
}
