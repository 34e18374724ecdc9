//! JSON-RPC messages, read without copying and written straight to bytes.

use std::borrow::Cow;

use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outbox::Reservation;

/// Any message from a client. Fields are raw, so that a wrong type fails only where the field is used.
#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub method: Cow<'a, str>,
    /// Boxed, or parsing would copy it at every step.
    #[serde(borrow)]
    params: Option<Box<Params<'a>>>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// The parameters of every method that is not left to rmcp.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    #[serde(borrow)]
    pub name: Option<&'a RawValue>,
    pub arguments: Option<&'a RawValue>,
    pub request_state: Option<&'a RawValue>,
    pub input_responses: Option<&'a RawValue>,
    pub request_id: Option<&'a RawValue>,
    pub protocol_version: Option<&'a RawValue>,
    pub capabilities: Option<&'a RawValue>,
    pub client_info: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Meta<'a> {
    #[serde(borrow, rename = "progressToken")]
    pub progress_token: Option<&'a RawValue>,
    pub traceparent: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub protocol_version: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    pub client_info: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<&'a RawValue>,
}

/// Which code handles a message. A request's variant holds its id.
pub enum Route<'a> {
    Initialize(&'a RawValue),
    Tools(&'a RawValue),
    Rmcp(&'a RawValue),
    /// A notification, or the answer to a request of ours.
    Connection,
}

impl<'a> Message<'a> {
    /// The error is the response to send instead.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Outgoing> {
        let unreadable = |cause: String| ErrorData::parse_error(format!("the message is not JSON: {cause}"), None);
        let text = simdutf8::compat::from_utf8(bytes)
            .map_err(|error| Outgoing::error(RawValue::NULL, &unreadable(error.to_string())))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        let invalid = |cause: &str| ErrorData::invalid_request(format!("not a JSON-RPC 2.0 message: {cause}"), None);
        let error = match serde_json::from_str::<Self>(text) {
            Err(error) if !error.is_data() => unreadable(error.to_string()),
            _ if text.starts_with('[') => invalid("batches are not supported; send one message at a time"),
            Err(error) => invalid(&error.to_string()),
            Ok(message) if message.jsonrpc != "2.0" => invalid("`jsonrpc` must be \"2.0\""),
            Ok(message) if message.id.is_some_and(|id| !is_identifier(id)) => {
                invalid("`id` must be a string or a number")
            }
            Ok(message) if message.method.is_empty() && message.result.or(message.error).is_none() => {
                invalid("`method` is missing")
            }
            Ok(message) => return Ok(message),
        };
        Err(Outgoing::error(id_in(text.as_bytes()), &error))
    }

    pub fn route(&self) -> Route<'a> {
        match (self.id, &*self.method) {
            (None, _) | (_, "") => Route::Connection,
            (Some(id), "tools/call" | "tools/list") => Route::Tools(id),
            (Some(id), "initialize") if self.params().protocol_version.is_some() => Route::Initialize(id),
            (Some(id), _) => Route::Rmcp(id),
        }
    }

    pub fn params(&self) -> Params<'a> {
        self.params.as_deref().copied().unwrap_or_default()
    }

    pub fn meta(&self) -> Meta<'a> {
        self.params().meta.unwrap_or_default()
    }
}

/// The id of a message that is otherwise unusable, or null.
pub fn id_in(json: &[u8]) -> &RawValue {
    #[derive(Deserialize)]
    struct Identified<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
    }
    let id = serde_json::from_slice::<Identified>(json).ok().map(|message| message.id);
    id.filter(|id| is_identifier(id)).unwrap_or(RawValue::NULL)
}

pub fn is_identifier(json: &RawValue) -> bool {
    json.get().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

/// The field's text, if it is a string.
pub fn text(field: Option<&RawValue>) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
    decode::<Text>(field).map(|text| text.0)
}

/// The field, if it is a `T`.
pub fn decode<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// One message for a client, on one line.
pub struct Outgoing {
    pub json: Vec<u8>,
    pub role: Role,
    /// Counts the message in a backlog. Set when the message is queued.
    pub reservation: Option<Reservation>,
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

/// What a message means for the HTTP exchange that carries it.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Role {
    /// More will follow.
    Interim,
    Response,
    /// A response that the protocol sends with status 400.
    Rejection,
}

