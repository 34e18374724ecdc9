//! Decides whether a module is inert: whether loading it is certain to run none of its own code.
//!
//! Inert files can be described one after another in one sandbox, since none can affect the next. The test is an
//! allow-list: data, declarations, zod's builders and the tool helpers. A file that fails it is just described in a
//! sandbox of its own.

use std::collections::HashSet;

use deno_ast::swc::ast::*;
use deno_ast::swc::common::SyntaxContext;
use deno_ast::{ParsedSource, ProgramRef};

use super::constants::{dotted_name, is_environment};

pub const SCHEMA_MODULES: [&str; 5] =
    ["zod", "toolhost", "@kition/tools", "@opencode-ai/plugin", "@opencode-ai/plugin/tool"];

/// zod members that make a new schema and change no shared state. They cannot call user code, since `is_value` rejects
/// function arguments.
const BUILDERS: &str = "any array boolean coerce date datetime default describe discriminatedUnion email endsWith enum \
    extend gt gte int iso join length literal looseObject lt lte max min negative nonempty nonnegative null nullable nullish \
    number object omit optional partial passthrough pick positive record regex schema startsWith strict strictObject \
    string toLowerCase trim tuple union unknown url uuid z";

/// Node functions that only compute a string, by module.
const STRING_FUNCTIONS: [(&str, &str); 3] =
    [("path", "basename dirname join normalize resolve"), ("os", "homedir tmpdir"), ("url", "fileURLToPath")];

/// The top-level names of an inert module.
#[derive(Default)]
pub struct Names {
    /// Bound to plain data, a schema, or something that builds schemas.
    values: HashSet<Id>,
    /// Bound to something that code can change in place: an object, an array or a collection.
    mutable: HashSet<Id>,
    /// `tool` and `defineTool`.
    helpers: HashSet<Id>,
    /// Each of [`STRING_FUNCTIONS`] that was imported, as a name and the member of it, if any, that is called.
    string_functions: HashSet<(Id, Option<&'static str>)>,
    /// The syntax context of undeclared (global) names.
    globals: SyntaxContext,
}

/// `None` unless the module is inert.
pub fn top_level(parsed: &ParsedSource) -> Option<Names> {
    let ProgramRef::Module(module) = parsed.program_ref() else { return None };
    let mut names = Names { globals: parsed.unresolved_context(), ..Names::default() };
    let is_inert = module.body.iter().all(|item| match item {
        ModuleItem::ModuleDecl(ModuleDecl::Import(import)) => names.import(import),
        ModuleItem::ModuleDecl(ModuleDecl::ExportDefaultExpr(export)) => names.is_tool(&export.expr),
        ModuleItem::ModuleDecl(ModuleDecl::ExportDecl(ExportDecl { decl, .. })) => names.declare(decl, true),
        ModuleItem::Stmt(Stmt::Decl(decl)) => names.declare(decl, false),
        ModuleItem::Stmt(Stmt::Empty(_)) => true,
        _ => false,
    });
    is_inert.then_some(names)
}

impl Names {
    /// The names whose values cannot be changed in place.
    pub fn constants(&self) -> HashSet<Id> {
        &self.values - &self.mutable
    }

    /// Notes the imported names. Every import is accepted: the loader refuses to load other files for an inert module,
    /// and a Node module runs only Node's code.
    fn import(&mut self, import: &ImportDecl) -> bool {
        let is_schema_module = SCHEMA_MODULES.iter().any(|name| import.src.value == *name);
        for specifier in import.specifiers.iter().filter(|_| is_schema_module) {
            let is_helper = matches!(specifier, ImportSpecifier::Named(ImportNamedSpecifier { local, imported: None, .. })
                if local.sym == "tool" || local.sym == "defineTool");
            self.helpers.extend(is_helper.then(|| specifier.local().to_id()));
            if is_helper
                || specifier.local().sym == "z"
                    && !matches!(specifier, ImportSpecifier::Named(named) if named.imported.is_some())
            {
                self.values.insert(specifier.local().to_id());
            }
        }
        let source = import.src.value.to_string_lossy();
        let module = STRING_FUNCTIONS.iter().filter(|(name, _)| *name == source.trim_start_matches("node:"));
        for function in module.flat_map(|(_, functions)| functions.split(' ')) {
            self.string_functions.extend(import.specifiers.iter().filter_map(|specifier| match specifier {
                ImportSpecifier::Named(ImportNamedSpecifier { local, imported, .. }) => {
                    (imported.is_none() && local.sym == function).then(|| (local.to_id(), None))
                }
                whole => Some((whole.local().to_id(), Some(function))),
            }));
        }
        true
    }

