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
/// Stands around a variable, as `NAME` or `NAME:-fallback`, whose value only the host knows.
const VARIABLE: char = '\u{3}';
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
    let mut scanner =
        Scanner { constants, unresolved: parsed.unresolved_context(), findings, fetches_elsewhere: false };
    program.visit_with(&mut scanner);
    if scanner.fetches_elsewhere {
        scanner.guess_servers();
    }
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
            "tmpdir" | "mkdtemp" | "mkdtempSync" => TEMP.into(),
            "join" | "resolve" if !args.is_empty() => {
                args.iter().map(|arg| self.text(&arg.expr, steps)).collect::<Vec<_>>().join("/")
            }
            "dirname" => self.text_of(args.first(), steps).rsplit_once('/').map_or(UNKNOWN.into(), |(up, _)| up.into()),
            // On an address, `replace` usually drops a final slash.
            "toString" | "trim" | "replace" => {
                as_member(callee).map_or(UNKNOWN.into(), |member| self.text(&member.obj, steps))
            }
            _ => UNKNOWN.into(),
        }
    }

    /// The words of an argument list, or one word.
    fn words(&self, expression: &Expr, depth: u32) -> Vec<String> {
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
        other => as_member(other).map(member_name).unwrap_or_default(),
    }
}

/// `a.b` or `a?.b`.
fn as_member(expression: &Expr) -> Option<&MemberExpr> {
    expression.as_member().or_else(|| expression.as_opt_chain()?.base.as_member())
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

fn is_environment(name: &str) -> bool {
    matches!(name, "process.env" | "Bun.env")
}

/// `text` with each variable's fallback in its place.
fn assuming_unset(text: &str) -> String {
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

/// The start of a URL up to its path, or the variable that holds it. The host and port are only known if something
/// known follows them.
fn origin(url: &str) -> Option<String> {
    if let Some((variable, _)) = url.strip_prefix(VARIABLE).and_then(|rest| rest.split_once(VARIABLE)) {
        return Some(format!("${{env:{}}}", variable.split(UNKNOWN).next().unwrap_or_default()));
    }
    let origin: String = assuming_unset(url).split_inclusive('/').take(3).collect();
    Some(origin).filter(|origin| origin.contains("://") && !origin.contains([UNKNOWN, '$']))
}

/// The file itself when all of it is known, else the folder that it must be in.
fn known_path(text: &str) -> String {
    let text = &*assuming_unset(text);
    let known =
        text.split_once(UNKNOWN).map_or(text, |(start, _)| start.rsplit_once('/').map_or("", |(folder, _)| folder));
    if known.is_empty() { ".".into() } else { known.into() }
}

struct Scanner {
    constants: Constants,
    unresolved: SyntaxContext,
    findings: Findings,
    /// Some `fetch` takes a URL that could not be followed, as in a helper function.
    fetches_elsewhere: bool,
}

impl Scanner {
    /// The constants and variables that are named like a server's address.
    fn guess_servers(&mut self) {
        let is_address = |name: &str| ["url", "base", "endpoint", "api", "host"].iter().any(|word| name.contains(word));
        let named = self.constants.0.iter().filter(|((name, _), _)| is_address(&name.to_lowercase()));
        let mut origins: BTreeSet<_> =
            named.filter_map(|(_, value)| origin(&self.constants.text(value, &mut 0))).collect();
        origins.extend(self.findings.hints.iter().filter_map(|hint| match hint {
            Hint::Variable(name) if is_address(&name.to_lowercase()) => Some(format!("${{env:{name}}}")),
            _ => None,
        }));
        self.findings.hints.extend(origins.into_iter().map(Hint::Url));
    }

    /// `spawn(program, args)`, `spawn([program, ...args])` or `spawn({ cmd })`. A shell stands for its line.
    fn spawn(&mut self, args: &[ExprOrSpread]) {
        let words: Vec<_> = args.iter().take(2).flat_map(|argument| self.constants.words(&argument.expr, 0)).collect();
        match &words[..] {
            [shell, flag, line, ..] if matches!(shell.as_str(), "sh" | "bash") && flag == "-c" => {
                self.command_line(line)
            }
            [program, ..] if !program.contains([UNKNOWN, VARIABLE]) => {
                self.findings.hints.push(Hint::Program(program.clone()))
            }
            _ => {}
        }
    }

    fn command_line(&mut self, line: &str) {
        let line = &assuming_unset(line);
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
            && is_environment(&dotted_name(value))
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
        let whole = || Some(first()).filter(|text| !text.contains([UNKNOWN, VARIABLE]) && !text.contains(TEMP));
        let hint =
            match (owner, function.trim_end_matches("Sync").trim_end_matches("Async").trim_end_matches("Promise")) {
                ("secrets", "get") => whole().map(Hint::Secret),
                ("vault", "writeFile" | "appendFile" | "mkdir" | "rename" | "remove") => {
                    Some(Hint::VaultWrite(known_path(&first())))
                }
                ("vault", _) => None,
                ("Bun", "write")
                | (_, "writeFile" | "appendFile" | "mkdir" | "createWriteStream" | "unlink" | "rm") => {
                    Some(first()).filter(|path| !path.contains(TEMP)).map(|path| Hint::Write(known_path(&path)))
                }
                ("Bun", "file") | (_, "readFile" | "readdir" | "createReadStream" | "exists") => {
                    whole().map(Hint::Read)
                }
                (_, "spawn" | "execFile") => return self.spawn(&call.args),
                ("" | "cp" | "child_process" | "childProcess", "exec") if !name.starts_with('.') => {
                    return self.command_line(&first());
                }
                (_, "fetch") => {
                    self.findings.globals.insert("fetch".into());
                    let origin = origin(&first());
                    self.fetches_elsewhere |= origin.is_none();
                    origin.map(Hint::Url)
                }
                _ => None,
            };
        self.findings.hints.extend(hint);
    }
}
