//! Messages that servers really send and a strict parser refuses. Dropping one would leave its call waiting.

use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

use bytes::Bytes;
use futures::StreamExt;
use regex::bytes::{Captures, Regex};
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use crate::server::MOST_MESSAGE_BYTES;

/// Node writes half of a surrogate pair when a text was cut there, and Python writes `NaN` and `Infinity`.
pub fn repair(message: &[u8]) -> Cow<'_, [u8]> {
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("a literal pattern"));
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?is-u)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").expect("a literal pattern"));
    let is_suspect =
        ["\\ud", "\\uD", "NaN", "Infinity"].iter().any(|sign| memchr::memmem::find(message, sign.as_bytes()).is_some());
    if !is_suspect {
        return message.into();
    }
    let whole_characters = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| b"\\ufffd").to_vec();
    TOKENS.replace_all(message, |token: &Captures| match token[0][0] {
        b'"' => ESCAPES.replace_all(&token[0], whole_characters).into_owned(),
        _ => b"null".to_vec(),
    })
}

/// `output` with each line repaired.
pub fn repaired_lines(output: impl AsyncRead + Unpin) -> impl AsyncRead + Unpin {
    let lines =
        FramedRead::new(output, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MOST_MESSAGE_BYTES));
    StreamReader::new(
        lines.map(|line| line.map(|line| Bytes::from([&repair(&line), &b"\n"[..]].concat())).map_err(io::Error::other)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_json_cannot_hold_is_changed() {
        let sent = br#"{"cut":"a\ud83d","whole":"\ud83d\ude00","text":"NaN \\ud83d","n":[NaN,-Infinity]}"#;
        let read: serde_json::Value = serde_json::from_slice(&repair(sent)).unwrap();
        assert_eq!(
            read,
            serde_json::json!({ "cut": "a\u{fffd}", "whole": "😀", "text": "NaN \\ud83d", "n": [null, null] })
        );
    }
}
