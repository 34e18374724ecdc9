//! Static evaluation of string expressions, with marker characters for the parts that are not known.

use std::collections::HashMap;

use deno_ast::swc::ast::*;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};

/// Marks a part of a string that is only known at run time.
pub const UNKNOWN: char = '\u{1}';
/// Marks the private temp folder, which needs no grant.
pub const TEMP: &str = "\u{2}";
/// Surrounds an environment variable, written `NAME` or `NAME:-fallback`, whose value only the host knows.
pub const VARIABLE: char = '\u{3}';
/// Marks the module's own location. It starts with [`UNKNOWN`], and no grant on the project root covers it.
pub const MODULE_LOCATION: &str = "\u{1}\u{4}";
/// Bounds the work on constants that are defined by one another.
const MAX_STEPS: u32 = 200;

/// The first value of each variable, where that could be a string or a command.
#[derive(Default)]
pub struct Constants(pub HashMap<Id, Expr>);

impl Visit for Constants {
    fn visit_var_declarator(&mut self, declarator: &VarDeclarator) {
        if let (Pat::Ident(name), Some(value)) = (&declarator.name, &declarator.init)
            && !matches!(**value, Expr::Arrow(_) | Expr::Fn(_) | Expr::Object(_) | Expr::Class(_))
        {
            self.0.insert(name.to_id(), (**value).clone());
        }
        declarator.visit_children_with(self);
    }
}

impl Constants {
    /// As much of a string as can be known, with the root as `.` and the home folder as `~`.
    pub fn text(&self, expression: &Expr, steps: &mut u32) -> String {
        *steps += 1;
        if *steps > MAX_STEPS {
            return UNKNOWN.into();
        }
        match (expression, dotted_name(expression).rsplit('.').next().unwrap_or_default()) {
            (Expr::Lit(Lit::Str(text)), _) => text.value.to_string_lossy().into_owned(),
            (Expr::OptChain(chain), _) => match &*chain.base {
                OptChainBase::Member(member) => self.text(&Expr::Member(member.clone()), steps),
                OptChainBase::Call(call) => self.call(&call.callee, &call.args, steps),
            },
            (Expr::Tpl(template), _) => self.template(template, steps),
            (Expr::Paren(ParenExpr { expr, .. }) | Expr::TsAs(TsAsExpr { expr, .. }), _) => self.text(expr, steps),
            (Expr::Bin(sum), _) if sum.op == BinaryOp::Add => {
                self.text(&sum.left, steps) + self.text(&sum.right, steps).as_str()
            }
            (Expr::TsNonNull(TsNonNullExpr { expr, .. }), _) => self.text(expr, steps),
            (Expr::Bin(choice), _) => match self.text(&choice.left, steps) {
                first if first.starts_with(VARIABLE) && first.ends_with(VARIABLE) => {
                    let name = first.trim_matches(VARIABLE).split(':').next().unwrap_or_default();
                    format!("{VARIABLE}{name}:-{}{VARIABLE}", assuming_unset(&self.text(&choice.right, steps)))
                }
                first if first.starts_with(UNKNOWN) => self.text(&choice.right, steps),
                first => first,
            },
            (Expr::Array(words), _) => self.text_of(words.elems.iter().flatten().next(), steps),
            (Expr::Ident(name), _) if self.0.contains_key(&name.to_id()) => self.text(&self.0[&name.to_id()], steps),
            (Expr::Ident(_) | Expr::Member(_), "worktree" | "directory") => ".".into(),
            (Expr::Ident(_), "__dirname") => MODULE_LOCATION.into(),
            (Expr::Member(member), _) if member.obj.is_meta_prop() => MODULE_LOCATION.into(),
            (Expr::Member(_), "HOME") => "~".into(),
            (Expr::Member(member), name) if is_environment(&dotted_name(&member.obj)) => {
                format!("{VARIABLE}{name}{VARIABLE}")
            }
            (Expr::New(url), _) => self.text_of(url.args.iter().flatten().last(), steps),
            (Expr::Call(CallExpr { callee: Callee::Expr(callee), args, .. }), _) => self.call(callee, args, steps),
            _ => UNKNOWN.into(),
        }
    }

