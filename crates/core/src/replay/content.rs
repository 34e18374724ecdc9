//! Bodies, files and output in a case, in the most readable form that gives the same bytes back.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// A string, a list of lines, `{"json": ...}` or `{"base64": ...}`.
pub fn encode(bytes: &[u8]) -> Value {
    let Ok(text) = str::from_utf8(bytes) else { return json!({ "base64": STANDARD.encode(bytes) }) };
    match serde_json::from_str::<Value>(text) {
        Ok(json) if text.starts_with(['{', '[']) && serde_json::to_string(&json).is_ok_and(|same| same == text) => {
            json!({ "json": json })
        }
        _ => lines(text),
    }
}

/// Text of several lines as a list, so that a diff shows the one that changed.
pub fn lines(text: &str) -> Value {
    if text.contains('\n') { text.split('\n').collect() } else { text.into() }
}

pub fn decode(content: &Value) -> Option<Vec<u8>> {
    Some(match content {
        Value::Null => Vec::new(),
        Value::String(text) => text.clone().into(),
        Value::Array(lines) => lines.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join("\n").into(),
        _ => match content.get("json") {
            Some(json) => json.to_string().into(),
            None => STANDARD.decode(content.get("base64")?.as_str()?).ok()?,
        },
    })
}

#[test]
fn every_form_gives_its_bytes_back() {
    for bytes in [&b""[..], b"one", b"a\r\nb\n", b"{\"a\":[1]}", b"{ \"a\": 1.50 }", b"[1e400]", b"null", b"\xff\0"] {
        assert_eq!(decode(&encode(bytes)).as_deref(), Some(bytes));
    }
    assert_eq!(encode(b"{\"a\":1}"), json!({"json": {"a": 1}}));
}