    fn declare(&mut self, declaration: &Decl, is_exported: bool) -> bool {
        match declaration {
            Decl::TsInterface(_) | Decl::TsTypeAlias(_) => true,
            // Importing a module calls its export named `then`.
            Decl::Fn(function) => function.ident.sym != "then",
            Decl::Var(variables) => variables.decls.iter().all(|variable| {
                let Pat::Ident(name) = &variable.name else { return false };
                let Some(value) = &variable.init else { return name.sym != "then" };
                if self.is_value(value) {
                    self.mutable.extend(self.is_mutable(value).then(|| name.to_id()));
                    return self.values.insert(name.to_id()) && name.sym != "then";
                }
                name.sym != "then" && (is_function(value) || (is_exported && self.is_tool(value)))
            }),
            _ => false,
        }
    }

    /// Whether `expression` is a tool definition. Its `run` or `execute` may be a function, since only a call runs
    /// that.
    fn is_tool(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Call(CallExpr { callee: Callee::Expr(callee), args, .. }) => {
                callee.as_ident().is_some_and(|helper| self.helpers.contains(&helper.to_id()))
                    && matches!(&args[..], [ExprOrSpread { spread: None, expr }] if self.is_tool(expr))
            }
            Expr::Object(object) => object.props.iter().all(|property| self.is_field(property) || is_handler(property)),
            _ => false,
        }
    }

    fn is_field(&self, property: &PropOrSpread) -> bool {
        match property.as_prop().map(|property| &**property) {
            Some(Prop::KeyValue(field)) => !field.key.is_computed() && self.is_value(&field.value),
            Some(Prop::Shorthand(name)) => self.is_value(&name.clone().into()),
            _ => false,
        }
    }

    /// Whether `expression` is data or a schema. A function never is, because zod might call it.
    fn is_value(&self, expression: &Expr) -> bool {
        let is_item = |item: &ExprOrSpread| item.spread.is_none() && self.is_value(&item.expr);
        match expression {
            Expr::Lit(_) => true,
            Expr::Ident(name) if name.ctxt == self.globals => name.sym == "undefined",
            Expr::Ident(name) => {
                self.values.contains(&name.to_id()) && !self.helpers.contains(&name.to_id()) && name.sym != "z"
            }
            Expr::Tpl(template) => template.exprs.iter().all(|part| self.is_value(part)),
            Expr::Unary(UnaryExpr { op: UnaryOp::Minus | UnaryOp::Bang, arg: inner, .. })
            | Expr::Paren(ParenExpr { expr: inner, .. })
            | Expr::TsAs(TsAsExpr { expr: inner, .. })
            | Expr::TsNonNull(TsNonNullExpr { expr: inner, .. })
            | Expr::TsSatisfies(TsSatisfiesExpr { expr: inner, .. })
            | Expr::TsConstAssertion(TsConstAssertion { expr: inner, .. }) => self.is_value(inner),
            Expr::Bin(BinExpr { left, right, .. }) => self.is_value(left) && self.is_value(right),
            Expr::Cond(CondExpr { test, cons, alt, .. }) => [test, cons, alt].iter().all(|part| self.is_value(part)),
            Expr::Member(MemberExpr { obj, prop: MemberProp::Ident(_), .. }) => match &**obj {
                Expr::MetaProp(_) => true,
                Expr::Member(outer) => is_environment(&dotted_name(obj)) && self.is_global(&outer.obj),
                _ => false,
            },
            Expr::New(NewExpr { callee, args, .. }) => {
                self.is_global(callee)
                    && matches!(&*dotted_name(callee), "Map" | "Set")
                    && args.iter().flatten().all(is_item)
            }
            Expr::Array(array) => array.elems.iter().flatten().all(is_item),
            Expr::Object(object) => object.props.iter().all(|property| self.is_field(property)),
            Expr::Call(CallExpr { callee: Callee::Expr(callee), args, .. }) => {
                (self.is_string_function(callee) || (callee.is_member() && self.is_builder(callee)))
                    && args.iter().all(is_item)
            }
            _ => false,
        }
    }