impl Outgoing {
    pub fn new(message: &impl Serialize, role: Role) -> Self {
        let mut json = Vec::with_capacity(256);
        serde_json::to_writer(&mut json, message).expect("messages have only string keys");
        // Raw JSON may hold line breaks between its tokens, which would let a result pass for several messages.
        let mut from = 0;
        while let Some(found) = memchr::memchr2(b'\n', b'\r', &json[from..]) {
            from += found;
            json[from] = b' ';
        }
        Self { json, role, reservation: None }
    }

    pub fn result(id: &RawValue, result: &impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Success<'a, T> {
            jsonrpc: &'static str,
            id: &'a RawValue,
            result: T,
        }
        Self::new(&Success { jsonrpc: "2.0", id, result }, Role::Response)
    }

    pub fn error(id: &RawValue, error: &ErrorData) -> Self {
        #[derive(Serialize)]
        struct Failure<'a> {
            jsonrpc: &'static str,
            id: &'a RawValue,
            error: &'a ErrorData,
        }
        let is_about_the_call =
            [ErrorCode::INVALID_PARAMS, ErrorCode::INTERNAL_ERROR, ErrorCode::RESOURCE_NOT_FOUND].contains(&error.code);
        Self::new(
            &Failure { jsonrpc: "2.0", id, error },
            if is_about_the_call { Role::Response } else { Role::Rejection },
        )
    }

    /// For a request that is malformed, whatever the error's code.
    pub fn rejection(id: &RawValue, error: &ErrorData) -> Self {
        Self { role: Role::Rejection, ..Self::error(id, error) }
    }

    pub fn too_large(id: &RawValue) -> Self {
        let message = format!("the message is over the limit of {} MB", super::MAX_MESSAGE_BYTES >> 20);
        Self::error(id, &ErrorData::invalid_request(message, None))
    }

    pub fn notification(method: &str, params: &impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Notification<'a, T> {
            jsonrpc: &'static str,
            method: &'a str,
            params: T,
        }
        Self::new(&Notification { jsonrpc: "2.0", method, params }, Role::Interim)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn complaint(bytes: &[u8]) -> (Value, Value) {
        let response: Value = serde_json::from_slice(&Message::parse(bytes).err().expect("refused").json).unwrap();
        (response["id"].clone(), response["error"]["code"].clone())
    }

    #[test]
    fn unusable_messages_are_answered_under_their_id_where_they_have_one() {
        assert_eq!(complaint(b"{\"id\":1,"), (json!(null), json!(-32700)));
        assert_eq!(complaint(b"\xff"), (json!(null), json!(-32700)));
        assert_eq!(complaint(br#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#), (json!(null), json!(-32600)));
        assert_eq!(complaint(br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#), (json!(null), json!(-32600)));
        assert_eq!(
            complaint(br#"{"jsonrpc":"2.0","id":"a","method":"tools/call","params":7}"#),
            (json!("a"), json!(-32600))
        );
        assert_eq!(complaint(br#"{"id":2,"method":"ping"}"#), (json!(2), json!(-32600)));
        assert_eq!(complaint(br#"{"jsonrpc":"2.0","id":3}"#), (json!(3), json!(-32600)));
    }

    #[test]
    fn arguments_keep_their_exact_text() {
        let line = "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools\\/call\",\"params\":{\"arguments\":{\"n\": 1e400}}}\r";
        let message = Message::parse(line.as_bytes()).ok().unwrap();
        assert!(matches!(message.route(), Route::Tools(_)));
        assert_eq!(message.params().arguments.unwrap().get(), "{\"n\": 1e400}");
    }

    #[test]
    fn a_result_never_spans_lines() {
        let result = RawValue::from_string("[\r\n{\"id\":2}\n]".into()).unwrap();
        assert_eq!(
            Outgoing::result(RawValue::NULL, &result).json,
            br#"{"jsonrpc":"2.0","id":null,"result":[  {"id":2} ]}"#
        );
    }
}
