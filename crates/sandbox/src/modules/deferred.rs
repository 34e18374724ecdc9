//! The local files that a module imports only later, from inside a function.
//!
//! They count as the tool's code from the start: they are watched, scanned for the first prompt, and protected from
//! other tools' write grants.

use std::collections::HashSet;

use deno_ast::swc::ast::{CallExpr, Callee, ExportAll, ImportDecl, Lit, NamedExport, NewExpr};
use deno_ast::swc::ecma_visit::{Visit, VisitWith};
use deno_ast::{MediaType, ParsedSource};
use deno_core::url::Url;
use serde::{Deserialize, Serialize};

use super::imported::text_of;
use super::{Loader, is_in_package, resolve};

/// What a module imports or requires by a literal name.
#[derive(Default, Serialize, Deserialize)]
pub struct Specifiers {
    pub at_once: Vec<String>,
    deferred: Vec<String>,
}

impl Specifiers {
    pub fn of(parsed: &ParsedSource) -> Self {
        let mut found = Self::default();
        parsed.program().visit_with(&mut found);
        found
    }
}

impl Visit for Specifiers {
    fn visit_import_decl(&mut self, import: &ImportDecl) {
        self.at_once.extend((!import.type_only).then(|| text_of(&import.src)));
    }

    fn visit_named_export(&mut self, export: &NamedExport) {
        self.at_once.extend(export.src.as_deref().map(text_of));
    }

    fn visit_export_all(&mut self, export: &ExportAll) {
        self.at_once.push(text_of(&export.src));
    }

    fn visit_call_expr(&mut self, call: &CallExpr) {
        let is_require =
            call.callee.as_expr().and_then(|callee| callee.as_ident()).is_some_and(|name| name.sym == "require");
        if is_require || matches!(call.callee, Callee::Import(_)) {
            self.deferred
                .extend(call.args.first().and_then(|first| first.expr.as_lit()).and_then(Lit::as_str).map(text_of));
        }
        call.visit_children_with(self);
    }

    /// `new Worker(new URL("./worker.ts", import.meta.url))`.
    fn visit_new_expr(&mut self, new: &NewExpr) {
        let first_of = |new: &NewExpr, class: &str| {
            new.callee.as_ident().filter(|name| name.sym == class)?;
            Some(new.args.as_ref()?.first()?.expr.clone())
        };
        let file = || first_of(first_of(new, "Worker")?.as_new()?, "URL")?.as_lit()?.as_str().map(text_of);
        self.deferred.extend(file());
        new.visit_children_with(self);
    }
}

impl Loader {
    /// Compiles, without running them, the deferred imports of `importer` and everything that they import. Errors are
    /// ignored here, and reported when the import runs.
    pub(super) fn read_ahead(&self, importer: &Url, imports: Specifiers) {
        let mut queue: Vec<_> = imports.deferred.into_iter().map(|specifier| (importer.clone(), specifier)).collect();
        let mut seen = HashSet::new();
        while let Some((importer, specifier)) = queue.pop() {
            let Some(url) = resolve::look_ahead(&self.0, &specifier, &importer) else { continue };
            let path = url.to_file_path().ok().filter(|path| !is_in_package(path) && seen.insert(path.clone()));
            if let Some(Ok(compiled)) = path.map(|path| self.local_module(&path, MediaType::from_path(&path))) {
                let Specifiers { at_once, deferred } = compiled.specifiers;
                queue.extend(at_once.into_iter().chain(deferred).map(|specifier| (url.clone(), specifier)));
            }
        }
    }
}
