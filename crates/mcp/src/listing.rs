//! The tools as clients are shown them, worked out once for each catalog.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;
use toolhost_core::{Catalog, Reply, ToolInfo};

use super::message::decode;
use super::output::OutputSchema;
use super::{Search, Server, apps, schema, search};

/// The shortest limit on a tool's name among model providers.
const MAX_NAME_BYTES: usize = 64;
/// Leaves room for the prefix that clients add, such as `mcp__toolhost__`.
const RECOMMENDED_MAX_NAME_BYTES: usize = 48;
/// Where Claude Code cuts a description.
const RECOMMENDED_MAX_DESCRIPTION_BYTES: usize = 2048;
/// How long the first list waits for servers and packages. Clients wait 10 seconds or more for it.
const FIRST_LIST_WAIT: Duration = Duration::from_secs(5);

/// Caches the [`Listing`] of the newest catalog.
#[derive(Default)]
pub struct Listings {
    newest: Mutex<Option<Arc<Listing>>>,
    /// Until this deadline, a list waits for everything that is still loading.
    waits_until: OnceLock<Instant>,
}

/// One catalog's tools as clients see them.
pub struct Listing {
    revision: u64,
    search: Search,
    /// The definitions of `toolhost_search` and `toolhost_call`, if they are on.
    search_tools: Vec<Box<RawValue>>,
    /// Sorted by real name. Denied tools are left out.
    pub tools: Vec<Listed>,
    /// The tools that only a page of MCP Apps calls. A client without that extension would show them to its model.
    pub for_apps: Vec<Box<RawValue>>,
    /// The real names of the tools that are shown under another.
    aliases: HashMap<String, String>,
    /// The tools that run only as a task.
    task_only: Vec<String>,
    has_after_hooks: bool,
}

/// A tool and its entry in `tools/list`.
pub struct Listed {
    pub info: Arc<ToolInfo>,
    pub json: Box<RawValue>,
    output: Option<OutputSchema>,
}

impl Server {
    pub async fn listing(&self) -> Arc<Listing> {
        self.listing_of(&*self.host.list().await)
    }

    /// The listing for a client's request. Some clients list only once, so the first list waits briefly for what is
    /// still loading.
    pub async fn complete_listing(&self) -> Arc<Listing> {
        let deadline = *self.listings.waits_until.get_or_init(|| Instant::now() + FIRST_LIST_WAIT);
        if Instant::now() < deadline
            && let Ok(catalog) = tokio::time::timeout_at(deadline, self.host.list_complete()).await
        {
            return self.listing_of(&catalog);
        }
        self.listing().await
    }

    /// The listing of `catalog`, or of a newer catalog if that is already cached.
    pub fn listing_of(&self, catalog: &Catalog) -> Arc<Listing> {
        let mut newest = self.listings.newest.lock();
        newest.take_if(|listing| listing.revision < catalog.revision);
        newest.get_or_insert_with(|| Arc::new(Listing::new(catalog, self.options.search))).clone()
    }

    /// Resolves an alias to the tool's real name. Any other name is returned as it is, for the pipeline to check.
    pub async fn real_name(&self, name: String) -> String {
        let newest = self.listings.newest.lock().clone();
        let listing = match newest {
            Some(listing) => listing,
            // A call need not wait for other files to load.
            None if self.host.tool(&name).await.is_some() => return name,
            None => Box::pin(self.listing()).await,
        };
        listing.aliases.get(&name).cloned().unwrap_or(name)
    }
}

impl Listings {
    pub fn has_output_schema(&self, name: &str) -> bool {
        self.newest.lock().as_ref().and_then(|listing| listing.tool(name)).is_some_and(|tool| tool.output.is_some())
    }

    /// Whether the tool declares that it runs only as a task.
    pub fn needs_task(&self, name: &str) -> bool {
        self.newest.lock().as_ref().is_some_and(|listing| listing.task_only.iter().any(|own| own == name))
    }

    /// Turns a result that does not fit the listed output schema into an error that explains it. Clients discard such a
    /// result, and an after hook, masking or a mounted server can produce one.
    pub fn enforce_output_schema(&self, reply: &mut Reply) {
        let is_mounted = reply.tool.as_deref().and_then(apps::server_of).is_some();
        // A mask always comes with a notice.
        let may_differ = is_mounted || !reply.notices.is_empty();
        let Some(listing) =
            self.newest.lock().as_ref().filter(|listing| may_differ || listing.has_after_hooks).cloned()
        else {
            return;
        };
        let promised = reply.tool.as_ref().and_then(|tool| listing.tool(&tool.name)?.output.as_ref());
        if let (Some(promised), Ok(output)) = (promised, &mut reply.result)
            && let Err(error) = promised.enforce(output)
        {
            reply.result = Err(error);
        }
    }
}

impl Listing {
    fn new(catalog: &Catalog, search: Search) -> Self {
        let mut aliases = HashMap::new();
        let listed = |info: &Arc<ToolInfo>| {
            let alias = alias(&info.name, |name| catalog.tool(name).is_some() || aliases.contains_key(name));
            aliases.extend(alias.clone().map(|alias| (alias, info.name.clone())));
            Listed::new(info, alias.as_ref().unwrap_or(&info.name))
        };
        let tools = catalog.visible().filter(|info| apps::is_for_models(info)).map(listed).collect();
        let mut for_apps = Vec::new();
        for (name, info) in apps::unprefixed(catalog) {
            let is_free = catalog.tool(name).is_none() && !aliases.contains_key(name);
            aliases.extend(is_free.then(|| (name.to_owned(), info.name.clone())));
            if !apps::is_for_models(info) {
                for_apps.push(Listed::new(info, if is_free { name } else { &info.name }).json);
            }
        }
        let search_tools = if search == Search::Off { Vec::new() } else { search::definitions() };
        let task_only = catalog.visible().filter(|info| needs_task(info)).map(|info| info.name.clone()).collect();
        let Catalog { revision, has_after_hooks, .. } = *catalog;
        Self { revision, search, search_tools, tools, for_apps, aliases, task_only, has_after_hooks }
    }

