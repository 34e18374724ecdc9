//! Scans code for the permissions that it is likely to need, so that one prompt can cover them. A miss only costs
//! another prompt.

use std::collections::BTreeSet;

use deno_ast::ParsedSource;
use deno_ast::swc::ast::*;
use deno_ast::swc::common::SyntaxContext;
use deno_ast::swc::ecma_visit::{Visit, VisitWith};
use toolhost_protocol::Hint;

use super::commands;
use super::constants::{
    Constants, MODULE_LOCATION, TEMP, UNKNOWN, VARIABLE, assuming_unset, dotted_name, is_environment, member_name,
};

/// Added to [`Findings::globals`] when the module uses `import.meta`.
pub const IMPORT_META: &str = "import.meta";

pub struct Findings {
    pub hints: Vec<Hint>,
    /// Names used without being declared.
    pub globals: BTreeSet<String>,
    pub has_decorators: bool,
    pub declares_react: bool,
}

pub fn scan(parsed: &ParsedSource) -> Findings {
    let program = parsed.program();
    let mut constants = Constants::default();
    program.visit_with(&mut constants);
    let findings =
        Findings { hints: Vec::new(), globals: BTreeSet::new(), has_decorators: false, declares_react: false };
    let mut scanner = Scanner {
        constants,
        unresolved: parsed.unresolved_context(),
        findings,
        fetches_elsewhere: false,
        has_other_shell: false,
    };
    program.visit_with(&mut scanner);
    if scanner.fetches_elsewhere {
        scanner.guess_servers();
    }
    scanner.findings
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

/// The whole path if it is known, or else its known parent folder. `None` if it could be anywhere: then the tool is
/// prompted only if it really writes.
fn known_path(text: &str) -> Option<String> {
    let text = &*assuming_unset(text);
    let known =
        text.split_once(UNKNOWN).map_or(text, |(start, _)| start.rsplit_once('/').map_or("", |(folder, _)| folder));
    (!matches!(known, "" | ".")).then(|| known.into())
}

/// A command's text, with a shell variable for each part that is computed.
fn as_script(text: &str) -> String {
    assuming_unset(text).replace(UNKNOWN, "$UNKNOWN").replace(TEMP, "$TMPDIR")
}

struct Scanner {
    constants: Constants,
    unresolved: SyntaxContext,
    findings: Findings,
    /// Whether some `fetch` has a URL that could not be evaluated, such as a helper function's parameter.
    fetches_elsewhere: bool,
    /// `$` comes from a package, such as zx.
    has_other_shell: bool,
}

impl Scanner {
    /// Adds a URL hint for each constant and environment variable whose name suggests a server's address.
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

    /// Adds a hint for `spawn(program, args)`, `spawn([program, ...args])` or `spawn({ cmd })`.
    fn spawn(&mut self, args: &[ExprOrSpread]) {
        let words: Vec<_> = args.iter().take(2).flat_map(|argument| self.constants.words(&argument.expr, 0)).collect();
        match &words[..] {
            [shell, flag, line, ..] if matches!(shell.as_str(), "sh" | "bash") && flag == "-c" => {
                self.shell_line(shell, line)
            }
            [program, ..] if !program.contains([UNKNOWN, VARIABLE]) => {
                self.findings.hints.push(Hint::Program(program.clone()))
            }
            _ => {}
        }
    }

    fn shell_line(&mut self, shell: &str, line: &str) {
        self.findings.hints.extend(commands::in_shell_line(shell, &as_script(line)));
    }
}

impl Visit for Scanner {
    fn visit_ident(&mut self, name: &Ident) {
        if name.ctxt == self.unresolved {
            self.findings.globals.insert(name.sym.to_string());
        }
    }

    fn visit_decorator(&mut self, decorator: &Decorator) {
        self.findings.has_decorators = true;
        decorator.visit_children_with(self);
    }

    fn visit_import_decl(&mut self, import: &ImportDecl) {
        let names_shell = import.specifiers.iter().any(|specifier| specifier.local().sym == "$");
        let names_react = import.specifiers.iter().any(|specifier| specifier.local().sym == "React");
        self.findings.declares_react |= names_react && !import.type_only;
        self.has_other_shell |= names_shell && import.src.value != "bun";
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
        self.findings.declares_react |= declarator.name.as_ident().is_some_and(|name| name.sym == "React");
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
        let tag = dotted_name(&tagged.tag);
        if matches!(tag.as_str(), "$" | "Bun.$") {
            let text = self.constants.template(&tagged.tpl, &mut 0);
            match tag == "$" && self.has_other_shell {
                true => self.shell_line("bash", &text),
                false => self.findings.hints.extend(commands::in_bun_script(&as_script(&text))),
            }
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
                    known_path(&first()).map(Hint::VaultWrite)
                }
                ("vault", _) => None,
                ("Bun", "write")
                | (_, "writeFile" | "appendFile" | "mkdir" | "createWriteStream" | "unlink" | "rm") => Some(first())
                    .filter(|path| !path.contains(TEMP) && !path.contains(MODULE_LOCATION))
                    .and_then(|path| known_path(&path))
                    .map(Hint::Write),
                ("Bun", "file") | (_, "readFile" | "readdir" | "createReadStream" | "exists") => {
                    whole().map(Hint::Read)
                }
                (_, "spawn" | "execFile") | ("pi", "exec") => return self.spawn(&call.args),
                ("" | "cp" | "child_process" | "childProcess", "exec") if !name.starts_with('.') => {
                    return self.shell_line("sh", &first());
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
