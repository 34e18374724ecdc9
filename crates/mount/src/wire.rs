//! Converts between the text of a server's messages and JSON that rmcp can parse without loss.
//!
//! Real servers send text that a strict parser refuses, and dropping such a message would leave a call waiting. Numbers
//! that parsing would round are escaped by [`numbers`], so code that takes JSON out of rmcp's types must restore them
//! with [`encode`] or [`to_value`].

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::StreamExt;
use regex::{Captures, Regex};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWriteExt, Sink};
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;
use toolhost_core::numbers;

/// rmcp fails a request whose answer is over half of this. A longer line ends the connection.
const MAX_LINE_BYTES: usize = 32 << 20;

/// A message from a server, made ready for parsing.
pub fn decode(message: &str) -> Cow<'_, str> {
    match repair(message) {
        Cow::Borrowed(message) => numbers::protect(message),
        Cow::Owned(message) => numbers::protect(&message).into_owned().into(),
    }
}

/// Serialises a value that was parsed from [`decode`]'s output, with its numbers as the server wrote them.
pub fn encode(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(numbers::restore(&serde_json::to_string(value)?).into_owned())
}

/// Like [`encode`], for code that needs a [`Value`]. A very long number becomes a float.
pub fn to_value(value: &impl Serialize) -> Value {
    encode(value).and_then(|json| serde_json::from_str(&json)).unwrap_or_default()
}

/// Fixes invalid JSON: the half of a surrogate pair that Node writes when a string was cut there, and Python's `NaN`
/// and `Infinity`.
fn repair(message: &str) -> Cow<'_, str> {
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("a literal pattern"));
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?is)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").expect("a literal pattern"));
    let holds = |sign: &&str| memchr::memmem::find(message.as_bytes(), sign.as_bytes()).is_some();
    if !["\\ud", "\\uD", "NaN", "Infinity"].iter().any(holds) {
        return message.into();
    }
    let whole_characters = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| "\\ufffd").to_owned();
    TOKENS.replace_all(message, |token: &Captures| match token[0].starts_with('"') {
        true => ESCAPES.replace_all(&token[0], whole_characters).into_owned(),
        false => "null".into(),
    })
}

/// One message a line, on a program's standard streams.
pub struct StdioTransport {
    reader: AsyncRwTransport<RoleClient, Box<dyn AsyncRead + Send + Unpin>, Sink>,
    input: Arc<Mutex<Option<pipe::Sender>>>,
}

impl StdioTransport {
    pub fn new(output: pipe::Receiver, input: pipe::Sender) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
        let decoded = |line: Bytes| Bytes::from([&decode(&String::from_utf8_lossy(&line)), "\n"].concat());
        let lines = FramedRead::new(output, codec).map(move |line| line.map(decoded).map_err(io::Error::other));
        let lines: Box<dyn AsyncRead + Send + Unpin> = Box::new(StreamReader::new(lines));
        Self { reader: AsyncRwTransport::new(lines, tokio::io::sink()), input: Arc::new(Mutex::new(Some(input))) }
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let input = self.input.clone();
        async move {
            let line = encode(&message)? + "\n";
            input.lock().await.as_mut().ok_or(io::ErrorKind::NotConnected)?.write_all(line.as_bytes()).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.reader.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.input.lock().await.take();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_json_cannot_hold_is_changed() {
        let sent = r#"{"cut":"a\ud83d","whole":"\ud83d\ude00","text":"NaN \\ud83d","n":[NaN,-Infinity]}"#;
        let read: Value = serde_json::from_str(&decode(sent)).unwrap();
        assert_eq!(
            read,
            serde_json::json!({ "cut": "a\u{fffd}", "whole": "😀", "text": "NaN \\ud83d", "n": [null, null] })
        );
    }
}
