//! Decides whether a module can keep state between calls. An idle sandbox is stopped if none of its modules can.
//!
//! The test is an allow-list. When in doubt the answer is yes, which only costs memory.

use std::collections::HashSet;

use deno_ast::ParsedSource;
use deno_ast::swc::ast::*;
use deno_ast::swc::common::SyntaxContext;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};

use super::constants::{dotted_name, is_environment};
use super::inert::{Names, SCHEMA_MODULES};

/// Globals, and members of other globals, whose use leaves nothing behind.
const STATELESS_GLOBALS: &str = "AbortController AbortSignal Array ArrayBuffer BigInt Blob Boolean Buffer Date Error \
    FormData Headers Infinity Intl JSON Map Math NaN Number Object Promise RangeError RegExp Request Response Set String \
    SyntaxError TextDecoder TextEncoder TypeError URL URLSearchParams Uint8Array __dirname __filename arguments atob btoa \
    clearInterval clearTimeout console crypto decodeURI decodeURIComponent encodeURI encodeURIComponent fetch isFinite \
    isNaN parseFloat parseInt setInterval setTimeout structuredClone undefined \
    Bun.Glob Bun.file Bun.sleep Bun.spawn Bun.spawnSync Bun.which Bun.write performance.now \
    process.arch process.cwd process.pid process.platform process.stderr process.stdout";
const STATELESS_NODE_MODULES: &str = "buffer child_process crypto fs fs/promises os path url util zlib";
/// Functions that leave something open which the event loop does not wait for.
const LEAVES_OPEN: [&str; 3] = ["open", "openSync", "unref"];
/// Methods that read a collection without changing it or returning a reference into it.
const LOOKUPS: [&str; 4] = ["has", "includes", "indexOf", "join"];

