//! Showing and changing what tools may do.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use toolhost_policy::{AnswerKind, CallAction, Need, Policy, Source, Store, StoreError, Target, Verdict, Withheld};

use super::{Answer, Error, Grant, Holder};
use crate::Host;

/// What `toolhost permissions`, `allow`, `deny` and `revoke` do. Made by [`Host::permissions`].
///
/// A `name` is a tool; a file's stem or a server's name, for all of it; or `*` for the project's tool folders. Changes
/// are stored for the person, so they hold for every host of the project, and for this one from its next call.
#[derive(Clone, Copy)]
pub struct Permissions<'a>(pub(crate) &'a Host);

impl Permissions<'_> {
    /// Every file, server and native tool that has loaded so far, then whatever else has a stored answer.
    pub fn list(self) -> Vec<Holder> {
        self.holders(&Target::Folder)
    }

    /// The holder of `name`, or all of them for `*`, once everything has loaded.
    pub async fn of(self, name: &str) -> Result<Vec<Holder>, Error> {
        self.0.list_complete().await;
        Ok(self.holders(&self.answered_target(name).await?))
    }

    /// An item each time that [`Permissions::list`] or the tools may have changed.
    pub fn changes(self) -> impl Stream<Item = ()> + Send + Unpin + use<> {
        self.0.engine.policy_changes().map(drop)
    }

    /// What the configuration asks for that is not in force until it is [trusted](super::Project::trust), in words.
    pub fn untrusted(self) -> Vec<String> {
        self.0.engine.policy().waiting_for_trust().iter().map(|item| item.summary.clone()).collect()
    }

    /// What a tool declares, or its code suggests, that it will need and has not been granted.
    pub fn will_ask(self, tool: &str) -> Vec<Need> {
        self.0.engine.ungranted_needs(tool)
    }

    /// Reads a need as people write it. `kind` is `read`, `write`, `net`, `run`, `unconfined`, `env` or `secret`.
    ///
    /// Paths start at the root.
    pub fn need(self, kind: &str, text: &str) -> Result<Need, Error> {
        let project = self.0.engine.project();
        Need::parse(kind, text, &project.root, &project.dirs.home).map_err(Error::invalid)
    }

    /// The command line that does what [`Permissions::allow`] does, for a person to paste.
    pub fn allow_command(self, name: &str, needs: &[Need]) -> String {
        let project = self.0.engine.project();
        project.command(&toolhost_policy::command_line("allow", name, needs, &project.root))
    }

    /// Lets `name` be called, and grants it `needs`.
    pub async fn allow(self, name: &str, needs: &[Need]) -> Result<Allowed, Error> {
        let target = self.target(name).await?;
        if let Target::Tool { source: Source::Server(server), .. } = &target {
            // Its tools are allowed as they are defined now.
            self.0.mounts.start_one(server);
            self.0.engine.list_complete().await;
        }
        let mut allowed =
            Allowed { granted: needs.iter().map(toolhost_core::describe_need).collect(), ..Allowed::default() };
        let policy = self.put_in_force(self.0.engine.allow(&target, needs))?;
        if let Target::Tool { source, name } = &target {
            allowed.will_ask = self.will_ask(name);
            let rule = policy.call_rule(source, name);
            allowed.stricter_rule = (rule.action != CallAction::Allow).then_some(rule.reason);
        }
        Ok(allowed)
    }

    /// Hides `name` and refuses its calls. A name that fits two things, such as a tool and a plugin, is an error.
    pub async fn deny(self, name: &str) -> Result<(), Error> {
        let target = self.only_target(name).await?;
        self.put_in_force(self.store().deny(&target)).map(drop)
    }

    /// Makes `name` go on without `needs`: each fails with `EACCES`, and nobody is asked.
    pub async fn waive(self, name: &str, needs: &[Need]) -> Result<(), Error> {
        let target = self.only_target(name).await?;
        self.put_in_force(self.store().withhold(&target, needs, Withheld::Waived)).map(drop)
    }

    /// Forgets the answers about `needs` of `name`, or with none, all that was allowed or denied for it.
    pub async fn revoke(self, name: &str, needs: &[Need]) -> Result<Remaining, Error> {
        let target = self.answered_target(name).await?;
        let policy = self.put_in_force(match needs {
            [] => self.store().revoke(&target),
            _ => needs.iter().try_for_each(|need| self.store().revoke_need(&target, need)),
        })?;
        let Target::Tool { source, name } = &target else { return Ok(Remaining::default()) };
        let rule = policy.call_rule(source, name);
        let Holder { mut grants, withheld, .. } =
            self.holders(&target).pop().unwrap_or_else(|| Holder::new(&self.0.engine, source, &[]));
        grants.retain(|kept| needs.is_empty() || needs.iter().any(|need| self.gives(&kept.need, need)));
        let overlaps = |no: &Need| needs.iter().any(|need| no.forbids(need) || need.forbids(no));
        let kept = withheld.iter().find(|kept| overlaps(&kept.need));
        let rule = (needs.is_empty() && rule.action != CallAction::AskOnce).then_some(rule.reason);
        Ok(Remaining { rule: rule.or(kept.map(|no| format!("it may not {} ({})", no.need, no.origin))), grants })
    }

    /// Takes back this one answer. Any other that has the same effect stays: see [`Permissions::remaining`].
    pub fn forget(self, answer: &Answer) -> Result<(), Error> {
        self.put_in_force(self.store().forget(&answer.0)).map(drop)
    }

    /// The rules and grants that still have the effect of a forgotten `answer`. `holder` must have been listed before
    /// it was forgotten.
    pub fn remaining(self, holder: &Holder, answer: &Answer) -> Remaining {
        let Some(source) = &holder.identity else { return Remaining::default() };
        let tools: Vec<_> = holder.rules.iter().map(|rule| rule.tool.clone()).collect();
        let mut now = Holder::new(&self.0.engine, source, &tools);
        match &answer.0.about {
            AnswerKind::Granted(need) => {
                now.grants.retain(|kept| self.gives(&kept.need, need));
                Remaining { rule: None, grants: now.grants }
            }
            AnswerKind::Withheld(need, _) => {
                let kept = now.withheld.iter().find(|kept| kept.need.forbids(need));
                Remaining {
                    rule: kept.map(|no| format!("it still may not {} ({})", no.need, no.origin)),
                    grants: vec![],
                }
            }
            AnswerKind::Call { .. } | AnswerKind::Question { .. } => {
                let mut rules = holder.rules.iter().zip(now.rules);
                let same =
                    rules.find(|(before, now)| before.answer.as_ref() == Some(answer) && before.action == now.action);
                let state = |action| if action == CallAction::Deny { "denied" } else { "allowed" };
                let rule = same.map(|(_, now)| format!("{} is still {} ({})", now.tool, state(now.action), now.reason));
                Remaining { rule, grants: vec![] }
            }
        }
    }

    async fn target(self, name: &str) -> Result<Target, Error> {
        self.0.mounts.start_for(name).await;
        self.0.engine.target(name).await.map_err(Error::invalid)
    }

    /// Like `target`, but also finds a deleted file with stored answers, since a new file of that name would inherit
    /// them.
    async fn answered_target(self, name: &str) -> Result<Target, Error> {
        self.target(name).await.or_else(|unknown| {
            let source = self.0.engine.policy().answered_file(name).ok_or(unknown)?;
            Ok(Target::Tool { source, name: Target::WHOLE_SOURCE.into() })
        })
    }

    async fn only_target(self, name: &str) -> Result<Target, Error> {
        self.0.mounts.start_for(name).await;
        self.0.engine.only_target(name).await.map_err(Error::invalid)
    }

    fn holders(self, target: &Target) -> Vec<Holder> {
        // An unreadable store counts as empty here. `Host::problems` reports it.
        let mut holders = Holder::all(&self.0.engine, &self.store().answers().unwrap_or_default());
        if let Target::Tool { source, .. } = target {
            holders.retain(|holder| holder.identity.as_ref() == Some(source));
        }
        holders
    }

    /// Whether `grant` by itself allows `need`. A grant on a folder, for one, does not reach the protected files in it.
    fn gives(self, grant: &Need, need: &Need) -> bool {
        let alone = self.0.engine.policy().capabilities([grant.clone()].into_iter().collect(), &Default::default());
        grant == need || alone.check(need) == Verdict::Granted
    }

    fn store(self) -> Store {
        Store::new(self.0.engine.project())
    }

    /// Reloads the policy after a change to the store, or converts the store's error.
    fn put_in_force(self, stored: Result<(), StoreError>) -> Result<Arc<Policy>, Error> {
        match stored {
            Ok(()) => Ok(self.0.engine.reload_policy()),
            Err(error @ StoreError::Never { .. }) => Err(Error::invalid(error)),
            Err(error) => Err(Error::failed(error)),
        }
    }
}

/// The outcome of [`Permissions::allow`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Allowed {
    /// Each need in words, with all that it includes.
    pub granted: Vec<String>,
    /// A rule that still asks or denies, in words.
    pub stricter_rule: Option<String>,
    /// What the tool seems to need besides.
    pub will_ask: Vec<Need>,
}

/// What still applies after [`Permissions::revoke`], because it comes from `*` or from configuration.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Remaining {
    /// A rule about calls, in words.
    pub rule: Option<String>,
    /// The grants that cover what was revoked.
    pub grants: Vec<Grant>,
}
