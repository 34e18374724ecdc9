//! Built-in replacements for the packages that tools of other frameworks import, so that they need no `node_modules`.
//!
//! Each replacement is a small module of ours. An importer gets a view of it: a generated wrapper in which every
//! imported name that we lack is a stub that loads, but fails in a call (`runtime-js/src/formats/absent.ts`).

use std::collections::BTreeSet;

use deno_core::url::Url;
use serde_json::Value;
use toolhost_protocol::Flavor;

use super::compile;
use crate::process_state;

const SCHEME: &str = "format";
const NOTHING: &str = "api/nothing.ts";

/// Our replacement for `specifier`. An installed package takes precedence, unless the framework itself would supply the
/// package or toolhost must observe its use.
pub fn module(specifier: &str, is_installed: bool) -> Option<Url> {
    let pi = ["@earendil-works/", "@mariozechner/"].iter().find_map(|scope| specifier.strip_prefix(scope));
    let is_within =
        |package: &str| specifier.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let file = match (pi.and_then(|rest| rest.split('/').next()), specifier) {
        (Some("pi-coding-agent"), _) => {
            process_state::note(|manifest| manifest.flavor = Flavor::Full);
            "api/pi/agent.ts"
        }
        (Some("pi-ai"), _) => "api/pi/ai.ts",
        (Some("pi-tui" | "pi-agent-core"), _) => NOTHING,
        (_, "@opencode/plugin") => "api/opencode2.ts",
        (_, "eve/tools" | "eve/tools/approval" | "eve/context") => "api/eve.ts",
        // Next.js projects import this marker in a tool's helpers. The real package throws outside Next.js's bundler.
        (_, "server-only") => NOTHING,
        _ if is_installed => return None,
        (_, "ai") => "api/ai.ts",
        _ if is_within("@mastra/core") => "api/mastra.ts",
        _ if is_within("eve") || is_within("xmcp") => NOTHING,
        _ => return typebox(specifier),
    };
    Url::parse_with_params(&format!("{SCHEME}:/{file}"), [("from", specifier)]).ok()
}

/// The built-in TypeBox. As in pi, the old name `@sinclair/typebox` gives the same version.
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
