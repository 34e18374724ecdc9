//! The stored answers one by one, so that each can be shown and taken back without touching another.

use std::path::{Path, PathBuf};

use super::{Answers, SourceAnswers, Store, StoreError, Target, Withheld, read_part};
use crate::need::{Grants, Need};
use crate::project::{Scope, Source};
use crate::rules::Action;
use crate::worktrees::Worktrees;

/// One answer that the person gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredAnswer {
    /// `None` for `'*'`.
    pub source: Option<Source>,
    pub about: AnswerKind,
}

/// What an answer says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AnswerKind {
    /// Whether a tool may be called. `name` may be [`Target::WHOLE_SOURCE`].
    Call {
        name: String,
        is_allowed: bool,
    },
    Granted(Need),
    Withheld(Need, Withheld),
    /// "Always" to opencode's `context.ask`.
    Question {
        permission: String,
        pattern: String,
    },
}

impl Store {
    /// Every answer of this project, those about files that are gone included.
    pub fn answers(&self) -> Result<Vec<StoredAnswer>, StoreError> {
        let answers: Answers = read_part(&self.project.dirs.grants_file(), &Worktrees::of(&self.project))?;
        let for_all = answers.folder_call.map(|action| call(Target::WHOLE_SOURCE, action));
        let for_all = for_all.into_iter().chain(needs(&answers.folder_grants, &answers.folder_withheld));
        let mut all: Vec<_> = for_all.map(|about| StoredAnswer { source: None, about }).collect();
        for (key, own) in &answers.sources {
            let source = Some(self.source_of(key));
            all.extend(own.each().map(|about| StoredAnswer { source: source.clone(), about }));
        }
        Ok(all)
    }

    /// Takes back exactly this answer. Wider and narrower ones stay.
    pub fn forget(&self, answer: &StoredAnswer) -> Result<(), StoreError> {
        self.change_answers(|answers| match (&answer.source, &answer.about) {
            (None, AnswerKind::Call { .. }) => answers.folder_call = None,
            (None, AnswerKind::Granted(need)) => _ = answers.folder_grants.remove(need),
            (None, AnswerKind::Withheld(need, _)) => answers.folder_withheld.retain(|(no, _)| no != need),
            (None, AnswerKind::Question { .. }) => {}
            (Some(source), about) => answers.of_mut(source).forget(about),
        })
    }

    /// The reverse of [`super::key`].
    fn source_of(&self, key: &str) -> Source {
        match key.split_once(':') {
            Some(("native", name)) => Source::Native(name.into()),
            Some(("server", name)) => Source::Server(name.into()),
            _ => {
                let path = PathBuf::from(key);
                let folder = self.project.folders().into_iter().find(|folder| path.parent() == Some(&folder.path));
                Source::File { path, scope: folder.map_or(Scope::Project, |folder| folder.scope) }
            }
        }
    }
}

impl StoreError {
    /// The store that cannot be used.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Io { path, .. } | Self::Damaged { path, .. } | Self::Newer { path, .. } => Some(path),
            Self::Never { .. } => None,
        }
    }
}

impl SourceAnswers {
    fn each(&self) -> impl Iterator<Item = AnswerKind> {
        let questions = self.questions.iter().flat_map(|(permission, patterns)| {
            patterns
                .iter()
                .map(|pattern| AnswerKind::Question { permission: permission.clone(), pattern: pattern.clone() })
        });
        let calls = self.calls.iter().map(|(name, action)| call(name, *action));
        calls.chain(needs(&self.grants, &self.withheld)).chain(questions)
    }

    fn forget(&mut self, about: &AnswerKind) {
        match about {
            AnswerKind::Call { name, .. } => _ = self.calls.remove(name),
            AnswerKind::Granted(need) => _ = self.grants.remove(need),
            AnswerKind::Withheld(need, _) => self.withheld.retain(|(no, _)| no != need),
            AnswerKind::Question { permission, pattern } => {
                self.questions.entry(permission.clone()).or_default().remove(pattern);
                self.questions.retain(|_, patterns| !patterns.is_empty());
            }
        }
    }
}

fn call(name: &str, action: Action) -> AnswerKind {
    AnswerKind::Call { name: name.into(), is_allowed: action == Action::Allow }
}

fn needs(grants: &Grants, withheld: &[(Need, Withheld)]) -> impl Iterator<Item = AnswerKind> {
    let withheld = withheld.iter().map(|(need, how)| AnswerKind::Withheld(need.clone(), *how));
    grants.iter().cloned().map(AnswerKind::Granted).chain(withheld)
}
