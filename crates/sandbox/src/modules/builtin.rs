//! The imports that work with no `node_modules`.
//!
//! They live under `node:/`, the one scheme that may import Deno's `ext:` modules and that tools may import in turn.

use std::path::Path;

use deno_core::url::Url;
use toolhost_files::Observation;
use toolhost_protocol::Flavor;

use crate::process_state;

fn our_file(specifier: &str) -> Option<&'static str> {
    Some(match specifier {
        "toolhost" | "@kition/tools" => "api/toolhost.ts",
        "@opencode-ai/plugin" | "@opencode-ai/plugin/tool" => "api/opencode.ts",
        "bun" => "bun/index.ts",
        "bun:sqlite" => "bun/sqlite.ts",
        _ => return None,
    })
}

/// Whether `specifier` is a built-in module of ours or Node's, which no installed package can override.
pub fn cannot_be_replaced(specifier: &str) -> bool {
    our_file(specifier).is_some() || deno_runtime::deno_node::is_builtin_node_module(specifier)
}

/// Whether `specifier` is one of Node's modules, or one of ours that is built on them.
pub fn needs_node(specifier: &str) -> bool {
    our_file(specifier).is_some_and(|file| file.starts_with("bun/"))
        || deno_runtime::deno_node::is_builtin_node_module(specifier.trim_start_matches("node:"))
}

/// The URL of `specifier`, if it is one of toolhost's own modules.
pub fn ours(specifier: &str) -> Option<Url> {
    let file = our_file(specifier)?;
    if needs_node(specifier) {
        process_state::note(|manifest| manifest.flavor = Flavor::Full);
    }
    Url::parse(&format!("node:/toolhost/{file}")).ok()
}

/// The URL of `specifier`, if it is one of Node's modules. `for_tool` selects our wrapper, with its fixes and Bun's additions.
pub fn node(specifier: &str, for_tool: bool) -> Option<Url> {
    let name = specifier.trim_start_matches("node:");
    if !deno_runtime::deno_node::is_builtin_node_module(name) {
        return None;
    }
    process_state::note(|manifest| manifest.flavor = Flavor::Full);
    let url = match name {
        "child_process" | "fs" | "fs/promises" | "worker_threads" if for_tool => {
            format!("node:/toolhost/node/{}.ts", name.replace('/', "-"))
        }
        _ => format!("node:{name}"),
    };
    Url::parse(&url).ok()
}

/// For one of our files that is built on Node's, a module that only re-exports it. deno_core links a built-in module at
/// once when `import()` names it, and aborts if that has to start one of Node's.
pub fn through_static_import(url: Url) -> Url {
    let view = format!("data:text/javascript,export * from '{url}'; export {{ default }} from '{url}';");
    Url::parse(&view).ok().filter(|_| url.path().starts_with("/toolhost/")).unwrap_or(url)
}

/// The URL of the built-in zod, unless the `installed` zod is version 3 or newer than the built-in one.
pub fn zod(specifier: &str, installed: Option<&Path>) -> Option<Url> {
    let file = match specifier.strip_prefix("zod")? {
        "" => "index.js",
        "/v4" => "v4/index.js",
        "/v4/core" => "v4/core/index.js",
        "/locales" | "/v4/locales" => "v4/locales/index.js",
        "/v3" => "v3/index.js",
        "/mini" | "/v4-mini" | "/v4/mini" => "v4/mini/index.js",
        _ => return None,
    };
    if let Some(folder) = installed {
        process_state::observe(Observation::stamp, &folder.join("package.json"));
        if !toolhost_npm::built_in_zod_covers(folder) {
            return None;
        }
    }
    Url::parse(&format!("node:/zod/{file}")).ok()
}
