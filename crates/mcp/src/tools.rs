//! `tools/list` and `tools/call`, for either transport.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, MetaObject, ResultType};
use rmcp::task_manager::TaskExit;
use serde::Serialize;
use serde_json::Map;
use serde_json::value::RawValue;
use toolhost_core::{Call, CallError, Reply};

use super::client::Ability;
use super::message::{Message, text};
use super::relay::Relay;
use super::request::Request;
use super::result::CallResult;
use super::suspended::{self, CallIdentity};
use super::tasks::Outcome;
use super::{Search, Server, result, search};

/// Answers `message` in a task of its own, which ends a call properly even if its client leaves.
pub fn serve(server: &Server, request: Arc<Request>, message: &Message) {
    if message.method == "tools/list" {
        server.running.spawn(list(request));
        return;
    }
    let params = message.params();
    let name = text(params.name).unwrap_or_default().into_owned();
    let arguments = params.arguments.map_or_else(no_arguments, ToOwned::to_owned);
    let identity = CallIdentity::of(&request, &message.method, &name, &arguments);
    if let Some((request, answers)) = suspended::resume_if_retry(request, &params, identity.as_ref()) {
        // Boxed, or spawning would copy the call's whole state several times.
        server.running.spawn(Box::pin(call(Relay::new(request, answers), name, arguments, identity)));
    }
}

pub fn no_arguments() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("it is JSON")
}

async fn list(request: Arc<Request>) {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed<'a> {
        tools: Vec<&'a RawValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        ttl_ms: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_scope: Option<&'static str>,
    }
    let (listing, is_modern) = (request.server.complete_listing().await, request.client.profile.is_modern());
    let has_apps = request.client.profile.abilities.contains(&Ability::Apps);
    // Any save may change the list, so it is never worth caching.
    let listed = Listed {
        tools: listing.shown().chain(listing.for_apps.iter().filter(|_| has_apps).map(|tool| &**tool)).collect(),
        ttl_ms: is_modern.then_some(0),
        cache_scope: is_modern.then_some("private"),
    };
    request.respond(request.complete(&listed, Map::new())).await;
}

async fn call(relay: Arc<Relay>, name: String, arguments: Box<RawValue>, identity: Option<CallIdentity>) {
    let (server, cancel) = (&relay.server, &relay.cancel);
    let has_search_tools = server.options.search != Search::Off;
    let is_indirect = has_search_tools && name == search::CALL;
    // Pinned here, or each function that it passes through would keep a copy of the whole pipeline's state.
    let work = std::pin::pin!(async {
        if has_search_tools && name == search::SEARCH {
            return search::search(&*server.complete_listing().await, &arguments);
        }
        let (name, arguments) = if is_indirect { search::unwrap_call(&arguments) } else { (name, arguments) };
        let name = server.real_name(name).await;
        let mut call = Call { name, arguments, caller: relay.clone(), cancel: cancel.clone(), is_direct: false };
        if !relay.allows_tasks() && server.listings.needs_task(&call.name) {
            // Submitted as cancelled, so that it is audited and does not run.
            call.cancel = cancel.child_token();
            call.cancel.cancel();
        }
        tokio::select! {
            biased;
            reply = server.host.submit(call) => reply,
            never = relay.send_heartbeats(), if relay.wants_progress() => match never {},
        }
    });
    let (mut reply, task) = suspended::run_to_end(&relay, identity, work).await;
    if !is_indirect {
        server.listings.enforce_output_schema(&mut reply);
    }
    if let Some(task) = task {
        task.send(task_outcome(&relay, &reply, is_indirect)).ok();
    } else if let Some(request) = relay.detach() {
        let response = match result(&relay, &reply, is_indirect) {
            Ok(result) => request.complete(&result, result::meta(&reply)),
            Err(error) => request.error(&error),
        };
        request.respond(response).await;
    }
    server.call_ended.notify_one();
}

fn result<'a>(relay: &Relay, reply: &'a Reply, is_indirect: bool) -> Result<CallResult<'a>, ErrorData> {
    let listings = &relay.server.listings;
    let name = reply.tool.as_ref().map(|tool| tool.name.as_str());
    match &reply.result {
        // With `toolhost_call` the name is an argument, so the error goes in the result, where the model can read its
        // suggestion.
        Err(CallError::UnknownTool(message)) if !is_indirect => Err(ErrorData::invalid_params(message.clone(), None)),
        Err(CallError::Failed(message)) if let Some(error) = relay.missing_capability(message) => Err(error),
        Err(CallError::Cancelled(_)) if !relay.allows_tasks() && name.is_some_and(|name| listings.needs_task(name)) => {
            Err(Ability::Tasks.missing())
        }
        _ => {
            let has_schema = || !is_indirect && name.is_some_and(|name| listings.has_output_schema(name));
            Ok(result::shape(reply, relay.version(), has_schema))
        }
    }
}

fn task_outcome(relay: &Relay, reply: &Reply, is_indirect: bool) -> Outcome {
    if let Err(CallError::Cancelled(_)) = reply.result {
        return Err(TaskExit::Cancelled);
    }
    let typed = serde_json::to_value(result(relay, reply, is_indirect)?).and_then(serde_json::from_value);
    let mut typed: CallToolResult = typed.map_err(|error| {
        ErrorData::internal_error(format!("the tool ran, but a task cannot carry its result: {error}"), None)
    })?;
    typed.result_type = Some(ResultType::COMPLETE);
    typed.meta = Some(result::meta(reply)).filter(|meta| !meta.is_empty()).map(MetaObject);
    Ok(typed)
}
