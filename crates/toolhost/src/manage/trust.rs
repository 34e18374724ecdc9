//! Reviewing and accepting what a project asks for.

use toolhost_core::LoadProblem;
use toolhost_policy::{Policy, Problem, Store, TrustItem};

use super::Error;

/// What a project would grant and run, as it was when [`Project::trust`](super::Project::trust) read it.
#[derive(Debug)]
pub struct Trust(pub(super) Policy);

impl Trust {
    /// What is wrong with the configuration.
    pub fn problems(&self) -> Vec<LoadProblem> {
        let shown = |problem: &Problem| LoadProblem {
            source: self.0.project().display_path(&problem.source),
            message: problem.message.clone(),
        };
        self.0.problems().iter().map(shown).collect()
    }

    /// Whether one of the problems is such that calls are refused and nothing can be accepted.
    pub fn is_broken(&self) -> bool {
        self.0.is_broken()
    }

    /// What is trusted already.
    pub fn accepted(&self) -> &[TrustItem] {
        self.0.trusted()
    }

    /// What is not in force until it is accepted.
    pub fn waiting(&self) -> &[TrustItem] {
        self.0.waiting_for_trust()
    }

    /// Trusts only the items that were not yet waiting in `before`, such as a server that the user has just added.
    pub fn accept_since(&self, before: &Trust) -> Result<(), Error> {
        let new = self.waiting().iter().filter(|item| !before.waiting().contains(item));
        Store::new(self.0.project()).trust_also(new).map_err(Error::failed)
    }

    /// Trusts exactly what this shows. Whatever has changed since it was read goes on waiting.
    pub fn accept(&self) -> Result<(), Error> {
        // Accepting now would forget whatever was trusted in the broken file.
        if self.is_broken() {
            return Err(Error::failed("nothing can be trusted until the configuration is mended"));
        }
        Store::new(self.0.project()).trust(&self.0).map_err(Error::failed)
    }
}
