//! Hosts, host patterns and address classes.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::need::NeedError;
use crate::text::printable_line;

/// A host and port. In a grant the host may be `*` or `*.example.com`, and no port means every port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    /// Lower case and ASCII, without a final dot; an IPv6 address is in brackets.
    pub host: String,
    pub port: Option<u16>,
}

/// How a grant covers an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// By its name, whatever that resolves to.
    Named,
    /// Through a wildcard only, so the resolved address must be public.
    PublicOnly,
}

impl Reach {
    /// Whether a connection that is granted in this way may go to `address`.
    pub fn admits(self, address: IpAddr) -> bool {
        self == Reach::Named || is_public_address(address)
    }
}

impl Endpoint {
    /// Normalises `host`. Text that is no host name is kept, and no wildcard covers it.
    pub fn new(host: impl AsRef<str>, port: impl Into<Option<u16>>) -> Self {
        let host = host.as_ref();
        Self { host: normal_host(host).unwrap_or_else(|| host.to_owned()), port: port.into() }
    }

    /// The endpoint that `url` connects to.
    pub fn from_url(url: &Url) -> Self {
        Self::new(url.host_str().unwrap_or_default(), url.port_or_known_default())
    }

    /// Reads `host`, `host:port`, `*`, `*.example.com`, or a URL without a path.
    pub fn parse(text: &str) -> Result<Self, NeedError> {
        let invalid = || NeedError::Host(printable_line(text).into());
        if text.contains("://") {
            let url = Url::parse(text).map_err(|_| invalid())?;
            // Refuse a path, since it would seem to restrict the grant, and a grant covers the whole host.
            if !matches!(url.path(), "" | "/") || url.query().is_some() || !url.username().is_empty() {
                return Err(invalid());
            }
            let host = url.host_str().and_then(normal_host).ok_or_else(invalid)?;
            return Ok(Self { host, port: url.port_or_known_default() });
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, "*")) => (host, None),
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| invalid())?))
            }
            _ => (text, None),
        };
        Ok(Self { host: normal_host(host).ok_or_else(invalid)?, port })
    }

    /// How this grant covers `wanted`, if it does.
    pub fn reach(&self, wanted: &Endpoint) -> Option<Reach> {
        if self.port.is_some() && self.port != wanted.port {
            return None;
        }
        match self.host.strip_prefix('*') {
            Some(suffix) => (wanted.host.ends_with(suffix) && wanted.may_be_public()).then_some(Reach::PublicOnly),
            None => (self.host == wanted.host || self.is_localhost() && wanted.is_localhost()).then_some(Reach::Named),
        }
    }

    /// The address, when the host is written as one.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.trim_start_matches('[').trim_end_matches(']').parse().ok()
    }

    fn is_localhost(&self) -> bool {
        matches!(self.host.as_str(), "localhost" | "127.0.0.1" | "[::1]")
    }

    fn may_be_public(&self) -> bool {
        match self.address() {
            Some(address) => is_public_address(address),
            None => {
                !self.is_localhost()
                    && !self.host.ends_with(".localhost")
                    && normal_host(&self.host).as_ref() == Some(&self.host)
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable_line(&self.host))?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

fn normal_host(host: &str) -> Option<String> {
    if host == "*" {
        return Some(host.into());
    }
    if let Ok(address) = host.parse::<Ipv6Addr>() {
        return Some(Host::<String>::Ipv6(address).to_string());
    }
    // URLs decode percent signs and resolvers do not, so such a name would be read in two ways.
    if host.contains('%') {
        return None;
    }
    let (prefix, name) = host.strip_prefix("*.").map_or(("", host), |name| ("*.", name));
    match Host::parse(name).ok()? {
        Host::Domain(domain) => {
            let domain = domain.strip_suffix('.').unwrap_or(&domain);
            let is_label = |label: &str| {
                !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            };
            domain.split('.').all(is_label).then(|| format!("{prefix}{domain}"))
        }
        address => prefix.is_empty().then(|| address.to_string()),
    }
}

/// Whether `ip` is on the public internet. An IPv6 address that carries an IPv4 one is judged by that.
pub fn is_public_address(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !matches!(
            ip.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 88, 99, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(ip) => match ip.segments() {
            // IPv4-mapped, NAT64 and 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public_address(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Protocol assignments such as Teredo, and documentation.
            [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
            [first, ..] => (0x2000..=0x3fff).contains(&first),
        },
    }
}
