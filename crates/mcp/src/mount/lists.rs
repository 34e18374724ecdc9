//! A server's lists, read one entry at a time, so that a malformed entry costs only itself.

use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, DEFAULT_LIST_ALL_MAX_PAGES, ErrorCode, ListPromptsRequest, ListResourceTemplatesRequest,
    ListResourcesRequest, ListToolsRequest, PaginatedRequestParams, Prompt, Resource, ResourceTemplate,
    ServerCapabilities, Tool,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolhost_policy::printable_line;

use super::connection::{Connection, describe};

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

/// Every page's entries, as the server wrote them. A server that has no such list has no entries.
pub async fn fetch<T: Entry>(connection: &Connection) -> Result<Vec<Value>, String> {
    let failed = |why: &str| format!("its {}s cannot be listed: {why}", T::NOUN);
    let (mut entries, mut cursor) = (Vec::new(), None);
    for _ in 0..DEFAULT_LIST_ALL_MAX_PAGES {
        let request = T::request(PaginatedRequestParams::default().with_cursor(cursor));
        let mut page = match connection.peer.send_request(request).await {
            Ok(page) => json!(page),
            Err(ServiceError::McpError(said))
                if said.code == ErrorCode::METHOD_NOT_FOUND || !T::is_declared(&connection.capabilities) =>
            {
                return Ok(entries);
            }
            Err(error) => return Err(failed(&describe(&error))),
        };
        let Some(Value::Array(more)) = page.get_mut(T::KEY) else {
            return Err(failed(&format!("its answer has no list under `{}`", T::KEY)));
        };
        entries.append(more);
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return Ok(entries);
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
