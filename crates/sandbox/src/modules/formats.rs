//! The packages that other hosts' tools import, served with no `node_modules`.
//!
//! Each is a small module of ours. An importer gets a view of it, in which every other name that it takes is a value
//! that loads as inert (`runtime-js/src/formats/absent.ts`).

use std::collections::BTreeSet;

use deno_core::url::Url;
use serde_json::Value;
use toolhost_protocol::Flavor;

use super::compile;
use crate::world;

const SCHEME: &str = "format";
const NOTHING: &str = "api/nothing.ts";

/// Our module for `specifier`. An installed package wins, unless its host would supply it or we must see it used.
pub fn module(specifier: &str, is_installed: bool) -> Option<Url> {
    let pi = ["@earendil-works/", "@mariozechner/"].iter().find_map(|scope| specifier.strip_prefix(scope));
    let is_within =
        |package: &str| specifier.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let file = match (pi.and_then(|rest| rest.split('/').next()), specifier) {
        (Some("pi-coding-agent"), _) => {
            world::note(|manifest| manifest.flavor = Flavor::Full);
            "api/pi/agent.ts"
        }
        (Some("pi-ai"), _) => "api/pi/ai.ts",
        (Some("pi-tui" | "pi-agent-core"), _) => NOTHING,
        (_, "@opencode/plugin") => "api/opencode2.ts",
        (_, "eve/tools" | "eve/tools/approval" | "eve/context") => "api/eve.ts",
        // Next.js's mark on a tool's helpers. The package throws outside its bundler.
        (_, "server-only") => NOTHING,
        _ if is_installed => return None,
        (_, "ai") => "api/ai.ts",
        _ if is_within("@mastra/core") => "api/mastra.ts",
        _ if is_within("eve") || is_within("xmcp") => NOTHING,
        _ => return typebox(specifier),
    };
    Url::parse_with_params(&format!("{SCHEME}:/{file}"), [("from", specifier)]).ok()
}

/// pi gives its one TypeBox under the old name too.
fn typebox(specifier: &str) -> Option<Url> {
    let part = specifier.trim_start_matches("@sinclair/").strip_prefix("typebox")?;
    let is_exported =
        ["", "/compile", "/error", "/format", "/guard", "/schema", "/system", "/type", "/value"].contains(&part);
    Url::parse(&format!("node:/typebox{part}/index.mjs")).ok().filter(|_| is_exported)
}

pub fn is_view(url: &Url) -> bool {
    url.scheme() == SCHEME
}

pub fn with_names(mut view: Url, names: &BTreeSet<String>) -> Url {
    view.query_pairs_mut().extend_pairs(names.iter().map(|name| ("name", name)));
    view
}

pub fn view_code(view: &Url) -> String {
    let values = |wanted: &str| view.query_pairs().filter(|(key, _)| key == wanted).map(|(_, value)| value).collect();
    let (from, names): (Vec<_>, Vec<_>) = (values("from"), values("name"));
    let file = Value::from(format!("node:/toolhost{}", view.path()));
    let prefix = Value::from(format!("{}'s ", from.concat()));
    format!(
        "import * as ours from {file}; export * from {file}; \
         import {{ withAbsent }} from 'node:/toolhost/formats/absent.ts'; \
         const all = withAbsent({{ ...ours }}, {prefix}); export default all; {}",
        compile::export_members("all", names.iter().map(|name| &**name))
    )
}