    fn tool(&self, name: &str) -> Option<&Listed> {
        self.tools.binary_search_by(|tool| tool.info.name.as_str().cmp(name)).ok().map(|index| &self.tools[index])
    }

    /// What `tools/list` holds.
    pub fn shown(&self) -> impl Iterator<Item = &RawValue> {
        let is_shown = |tool: &&Listed| match self.search {
            Search::Off => true,
            Search::Added => ![search::SEARCH, search::CALL].contains(&tool.info.name.as_str()),
            Search::Only => false,
        };
        self.tools.iter().filter(is_shown).map(|tool| &*tool.json).chain(self.search_tools.iter().map(|tool| &**tool))
    }
}

impl Listed {
    fn new(info: &Arc<ToolInfo>, name: &str) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Tool<'a> {
            name: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            title: Option<&'a str>,
            description: &'a str,
            input_schema: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            output_schema: Option<Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            annotations: Option<rmcp::model::ToolAnnotations>,
            #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
            meta: Option<&'a Value>,
        }
        let tool = Tool {
            name,
            title: info.title.as_deref().or((name != info.name).then_some(&info.name)),
            description: &info.description,
            input_schema: schema::input(&info.input_schema).schema,
            output_schema: info.output_schema.as_deref().and_then(schema::output).map(|output| output.schema),
            annotations: decode(info.annotations.as_deref()),
            meta: info.meta.as_ref(),
        };
        Self {
            info: info.clone(),
            json: to_raw_value(&tool).expect("JSON serialises"),
            output: tool.output_schema.map(OutputSchema::new),
        }
    }
}

fn needs_task(tool: &ToolInfo) -> bool {
    decode::<Value>(tool.annotations.as_deref()).is_some_and(|annotations| annotations["taskSupport"] == "required")
}

/// Each tool that is not denied, with its entry in `tools/list`: a name and schemas that model providers accept.
pub fn as_listed(catalog: &Catalog) -> impl Iterator<Item = (Arc<ToolInfo>, Value)> + use<> {
    Listing::new(catalog, Search::Off).tools.into_iter().map(|tool| (tool.info, serde_json::json!(tool.json)))
}

/// An alias for a name that providers would reject, or `None` if it needs none. One bad name makes some providers
/// refuse every tool.
fn alias(name: &str, is_taken: impl Fn(&str) -> bool) -> Option<String> {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '-';
    if name.len() <= MAX_NAME_BYTES && name.chars().all(is_safe) {
        return None;
    }
    let mut plain = name.replace(|letter| !is_safe(letter), "_");
    if name.is_ascii() && plain.len() <= MAX_NAME_BYTES && !is_taken(&plain) {
        return Some(plain);
    }
    plain.truncate(RECOMMENDED_MAX_NAME_BYTES - 9);
    let stem = Some(plain.trim_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("tool");
    Some(format!("{stem}_{:08x}", twox_hash::XxHash3_128::oneshot(name.as_bytes()) as u32))
}

/// What strict clients would reject in a tool, and what they are shown instead. For `toolhost check`.
pub fn client_warnings(tool: &ToolInfo) -> Vec<String> {
    let mut warnings = Vec::new();
    match alias(&tool.name, |_| false) {
        Some(alias) => warnings.push(format!(
            "clients accept names of up to {MAX_NAME_BYTES} ASCII letters, digits, `_` and `-`, so they see this one as `{alias}`"
        )),
        None if tool.name.len() > RECOMMENDED_MAX_NAME_BYTES => warnings.push(format!(
            "the name is over {RECOMMENDED_MAX_NAME_BYTES} characters, so with a client's prefix it may pass a provider's limit; shorten it"
        )),
        None => {}
    }
    if tool.description.len() > RECOMMENDED_MAX_DESCRIPTION_BYTES {
        warnings.push(format!(
            "the description is over {RECOMMENDED_MAX_DESCRIPTION_BYTES} bytes, where Claude Code cuts it; shorten it"
        ));
    }
    warnings.extend(schema::input(&tool.input_schema).losses.iter().map(|loss| format!("the input schema {loss}")));
    match tool.output_schema.as_deref().map(schema::output) {
        Some(Some(output)) => warnings.extend(output.losses.iter().map(|loss| format!("the output schema {loss}"))),
        Some(None) => warnings
            .push("the output schema is not of an object, which clients reject, so they are not shown it".into()),
        None => {}
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_safe_and_distinct() {
        assert_eq!(alias("word-count_2", |_| true), None);
        assert_eq!(alias("notes.add today", |_| false).unwrap(), "notes_add_today");
        let (long, longer) = ("x".repeat(65), "x".repeat(66));
        let aliases =
            ["a.b", "a b", "笔记", "日记", &long, &longer].map(|name| alias(name, |name| name == "a_b").unwrap());
        assert!(aliases.iter().all(|name| name != "a_b" && alias(name, |_| true).is_none()), "{aliases:?}");
        assert_eq!(aliases.iter().collect::<std::collections::HashSet<_>>().len(), aliases.len());
    }
}
