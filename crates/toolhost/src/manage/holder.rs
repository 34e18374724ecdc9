//! What a file, server or native tool may do, and where each part of that came from.

use std::path::PathBuf;

use serde::Serialize;
use toolhost_core::Host;
use toolhost_policy::{AnswerKind, CallAction, Need, Source, StoredAnswer, StoredFor, Target, Withheld};

/// What grants belong to: a file, a mounted server or a native tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Holder {
    /// A file as it is shown to people, `server:NAME`, `native:NAME`, or `*` for answers that concern no tool yet.
    pub source: String,
    /// What configuration calls it: a file's stem, or a server's name.
    pub name: String,
    /// Its path, if it is a file.
    pub file: Option<PathBuf>,
    /// Whether the project supplies it, and not the person or the embedding program.
    pub is_project_source: bool,
    /// Whether it is in use. Answers are kept, and shown, for one that is not.
    pub state: HolderState,
    /// One for each of its tools.
    pub rules: Vec<Rule>,
    /// What its code may do without asking.
    pub grants: Vec<Grant>,
    /// What its code may not do, and is not asked about.
    pub withheld: Vec<Grant>,
    /// Its stored answers that are not in `rules`, `grants` or `withheld`.
    pub remembered: Vec<Remembered>,
    /// `None` for `*`.
    pub(super) identity: Option<Source>,
}

/// Whether a [`Holder`] is in use.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum HolderState {
    /// It has loaded, or has tried to.
    InUse,
    /// It waits for trust, was switched off, has not started, or belongs to another host.
    NotLoaded,
    /// Its file no longer exists. A new file of that name would get its answers.
    Deleted,
}

/// A stored answer that is not a rule or a grant: an answer to `context.ask`, a hook that was switched off, or an
/// answer about calls that has no effect at present.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remembered {
    /// What it says, in words.
    pub text: String,
    /// How it was given, in words.
    pub origin: String,
    /// Whether it allows something.
    pub is_yes: bool,
    /// The stored answer, for [`Permissions::forget`](super::Permissions::forget).
    pub answer: Answer,
}

/// What happens when a client calls one tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The tool's name.
    pub tool: String,
    /// The decision before the call's arguments are known.
    pub action: CallAction,
    /// The rule or answer that decided, in words.
    pub reason: String,
    /// Some rule looks at the arguments, so a call may be decided otherwise.
    pub by_arguments: bool,
    /// Why calls are refused all the same: see [`Host::problems`](crate::Host::problems).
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
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Answer(pub(super) StoredAnswer);

impl Answer {
    fn new(source: &Source, stored: StoredFor, about: AnswerKind) -> Self {
        Self(StoredAnswer { source: (stored != StoredFor::Folder).then(|| source.clone()), about })
    }

    /// Whether it was given for `'*'`, so that forgetting it concerns every tool of the project.
    pub fn is_for_all_tools(&self) -> bool {
        self.0.source.is_none()
    }

    /// Whether it is a choice to go on without a need.
    pub fn is_waiver(&self) -> bool {
        matches!(self.0.about, AnswerKind::Withheld(_, Withheld::Waived))
    }

    /// The same answer has the same id in every listing.
    pub fn id(&self) -> String {
        toolhost_policy::digest(&[format!("{:?}", self.0).as_bytes()])
    }
}

impl Holder {
    /// Everything that is in use, then whatever else has a stored answer.
    pub(super) fn all(engine: &Host, stored: &[StoredAnswer]) -> Vec<Self> {
        let mut holders: Vec<_> =
            engine.sources().iter().map(|(source, tools)| Self::new(engine, source, tools)).collect();
        for answer in stored {
            let Some(source) =
                answer.source.as_ref().filter(|_| holders.iter().all(|one| one.identity != answer.source))
            else {
                continue;
            };
            let mut holder = Self::new(engine, source, &[]);
            let is_deleted = holder.file.as_ref().is_some_and(|file| !file.exists());
            holder.state = if is_deleted { HolderState::Deleted } else { HolderState::NotLoaded };
            // For a holder that is not in use, show only its own answers, and not what `*` or configuration would give
            // it.
            for list in [&mut holder.grants, &mut holder.withheld] {
                list.retain(|grant| grant.answer.as_ref().is_some_and(|answer| !answer.is_for_all_tools()));
            }
            holders.push(holder);
        }

        holders.push(Self::empty("*".into(), None));
        for answer in stored.iter().cloned().map(Answer) {
            if !holders.iter().flat_map(Self::answers).any(|shown| *shown == answer)
                && let Some(holder) = holders.iter_mut().find(|holder| holder.identity == answer.0.source)
            {
                holder.remembered.push(Remembered::new(answer));
            }
        }
        holders.pop_if(|for_all| for_all.remembered.is_empty());
        holders
    }

