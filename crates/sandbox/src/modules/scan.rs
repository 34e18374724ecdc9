//! Reads code for what it is likely to need, so that one prompt can cover it. A miss only costs another prompt.

use std::collections::{BTreeSet, HashMap};

use deno_ast::ParsedSource;
use deno_ast::swc::ast::*;
use deno_ast::swc::common::SyntaxContext;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};
use toolhost_protocol::Hint;

/// Stands among the globals when the module uses `import.meta`.
pub const IMPORT_META: &str = "import.meta";
/// Stands for a part of a string that is only known at run time.
const UNKNOWN: char = '\u{1}';
/// Stands for the private temp folder, which needs no grant.
const TEMP: &str = "\u{2}";
/// Bounds the work on constants that are defined by one another.
const MOST_STEPS: u32 = 200;

pub struct Findings {
    pub hints: Vec<Hint>,
    /// Names used without being declared.
    pub globals: BTreeSet<String>,
}

pub fn scan(parsed: &ParsedSource) -> Findings {
    let program = parsed.program();
    let mut constants = Constants::default();
    program.visit_with(&mut constants);
    let findings = Findings { hints: Vec::new(), globals: BTreeSet::new() };
    let mut scanner = Scanner { constants, unresolved: parsed.unresolved_context(), findings };
    program.visit_with(&mut scanner);
    scanner.findings
}

/// The first value of each variable, where that could be a string or a command.
#[derive(Default)]
struct Constants(HashMap<Id, Expr>);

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
    fn text(&self, expression: &Expr, steps: &mut u32) -> String {
        *steps += 1;
        if *steps > MOST_STEPS {
            return UNKNOWN.into();
        }
        match (expression, dotted_name(expression).rsplit('.').next().unwrap_or_default()) {
            (Expr::Lit(Lit::Str(text)), _) => text.value.to_string_lossy().into_owned(),
            (Expr::Tpl(template), _) => self.template(template, steps),
            (Expr::Paren(ParenExpr { expr, .. }) | Expr::TsAs(TsAsExpr { expr, .. }), _) => self.text(expr, steps),
            (Expr::Bin(sum), _) if sum.op == BinaryOp::Add => {
                self.text(&sum.left, steps) + self.text(&sum.right, steps).as_str()
            }
            (Expr::Bin(choice), _) => match self.text(&choice.left, steps) {
                first if first.starts_with(UNKNOWN) => self.text(&choice.right, steps),
                first => first,
            },
            (Expr::Array(words), _) => self.text_of(words.elems.iter().flatten().next(), steps),
            (Expr::Ident(name), _) if self.0.contains_key(&name.to_id()) => self.text(&self.0[&name.to_id()], steps),
            (Expr::Ident(_) | Expr::Member(_), "worktree" | "directory") => ".".into(),
            (Expr::Member(_), "HOME") => "~".into(),
            (Expr::New(url), _) => self.text_of(url.args.iter().flatten().last(), steps),
            (Expr::Call(CallExpr { callee: Callee::Expr(callee), args, .. }), _) => self.call(callee, args, steps),
            _ => UNKNOWN.into(),
        }
    }

    fn call(&self, callee: &Expr, args: &[ExprOrSpread], steps: &mut u32) -> String {
        match (dotted_name(callee).rsplit('.').next().unwrap_or_default(), callee) {
            ("cwd", _) => ".".into(),
            ("homedir", _) => "~".into(),
            ("tmpdir" | "mkdtemp" | "mkdtempSync", _) => TEMP.into(),
            ("join" | "resolve", _) if !args.is_empty() => {
                args.iter().map(|arg| self.text(&arg.expr, steps)).collect::<Vec<_>>().join("/")
            }
            ("dirname", _) => {
                self.text_of(args.first(), steps).rsplit_once('/').map_or(UNKNOWN.into(), |(up, _)| up.into())
            }
            ("toString", Expr::Member(member)) => self.text(&member.obj, steps),
            _ => UNKNOWN.into(),
        }
    }

    fn text_of(&self, argument: Option<&ExprOrSpread>, steps: &mut u32) -> String {
        argument.map_or(UNKNOWN.into(), |argument| self.text(&argument.expr, steps))
    }

    fn template(&self, template: &Tpl, steps: &mut u32) -> String {
        let values = template.exprs.iter().map(|value| self.text(value, steps)).chain([String::new()]);
        template.quasis.iter().zip(values).map(|(part, value)| format!("{}{value}", part.raw)).collect()
    }
}

