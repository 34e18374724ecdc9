//! Two fixed tools that find and call all the others, for clients whose list is stale or would be too long.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use toolhost_core::{CallError, Output, Reply, ToolInfo};

use super::listing::Listing;
use super::message::{Params, decode, text};
use super::tools::no_arguments;

pub const SEARCH: &str = "toolhost_search";
pub const CALL: &str = "toolhost_call";

const DEFAULT_LIMIT: usize = 10;
const MAX_RESULTS: usize = 50;
const MAX_WORDS: usize = 32;

pub fn definitions() -> Vec<Box<RawValue>> {
    let search = json!({
        "name": SEARCH,
        "description": format!(
            "Finds this project's tools, including those added since this conversation began, and gives each one's input \
             schema. Run them with {CALL}."
        ),
        "inputSchema": { "type": "object", "properties": {
            "query": { "type": "string", "description": "Words to look for in names and descriptions. Leave out to list tools." },
            "limit": { "type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_LIMIT },
            "offset": { "type": "integer", "minimum": 0, "description": "How many matches to skip." },
        } },
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
    });
    let call = json!({
        "name": CALL,
        "description": format!("Runs a tool that {SEARCH} found."),
        "inputSchema": { "type": "object", "required": ["name"], "properties": {
            "name": { "type": "string", "description": "The tool's name." },
            "arguments": { "type": "object", "description": "Its arguments, as its input schema describes them.", "additionalProperties": true },
        } },
    });
    [search, call].iter().map(|tool| to_raw_value(tool).expect("JSON serialises")).collect()
}

/// The name and arguments that a call of [`CALL`] stands for. The pipeline refuses what is missing or malformed.
pub fn unwrap_call(arguments: &RawValue) -> (String, Box<RawValue>) {
    let inner = decode::<Params>(Some(arguments)).unwrap_or_default();
    // Given an object with no properties to fill, some models write it as a string of JSON.
    let unquoted = text(inner.arguments).and_then(|json| serde_json::from_str(&json).ok());
    let arguments = unquoted.or(inner.arguments.map(ToOwned::to_owned)).unwrap_or_else(no_arguments);
    (text(inner.name).unwrap_or_default().into_owned(), arguments)
}

pub fn search(listing: &Listing, arguments: &RawValue) -> Reply {
    #[derive(Deserialize)]
    struct Query {
        query: Option<String>,
        limit: Option<usize>,
        offset: Option<usize>,
    }
    #[derive(Serialize)]
    struct Found<'a> {
        total: usize,
        tools: Vec<&'a RawValue>,
    }
    let result = serde_json::from_str(arguments.get()).and_then(|Query { query, limit, offset }| {
        let query = query.unwrap_or_default().to_lowercase();
        let words: Vec<_> = query
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .flat_map(terms)
            .take(MAX_WORDS)
            .collect();
        let scored = listing.tools.iter().map(|tool| (score(&tool.info, &words), &*tool.json));
        let mut matches: Vec<_> = scored.filter(|(score, _)| *score > 0 || words.is_empty()).collect();
        matches.sort_by_key(|(score, _)| Reverse(*score));
        let page = matches.iter().skip(offset.unwrap_or(0)).take(limit.unwrap_or(DEFAULT_LIMIT).min(MAX_RESULTS));
        Output::new(&Found { total: matches.len(), tools: page.map(|(_, tool)| *tool).collect() })
    });
    let result = result.map_err(|error| CallError::Invalid(format!("invalid arguments for {SEARCH}: {error}")));
    Reply { id: String::new(), tool: None, result, notices: Vec::new(), changes: None, duration: Default::default() }
}

/// What to look for: `word` and its stem or, in a script that has no spaces, each pair of characters.
fn terms(word: &str) -> Vec<&str> {
    const FIRST_CJK: char = '\u{2e80}';
    const MIN_STEM_BYTES: usize = 4;
    if word.chars().any(|letter| letter >= FIRST_CJK) && word.chars().nth(2).is_some() {
        let edges: Vec<_> = word.char_indices().map(|(at, _)| at).chain([word.len()]).take(MAX_WORDS).collect();
        return edges.windows(3).map(|edges| &word[edges[0]..edges[2]]).collect();
    }
    let stem = ["ing", "ed", "s"].iter().find_map(|ending| word.strip_suffix(ending));
    stem.filter(|stem| stem.len() >= MIN_STEM_BYTES).into_iter().chain([word]).collect()
}

/// A word counts most as a whole part of the name, then inside the name, then in the description.
fn score(tool: &ToolInfo, words: &[&str]) -> usize {
    let name = tool.name.to_lowercase();
    let prose = format!("{} {}", tool.title.as_deref().unwrap_or_default(), tool.description).to_lowercase();
    let is_part = |word: &str| name.split(|letter: char| !letter.is_alphanumeric()).any(|part| part == word);
    words
        .iter()
        .map(|word| {
            2 * usize::from(is_part(word)) + 2 * usize::from(name.contains(word)) + usize::from(prose.contains(word))
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::terms;

    #[test]
    fn a_word_is_also_found_by_its_stem_or_its_pairs() {
        assert_eq!(terms("deploying"), ["deploy", "deploying"]);
        assert_eq!(terms("ping"), ["ping"]);
        assert_eq!(terms("读笔记"), ["读笔", "笔记"]);
        assert_eq!(terms("读"), ["读"]);
    }
}
