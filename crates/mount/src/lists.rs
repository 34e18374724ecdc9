//! Fetches a server's lists. Entries are parsed one at a time, so that a malformed entry does not spoil the rest.

use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, DEFAULT_LIST_ALL_MAX_PAGES, ErrorCode, ListPromptsRequest, ListResourceTemplatesRequest,
    ListResourcesRequest, ListToolsRequest, PaginatedRequestParams, Prompt, Resource, ResourceTemplate,
    ServerCapabilities, Tool,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolhost_policy::printable_line;

use super::connection::{Connection, describe, is_unauthorized};
use super::handle::StartError;
use super::wire;

/// Something that servers list.
pub trait Entry: DeserializeOwned {
    const NOUN: &str;
    /// The member of a page that holds the entries.
    const KEY: &str;
    fn request(page: PaginatedRequestParams) -> ClientRequest;
    fn is_declared(capabilities: &ServerCapabilities) -> bool;
}

macro_rules! entry {
    ($type:ty, $noun:literal, $key:literal, $request:ty, $capability:ident) => {
        impl Entry for $type {
            const NOUN: &str = $noun;
            const KEY: &str = $key;
            fn request(page: PaginatedRequestParams) -> ClientRequest {
                <$request>::with_param(page).into()
            }
            fn is_declared(capabilities: &ServerCapabilities) -> bool {
                capabilities.$capability.is_some()
            }
        }
    };
}

entry!(Tool, "tool", "tools", ListToolsRequest, tools);
entry!(Prompt, "prompt", "prompts", ListPromptsRequest, prompts);
entry!(Resource, "resource", "resources", ListResourcesRequest, resources);
entry!(ResourceTemplate, "resource template", "resourceTemplates", ListResourceTemplatesRequest, resources);

/// Like [`fetch`], without asking a server that declares no such list.
pub async fn fetch_if_declared<T: Entry>(connection: &Connection) -> Result<Vec<Value>, StartError> {
    if T::is_declared(&connection.capabilities) { fetch::<T>(connection).await } else { Ok(Vec::new()) }
}

/// Every page's entries, as the server wrote them. A server that has no such list has no entries.
pub async fn fetch<T: Entry>(connection: &Connection) -> Result<Vec<Value>, StartError> {
    let failed = |why: &str| StartError::Failed(format!("its {}s cannot be listed: {why}", T::NOUN));
    let (mut entries, mut cursors): (Vec<Value>, Vec<String>) = Default::default();
    for _ in 0..DEFAULT_LIST_ALL_MAX_PAGES {
        let request = T::request(PaginatedRequestParams::default().with_cursor(cursors.last().cloned()));
        let mut page = match connection.peer.send_request(request).await {
            Ok(page) => wire::to_value(&page),
            Err(ServiceError::McpError(said))
                if said.code == ErrorCode::METHOD_NOT_FOUND || !T::is_declared(&connection.capabilities) =>
            {
                return Ok(entries);
            }
            // The protocol treats an empty cursor as a real one, but some servers use it to mean the end of the list.
            Err(ServiceError::McpError(_)) if cursors.last().is_some_and(String::is_empty) => return Ok(entries),
            Err(error) if is_unauthorized(&error) => return Err(connection.needs_login()),
            Err(error) => return Err(failed(&describe(&error))),
        };
        let Some(Value::Array(more)) = page.get_mut(T::KEY) else {
            return Err(failed(&format!("its answer has no list under `{}`", T::KEY)));
        };
        // A server that always sends one cursor, such as "", answers it with its first page again.
        if !entries.starts_with(more) {
            entries.append(more);
        }
        match page["nextCursor"].as_str() {
            Some(cursor) if !cursors.iter().any(|seen| seen == cursor) => cursors.push(cursor.into()),
            _ => return Ok(entries),
        }
    }
    Err(failed(&format!("the list has over {DEFAULT_LIST_ALL_MAX_PAGES} pages")))
}

/// The entries that are well formed, and a sentence about each of the others.
pub fn parse<T: Entry>(entries: &[Value]) -> (Vec<T>, Vec<String>) {
    let (mut parsed, mut problems) = (Vec::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        match serde_path_to_error::deserialize(entry) {
            Ok(entry) => parsed.push(entry),
            Err(cause) => {
                let which =
                    entry["name"].as_str().map_or_else(|| format!("number {}", index + 1), |name| format!("`{name}`"));
                let problem =
                    format!("its {} {which} is left out, because the definition is malformed: {cause}", T::NOUN);
                problems.push(printable_line(&problem).into_owned());
            }
        }
    }
    (parsed, problems)
}
