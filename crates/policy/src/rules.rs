//! Whether a tool may be called.
//!
//! Each file's reader puts its rules in an order where the first match wins, so one evaluation serves every format.

use std::fmt;
use std::path::Path;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::glob::Glob;
use crate::paths::{absolute, normalize, resolve_path};
use crate::project::{Format, Project, Scope};
use crate::text::wildcard_matches;

/// What happens when a tool is called, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallAction {
    Allow,
    /// There is no rule, and the tool was never allowed.
    AskOnce,
    AskAlways,
    Deny,
}

/// A decision about calls of one tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallRule {
    pub action: CallAction,
    /// The rule that decided, and its file.
    pub reason: String,
    /// Some rule looks at the arguments, so each call needs `Policy::call_rule_for`.
    pub by_arguments: bool,
    /// Set when the decision came from a stored answer, and not from a configuration file.
    pub stored: Option<crate::StoredFor>,
}

/// `allow` never asks, `ask` asks on every call, and `deny` hides the tool and refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Allow,
    Ask,
    Deny,
}

impl From<Action> for CallAction {
    fn from(action: Action) -> Self {
        match action {
            Action::Allow => Self::Allow,
            Action::Ask => Self::AskAlways,
            Action::Deny => Self::Deny,
        }
    }
}

/// What a mounted server's tool is called here: `server_tool`, in the characters that every model provider takes.
pub fn mounted_name(server: &str, tool: &str) -> String {
    with_plain_characters(&format!("{server}_{tool}"), "")
}

fn with_plain_characters(name: &str, also: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-' && !also.contains(c), "_")
}

/// The tools that a rule or grant is written for.
#[derive(Clone, Debug)]
pub(crate) struct Selector {
    pub written: String,
    name: String,
    /// Set by Kition's `mcp:server:tool`, which means no file of the same name.
    server: Option<String>,
}

impl Selector {
    pub fn new(written: &str) -> Self {
        let written = written.trim();
        let (name, server) = match written.strip_prefix("mcp:").map(|rest| rest.split_once(':').unwrap_or((rest, "*")))
        {
            Some((server, tool)) => (with_plain_characters(&format!("{server}_{tool}"), "*?"), Some(server.to_owned())),
            None => (written.to_owned(), None),
        };
        Self { written: written.into(), name, server }
    }

    pub fn selects(&self, tool: &str, server: Option<&str>) -> bool {
        self.server.as_ref().is_none_or(|wanted| server.is_some_and(|server| wildcard_matches(wanted, server)))
            && wildcard_matches(&self.name, tool)
    }

    /// Whether it fits the name that opencode gives `tool` as one of our server's.
    pub fn selects_in_opencode(&self, tool: &str) -> bool {
        wildcard_matches(&self.name, &mounted_name("toolhost", tool))
    }

    /// Greater for a selector that names its tools more exactly.
    pub fn exactness(&self) -> (bool, usize) {
        (!self.name.contains(['*', '?']), self.name.chars().filter(|c| *c != '*').count())
    }
}

/// Which calls of its tools a rule is about.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Always,
    /// Marks an opencode rule that decides nothing, and only exempts its tools from the file's earlier rules.
    Exempt,
    /// opencode's: matched against what a tool passes to `context.ask`.
    Asked(String),
    /// Kition's, matched against the arguments. Both must hold where both are given.
    Arguments {
        path: Option<Glob>,
        command: Option<Regex>,
    },
}

/// One allow, ask or deny rule from a configuration file.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub tools: Selector,
    pub when: Condition,
    pub action: Action,
}

impl Rule {
    fn exactness(&self) -> ((bool, usize), bool) {
        (self.tools.exactness(), !matches!(self.when, Condition::Always))
    }

    /// Whether the rule's condition matches. `None` when the subject does not say enough to tell.
    fn holds(&self, subject: Subject<'_>, project: &Project) -> Option<bool> {
        match (&self.when, subject) {
            (Condition::Always | Condition::Exempt, _) => Some(true),
            (Condition::Asked(pattern), Subject::Asked(text)) => Some(asked_matches(pattern, text)),
            (Condition::Asked(_), _) | (Condition::Arguments { .. }, Subject::AnyCall) => None,
            (Condition::Arguments { .. }, Subject::Asked(_)) => Some(false),
            (Condition::Arguments { path, command }, Subject::Call(arguments)) => {
                let paths_match = |glob| self.fits(arguments, PATH_WORDS, |text| self.path_fits(glob, text, project));
                let commands_match = |regex: &Regex| self.fits(arguments, COMMAND_WORDS, |text| regex.is_match(text));
                Some(path.as_ref().is_none_or(paths_match) && command.as_ref().is_none_or(commands_match))
            }
        }
    }

    /// Tests the arguments whose keys contain one of `words`. An allow rule needs all of them to pass. A stricter rule
    /// needs any one, and tests every string argument if no key matches.
    fn fits(&self, arguments: &Value, words: &[&str], test: impl Fn(&str) -> bool) -> bool {
        let mut texts = Vec::new();
        collect_texts(arguments, words, false, &mut texts);
        if self.action == Action::Allow {
            return !texts.is_empty() && texts.into_iter().all(test);
        }
        if texts.is_empty() {
            collect_texts(arguments, words, true, &mut texts);
        }
        texts.into_iter().any(test)
    }