    /// For an expression that [is a value](Self::is_value). A call gives a string or a schema, and neither changes.
    fn is_mutable(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Lit(Lit::Regex(regex)) => regex.flags.contains(['g', 'y']),
            Expr::Lit(_) | Expr::Tpl(_) | Expr::Unary(_) | Expr::Member(_) | Expr::Call(_) => false,
            Expr::Ident(name) => self.mutable.contains(&name.to_id()),
            Expr::Bin(BinExpr { left: one, right: other, .. }) | Expr::Cond(CondExpr { cons: one, alt: other, .. }) => {
                self.is_mutable(one) || self.is_mutable(other)
            }
            Expr::Paren(ParenExpr { expr: inner, .. }) | Expr::TsNonNull(TsNonNullExpr { expr: inner, .. }) => {
                self.is_mutable(inner)
            }
            _ => true,
        }
    }

    fn is_global(&self, expression: &Expr) -> bool {
        expression.as_ident().is_some_and(|name| name.ctxt == self.globals)
    }

    fn is_string_function(&self, callee: &Expr) -> bool {
        let (name, member) = match callee {
            Expr::Member(MemberExpr { obj, prop: MemberProp::Ident(member), .. }) => (&**obj, Some(&*member.sym)),
            name => (name, None),
        };
        let Some(name) = name.as_ident() else { return false };
        let is_ours = |(known, function): &(Id, Option<&str>)| *known == name.to_id() && *function == member;
        self.string_functions.iter().any(is_ours)
            || (name.ctxt == self.globals && name.sym == "process" && member == Some("cwd"))
    }

    fn is_builder(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Member(MemberExpr { obj, prop: MemberProp::Ident(name), .. }) => {
                BUILDERS.split_whitespace().any(|builder| name.sym == builder) && self.is_builder(obj)
            }
            Expr::Ident(name) => self.values.contains(&name.to_id()),
            other => self.is_value(other),
        }
    }
}

fn is_function(expression: &Expr) -> bool {
    matches!(expression, Expr::Arrow(_) | Expr::Fn(_))
}

fn is_handler(property: &PropOrSpread) -> bool {
    let key = match property.as_prop().map(|property| &**property) {
        Some(Prop::Method(method)) => &method.key,
        Some(Prop::KeyValue(field)) if is_function(&field.value) => &field.key,
        _ => return false,
    };
    key.as_ident().is_some_and(|key| key.sym == "run" || key.sym == "execute")
}

#[cfg(test)]
mod tests {
    use deno_ast::MediaType;

    use super::*;

    fn judge(body: &str) -> bool {
        let text = format!("import {{ tool }} from '@opencode-ai/plugin'; import {{ z }} from 'zod'; {body}");
        let parsed = crate::modules::compile::parse(&"file:///a.ts".parse().unwrap(), MediaType::TypeScript, &text);
        top_level(&parsed.unwrap().into_with_scope_analysis()).is_some()
    }

    #[test]
    fn plain_definitions_are_inert() {
        assert!(judge(
            "import fs from 'node:fs'; const LIMIT = 2 * 5; function help() { fs.rmSync('x') }
             import path from 'path'; import { homedir } from 'node:os'; let calls = 0, last; const seen = new Map();
             const FOLDER = process.env.NOTES ?? path.join(homedir(), 'notes');
             const args = { n: tool.schema.number().max(LIMIT).default(-1).describe(`up to ${LIMIT}`) };
             export const one = tool({ description: 'a', args, async execute() { help() } });
             export default { description: 'b', input: z.object({ kind: z.enum(['a']) }), run: () => 1 };"
        ));
    }

    #[test]
    fn anything_that_could_run_its_own_code_or_touch_shared_state_is_not() {
        for body in [
            "console.log(1);",
            "const a = process.env;",
            "const a = process.exit();",
            "import fs from 'fs'; const a = fs.readFileSync('a');",
            "import { rmSync as join } from 'path'; const a = join('a');",
            "function Map() {} const a = new Map();",
            "const a = z.string().default(() => 1);",
            "const f = () => 1; const a = z.string().default(f);",
            "function f() {} const a = { toJSON: f };",
            "const a = z.config({ jitless: false });",
            "const a = z.string().meta({ id: 'x' });",
            "const a = z.string.constructor('1')();",
            "const a = z['string']();",
            "const a = z.object(z);",
            "const a = z.object({ _zod: { run() {} } });",
            "export default tool({ get description() { return '' }, execute() {} });",
            "export default tool({ description: '', toJSON() {}, execute() {} });",
            "export const a = tool({ execute() {} }); const b = z.object({ _zod: a });",
            "export function then() {}",
            "class A { static { } }",
        ] {
            assert!(!judge(body), "{body}");
        }
    }
}
