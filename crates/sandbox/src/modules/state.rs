//! Decides whether a module can keep state between calls. An idle sandbox is stopped if none of its modules can.
//!
//! When in doubt the answer is yes, which only costs memory.

use deno_ast::ParsedSource;
use deno_ast::swc::ast::*;
use deno_ast::swc::common::SyntaxContext;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};

use super::constants::{dotted_name, is_environment};
use super::inert::Names;

/// Globals through which code can reach persistent state in ways that this analysis cannot follow.
const OPAQUE_GLOBALS: &str = "Bun Deno Function Reflect eval global globalThis localStorage process require self \
    sessionStorage window addEventListener";
/// Members of [`OPAQUE_GLOBALS`] that keep no state.
const HARMLESS_MEMBERS: &str = "Bun.$ Bun.Glob Bun.file Bun.sleep Bun.spawn Bun.spawnSync Bun.which Bun.write \
    process.arch process.cwd process.pid process.platform process.stderr process.stdout";
/// Members that read a collection without changing it or returning a reference into it.
const LOOKUPS: [&str; 6] = ["has", "includes", "indexOf", "join", "length", "size"];

/// `top_level` is `None` for a module that runs code at load. That counts as state, since it can hide state in a
/// closure.
pub fn keeps_state(parsed: &ParsedSource, top_level: Option<&Names>) -> bool {
    let Some(names) = top_level else { return true };
    let persistent = [parsed.top_level_context(), parsed.unresolved_context()];
    let mut finder = Finder { names, persistent, functions: 0, classes: 0, has_found: false };
    parsed.program().visit_with(&mut finder);
    finder.has_found
}

struct Finder<'a> {
    names: &'a Names,
    /// The syntax contexts of the module's top-level names and of globals, in that order.
    persistent: [SyntaxContext; 2],
    /// How many functions, and how many classes, enclose the code being visited.
    functions: u32,
    classes: u32,
    has_found: bool,
}

impl Finder<'_> {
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

    fn visit_inside(&mut self, depth: fn(&mut Self) -> &mut u32, node: &impl VisitWith<Self>) {
        *depth(self) += 1;
        node.visit_children_with(self);
        *depth(self) -= 1;
    }
}

impl Visit for Finder<'_> {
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

    /// Another module can change what this one exports.
    fn visit_export_decl(&mut self, export: &ExportDecl) {
        let values = export.decl.as_var().into_iter().flat_map(|variables| &variables.decls);
        let mut data = values.filter(|variable| !variable.init.as_ref().is_some_and(|value| value.is_call()));
        self.has_found |= data
            .any(|variable| variable.name.as_ident().is_some_and(|name| self.names.mutable.contains(&name.to_id())));
        export.visit_children_with(self);
    }

    fn visit_ident(&mut self, name: &Ident) {
        let is_opaque =
            name.ctxt == self.persistent[1] && OPAQUE_GLOBALS.split_whitespace().any(|global| name.sym == global);
        self.has_found |= self.functions > 0 && (is_opaque || self.names.mutable.contains(&name.to_id()));
    }

    fn visit_member_expr(&mut self, member: &MemberExpr) {
        let (owner, property) = (dotted_name(&member.obj), member.prop.as_ident().map_or("", |name| &name.sym));
        let is_harmless = is_environment(&owner)
            || HARMLESS_MEMBERS.split_whitespace().any(|known| known.split_once('.') == Some((&owner, property)))
            || (member.obj.is_ident() && LOOKUPS.contains(&property));
        if is_harmless { member.prop.visit_with(self) } else { member.visit_children_with(self) }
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
        self.has_found |= call.callee.is_import()
            || (changes_first && call.args.first().is_some_and(|first| self.is_persistent(&first.expr)));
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
        let head =
            "let limit = 5; const KINDS = ['a']; const WORD = /\\w+/; function help(text) { return WORD.test(text) }";
        let body =
            "let count = 0; const seen = []; seen.push(++count); args.n = limit; for (const x of seen) count += x;
                    await Bun.$`ls`.env({ ...process.env }); return KINDS.includes(process.env.KIND) && help('a');";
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
            ("export const shared = {};", ""),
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