    fn path_fits(&self, glob: &Glob, text: &str, project: &Project) -> bool {
        const MAX_PATH_BYTES: usize = 4096;
        let fits = |path: &Path| match glob.as_str().starts_with('/') {
            true => glob.is_match(path),
            false => path.strip_prefix(&project.root).map_or_else(
                |_| self.action != Action::Allow && glob.is_match(path),
                |relative| glob.is_match(relative),
            ),
        };
        let written = absolute(text, &project.root, &project.dirs.home);
        let tidy = normalize(&written);
        match (self.action, text.len() <= MAX_PATH_BYTES) {
            (Action::Allow, short) => short && fits(&resolve_path(&written)),
            (_, true) => fits(&tidy) || fits(&resolve_path(&written)),
            (_, false) => fits(&tidy) || tidy.as_os_str().len() <= MAX_PATH_BYTES && fits(&resolve_path(&tidy)),
        }
    }
}

/// opencode's matching, where `git *` also means `git` alone.
pub(crate) fn asked_matches(pattern: &str, text: &str) -> bool {
    wildcard_matches(pattern, &text.replace('\\', "/")) || pattern == text || pattern.strip_suffix(" *") == Some(text)
}

const PATH_WORDS: &[&str] = &["path", "file", "dir", "folder", "dest", "target", "source"];
const COMMAND_WORDS: &[&str] = &["command", "cmd", "script"];

/// The strings under keys that hold one of `words`, or all of them if `wanted` already.
fn collect_texts<'a>(value: &'a Value, words: &[&str], wanted: bool, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if wanted => texts.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, words, wanted, texts)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = key.to_lowercase();
                collect_texts(field, words, wanted || words.iter().any(|word| key.contains(word)), texts);
            }
        }
        _ => {}
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Allow => "allow",
            Action::Ask => "ask before",
            Action::Deny => "deny",
        };
        write!(f, "{action} calls of `{}`", self.tools.written)?;
        match &self.when {
            Condition::Always | Condition::Exempt => Ok(()),
            Condition::Asked(pattern) => write!(f, " for `{pattern}`"),
            Condition::Arguments { path, command } => {
                path.iter().try_for_each(|glob| write!(f, " on paths like `{}`", glob.as_str()))?;
                command.iter().try_for_each(|regex| write!(f, " with commands like `{regex}`"))
            }
        }
    }
}

/// What a decision is about.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    AnyCall,
    Call(&'a Value),
    Asked(&'a str),
}

/// A tool, as far as rules care.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub name: &'a str,
    pub server: Option<&'a str>,
    pub scope: Scope,
}

impl Callee<'_> {
    /// Whether allow rules and grants from a file of this `scope` apply to the tool. What the user allows for their own
    /// tools never passes to a project's tool of the same name.
    pub fn inherits_from(&self, scope: Scope) -> bool {
        scope == Scope::Project || self.scope == Scope::User
    }
}

/// The rules in force from one file, where the first match wins.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub file: String,
    pub format: Format,
    pub scope: Scope,
    pub rules: Vec<Rule>,
}

/// The rule that decided.
#[derive(Clone, Copy)]
pub(crate) struct Ruling<'a> {
    pub action: Action,
    pub rule: &'a Rule,
    pub layer: &'a Layer,
}

impl Layer {
    pub fn rules_for<'a>(&'a self, callee: Callee<'_>) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(move |rule| {
            rule.tools.selects(callee.name, callee.server)
                && (rule.action != Action::Allow || callee.inherits_from(self.scope))
        })
    }

    fn decide(&self, callee: Callee<'_>, subject: Subject<'_>, project: &Project) -> Option<Ruling<'_>> {
        let is_opencode_call = self.format == Format::Opencode && !matches!(subject, Subject::Asked(_));
        let mut has_exceptions = false;
        for rule in &self.rules {
            let is_as_opencode_sees_it = is_opencode_call && rule.tools.selects_in_opencode(callee.name);
            if !is_as_opencode_sees_it && !rule.tools.selects(callee.name, callee.server) {
                continue;
            }
            let is_in_force = !matches!(rule.when, Condition::Exempt)
                && (rule.action != Action::Allow || callee.inherits_from(self.scope));
            match rule.holds(subject, project) {
                Some(true) if !is_in_force && is_opencode_call => return None,
                _ if !is_in_force => {}
                // opencode prompts for this rule itself, before the call reaches toolhost.
                Some(true) if is_as_opencode_sees_it && rule.action == Action::Ask => return None,
                None => has_exceptions |= rule.action != Action::Deny,
                Some(false) => {}
                // A tool that may be called in some cases is not hidden.
                Some(true) if has_exceptions && rule.action == Action::Deny => {
                    return Some(Ruling { action: Action::Ask, rule, layer: self });
                }
                Some(true) => return Some(Ruling { action: rule.action, rule, layer: self }),
            }
        }
        None
    }
}

/// Decides by `layers`, weakest first. A stronger file can always tighten; it loosens only by naming the tool more
/// exactly, or as exactly in the same format.
pub(crate) fn decide<'a>(
    layers: &'a [Layer],
    callee: Callee<'_>,
    subject: Subject<'_>,
    project: &Project,
) -> Option<Ruling<'a>> {
    layers.iter().filter_map(|layer| layer.decide(callee, subject, project)).reduce(|weaker, stronger| {
        // A project's `ask` needs no trust, so it must not lift a `deny`.
        let may_loosen = stronger.action == Action::Allow || stronger.layer.scope == Scope::User;
        let (old, new) = (weaker.rule.exactness(), stronger.rule.exactness());
        let outranks = new > old || new == old && stronger.layer.format == weaker.layer.format;
        if stronger.action >= weaker.action || may_loosen && outranks { stronger } else { weaker }
    })
}
