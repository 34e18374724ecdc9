//! Strips the types from the page's TypeScript, and makes a table of everything in `ui` for the binary to embed.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use deno_ast::{EmitOptions, MediaType, ModuleSpecifier, ParseParams, SourceMapOption};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=ui");
    let mut table = String::new();
    for entry in walkdir::WalkDir::new("ui").sort_by_file_name() {
        let path = entry?.into_path();
        let read = || std::fs::read_to_string(&path);
        let (media_type, text) = match path.extension().and_then(|extension| extension.to_str()) {
            Some("ts") => ("text/javascript; charset=utf-8", strip_types(&path, read()?)?),
            Some("css") => ("text/css; charset=utf-8", read()?),
            Some("html") => ("text/html; charset=utf-8", read()?),
            Some("svg") => ("image/svg+xml", read()?),
            _ => continue,
        };
        writeln!(table, "({:?}, {media_type:?}, {text:?}),", path.strip_prefix("ui")?)?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("assets.rs"), format!("&[{table}]"))?)
}

fn strip_types(path: &Path, text: String) -> Result<String, Box<dyn Error>> {
    let module = deno_ast::parse_module(ParseParams {
        specifier: ModuleSpecifier::parse(&format!("file:///{}", path.display()))?,
        text: text.into(),
        media_type: MediaType::TypeScript,
        capture_tokens: false,
        scope_analysis: false,
        maybe_syntax: None,
    })?;
    let emit = EmitOptions { source_map: SourceMapOption::None, remove_comments: true, ..Default::default() };
    Ok(module.transpile(&Default::default(), &Default::default(), &emit)?.into_source().text)
}
