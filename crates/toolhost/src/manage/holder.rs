//! What a file, server or native tool may do, and where each part of that came from.

use std::path::PathBuf;

use toolhost_core::Host;
use toolhost_policy::{CallAction, Need, Source, StoredFor, Target, Withheld};

/// What grants belong to: a file, a mounted server or a native tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Holder {
    /// A file as it is shown to people, `server:NAME` or `native:NAME`.
    pub source: String,
    /// Its path, if it is a file.
    pub file: Option<PathBuf>,
    /// Whether the project supplies it, and not the person or the embedding program.
    pub is_the_projects: bool,
    /// One for each of its tools.
    pub rules: Vec<Rule>,
    /// What its code may do without asking.
    pub grants: Vec<Grant>,
    /// What its code may not do, and is not asked about.
    pub withheld: Vec<Grant>,
}

/// What happens when a client calls one tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The tool's name.
    pub tool: String,
    /// Before the arguments are known.
    pub action: CallAction,
    /// The rule or answer that decided, in words.
    pub reason: String,
    /// Some rule looks at the arguments, so a call may be decided otherwise.
    pub by_arguments: bool,
    /// Why calls are refused all the same: a configuration is broken, or a hook waits for trust.
    pub refusal: Option<String>,
    /// `None` unless the person's own answer decided.
    pub answer: Option<Answer>,
}

/// One thing that a [`Holder`] may do, or may not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// What is granted.
    pub need: Need,
    /// The need in words, with all that it includes.
    pub text: String,
    /// Where it came from, in words.
    pub origin: String,
    /// `None` for what a configuration file grants.
    pub answer: Option<Answer>,
}

/// One of the person's stored answers, which [`Permissions::forget`](super::Permissions::forget) takes back.
#[derive(Clone, Debug)]
pub struct Answer {
    pub(super) target: Target,
    pub(super) need: Option<Need>,
}

impl Answer {
    /// Whether it was given for `'*'`, so that forgetting it concerns every tool of the project.
    pub fn is_for_all_tools(&self) -> bool {
        self.target == Target::Folder
    }
}

impl Holder {
    pub(super) fn new(engine: &Host, source: &Source, tools: &[String]) -> Self {
        let (label, file) = match source {
            Source::File { path, .. } => (engine.project().display_path(path), Some(path.clone())),
            Source::Native(name) => (format!("native:{name}"), None),
            Source::Server(name) => (format!("server:{name}"), None),
        };
        let grant = |need: Need, origin, stored: Option<StoredFor>| Grant {
            text: toolhost_core::explained(&need),
            origin,
            answer: stored.map(|stored| Answer {
                target: if stored == StoredFor::Folder { Target::Folder } else { within(source, Target::WHOLE_SOURCE) },
                need: Some(need.clone()),
            }),
            need,
        };
        let policy = engine.policy();
        let grants =
            policy.explain(source, tools).into_iter().map(|(need, origin, stored)| grant(need, origin, stored));
        let withheld = policy.withheld(source).map(|(need, how, stored)| {
            let origin = match how {
                Withheld::Waived => "you chose that it goes on without",
                Withheld::Refused => "you denied it for good, which stops the call",
            };
            grant(need.clone(), origin.into(), Some(stored))
        });
        let rules = tools.iter().map(|tool| Rule::new(engine, source, tool)).collect();
        Self {
            source: label,
            file,
            is_the_projects: policy.is_the_projects(source),
            rules,
            grants: grants.collect(),
            withheld: withheld.collect(),
        }
    }
}

impl Rule {
    fn new(engine: &Host, source: &Source, tool: &str) -> Self {
        let rule = engine.call_rule(source, tool);
        let target = rule.stored.map(|stored| match stored {
            StoredFor::Folder => Target::Folder,
            // Revoking one tool withdraws an allowance of its whole source, but never such a denial.
            StoredFor::Source if rule.action == CallAction::Deny => within(source, Target::WHOLE_SOURCE),
            StoredFor::Source | StoredFor::Tool => within(source, tool),
        });
        Self {
            tool: tool.into(),
            action: rule.action,
            reason: rule.reason,
            by_arguments: rule.by_arguments,
            refusal: engine.policy().untrusted_guard(tool),
            answer: target.map(|target| Answer { target, need: None }),
        }
    }
}

fn within(source: &Source, name: &str) -> Target {
    Target::Tool { source: source.clone(), name: name.into() }
}
