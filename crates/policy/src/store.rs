//! The person's stored answers: grants and trust, by root.
//!
//! Invariant: a store that cannot be understood is never overwritten.

mod listing;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::listing::{AnswerKind, StoredAnswer};
use crate::capabilities::never_grantable;
use crate::need::{Grants, Need};
use crate::policy::Policy;
use crate::project::{Project, Source, is_absent};
use crate::rules::Action;
use crate::sharing::PerWorktree;
use crate::storage::{with_lock, write_atomic};
use crate::worktrees::Worktrees;

/// Changes what is stored for one project. Each change is locked and atomic.
#[derive(Clone, Debug)]
pub struct Store {
    project: Arc<Project>,
}

/// What an answer is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Tool {
        source: Source,
        name: String,
    },
    /// `'*'`: the project's tool folders, later files included.
    Folder,
}

impl Target {
    /// The name that stands for every tool of a source. Denying it switches off a hook or plugin.
    pub const WHOLE_SOURCE: &str = "*";
}

/// What one of the person's answers was given for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredFor {
    Tool,
    /// A whole file or server.
    Source,
    /// `'*'`.
    Folder,
}

/// How the user has permanently declined a need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Withheld {
    /// The tool goes on without it.
    Waived,
    /// A call that needs it is stopped, and nobody is asked again.
    Refused,
}

/// A change that was not made.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is damaged ({cause}); repair it, or move it away to start again", path.display())]
    Damaged { path: PathBuf, cause: serde_json::Error },
    #[error("{} is in format {version}, which this toolhost does not know; upgrade toolhost", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("no tool may {need}: {why}")]
    Never { need: Need, why: &'static str },
}

/// One project's part of the grants file.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Answers {
    pub folder_call: Option<Action>,
    pub folder_grants: Grants,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folder_withheld: Vec<(Need, Withheld)>,
    pub sources: BTreeMap<String, SourceAnswers>,
}

/// The stored answers for one file, server or native tool.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceAnswers {
    pub calls: BTreeMap<String, Action>,
    pub grants: Grants,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<(Need, Withheld)>,
    /// The hash of each mounted tool's definition when it was approved.
    pub definitions: BTreeMap<String, String>,
    /// By permission, the patterns for which `context.ask` was answered with "always".
    pub questions: BTreeMap<String, BTreeSet<String>>,
}

impl Answers {
    pub fn of(&self, source: &Source) -> Option<&SourceAnswers> {
        self.sources.get(&key(source))
    }

    pub fn all_grants(&self) -> impl Iterator<Item = &Need> {
        self.sources.values().flat_map(|own| &own.grants).chain(&self.folder_grants)
    }

    pub fn switches_off(&self, file: &Path) -> bool {
        self.sources.get(&path_key(file)).is_some_and(|own| own.calls.get(Target::WHOLE_SOURCE) == Some(&Action::Deny))
    }

    pub fn forget_empty(&mut self) {
        self.sources.retain(|_, source| *source != SourceAnswers::default());
    }

    fn of_mut(&mut self, source: &Source) -> &mut SourceAnswers {
        self.sources.entry(key(source)).or_default()
    }

    fn grants_mut(&mut self, target: &Target) -> &mut Grants {
        match target {
            Target::Tool { source, .. } => &mut self.of_mut(source).grants,
            Target::Folder => &mut self.folder_grants,
        }
    }

    fn withheld_mut(&mut self, target: &Target) -> &mut Vec<(Need, Withheld)> {
        match target {
            Target::Tool { source, .. } => &mut self.of_mut(source).withheld,
            Target::Folder => &mut self.folder_withheld,
        }
    }

    /// Grants `needs`. A grant replaces a waiver or refusal of the same need, but not of a wider or narrower one.
    fn grant(&mut self, target: &Target, needs: &[Need]) {
        self.grants_mut(target).extend(needs.iter().cloned());
        self.withheld_mut(target).retain(|(no, _)| !needs.iter().any(|need| need.covers(no) && no.forbids(need)));
    }

    fn set_call(&mut self, target: &Target, action: Action) {
        match target {
            Target::Tool { source, name } => {
                let calls = &mut self.of_mut(source).calls;
                if name == Target::WHOLE_SOURCE {
                    calls.retain(|_, call| *call == Action::Deny);
                }
                calls.insert(name.clone(), action);
            }
            Target::Folder => self.folder_call = Some(action),
        }
    }
}

fn key(source: &Source) -> String {
    match source {
        Source::File { path, .. } => path_key(path),
        Source::Native(name) => format!("native:{name}"),
        Source::Server(name) => format!("server:{name}"),
    }
}