/// `top_level` is `None` for a module that runs code at load. That counts as state, since it can hide state in a
/// closure.
pub fn keeps_state(parsed: &ParsedSource, top_level: Option<&Names>) -> bool {
    let Some(names) = top_level else { return true };
    let persistent = [parsed.top_level_context(), parsed.unresolved_context()];
    let (harmless, own_names) = (names.constants(), HashSet::new());
    let mut finder = Finder { harmless, own_names, persistent, functions: 0, classes: 0, has_found: false };
    parsed.program().visit_with(&mut finder);
    finder.has_found
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

struct Finder {
    /// The top-level names that a function may use freely. It may only call the others, since any object can hold
    /// state.
    harmless: HashSet<Id>,
    /// The names by which top-level function expressions know themselves.
    own_names: HashSet<Id>,
    /// The syntax contexts of the module's top-level names and of globals, in that order.
    persistent: [SyntaxContext; 2],
    /// How many functions, and how many classes, enclose the code being visited.
    functions: u32,
    classes: u32,
    has_found: bool,
}

impl Finder {
    /// Whether `target` is a name that outlives a call, or a member of one.
    fn is_persistent(&self, target: &Expr) -> bool {
        match target {
            Expr::Ident(name) => self.persistent.contains(&name.ctxt),
            Expr::Member(MemberExpr { obj: inner, .. })
            | Expr::Paren(ParenExpr { expr: inner, .. })
            | Expr::TsAs(TsAsExpr { expr: inner, .. })
            | Expr::TsNonNull(TsNonNullExpr { expr: inner, .. })
            | Expr::TsTypeAssertion(TsTypeAssertion { expr: inner, .. }) => self.is_persistent(inner),
            _ => false,
        }
    }

    /// Calling a top-level function, or looking something up in a collection, hands out no reference to it.
    fn visit_called(&mut self, callee: &Expr) {
        let lookup = callee.as_member().filter(|member| LOOKUPS.iter().any(|name| member.prop.is_ident_with(name)));
        let name = lookup.map_or(callee, |member| &member.obj).as_ident();
        if name.is_none_or(|name| name.ctxt == self.persistent[1]) {
            callee.visit_with(self);
        }
    }

    fn visit_inside(&mut self, depth: fn(&mut Self) -> &mut u32, node: &impl VisitWith<Self>) {
        *depth(self) += 1;
        node.visit_children_with(self);
        *depth(self) -= 1;
    }
}

impl Visit for Finder {
    fn visit_function(&mut self, function: &Function) {
        self.visit_inside(|finder| &mut finder.functions, function);
    }

    fn visit_arrow_expr(&mut self, function: &ArrowExpr) {
        self.visit_inside(|finder| &mut finder.functions, function);
    }

    fn visit_class(&mut self, class: &Class) {
        self.visit_inside(|finder| &mut finder.classes, class);
    }

    fn visit_ts_type(&mut self, _: &TsType) {}

    /// A local module is judged by itself, and so is a package.
    fn visit_import_decl(&mut self, import: &ImportDecl) {
        let source = import.src.value.to_string_lossy();
        let is_stateless_node = lists(STATELESS_NODE_MODULES, source.trim_start_matches("node:"));
        let may_be_called = source.starts_with('.') || source == "bun" || SCHEMA_MODULES.contains(&&*source);
        self.has_found |= !(import.type_only || is_stateless_node || may_be_called);
        for name in import.specifiers.iter().map(|specifier| specifier.local().to_id()) {
            _ = if is_stateless_node { self.harmless.insert(name) } else { self.harmless.remove(&name) };
        }
        import.specifiers.visit_with(self);
    }

    fn visit_fn_expr(&mut self, function: &FnExpr) {
        self.own_names.extend(function.ident.iter().filter(|_| self.functions == 0).map(Ident::to_id));
        function.function.visit_with(self);
    }

    fn visit_ident(&mut self, name: &Ident) {
        let may_hold_state = match name.ctxt {
            context if context == self.persistent[0] => !self.harmless.contains(&name.to_id()),
            context if context == self.persistent[1] => !lists(STATELESS_GLOBALS, &name.sym),
            _ => self.own_names.contains(&name.to_id()),
        };
        self.has_found |= (self.functions > 0 && may_hold_state) || LEAVES_OPEN.contains(&&*name.sym);
    }

    fn visit_ident_name(&mut self, name: &IdentName) {
        self.has_found |= LEAVES_OPEN.contains(&&*name.sym);
    }

    fn visit_member_expr(&mut self, member: &MemberExpr) {
        let (owner, property) = (dotted_name(&member.obj), member.prop.as_ident().map_or("", |name| &name.sym));
        let is_harmless = is_environment(&owner)
            || lists(STATELESS_GLOBALS, &format!("{owner}.{property}"))
            || (member.obj.is_meta_prop() && matches!(property, "dir" | "dirname" | "filename" | "path" | "url"));
        if is_harmless { member.prop.visit_with(self) } else { member.visit_children_with(self) }
    }

    fn visit_meta_prop_expr(&mut self, _: &MetaPropExpr) {
        self.has_found |= self.functions > 0;
    }

    fn visit_callee(&mut self, callee: &Callee) {
        match callee {
            Callee::Expr(callee) => self.visit_called(callee),
            _ => self.has_found |= callee.is_import(),
        }
    }

    fn visit_tagged_tpl(&mut self, tagged: &TaggedTpl) {
        if dotted_name(&tagged.tag) != "Bun.$" {
            self.visit_called(&tagged.tag);
        }
        tagged.tpl.visit_with(self);
    }

    fn visit_spread_element(&mut self, spread: &SpreadElement) {
        if !is_environment(&dotted_name(&spread.expr)) {
            spread.visit_children_with(self);
        }
    }

    /// Outside a class, `this` is the tool's own definition.
    fn visit_this_expr(&mut self, _: &ThisExpr) {
        self.has_found |= self.classes == 0;
    }

    /// The target of an assignment, a destructuring or a `for` loop. Names that a function declares are local, and do
    /// not count.
    fn visit_binding_ident(&mut self, name: &BindingIdent) {
        self.has_found |= self.functions > 0 && self.persistent.contains(&name.ctxt);
    }

    fn visit_pat(&mut self, pattern: &Pat) {
        self.has_found |= pattern.as_expr().is_some_and(|target| self.is_persistent(target));
        pattern.visit_children_with(self);
    }

    fn visit_simple_assign_target(&mut self, target: &SimpleAssignTarget) {
        self.has_found |= self.is_persistent(&Box::<Expr>::from(target.clone()));
        target.visit_children_with(self);
    }

    fn visit_update_expr(&mut self, update: &UpdateExpr) {
        self.has_found |= self.is_persistent(&update.arg);
        update.visit_children_with(self);
    }

    fn visit_unary_expr(&mut self, unary: &UnaryExpr) {
        self.has_found |= unary.op == UnaryOp::Delete && self.is_persistent(&unary.arg);
        unary.visit_children_with(self);
    }

    fn visit_call_expr(&mut self, call: &CallExpr) {
        let callee = call.callee.as_expr().map(|callee| dotted_name(callee)).unwrap_or_default();
        let changes_first = callee == "Object.assign" || callee.starts_with("Object.define");
        self.has_found |= changes_first && call.args.first().is_some_and(|first| self.is_persistent(&first.expr));
        call.visit_children_with(self);
    }
}

#[cfg(test)]
mod tests {
    use deno_ast::MediaType;

    use super::*;

    fn judge(head: &str, body: &str) -> bool {
        let text = format!(
            "import {{ tool }} from '@opencode-ai/plugin'; {head}
             export default tool({{ description: 'a', args: {{}}, async execute(args) {{ {body} }} }});"
        );
        let parsed = crate::modules::compile::parse(&"file:///a.ts".parse().unwrap(), MediaType::TypeScript, &text);
        let parsed = parsed.unwrap().into_with_scope_analysis();
        keeps_state(&parsed, crate::modules::inert::top_level(&parsed).as_ref())
    }

    #[test]
    fn constants_and_a_calls_own_variables_are_no_state() {
        let head = "import fs from 'node:fs'; import { $ } from 'bun'; import { format } from './format.ts';
            let limit = 5; const KINDS = ['a']; const WORD = /\\w+/; function help(text) { return WORD.test(text) }";
        let body =
            "let count = 0; const seen = []; seen.push(++count); args.n = limit; for (const x of seen) count += x;
                    await $`ls ${format(fs.readdirSync(import.meta.dir))}`; await Bun.$`ls`.env({ ...process.env }); return KINDS.includes(process.env.KIND) && help('a');";
        assert!(!judge(head, body));
    }

    #[test]
    fn whatever_a_later_call_could_see_is_state() {
        for (head, body) in [
            ("let count = 0;", "count++"),
            ("let last;", "last ??= args"),
            ("let a;", "[a] = args.list"),
            ("let a;", "({ a } = args)"),
            ("let a;", "for (a of args.list);"),
            ("const seen = [];", "seen.push(1)"),
            ("const cache = new Map();", "const alias = cache; alias.set(1, 2)"),
            ("const options = { n: 1 } as Options;", "help({ options })"),
            ("const WORD = /a/g;", "return WORD.test(args.text)"),
            ("function help() {}", "(help as any).calls = 1"),
            ("function help() {}", "Object.assign(help, args)"),
            ("function help() {}", "const alias = help; alias.calls = 1"),
            ("const help = function me() { me.calls = 1 };", "help()"),
            ("const box = { size: [] };", "box.size.push(1)"),
            ("import store from './store.ts';", "store.notes.push(1)"),
            ("import { z } from 'zod';", "z.globalRegistry.add(args)"),
            ("import { $ } from 'bun';", "$.cwd(args.folder)"),
            ("import { chdir } from 'node:process';", "chdir('..')"),
            ("import { createRequire } from 'module';", "createRequire(import.meta.url)('./a.cjs')"),
            ("import fs from 'fs';", "return fs.openSync('a')"),
            ("import { openSync as get } from 'fs';", "return get('a')"),
            ("", "import.meta.require('./a.cjs')"),
            ("", "Bun.$.cwd(args.folder)"),
            ("", "performance.mark('a')"),
            ("", "setTimeout(() => {}, 1e5).unref()"),
            ("const next = (() => { let n = 0; return () => n++ })();", "return next()"),
            ("", "this.calls = 1"),
            ("", "globalThis.calls = 1"),
            ("", "process.env.LAST = 'a'"),
            ("", "const env = process.env; env.LAST = 'a'"),
            ("", "process.chdir('..')"),
            ("", "await import(args.name)"),
        ] {
            assert!(judge(head, body), "{head} {body}");
        }
    }
}
