//! The tools as clients are shown them, worked out once for each catalog.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use toolhost_core::{Catalog, ToolInfo};

use super::{Search, Server, schema, search};

/// The least that model providers allow.
const MOST_NAME_BYTES: usize = 64;
/// Leaves room for the prefix that clients add, such as `mcp__toolhost__`.
const COMFORTABLE_NAME_BYTES: usize = 48;
/// Where Claude Code cuts a description.
const COMFORTABLE_DESCRIPTION_BYTES: usize = 2048;

#[derive(Default)]
pub struct Listings(Mutex<Option<Arc<Listing>>>);

pub struct Listing {
    revision: u64,
    search: Search,
    pair: Vec<Box<RawValue>>,
    /// Sorted by real name. Denied tools are left out.
    pub tools: Vec<Listed>,
    /// The real names of the tools that are shown under another.
    aliases: HashMap<String, String>,
}

pub struct Listed {
    pub info: Arc<ToolInfo>,
    pub json: Box<RawValue>,
    has_output_schema: bool,
}

impl Server {
    pub async fn listing(&self) -> Arc<Listing> {
        self.listing_of(&*self.host.list().await)
    }

    /// That catalog's, or a newer one's.
    pub fn listing_of(&self, catalog: &Catalog) -> Arc<Listing> {
        let mut newest = self.listings.0.lock();
        newest.take_if(|listing| listing.revision < catalog.revision);
        newest.get_or_insert_with(|| Arc::new(Listing::new(catalog, self.options.search))).clone()
    }

    /// Any name but an alias is left as it is, for the pipeline to judge.
    pub async fn real_name(&self, name: String) -> String {
        let newest = self.listings.0.lock().clone();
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
        self.0
            .lock()
            .iter()
            .flat_map(|listing| &listing.tools)
            .any(|tool| tool.has_output_schema && tool.info.name == name)
    }
}

impl Listing {
    fn new(catalog: &Catalog, search: Search) -> Self {
        let mut aliases = HashMap::new();
        let listed = |info: &Arc<ToolInfo>| {
            let alias = alias(&info.name, |name| catalog.tool(name).is_some() || aliases.contains_key(name));
            aliases.extend(alias.clone().map(|alias| (alias, info.name.clone())));
            Listed::new(info, alias.as_ref().unwrap_or(&info.name), catalog.has_after_hooks)
        };
        let tools = catalog.visible().map(listed).collect();
        let pair = if search == Search::Off { Vec::new() } else { search::definitions() };
        Self { revision: catalog.revision, search, pair, tools, aliases }
    }

    /// What `tools/list` holds.
    pub fn shown(&self) -> impl Iterator<Item = &RawValue> {
        let is_shown = |tool: &&Listed| match self.search {
            Search::Off => true,
            Search::Added => ![search::SEARCH, search::CALL].contains(&tool.info.name.as_str()),
            Search::Only => false,
        };
        self.tools.iter().filter(is_shown).map(|tool| &*tool.json).chain(self.pair.iter().map(|tool| &**tool))
    }
}

impl Listed {
    fn new(info: &Arc<ToolInfo>, name: &str, has_after_hooks: bool) -> Self {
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
        }
        let tool = Tool {
            name,
            title: info.title.as_deref().or((name != info.name).then_some(&info.name)),
            description: &info.description,
            input_schema: schema::input(&info.input_schema).schema,
            // Clients throw on a result that does not fit, and a hook may say anything.
            output_schema: info
                .output_schema
                .as_deref()
                .filter(|_| !has_after_hooks)
                .and_then(schema::output)
                .map(|output| output.schema),
            annotations: super::message::decode(info.annotations.as_deref()),
        };
        Self {
            info: info.clone(),
            json: to_raw_value(&tool).expect("JSON serialises"),
            has_output_schema: tool.output_schema.is_some(),
        }
    }
}

/// Each tool that is not denied, with its entry in `tools/list`: a name and schemas that model providers accept.
pub fn as_listed(catalog: &Catalog) -> impl Iterator<Item = (Arc<ToolInfo>, Value)> + use<> {
    Listing::new(catalog, Search::Off).tools.into_iter().map(|tool| (tool.info, serde_json::json!(tool.json)))
}

/// A name that providers accept, for one that they would not. One bad name makes some of them refuse every tool.
fn alias(name: &str, is_taken: impl Fn(&str) -> bool) -> Option<String> {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '-';
    if name.len() <= MOST_NAME_BYTES && name.chars().all(is_safe) {
        return None;
    }
    let mut plain = name.replace(|letter| !is_safe(letter), "_");
    if name.is_ascii() && plain.len() <= MOST_NAME_BYTES && !is_taken(&plain) {
        return Some(plain);
    }
    plain.truncate(COMFORTABLE_NAME_BYTES - 9);
    let stem = Some(plain.trim_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("tool");
    Some(format!("{stem}_{:08x}", twox_hash::XxHash3_128::oneshot(name.as_bytes()) as u32))
}

/// What strict clients would reject in a tool, and what they are shown instead. For `toolhost check`.
pub fn client_warnings(tool: &ToolInfo) -> Vec<String> {
    let mut warnings = Vec::new();
    match alias(&tool.name, |_| false) {
        Some(alias) => warnings.push(format!(
            "clients accept names of up to {MOST_NAME_BYTES} ASCII letters, digits, `_` and `-`, so they see this one as `{alias}`"
        )),
        None if tool.name.len() > COMFORTABLE_NAME_BYTES => warnings.push(format!(
            "the name is over {COMFORTABLE_NAME_BYTES} characters, so with a client's prefix it may pass a provider's limit; shorten it"
        )),
        None => {}
    }
    if tool.description.len() > COMFORTABLE_DESCRIPTION_BYTES {
        warnings.push(format!(
            "the description is over {COMFORTABLE_DESCRIPTION_BYTES} bytes, where Claude Code cuts it; shorten it"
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
