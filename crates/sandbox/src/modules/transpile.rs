//! Transpiles TypeScript, JSX and decorators to JavaScript, with the settings of the project's `tsconfig.json`.

use std::sync::Arc;

use deno_ast::swc::ast::{ClassProp, ImportDecl, Module, ModuleItem, PrivateProp, Program};
use deno_ast::swc::ecma_visit::{Visit, VisitMut, VisitMutWith, VisitWith};
use deno_ast::{DecoratorsTranspileOption, EmitOptions, EmittedSourceText, FoldProgramError, MediaType, ParsedSource};
use deno_ast::{JsxAutomaticOptions, JsxClassicOptions, JsxRuntime, SourceMap, SourceMapOption, TranspileOptions};
use deno_error::JsErrorBox;
use toolhost_policy::{Decorators, Jsx, Transforms};

use super::compile::syntax_error;
use super::fields::AssignFields;
use super::imported::text_of;
use crate::data::Format;

/// Whether `tsconfig.json` affects the output because of JSX or class fields. `scan` detects the third cause,
/// decorators.
pub fn heeds_tsconfig(parsed: &ParsedSource) -> bool {
    struct FindFields(bool);

    impl Visit for FindFields {
        fn visit_class_prop(&mut self, _: &ClassProp) {
            self.0 = true;
        }

        fn visit_private_prop(&mut self, _: &PrivateProp) {
            self.0 = true;
        }
    }

    let mut found = FindFields(false);
    parsed.program().visit_with(&mut found);
    allows_jsx(parsed.media_type()) || (found.0 && parsed.media_type().is_typed())
}

fn allows_jsx(media: MediaType) -> bool {
    matches!(media, MediaType::Jsx | MediaType::Tsx)
}

/// `has_own_factory` says that the file declares `React`, or names a factory in a comment.
pub fn transpile(
    parsed: ParsedSource,
    transforms: &Transforms,
    has_own_factory: bool,
) -> Result<EmittedSourceText, JsErrorBox> {
    let media = parsed.media_type();
    let decorators = match transforms.decorators {
        Decorators::Standard => DecoratorsTranspileOption::Ecma,
        Decorators::Experimental { with_metadata } => {
            DecoratorsTranspileOption::LegacyTypeScript { emit_metadata: with_metadata }
        }
    };
    let jsx = allows_jsx(media).then(|| jsx_runtime(transforms.jsx.clone(), has_own_factory));
    let options = TranspileOptions { decorators, jsx, ..Default::default() };
    let source_map = SourceMap::single(parsed.specifier().clone(), parsed.text().to_string());
    let (comments, globals) = (parsed.comments().as_single_threaded(), parsed.globals().clone());
    let problems = [parsed.diagnostics().as_slice(), parsed.script_module_diagnostics()].concat();

    let program = parsed.program();
    // Leaves one owner, so that the tree need not be copied.
    drop(parsed);
    let mut program = as_module(Arc::unwrap_or_clone(program));
    program.visit_mut_with(&mut DropDataTypes);
    let decorated = transforms.decorators != Decorators::Standard;
    if media.is_typed() && (transforms.assigns_fields || decorated) {
        program.visit_mut_with(&mut AssignFields { undecorated: transforms.assigns_fields, decorated });
    }
    let program = globals.with(|marks| {
        deno_ast::fold_program(program, &options, &source_map, &comments, marks, Box::new(problems.iter()))
    });
    let program = program.map_err(|error| match error {
        FoldProgramError::ParseDiagnostics(errors) if !errors.0.is_empty() => syntax_error(&errors.0[0]),
        other => JsErrorBox::from_err(other),
    })?;
    let options = EmitOptions {
        source_map: SourceMapOption::Separate,
        inline_sources: false,
        remove_comments: true,
        ..Default::default()
    };
    deno_ast::emit((&program).into(), &comments, &source_map, &options).map_err(JsErrorBox::from_err)
}

fn as_module(program: Program) -> Program {
    let Program::Script(script) = program else { return program };
    let body = script.body.into_iter().map(ModuleItem::Stmt).collect();
    Module { span: script.span, body, shebang: script.shebang }.into()
}

/// React's automatic runtime, as in Bun, unless the project or the file says otherwise.
fn jsx_runtime(configured: Option<Jsx>, has_own_factory: bool) -> JsxRuntime {
    let automatic =
        |source| JsxRuntime::Automatic(JsxAutomaticOptions { development: false, import_source: Some(source) });
    match configured {
        Some(Jsx::Classic { factory, fragment }) => {
            JsxRuntime::Classic(JsxClassicOptions { factory, fragment_factory: fragment })
        }
        _ if has_own_factory => JsxRuntime::default(),
        Some(Jsx::Automatic { import_source }) => automatic(import_source),
        None => automatic("react".into()),
    }
}

/// Removes `with { type: "toml" }` and its YAML equivalent, which Deno refuses, if the file's extension implies the
/// same type.
struct DropDataTypes;

impl VisitMut for DropDataTypes {
    fn visit_mut_import_decl(&mut self, import: &mut ImportDecl) {
        let Some(format) = Format::of(text_of(&import.src).as_ref()) else { return };
        import.with.take_if(|attributes| {
            let mut values =
                attributes.props.iter().filter_map(|each| each.as_prop()?.as_key_value()?.value.as_lit()?.as_str());
            values.any(|kind| text_of(kind).eq_ignore_ascii_case(format.name()))
        });
    }
}
