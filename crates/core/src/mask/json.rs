//! Masking JSON text so that it stays valid.

use std::borrow::Cow;
use std::fmt;

use aho_corasick::AhoCorasick;
use serde::Deserializer;

use super::{MASK, mask_bytes};

/// Goes token by token, so that a secret made of quotes or half an escape cannot damage the structure.
pub fn mask_json<'a>(searcher: &AhoCorasick, json: &'a str) -> Cow<'a, str> {
    let bytes = json.as_bytes();
    let mut masked = String::new();
    let (mut copied, mut at) = (0, 0);
    while at < bytes.len() {
        let start = at;
        let replacement = match bytes[at] {
            b'"' => {
                at = string_end(bytes, at);
                mask_string(searcher, &json[start..at])
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|b| b.is_ascii_digit() || b"+-.eE".contains(b)).count();
                searcher.is_match(&json[start..at]).then(|| quoted(MASK))
            }
            _ => {
                at += 1;
                None
            }
        };
        if let Some(replacement) = replacement {
            masked.push_str(&json[copied..start]);
            masked.push_str(&replacement);
            copied = at;
        }
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(masked + &json[copied..]) }
}

/// The index after the closing quote of the string that opens at `start`.
fn string_end(json: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}

fn mask_string(searcher: &AhoCorasick, literal: &str) -> Option<String> {
    struct Masking<'a>(&'a AhoCorasick);
    impl serde::de::Visitor<'_> for Masking<'_> {
        type Value = Option<String>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok(match mask_bytes(self.0, bytes) {
                Cow::Borrowed(_) => None,
                Cow::Owned(masked) => Some(quoted(&String::from_utf8_lossy(&masked))),
            })
        }
    }
    // Read as bytes, since JavaScript strings may hold half a surrogate pair.
    serde_json::Deserializer::from_str(literal)
        .deserialize_bytes(Masking(searcher))
        .unwrap_or_else(|_| searcher.is_match(literal).then(|| quoted(MASK)))
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