    fn call(&self, callee: &Expr, args: &[ExprOrSpread], steps: &mut u32) -> String {
        match dotted_name(callee).rsplit('.').next().unwrap_or_default() {
            "cwd" => ".".into(),
            "homedir" => "~".into(),
            "file" if dotted_name(callee) == "Bun.file" => self.text_of(args.first(), steps),
            "tmpdir" | "mkdtemp" | "mkdtempSync" => TEMP.into(),
            "join" | "resolve" if !args.is_empty() => {
                args.iter().map(|arg| self.text(&arg.expr, steps)).collect::<Vec<_>>().join("/")
            }
            "dirname" => self.text_of(args.first(), steps).rsplit_once('/').map_or(UNKNOWN.into(), |(up, _)| up.into()),
            // On a URL, `replace` usually just drops a trailing slash, so it is ignored.
            "toString" | "trim" | "replace" => {
                as_member(callee).map_or(UNKNOWN.into(), |member| self.text(&member.obj, steps))
            }
            _ => UNKNOWN.into(),
        }
    }

    /// The words of an argument list, or one word.
    pub fn words(&self, expression: &Expr, depth: u32) -> Vec<String> {
        match expression {
            Expr::Array(words) => words.elems.iter().flatten().map(|word| self.text(&word.expr, &mut 0)).collect(),
            Expr::Ident(name) if depth < 4 && self.0.contains_key(&name.to_id()) => {
                self.words(&self.0[&name.to_id()], depth + 1)
            }
            Expr::Object(options) => {
                let mut pairs = options.props.iter().filter_map(|option| option.as_prop()?.as_key_value());
                let command = pairs.find(|pair| pair.key.as_ident().is_some_and(|key| key.sym == "cmd"));
                command.map(|pair| self.words(&pair.value, depth + 1)).unwrap_or_default()
            }
            other => vec![self.text(other, &mut 0)],
        }
    }

    pub fn text_of(&self, argument: Option<&ExprOrSpread>, steps: &mut u32) -> String {
        argument.map_or(UNKNOWN.into(), |argument| self.text(&argument.expr, steps))
    }

    pub fn template(&self, template: &Tpl, steps: &mut u32) -> String {
        let values = template.exprs.iter().map(|value| self.text(value, steps)).chain([String::new()]);
        template.quasis.iter().zip(values).map(|(part, value)| format!("{}{value}", part.raw)).collect()
    }
}

/// `a.b.c` for a chain of plain names, with an empty part for anything else.
pub fn dotted_name(expression: &Expr) -> String {
    match expression {
        Expr::Ident(name) => name.sym.to_string(),
        other => as_member(other).map(member_name).unwrap_or_default(),
    }
}

/// `a.b` or `a?.b`.
fn as_member(expression: &Expr) -> Option<&MemberExpr> {
    expression.as_member().or_else(|| expression.as_opt_chain()?.base.as_member())
}

pub fn member_name(member: &MemberExpr) -> String {
    let property = match &member.prop {
        MemberProp::Ident(name) => name.sym.to_string(),
        MemberProp::Computed(key) => key
            .expr
            .as_lit()
            .and_then(Lit::as_str)
            .map(|key| key.value.to_string_lossy().into_owned())
            .unwrap_or_default(),
        MemberProp::PrivateName(_) => String::new(),
    };
    format!("{}.{property}", dotted_name(&member.obj))
}

pub fn is_environment(name: &str) -> bool {
    matches!(name, "process.env" | "Bun.env")
}

/// `text` with each variable's fallback in its place.
pub fn assuming_unset(text: &str) -> String {
    let unknown = UNKNOWN.to_string();
    let parts = text.split(VARIABLE).enumerate();
    parts
        .map(
            |(index, part)| {
                if index % 2 == 0 { part } else { part.split_once(":-").map_or(&*unknown, |(_, fallback)| fallback) }
            },
        )
        .collect()
}
