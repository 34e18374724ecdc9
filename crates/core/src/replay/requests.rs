//! Describes requests as JSON for a case. Recording and replaying share this code, so that their descriptions match.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolhost_files::{PathAccess, VaultOp};
use toolhost_policy::Need;
use toolhost_protocol::{Request, VaultCall};

use super::content;
use super::effect::Kind;
use super::transcript::Transcript;
use crate::permission::CallState;

/// A request whose answer is a text or a denial. `None` for any other.
pub(super) fn describe(request: &Request) -> Option<(Kind, Value)> {
    let access = |need: Need| (Kind::Access, json!({ "need": need.to_string() }));
    Some(match request {
        Request::PathAccess(PathAccess::Inspect | PathAccess::Read, path) => access(Need::Read(path.clone())),
        Request::PathAccess(_, path) => access(Need::Write(path.clone())),
        Request::Change(change) => access(Need::Write(change.paths().next()?.into())),
        Request::Connect(to) | Request::Listen(to) | Request::Resolve(to) => access(Need::Net(to.clone())),
        Request::Variable(name) => (Kind::Variable, json!({ "name": name })),
        Request::Secret(key) => (Kind::Secret, json!({ "name": key })),
        Request::Client { method, params } => {
            (Kind::Client, json!({ "method": method, "params": content::encode(params.as_bytes()) }))
        }
        _ => return None,
    })
}

pub(super) fn vault(transcript: &Transcript, call: &VaultCall) -> Value {
    let tagged = serde_json::to_value(&call.op).unwrap_or_default();
    let (operation, fields) =
        tagged.as_object().and_then(|tagged| tagged.iter().next()).expect("each operation has fields");
    let mut request = json!({ "operation": operation });
    fields.as_object().into_iter().flatten().for_each(|(name, value)| request[name] = value.clone());
    if matches!(call.op, VaultOp::Write { .. } | VaultOp::Append { .. }) {
        request["data"] = transcript.content(&call.data);
    }
    request
}

/// The call of a mounted or Rust tool. With the schema, a replay fills in the same defaults and refuses the same input.
pub(super) fn tool(call_state: &CallState, input: &RawValue) -> Value {
    let (source, schema) = call_state.tool.as_ref().map(|tool| (&tool.source, &tool.input_schema)).unzip();
    let input = serde_json::from_str::<Value>(input.get()).ok();
    json!({ "name": call_state.name, "source": source, "input": input, "inputSchema": schema })
}
