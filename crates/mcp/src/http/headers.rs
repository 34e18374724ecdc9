//! The headers that repeat a request's body, so that proxies can route without reading it.
//!
//! Invariant: the headers agree with the body. Otherwise a client could bypass a proxy's rule for one tool by naming
//! another.

use base64::Engine;
use http::HeaderMap;
use http::header::AsHeaderName;
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;

use crate::client::known_version;
use crate::connection::missing_meta;
use crate::message::{Message, text};

pub const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// The header's text, unless it is absent or repeated.
pub fn single_header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// The revision of a request with no session. Defaults to the only revision of Streamable HTTP that lacks the header.
pub fn version(headers: &HeaderMap) -> ProtocolVersion {
    single_header(headers, VERSION)
        .and_then(known_version)
        .filter(ProtocolVersion::has_initialize)
        .unwrap_or(ProtocolVersion::V_2025_03_26)
}

pub fn check(headers: &HeaderMap, message: &Message) -> Result<(), ErrorData> {
    let mismatch = |name: &str| {
        Err(ErrorData::header_mismatch(format!("the {name} header is missing or differs from the body"), None))
    };
    let named = single_header(headers, VERSION);
    let is_modern = named.and_then(known_version).is_some_and(|version| !version.has_initialize());
    match text(message.meta().protocol_version) {
        Some(version) if named != Some(&version) => return mismatch("MCP-Protocol-Version"),
        None if is_modern => return Err(missing_meta("protocolVersion")),
        None if headers.contains_key(VERSION) && named.and_then(known_version).is_none() => {
            return Err(ErrorData::invalid_request(
                "the MCP-Protocol-Version header names no revision that this server has",
                None,
            ));
        }
        _ => {}
    }
    if (is_modern || headers.contains_key("mcp-method"))
        && single_header(headers, "mcp-method") != Some(&message.method)
    {
        return mismatch("Mcp-Method");
    }
    let params = message.params();
    match text(params.name) {
        Some(name)
            if (is_modern || headers.contains_key("mcp-name"))
                && !single_header(headers, "mcp-name").is_some_and(|sent| decodes_to(sent, &name)) =>
        {
            mismatch("Mcp-Name")
        }
        _ => Ok(()),
    }
}

/// Whether `header` decodes to `text`. Text that a header cannot hold is sent as `=?base64?...?=`.
fn decodes_to(header: &str, text: &str) -> bool {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            base64::prelude::BASE64_STANDARD.decode(encoded).is_ok_and(|decoded| decoded == text.as_bytes())
        }
        None => header == text,
    }
}