    /// Each stored answer that it shows.
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        let needs = self.grants.iter().chain(&self.withheld).filter_map(|grant| grant.answer.as_ref());
        let rules = self.rules.iter().filter_map(|rule| rule.answer.as_ref());
        rules.chain(needs).chain(self.remembered.iter().map(|remembered| &remembered.answer))
    }

    fn empty(source: String, identity: Option<Source>) -> Self {
        let (name, file, is_project_source, rules, grants, withheld, remembered) = Default::default();
        Self {
            source,
            name,
            file,
            is_project_source,
            state: HolderState::InUse,
            rules,
            grants,
            withheld,
            remembered,
            identity,
        }
    }

    pub(super) fn new(engine: &Host, source: &Source, tools: &[String]) -> Self {
        let (label, file) = match source {
            Source::File { path, .. } => (engine.project().display_path(path), Some(path.clone())),
            Source::Native(name) => (format!("native:{name}"), None),
            Source::Server(name) => (format!("server:{name}"), None),
        };
        let grant =
            |need: Need, origin, answer| Grant { text: toolhost_core::describe_need(&need), origin, answer, need };
        let policy = engine.policy();
        let grants = policy.explain(source, tools).into_iter().map(|(need, origin, stored)| {
            let answer = stored.map(|stored| Answer::new(source, stored, AnswerKind::Granted(need.clone())));
            grant(need, origin, answer)
        });
        let withheld = policy.withheld(source).map(|(need, how, stored)| {
            let answer = Answer::new(source, stored, AnswerKind::Withheld(need.clone(), how));
            grant(need.clone(), why_withheld(how).into(), Some(answer))
        });
        let configured =
            policy.configured_waivers(source).map(|(need, origin)| grant(need.clone(), origin.into(), None));
        Self {
            name: policy.name_of(source).into(),
            file,
            is_project_source: policy.is_project_source(source),
            rules: tools.iter().map(|tool| Rule::new(engine, source, tool)).collect(),
            grants: grants.collect(),
            withheld: withheld.chain(configured).collect(),
            ..Self::empty(label, Some(source.clone()))
        }
    }
}

fn why_withheld(how: Withheld) -> &'static str {
    match how {
        Withheld::Waived => "you chose that it goes on without",
        Withheld::Refused => "you denied it for good, which stops the call",
    }
}

impl Rule {
    fn new(engine: &Host, source: &Source, tool: &str) -> Self {
        let rule = engine.call_rule(source, tool);
        let answer = rule.stored.map(|stored| {
            let name = if stored == StoredFor::Tool { tool } else { Target::WHOLE_SOURCE };
            Answer::new(
                source,
                stored,
                AnswerKind::Call { name: name.into(), is_allowed: rule.action != CallAction::Deny },
            )
        });
        Self {
            tool: tool.into(),
            action: rule.action,
            reason: rule.reason,
            by_arguments: rule.by_arguments,
            refusal: engine.check_audit_log().err().map(|error| error.refusal()).or_else(|| engine.block_reason(tool)),
            answer,
        }
    }
}

impl Remembered {
    fn new(answer: Answer) -> Self {
        let whole = if answer.is_for_all_tools() { "any tool" } else { "all of it" };
        let (text, origin, is_yes) = match &answer.0.about {
            AnswerKind::Call { name, is_allowed } => {
                let text = match (name == Target::WHOLE_SOURCE, is_allowed) {
                    (true, false) if !answer.is_for_all_tools() => "switched off".into(),
                    (true, false) => format!("never call {whole}"),
                    (true, true) => format!("call {whole}"),
                    (false, false) => format!("never call {name}"),
                    (false, true) => format!("call {name}"),
                };
                (text, if *is_allowed { "you allowed it" } else { "you denied it" }, *is_allowed)
            }
            AnswerKind::Granted(need) => (format!("may {need}"), "you allowed it", true),
            AnswerKind::Withheld(need, how) => (format!("may not {need}"), why_withheld(*how), false),
            AnswerKind::Question { permission, pattern } => {
                (format!("yes to its question `{permission}` for {pattern}"), "you answered \"always\"", true)
            }
        };
        Self { text, origin: origin.into(), is_yes, answer }
    }
}
