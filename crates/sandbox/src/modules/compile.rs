//! Compiles a local file to JavaScript: removes types, and defines the names that Bun gives every module.

use std::path::Path;

use deno_ast::diagnostics::Diagnostic;
use deno_ast::{MediaType, ParseDiagnostic, ParseParams, ParsedSource};
use deno_core::url::Url;
use deno_error::JsErrorBox;
use serde::{Deserialize, Serialize};
use toolhost_policy::Transforms;
use toolhost_protocol::{Flavor, Hint};

use super::deferred::Specifiers;
use super::imported::{ImportedNames, imported_names};
use super::transpile::{heeds_tsconfig, transpile};
use super::{builtin, is_javascript, scan};
use crate::data::{Format, SyntaxError, Translation};

/// For each of these names, the code that is prepended to a module which uses the name without declaring it.
const PRELUDES: [(&str, &str); 5] = [
    ("require", r#"const require = globalThis[Symbol.for("toolhost.require")](import.meta.url);"#),
    // For `require.main === module`, with which a file tells whether it runs as a script.
    ("module", "const module = { exports: {} };"),
    ("__dirname", "const __dirname = import.meta.dirname;"),
    ("__filename", "const __filename = import.meta.filename;"),
    (scan::IMPORT_META, r#"globalThis[Symbol.for("toolhost.meta")](import.meta);"#),
];

/// Globals that the lean snapshot would have to load on first use.
const FULL_GLOBALS: [&str; 11] = [
    "Buffer",
    "Bun",
    "ReadableStream",
    "Response",
    "Worker",
    "fetch",
    "process",
    "require",
    "setImmediate",
    "setInterval",
    "setTimeout",
];

/// A compiled module and what static analysis found in it. This is what the cache stores.
#[derive(Default, Serialize, Deserialize)]
pub struct Compiled {
    /// For a file that is not code, its text.
    pub code: String,
    pub source_map: Option<String>,
    pub is_commonjs: bool,
    pub is_inert: bool,
    pub heeds_tsconfig: bool,
    pub is_stateless: bool,
    pub imported: ImportedNames,
    pub specifiers: Specifiers,
    pub hints: Vec<Hint>,
    pub flavor: Flavor,
}

fn is_code(media: MediaType) -> bool {
    media.is_emittable() || is_javascript(media)
}

pub fn compile(path: &Path, media: MediaType, transforms: &Transforms, text: String) -> Result<Compiled, JsErrorBox> {
    if !is_code(media) {
        return Ok(Compiled { code: text, ..Compiled::default() });
    }
    let url = deno_path_util::url_from_file_path(path).map_err(JsErrorBox::from_err)?;
    let parsed = parse(&url, media, &text)?.into_with_scope_analysis();
    let scan::Findings { hints, globals, has_decorators, declares_react } = scan::scan(&parsed);
    let uses = |name: &str| globals.contains(name);
    let specifiers = Specifiers::of(&parsed);
    let needs_node =
        FULL_GLOBALS.into_iter().any(uses) || specifiers.at_once.iter().any(|name| builtin::needs_node(name));
    let flavor = if needs_node { Flavor::Full } else { Flavor::Lean };
    let is_commonjs = parsed.compute_is_script() && (uses("module") || uses("exports") || media == MediaType::Cjs);
    if is_commonjs && !media.is_emittable() {
        return Ok(Compiled { code: text, is_commonjs, specifiers, hints, flavor, ..Compiled::default() });
    }
    let (imported, top_level) = (imported_names(&parsed), super::inert::top_level(&parsed));
    let (is_inert, is_stateless) = (top_level.is_some(), !super::state::keeps_state(&parsed, top_level.as_ref()));

    let heeds_tsconfig = has_decorators || heeds_tsconfig(&parsed);
    let emitted = transpile(parsed, transforms, declares_react || text.contains("@jsx "))?;

    // The prelude takes a line of its own, and the source map skips it. A shebang is only legal on the first.
    let prelude: String =
        PRELUDES.iter().filter(|(name, _)| uses(name) && !is_commonjs).map(|(_, code)| *code).collect();
    let hide_shebang = if emitted.text.starts_with("#!") { "//" } else { "" };
    let code = format!("{prelude}\n{hide_shebang}{}", emitted.text);
    let source_map = emitted.source_map.map(|map| map.replacen(r#""mappings":""#, r#""mappings":";"#, 1));
    Ok(Compiled {
        code,
        source_map,
        is_commonjs,
        is_inert,
        is_stateless,
        heeds_tsconfig,
        imported,
        specifiers,
        hints,
        flavor,
    })
}

/// Refuses a JSON5 import. Bun parses it into a value, so importing it as text would silently give a wrong result.
pub fn refuse_unparsed(path: &Path) -> Result<(), JsErrorBox> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("json5") => Err(JsErrorBox::generic(format!(
            "cannot import {} as data; import it `with {{ type: \"text\" }}` and parse it with a package",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Returns code unchanged. Wraps data or any other text in a module that has it as its default export.
pub fn as_module(url: &Url, media: MediaType, text: String) -> Result<String, JsErrorBox> {
    let Some(format) = Format::of(url.path().as_ref()) else {
        return Ok(if is_code(media) { text } else { json_or_text(media, text) });
    };
    let Translation { code, keys, needs } =
        format.translate(&text).map_err(|SyntaxError { message, line, column }| {
            JsErrorBox::generic(format!("syntax error: {message}\n    at {url}:{line}:{column}"))
        })?;
    let members = export_members("value", keys.iter().map(String::as_str));
    let import = needs.map(|module| format!("import {module:?};")).unwrap_or_default();
    Ok(format!("{import}const value = (() => {{ {code} }})(); export default value;{members}"))
}

fn json_or_text(media: MediaType, text: String) -> String {
    let literal = serde_json::Value::String(text.clone());
    let Some(value) = toolhost_policy::parse_jsonc::<serde_json::Value>(&text)
        .ok()
        .filter(|_| matches!(media, MediaType::Json | MediaType::Jsonc))
    else {
        let value = if media == MediaType::Json { format!("JSON.parse({literal})") } else { literal.to_string() };
        return format!("export default {value};");
    };
    let mut code =
        format!("const value = JSON.parse({}); export default value;", serde_json::Value::String(value.to_string()));
    let keys = value.as_object().into_iter().flat_map(|object| object.keys());
    code += &export_members("value", keys.map(String::as_str));
    code
}

/// Code that exports each of `names` from the variable `object`. The default export is left to the caller.
pub fn export_members<'a>(object: &str, names: impl Iterator<Item = &'a str>) -> String {
    let quoted = names.filter(|name| *name != "default").map(serde_json::Value::from).enumerate();
    quoted
        .map(|(index, name)| format!("const field{index} = {object}?.[{name}]; export {{ field{index} as {name} }};"))
        .collect()
}

pub fn parse(url: &Url, media_type: MediaType, text: &str) -> Result<ParsedSource, JsErrorBox> {
    let params = ParseParams {
        specifier: url.clone(),
        text: text.into(),
        media_type,
        capture_tokens: false,
        scope_analysis: false,
        maybe_syntax: None,
    };
    deno_ast::parse_program(params).map_err(|error| syntax_error(&error))
}

/// Formats the error like a stack trace, so that its position is extracted as for any other error.
pub fn syntax_error(error: &ParseDiagnostic) -> JsErrorBox {
    let at = error.display_position();
    JsErrorBox::generic(format!(
        "syntax error: {}\n    at {}:{}:{}",
        error.message(),
        error.specifier(),
        at.line_number,
        at.column_number
    ))
}
