//! Merges the answers that are stored for each git worktree, and splits them again for storing.
//!
//! Shared answers are kept under the main worktree, with its paths. An answer that reaches into another worktree would
//! mean something else elsewhere, so it stays with the worktree in which it was given.

use std::collections::BTreeSet;
use std::path::Path;

use crate::need::{Grants, Need};
use crate::store::{Answers, SourceAnswers, Withheld};
use crate::worktrees::{Worktrees, moved};

/// What a store holds for one project in one worktree.
pub(crate) trait PerWorktree: Sized {
    /// Combines `parts`, one for each of `worktrees.all`, into what applies in the current worktree. It may move data
    /// out of `parts`.
    fn gather(parts: &mut [Self], worktrees: &Worktrees) -> Self;

    /// The reverse of [`PerWorktree::gather`].
    fn scatter(self, parts: &mut [Self], worktrees: &Worktrees);
}

impl PerWorktree for Answers {
    fn gather(parts: &mut [Self], worktrees: &Worktrees) -> Self {
        let mut all = Self::default();
        for (part, worktree) in parts.iter_mut().zip(&worktrees.all) {
            let private = match *worktree == worktrees.current {
                true => Self::default(),
                false => part.extract(&|path| worktrees.is_foreign(path, worktree)),
            };
            all.merge(std::mem::replace(part, private), worktree, &worktrees.current);
        }
        all
    }

    fn scatter(mut self, parts: &mut [Self], worktrees: &Worktrees) {
        let current = &worktrees.current;
        parts[worktrees.position()] = self.extract(&|path| worktrees.is_foreign(path, current));
        parts[0].merge(self, current, worktrees.main());
    }
}

/// Trust is stored under the worktree in which it was given, since each branch has its own configuration, but it
/// applies in all of them.
impl PerWorktree for BTreeSet<String> {
    fn gather(parts: &mut [Self], _: &Worktrees) -> Self {
        parts.iter().flatten().cloned().collect()
    }

    fn scatter(self, parts: &mut [Self], worktrees: &Worktrees) {
        parts[worktrees.position()] = self;
    }
}

type Test<'a> = &'a dyn Fn(&Path) -> bool;

impl Answers {
    /// Takes out the answers that are for, or about, a path that passes `test`.
    fn extract(&mut self, test: Test) -> Self {
        let mut taken = Self::default();
        (taken.folder_grants, taken.folder_withheld) =
            extract_needs(&mut self.folder_grants, &mut self.folder_withheld, test);
        for (key, source) in &mut self.sources {
            let part = if test(Path::new(key)) {
                std::mem::take(source)
            } else {
                let (grants, withheld) = extract_needs(&mut source.grants, &mut source.withheld, test);
                SourceAnswers { grants, withheld, ..SourceAnswers::default() }
            };
            taken.sources.insert(key.clone(), part);
        }
        taken.forget_empty();
        self.forget_empty();
        taken
    }

    /// Adds `other`, with its paths moved between two worktrees. Where they conflict, the stricter wins.
    fn merge(&mut self, other: Self, from: &Path, to: &Path) {
        let add_needs = |grants: &mut Grants, withheld: &mut Vec<_>, more: Grants, noes: Vec<(Need, Withheld)>| {
            grants.extend(more.into_iter().map(|need| moved_need(need, from, to)));
            withheld.extend(noes.into_iter().map(|(need, how)| (moved_need(need, from, to), how)));
            keep_strictest(grants, withheld);
        };
        self.folder_call = self.folder_call.max(other.folder_call);
        add_needs(&mut self.folder_grants, &mut self.folder_withheld, other.folder_grants, other.folder_withheld);
        for (key, theirs) in other.sources {
            let ours = self.sources.entry(moved_text(&key, from, to)).or_default();
            for (tool, action) in theirs.calls {
                ours.calls.entry(tool).and_modify(|own| *own = action.max(*own)).or_insert(action);
            }
            add_needs(&mut ours.grants, &mut ours.withheld, theirs.grants, theirs.withheld);
            for (tool, hash) in theirs.definitions {
                ours.definitions.entry(tool).or_insert(hash);
            }
            for (permission, patterns) in theirs.questions {
                ours.questions.entry(permission).or_default().extend(patterns);
            }
        }
    }
}

fn extract_needs(
    grants: &mut Grants,
    withheld: &mut Vec<(Need, Withheld)>,
    test: Test,
) -> (Grants, Vec<(Need, Withheld)>) {
    let passes = |need: &Need| match need {
        Need::Read(path) | Need::Write(path) => test(path),
        Need::Run(program) | Need::Unconfined(program) => test(Path::new(program)),
        _ => false,
    };
    let taken;
    (taken, *grants) = std::mem::take(grants).into_iter().partition(passes);
    (taken, withheld.extract_if(.., |(need, _)| passes(need)).collect())
}

/// A refusal outranks a waiver of the same need, and either outranks its grant.
fn keep_strictest(grants: &mut Grants, withheld: &mut Vec<(Need, Withheld)>) {
    withheld.sort_by_key(|(need, how)| (need.clone(), *how != Withheld::Refused));
    withheld.dedup_by(|later, earlier| later.0 == earlier.0);
    for (need, _) in withheld {
        grants.remove(need);
    }
}

fn moved_need(need: Need, from: &Path, to: &Path) -> Need {
    match need {
        Need::Read(path) => Need::Read(moved(&path, from, to)),
        Need::Write(path) => Need::Write(moved(&path, from, to)),
        Need::Run(program) => Need::Run(moved_text(&program, from, to)),
        Need::Unconfined(program) => Need::Unconfined(moved_text(&program, from, to)),
        other => other,
    }
}

/// [`moved`] for text that may be a path.
fn moved_text(text: &str, from: &Path, to: &Path) -> String {
    moved(Path::new(text), from, to).to_string_lossy().into_owned()
}
