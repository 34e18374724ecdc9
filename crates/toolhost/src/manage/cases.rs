//! Recorded calls, as files beside the tools.

use std::path::{Path, PathBuf};

use toolhost_core::replay::{Case, Replayed};
use toolhost_core::{Call, Reply};

use super::Error;
use crate::Host;

/// What `toolhost call --record` and `toolhost test` do. Made by [`Host::cases`].
#[derive(Clone, Copy)]
pub struct Cases<'a>(pub(crate) &'a Host);

/// How a case went when it was replayed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Verdict {
    /// The same requests and the same result.
    Same,
    /// The recording answered everything, but the tool does something else now. Holds a unified diff.
    Changed(String),
    /// The case cannot be replayed against the current tool. Holds the reasons.
    Unplayable(String),
}

impl Cases<'_> {
    /// The files of all the project's cases, in order.
    pub fn files(self) -> Result<Vec<PathBuf>, Error> {
        Case::find(self.0.engine.project()).map_err(Error::failed)
    }

    /// Makes the call and saves it as the case `name`. Gives the reply, and the case's file or why there is none.
    ///
    /// A bad name is refused before the call is made.
    pub async fn record(self, call: Call, name: &str) -> Result<(Reply, Result<PathBuf, Error>), Error> {
        let source = self.0.tool(&call.name).await.map(|tool| tool.source.clone()).unwrap_or_default();
        let file = Case::path(self.0.engine.project(), &source, &call.name, name).map_err(Error::invalid)?;
        let (reply, case) = self.0.engine.record(call).await;
        Ok((reply, case.and_then(|case| case.save(&file)).map(|()| file).map_err(Error::failed)))
    }

    /// Runs a case's tool as it is now against the recorded answers, with no grant, no effect and no audit record.
    pub async fn replay(self, file: &Path) -> Result<Verdict, Error> {
        self.play(file, false).await
    }

    /// Like [`Cases::replay`], and saves what the tool does now if that has [changed](Verdict::Changed).
    pub async fn update(self, file: &Path) -> Result<Verdict, Error> {
        self.play(file, true).await
    }

    async fn play(self, file: &Path, saves_changes: bool) -> Result<Verdict, Error> {
        let case = Case::load(file).map_err(Error::failed)?;
        Ok(match self.0.engine.replay(&case).await.map_err(Error::failed)? {
            Replayed::Same => Verdict::Same,
            Replayed::Changed(now) => {
                if saves_changes {
                    now.save(file).map_err(Error::failed)?;
                }
                Verdict::Changed(case.diff(&now))
            }
            Replayed::Unplayable(reasons) => Verdict::Unplayable(reasons.join("\n")),
        })
    }
}