/// `a.b.c` for a chain of plain names, with an empty part for anything else.
fn dotted_name(expression: &Expr) -> String {
    match expression {
        Expr::Ident(name) => name.sym.to_string(),
        Expr::Member(member) => member_name(member),
        _ => String::new(),
    }
}

fn member_name(member: &MemberExpr) -> String {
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

/// The file itself when all of it is known, else the folder that it must be in.
fn known_path(text: &str) -> String {
    let known =
        text.split_once(UNKNOWN).map_or(text, |(start, _)| start.rsplit_once('/').map_or("", |(folder, _)| folder));
    if known.is_empty() { ".".into() } else { known.into() }
}

struct Scanner {
    constants: Constants,
    unresolved: SyntaxContext,
    findings: Findings,
}

impl Scanner {
    fn command_line(&mut self, line: &str) {
        if !line.starts_with(UNKNOWN) {
            self.findings
                .hints
                .push(Hint::CommandLine(line.replace([UNKNOWN], "${UNKNOWN}").replace(TEMP, "/dev/null")));
        }
    }
}

impl Visit for Scanner {
    fn visit_ident(&mut self, name: &Ident) {
        if name.ctxt == self.unresolved {
            self.findings.globals.insert(name.sym.to_string());
        }
    }

    fn visit_meta_prop_expr(&mut self, _: &MetaPropExpr) {
        self.findings.globals.insert(IMPORT_META.into());
    }

    fn visit_member_expr(&mut self, member: &MemberExpr) {
        let name = member_name(member);
        if let Some(("process.env" | "Bun.env", variable)) = name.rsplit_once('.').filter(|(_, last)| !last.is_empty())
        {
            self.findings.hints.push(Hint::Variable(variable.into()));
        }
        member.visit_children_with(self);
    }

    fn visit_var_declarator(&mut self, declarator: &VarDeclarator) {
        if let (Pat::Object(pattern), Some(value)) = (&declarator.name, &declarator.init)
            && matches!(dotted_name(value).as_str(), "process.env" | "Bun.env")
        {
            let names = pattern.props.iter().filter_map(|property| match property {
                ObjectPatProp::Assign(property) => Some(&property.key.sym),
                ObjectPatProp::KeyValue(property) => property.key.as_ident().map(|key| &key.sym),
                ObjectPatProp::Rest(_) => None,
            });
            self.findings.hints.extend(names.map(|name| Hint::Variable(name.to_string())));
        }
        declarator.visit_children_with(self);
    }

    fn visit_tagged_tpl(&mut self, tagged: &TaggedTpl) {
        if matches!(dotted_name(&tagged.tag).as_str(), "$" | "Bun.$") {
            self.command_line(&self.constants.template(&tagged.tpl, &mut 0));
        }
        tagged.visit_children_with(self);
    }

    fn visit_call_expr(&mut self, call: &CallExpr) {
        call.visit_children_with(self);
        let Callee::Expr(callee) = &call.callee else { return };
        let name = dotted_name(callee);
        let mut parts = name.rsplit('.');
        let (function, owner) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let first = || self.constants.text_of(call.args.first(), &mut 0);
        let whole = || Some(first()).filter(|text| !text.contains(UNKNOWN));
        let hint = match (owner, function.trim_end_matches("Sync").trim_end_matches("Async")) {
            ("secrets", "get") => whole().map(Hint::Secret),
            ("vault", "writeFile" | "appendFile" | "mkdir" | "rename" | "remove") => {
                Some(Hint::VaultWrite(known_path(&first())))
            }
            ("Bun", "write") | (_, "writeFile" | "appendFile" | "mkdir" | "createWriteStream") => {
                Some(first()).filter(|path| !path.contains(TEMP)).map(|path| Hint::Write(known_path(&path)))
            }
            (_, "spawn" | "execFile") => whole().map(Hint::Program),
            ("" | "cp" | "child_process" | "childProcess", "exec") if !name.starts_with('.') => {
                return self.command_line(&first());
            }
            (_, "fetch") => {
                self.findings.globals.insert("fetch".into());
                // The host and port are only known if something known follows them.
                let url = first();
                let origin = url.split_inclusive('/').take(3).collect::<String>();
                Some(origin).filter(|origin| !origin.contains(UNKNOWN)).map(Hint::Url)
            }
            _ => None,
        };
        self.findings.hints.extend(hint);
    }
}
