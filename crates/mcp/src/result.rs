//! Converts the pipeline's reply to an MCP result.
//!
//! Invariant: the text and `structuredContent` are each complete, notices included, because clients show a model only
//! one of them.

use std::borrow::Cow;

use rmcp::model::{ContentBlock, ProtocolVersion};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use toolhost_core::{Output, Reply};

use super::apps;

/// The member of `structuredContent` that holds the host's notices. Advertised output schemas allow it.
pub const NOTICES: &str = "toolhostNotices";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult<'a> {
    content: Vec<Block<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Cow<'a, RawValue>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text", rename_all = "lowercase")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    /// Text that is a JSON string already.
    #[serde(rename = "text")]
    Quoted {
        text: &'a RawValue,
    },
    #[serde(untagged)]
    Attachment(&'a Value),
}

/// Builds the result of `tools/call`. `has_schema` says whether the client was promised structured content.
pub fn shape<'a>(reply: &'a Reply, version: &ProtocolVersion, has_schema: impl FnOnce() -> bool) -> CallResult<'a> {
    let (mut content, structured_content) = match &reply.result {
        Ok(output) => {
            let is_structured = output.value.get().starts_with('{') && (!output.is_truncated || has_schema());
            (blocks(output, version), is_structured.then(|| with_notices(&output.value, &reply.notices)))
        }
        Err(error) => (vec![Block::Text { text: error.to_string().into() }], None),
    };
    // File changes are reported only in the text, so that an ordinary write adds no member to the tool's structured
    // data.
    let notes = reply.notices.iter().cloned().chain(reply.changes.as_ref().map(ToString::to_string));
    content.extend(notes.map(|note| Block::Text { text: format!("[toolhost] {note}").into() }));
    CallResult { content, structured_content, is_error: reply.result.is_err() }
}

/// The result's `_meta`, which is for the client's display and not for its model.
pub fn meta(reply: &Reply) -> Map<String, Value> {
    let mut meta = Map::new();
    if let Ok(output) = &reply.result {
        if let Some(title) = &output.title {
            meta.insert("toolhost/title".into(), json!(title));
        }
        let is_mounted = || reply.tool.as_deref().and_then(apps::server_of).is_some();
        match &output.metadata {
            Some(Value::Object(its_own)) if is_mounted() => meta.extend(its_own.clone()),
            Some(metadata) => drop(meta.insert("toolhost/metadata".into(), metadata.clone())),
            None => {}
        }
    }
    if let Some(changes) = &reply.changes {
        meta.insert("toolhost/changes".into(), json!(changes));
    }
    meta
}

fn blocks<'a>(output: &'a Output, version: &ProtocolVersion) -> Vec<Block<'a>> {
    let is_empty = output.text.as_ref().map_or(output.value.get() == "\"\"", String::is_empty);
    let text = match output.text {
        _ if is_empty && !output.attachments.is_empty() => None,
        None if output.is_string() => Some(Block::Quoted { text: &output.value }),
        _ => Some(Block::Text { text: output.to_text() }),
    };
    text.into_iter().chain(output.attachments.iter().map(|block| attachment(block, version))).collect()
}

/// A client rejects a whole result for one block that it cannot read, so such a block becomes text.
fn attachment<'a>(block: &'a Value, version: &ProtocolVersion) -> Block<'a> {
    let text = match block["type"].as_str() {
        _ if ContentBlock::deserialize(block).is_err() => {
            "[toolhost] an attachment was left out: it is not an MCP content block".into()
        }
        Some("audio") if *version < ProtocolVersion::V_2025_03_26 => {
            "[toolhost] audio was left out: this client cannot take it".into()
        }
        Some("resource_link") if *version < ProtocolVersion::V_2025_06_18 => block.to_string().into(),
        _ => return Block::Attachment(block),
    };
    Block::Text { text }
}

/// Adds `notices` to `object` as its last member, so that it overrides a member of the same name from the tool.
fn with_notices<'a>(object: &'a RawValue, notices: &[String]) -> Cow<'a, RawValue> {
    if notices.is_empty() {
        return Cow::Borrowed(object);
    }
    let members = object.get()[1..object.get().len() - 1].trim_ascii();
    let comma = if members.is_empty() { "" } else { "," };
    Cow::Owned(
        RawValue::from_string(format!("{{{members}{comma}\"{NOTICES}\":{}}}", json!(notices)))
            .expect("it is still an object"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shaped(output: Output, notices: &[&str], version: ProtocolVersion, has_schema: bool) -> Value {
        let notices = notices.iter().map(ToString::to_string).collect();
        let reply = Reply {
            id: String::new(),
            tool: None,
            result: Ok(output),
            notices,
            changes: None,
            duration: Default::default(),
        };
        serde_json::from_str(&serde_json::to_string(&shape(&reply, &version, || has_schema)).unwrap()).unwrap()
    }

    fn output(value: Value) -> Output {
        Output::new(&value).unwrap()
    }

    #[test]
    fn only_objects_are_structured() {
        let text = |text: &str| json!([{ "type": "text", "text": text }]);
        let shaped = |value| shaped(output(value), &[], ProtocolVersion::LATEST, false);
        assert_eq!(shaped(json!("a\"b")), json!({ "content": text("a\"b") }));
        assert_eq!(shaped(json!([1])), json!({ "content": text("[1]") }));
        assert_eq!(shaped(json!({ "a": 1 })), json!({ "content": text("{\"a\":1}"), "structuredContent": { "a": 1 } }));
    }

    #[test]
    fn notices_are_in_both_forms_and_a_tool_cannot_hide_them() {
        for value in [json!({}), json!({ NOTICES: [] })] {
            let result = shaped(output(value), &["denied"], ProtocolVersion::LATEST, false);
            assert_eq!(result["structuredContent"], json!({ NOTICES: ["denied"] }));
            assert_eq!(result["content"][1]["text"], "[toolhost] denied");
        }
    }

    #[test]
    fn a_truncated_value_is_whole_only_where_a_schema_demands_it() {
        let truncated = || Output { text: Some("{\"a".into()), is_truncated: true, ..output(json!({ "a": 1 })) };
        assert_eq!(shaped(truncated(), &[], ProtocolVersion::LATEST, false).get("structuredContent"), None);
        assert_eq!(shaped(truncated(), &[], ProtocolVersion::LATEST, true)["structuredContent"], json!({ "a": 1 }));
    }

    #[test]
    fn blocks_that_a_client_cannot_read_become_text() {
        let attachments = vec![
            json!({ "type": "audio", "data": "AA==", "mimeType": "audio/wav" }),
            json!({ "type": "resource_link", "uri": "file:///a", "name": "a" }),
            json!({ "type": "image" }),
        ];
        let types = |version| {
            let result = shaped(Output { attachments: attachments.clone(), ..output(json!("")) }, &[], version, false);
            result["content"].as_array().unwrap().iter().map(|block| block["type"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(types(ProtocolVersion::LATEST), ["audio", "resource_link", "text"]);
        assert_eq!(types(ProtocolVersion::V_2024_11_05), ["text", "text", "text"]);
    }
}