/// Paths that are not UTF-8 are escaped, so that no two share their answers.
fn path_key(path: &Path) -> String {
    path.to_str().map_or_else(|| format!("{path:?}"), str::to_owned)
}

impl Store {
    /// The stores as they concern `project`.
    pub fn new(project: &Arc<Project>) -> Self {
        Self { project: project.clone() }
    }

    /// Lets `target` be called, lifting a stored denial, and grants `needs` to its source.
    pub fn allow(&self, target: &Target, needs: &[Need]) -> Result<(), StoreError> {
        self.refuse_never(needs)?;
        self.change_answers(|answers| {
            answers.set_call(target, Action::Allow);
            answers.grant(target, needs);
        })
    }

    /// Grants `needs`, and leaves the answer about calls as it is.
    pub fn grant(&self, source: &Source, needs: &[Need]) -> Result<(), StoreError> {
        self.refuse_never(needs)?;
        let target = Target::Tool { source: source.clone(), name: Target::WHOLE_SOURCE.into() };
        self.change_answers(|answers| answers.grant(&target, needs))
    }

    /// Permanently waives or refuses `needs`, replacing any grant of the same needs. Leaves the answer about calls as
    /// it is.
    pub fn withhold(&self, target: &Target, needs: &[Need], how: Withheld) -> Result<(), StoreError> {
        self.change_answers(|answers| {
            for need in needs {
                answers.grants_mut(target).remove(need);
                answers.withheld_mut(target).retain(|(earlier, _)| earlier != need);
                answers.withheld_mut(target).push((need.clone(), how));
            }
        })
    }

    /// Hides `target` and refuses it. `'*'` refuses every tool here until one is allowed by name.
    pub fn deny(&self, target: &Target) -> Result<(), StoreError> {
        self.change_answers(|answers| {
            answers.set_call(target, Action::Deny);
            if *target == Target::Folder {
                answers.sources.values_mut().for_each(|source| source.calls.retain(|_, call| *call == Action::Deny));
            }
        })
    }

    /// Forgets the answer about `target` and its source's grants. `'*'` forgets every answer in the project.
    pub fn revoke(&self, target: &Target) -> Result<(), StoreError> {
        self.change_answers(|answers| match target {
            Target::Tool { source, name } if name == Target::WHOLE_SOURCE => drop(answers.sources.remove(&key(source))),
            Target::Tool { source, name } => {
                let source = answers.of_mut(source);
                source.calls.remove(name);
                source.calls.retain(|name, call| name != Target::WHOLE_SOURCE || *call == Action::Deny);
                source.questions.clear();
                source.definitions.remove(name);
                source.grants = Grants::default();
                source.withheld.clear();
            }
            Target::Folder => *answers = Answers::default(),
        })
    }

    /// Forgets the answer about one need, and any narrower grant that it includes.
    pub fn revoke_need(&self, target: &Target, need: &Need) -> Result<(), StoreError> {
        let forget = |grants: &mut Grants| {
            let is_included = |granted: &Need| granted.kind() == need.kind() && need.covers(granted);
            *grants = grants.iter().filter(|granted| !is_included(granted)).cloned().collect();
        };
        self.change_answers(|answers| {
            forget(answers.grants_mut(target));
            answers.withheld_mut(target).retain(|(no, _)| no != need);
            if *target == Target::Folder {
                answers.sources.values_mut().for_each(|source| forget(&mut source.grants));
            }
        })
    }

    /// Remembers the definition that a mounted tool had when it was approved.
    pub fn pin_definition(&self, source: &Source, tool: &str, hash: &str) -> Result<(), StoreError> {
        self.change_answers(|answers| drop(answers.of_mut(source).definitions.insert(tool.into(), hash.into())))
    }

    /// Answers `context.ask` with yes from now on, for this permission and these patterns.
    pub fn allow_question(&self, source: &Source, permission: &str, patterns: &[String]) -> Result<(), StoreError> {
        self.change_answers(|answers| {
            answers.of_mut(source).questions.entry(permission.into()).or_default().extend(patterns.iter().cloned());
        })
    }

    /// Trusts exactly the items that `policy` lists. Items that were trusted earlier and are no longer listed are
    /// dropped.
    pub fn trust(&self, policy: &Policy) -> Result<(), StoreError> {
        let shown = policy.trusted().iter().chain(policy.waiting_for_trust()).map(|item| item.digest.clone());
        self.change(&self.project.dirs.trust_file(), |digests: &mut BTreeSet<String>| *digests = shown.collect())
    }

