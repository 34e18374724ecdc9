//! `tools/list` and `tools/call`, for either transport.

use std::sync::Arc;

use rmcp::ErrorData;
use serde::Serialize;
use serde_json::Map;
use serde_json::value::RawValue;
use toolhost_core::{Call, CallError, Reply};

use super::message::{Message, Outgoing, text};
use super::parking::{self, Binding};
use super::relay::Relay;
use super::request::Request;
use super::{Search, result, search};

/// Answers `message` in a task of its own, which ends a call properly even if its client leaves.
pub fn serve(request: Request, message: &Message) {
    let tasks = request.server.tasks.clone();
    if message.method == "tools/list" {
        tasks.spawn(list(request));
        return;
    }
    let params = message.params();
    let name = text(params.name).unwrap_or_default().into_owned();
    let arguments = params.arguments.map_or_else(no_arguments, ToOwned::to_owned);
    let binding = Binding::of(&request, &message.method, &name, &arguments);
    if let Some((request, answers)) = parking::unless_retry(request, &params, binding.as_ref()) {
        // Boxed, or spawning would copy the call's whole state several times.
        tasks.spawn(Box::pin(call(Relay::new(request, answers), name, arguments, binding)));
    }
}

pub fn no_arguments() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("it is JSON")
}

async fn list(request: Request) {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed<'a> {
        tools: Vec<&'a RawValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        ttl_ms: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_scope: Option<&'static str>,
    }
    let (listing, is_modern) = (request.server.listing().await, request.client.profile.is_modern());
    // Any save may change the list, so it is never worth caching.
    let listed = Listed {
        tools: listing.shown().collect(),
        ttl_ms: is_modern.then_some(0),
        cache_scope: is_modern.then_some("private"),
    };
    request.respond(request.complete(&listed, Map::new())).await;
}

async fn call(relay: Arc<Relay>, name: String, arguments: Box<RawValue>, binding: Option<Binding>) {
    let (server, cancel) = (&relay.server, &relay.cancel);
    let has_pair = server.options.search != Search::Off;
    let is_indirect = has_pair && name == search::CALL;
    // Pinned here, or each function that it passes through would keep a copy of the whole pipeline's state.
    let work = std::pin::pin!(async {
        if has_pair && name == search::SEARCH {
            return search::search(&*server.listing().await, &arguments);
        }
        let (name, arguments) = if is_indirect { search::unwrap_call(&arguments) } else { (name, arguments) };
        let name = server.real_name(name).await;
        server
            .host
            .submit(Call { name, arguments, caller: relay.clone(), cancel: cancel.clone(), is_direct: false })
            .await
    });
    let reply = parking::converse(&relay, binding, work).await;
    if let Some(request) = relay.detach() {
        request.respond(response(&relay, &request, &reply, is_indirect)).await;
    }
    server.call_ended.notify_one();
}

fn response(relay: &Relay, request: &Request, reply: &Reply, is_indirect: bool) -> Outgoing {
    match &reply.result {
        // Through the fixed pair the name is an argument, and the model should read the suggestion.
        Err(CallError::UnknownTool(message)) if !is_indirect => {
            request.error(&ErrorData::invalid_params(message.clone(), None))
        }
        Err(CallError::Failed(message)) if let Some(error) = relay.missing_capability(message) => request.error(&error),
        _ => {
            let has_schema = || {
                !is_indirect
                    && reply.tool.as_ref().is_some_and(|tool| request.server.listings.has_output_schema(&tool.name))
            };
            request.complete(&result::shape(reply, &request.client.profile.version, has_schema), result::meta(reply))
        }
    }
}
