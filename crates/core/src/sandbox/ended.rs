//! Parses the message with which a sandbox reports the end of a call.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolhost_protocol::Ending;

use crate::call::Output;
use crate::json;

pub enum Ended {
    Returned(Output),
    /// What is wrong with the input.
    Invalid(String),
    /// The error, with its stack.
    Failed(String),
}

#[derive(Deserialize)]
struct Rich {
    value: Box<RawValue>,
    text: Option<String>,
    attachments: Vec<Value>,
    title: Option<String>,
    metadata: Option<Value>,
}

impl Ended {
    pub fn read(ending: Ending, text: &str) -> Self {
        let output = match ending {
            Ending::Text => Ok(json::raw(text).into()),
            Ending::Value => serde_json::from_str::<Box<RawValue>>(text).map(Output::from),
            Ending::Rich => serde_json::from_str(text).map(|Rich { value, text, attachments, title, metadata }| {
                Output { text, attachments, title, metadata, ..value.into() }
            }),
            Ending::Invalid => return Self::Invalid(text.into()),
            Ending::Failed => return Self::Failed(text.into()),
        };
        output.map_or_else(|error| Self::Failed(format!("the result is malformed: {error}")), Self::Returned)
    }
}