    /// Accepts `items`, beside what was accepted before.
    pub fn trust_also<'a>(&self, items: impl Iterator<Item = &'a crate::TrustItem>) -> Result<(), StoreError> {
        let accepted = items.map(|item| item.digest.clone());
        self.change(&self.project.dirs.trust_file(), |digests: &mut BTreeSet<String>| digests.extend(accepted))
    }

    /// Withdraws all trust from the project, in every worktree.
    pub fn distrust(&self) -> Result<(), StoreError> {
        self.change_parts(&self.project.dirs.trust_file(), |parts, _| parts.fill(BTreeSet::<String>::new()))
    }

    fn refuse_never(&self, needs: &[Need]) -> Result<(), StoreError> {
        needs.iter().try_for_each(|need| match never_grantable(need, &self.project) {
            Some(why) => Err(StoreError::Never { need: need.clone(), why }),
            None => Ok(()),
        })
    }

    fn change_answers(&self, change: impl FnOnce(&mut Answers)) -> Result<(), StoreError> {
        self.change(&self.project.dirs.grants_file(), |answers: &mut Answers| {
            change(answers);
            answers.forget_empty();
        })
    }

    fn change<T: Part>(&self, path: &Path, change: impl FnOnce(&mut T)) -> Result<(), StoreError> {
        self.change_parts(path, |parts, worktrees| {
            let mut part = T::gather(parts, worktrees);
            change(&mut part);
            part.scatter(parts, worktrees);
        })
    }

    /// `change` gets the project's part in each worktree.
    fn change_parts<T: Part>(&self, path: &Path, change: impl FnOnce(&mut [T], &Worktrees)) -> Result<(), StoreError> {
        let failed = |cause| StoreError::Io { path: path.to_owned(), cause };
        let worktrees = Worktrees::of(&self.project);
        let locked = || {
            let mut file = StoreFile::read(path, T::VERSION)?;
            let mut parts: Vec<T> = file.take_parts(path, &worktrees)?;
            change(&mut parts, &worktrees);
            for (part, worktree) in parts.iter().zip(&worktrees.all).filter(|(part, _)| **part != T::default()) {
                let json = serde_json::value::to_raw_value(part).map_err(|cause| failed(cause.into()))?;
                file.projects.insert(path_key(&worktrees.root_in(worktree)), json);
            }
            let bytes = serde_json::to_vec_pretty(&file).map_err(|cause| failed(cause.into()))?;
            write_atomic(path, &bytes).map_err(failed)
        };
        with_lock(path, locked).map_err(failed)?
    }
}

/// What a store holds for one project.
pub(crate) trait Part: PerWorktree + Default + PartialEq + Serialize + DeserializeOwned {
    /// The format that is written. Each earlier one is a subset of it.
    const VERSION: u32;
}

impl Part for Answers {
    /// Format 2 added `withheld`, which an older toolhost would ignore.
    const VERSION: u32 = 2;
}

impl Part for BTreeSet<String> {
    const VERSION: u32 = 1;
}

/// What the store at `path` holds for a project, in the worktree that is in use.
pub(crate) fn read_part<T: Part>(path: &Path, worktrees: &Worktrees) -> Result<T, StoreError> {
    Ok(T::gather(&mut StoreFile::read(path, T::VERSION)?.take_parts(path, worktrees)?, worktrees))
}

/// A store's file. Other projects' parts stay unparsed, which keeps start-up quick however many there are.
#[derive(Serialize, Deserialize)]
struct StoreFile {
    version: u32,
    projects: BTreeMap<String, Box<RawValue>>,
}

impl StoreFile {
    fn read(path: &Path, newest: u32) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let bytes = match fs::read(path) {
            Err(error) if is_absent(&error) => return Ok(Self { version: newest, projects: BTreeMap::new() }),
            bytes => bytes.map_err(|cause| StoreError::Io { path: path.to_owned(), cause })?,
        };
        let newer = |version| StoreError::Newer { path: path.to_owned(), version };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(file) if (1..=newest).contains(&file.version) => Ok(Self { version: newest, ..file }),
            Ok(file) => Err(newer(file.version)),
            Err(cause) => match serde_json::from_slice(&bytes) {
                Ok(Header { version }) if version > newest => Err(newer(version)),
                _ => Err(StoreError::Damaged { path: path.to_owned(), cause }),
            },
        }
    }

    fn take_parts<T: Part>(&mut self, path: &Path, worktrees: &Worktrees) -> Result<Vec<T>, StoreError> {
        worktrees.all.iter().map(|worktree| self.take(path, &path_key(&worktrees.root_in(worktree)))).collect()
    }

    fn take<T: Part>(&mut self, path: &Path, root: &str) -> Result<T, StoreError> {
        let Some(part) = self.projects.remove(root) else { return Ok(T::default()) };
        serde_json::from_str(part.get()).map_err(|cause| StoreError::Damaged { path: path.to_owned(), cause })
    }
}
