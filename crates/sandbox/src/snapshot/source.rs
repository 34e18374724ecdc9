//! Turns a built-in module's TypeScript into the JavaScript that is embedded in the executable.

use std::fmt::Write;
use std::io;
use std::path::Path;

use deno_ast::swc::ast::TplElement;
use deno_ast::swc::atoms::Wtf8Atom;
use deno_ast::swc::codegen::text_writer::JsWriter;
use deno_ast::swc::codegen::{Emitter, Node};
use deno_ast::swc::ecma_visit::{Visit, VisitWith};
use deno_ast::{MediaType, ParsedSource, SourceMap};
use deno_core::url::Url;
use toolhost_files::content_hash;

/// [`transpile`] and [`minify`], with the result kept in `out` for the next build.
pub fn compile_cached(out: &Path, specifier: &str, code: &str) -> io::Result<String> {
    let cached = out.join(format!("compiled/{:032x}", content_hash(format!("{specifier}\n{code}").as_bytes())));
    toolhost_files::read_cached(&cached).map(Ok).unwrap_or_else(|| {
        let code = minify(specifier, transpile(specifier, code)?)?;
        toolhost_files::write_cached(&cached, &code);
        Ok(code)
    })
}

fn transpile(specifier: &str, code: &str) -> io::Result<String> {
    let transpiled =
        deno_runtime::transpile::maybe_transpile_source(specifier.to_owned().into(), code.to_owned().into());
    Ok(transpiled.map_err(|error| io::Error::other(format!("{specifier}: {error}")))?.0.to_string())
}

/// Drops comments and spacing, which are about half of the text. Names stay, since stack traces show them.
fn minify(specifier: &str, code: String) -> io::Result<String> {
    let specifier = Url::parse(specifier).map_err(io::Error::other)?;
    let (source_map, parsed) = (SourceMap::single(specifier.clone(), code.clone()), parse(&specifier, &code)?);
    let (cm, mut minified) = (source_map.inner().clone(), Vec::new());
    let wr = JsWriter::new(cm.clone(), "\n", &mut minified, None);
    let mut emitter = Emitter { cfg: deno_ast::swc_codegen_config().with_minify(true), comments: None, cm, wr };
    parsed.program().emit_with(&mut emitter)?;
    let minified = to_ascii(str::from_utf8(&minified).map_err(io::Error::other)?);
    // swc shortens the escapes in a template, and gets a few of them wrong.
    if Templates::of(&parsed) != Templates::of(&parse(&specifier, &minified)?) {
        return Err(io::Error::other(format!("minifying changed a template in {specifier}")));
    }
    Ok(minified)
}

fn parse(specifier: &Url, code: &str) -> io::Result<ParsedSource> {
    crate::modules::parse(specifier, MediaType::JavaScript, code).map_err(|error| io::Error::other(error.to_string()))
}

/// The value of each piece of each template literal in a module.
#[derive(Default, PartialEq)]
struct Templates(Vec<Option<Wtf8Atom>>);

impl Templates {
    fn of(parsed: &ParsedSource) -> Self {
        let mut templates = Self::default();
        parsed.program().visit_with(&mut templates);
        templates
    }
}

impl Visit for Templates {
    fn visit_tpl_element(&mut self, piece: &TplElement) {
        self.0.push(piece.cooked.clone());
    }
}

/// V8 can use ASCII source in place, without copying it into each sandbox's heap.
fn to_ascii(code: &str) -> String {
    code.encode_utf16().fold(String::new(), |mut ascii, unit| {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}").expect("a String takes any write"),
        }
        ascii
    })
}
