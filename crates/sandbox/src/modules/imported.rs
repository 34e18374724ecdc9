//! Finds the names that a module imports from each specifier.
//!
//! Bun runs a CommonJS file to learn its exports, so `import { debounce } from "lodash"` works there although static
//! analysis of lodash does not find that name. toolhost instead exports whichever names the importer uses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use deno_ast::ParsedSource;
use deno_ast::swc::ast::*;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};

/// The imported names, by specifier.
pub type ImportedNames = BTreeMap<String, BTreeSet<String>>;

pub fn imported_names(parsed: &ParsedSource) -> ImportedNames {
    let mut finder = Finder::default();
    parsed.program().visit_with(&mut finder);
    finder.names
}

#[derive(Default)]
struct Finder {
    names: ImportedNames,
    /// The specifier behind each variable that holds a whole module.
    namespaces: HashMap<Id, String>,
}

pub fn text_of(literal: &Str) -> String {
    literal.value.to_string_lossy().into_owned()
}

impl Finder {
    fn add(&mut self, specifier: String, name: &str) {
        self.names.entry(specifier).or_default().insert(name.into());
    }

    /// The specifier of the module that `expression` stands for.
    fn module_of(&self, expression: &Expr) -> Option<String> {
        match expression {
            Expr::Ident(name) => self.namespaces.get(&name.to_id()).cloned(),
            Expr::Await(AwaitExpr { arg: inner, .. })
            | Expr::Paren(ParenExpr { expr: inner, .. })
            | Expr::TsAs(TsAsExpr { expr: inner, .. }) => self.module_of(inner),
            Expr::Call(CallExpr { callee: Callee::Import(_), args, .. }) => {
                args.first()?.expr.as_lit()?.as_str().map(text_of)
            }
            _ => None,
        }
    }
}

impl Visit for Finder {
    fn visit_import_decl(&mut self, import: &ImportDecl) {
        for binding in &import.specifiers {
            match binding {
                ImportSpecifier::Named(ImportNamedSpecifier { imported: Some(name), .. }) => {
                    self.add(text_of(&import.src), &name.atom());
                }
                ImportSpecifier::Named(named) => self.add(text_of(&import.src), &named.local.sym),
                ImportSpecifier::Default(_) => self.add(text_of(&import.src), "default"),
                ImportSpecifier::Namespace(all) => {
                    drop(self.namespaces.insert(all.local.to_id(), text_of(&import.src)))
                }
            }
        }
    }

    fn visit_named_export(&mut self, export: &NamedExport) {
        let Some(source) = &export.src else { return };
        for named in export.specifiers.iter().filter_map(ExportSpecifier::as_named) {
            self.add(text_of(source), &named.orig.atom());
        }
    }

    fn visit_var_declarator(&mut self, declarator: &VarDeclarator) {
        match (&declarator.name, declarator.init.as_ref().and_then(|value| self.module_of(value))) {
            (Pat::Ident(name), Some(specifier)) => drop(self.namespaces.insert(name.to_id(), specifier)),
            (Pat::Object(pattern), Some(specifier)) => {
                for property in &pattern.props {
                    match property {
                        ObjectPatProp::Assign(short) => self.add(specifier.clone(), &short.key.sym),
                        ObjectPatProp::KeyValue(KeyValuePatProp { key: PropName::Ident(key), .. }) => {
                            self.add(specifier.clone(), &key.sym);
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        declarator.visit_children_with(self);
    }

    fn visit_member_expr(&mut self, member: &MemberExpr) {
        if let (Some(specifier), MemberProp::Ident(name)) = (self.module_of(&member.obj), &member.prop) {
            self.add(specifier, &name.sym);
        }
        member.visit_children_with(self);
    }
}
