//! The one check behind every effect, whether it comes from `ctx`, Node, Bun, a Web API or a Rust tool.

use std::sync::Arc;

use parking_lot::Mutex;
use toolhost_policy::{CallAction, Capabilities, Endpoint, Grants, Need, Policy, Verdict, scratch_folder};
use toolhost_protocol::Fault;

use super::widening::folder_of_its_kind;
use super::{Clock, Ledger, Unit};
use crate::audit::Status;
use crate::host::Inner;
use crate::registry::Registry;

/// How much the running code may do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    /// A call: its grants, and whatever a person allows on the way.
    Calling,
    /// A timer or callback that outlived its call: its grants, with nobody to ask.
    Background,
    /// Loading, or validating before consent: standing reads and variables only.
    Loading,
}

/// What one unit may do during one call.
pub struct Access {
    pub ledger: Arc<Ledger>,
    pub unit: Arc<Unit>,
    pub clock: Arc<Clock>,
    pub mode: Mode,
    pub(super) answers: Mutex<Answers>,
    /// One prompt at a time, so that ten parallel requests to one host ask once.
    pub(super) asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Answers {
    /// Allowed for this call alone.
    pub once: Grants,
    pub refused: Vec<(Need, String)>,
    /// The address of the latest server that it opened, which takes the same grant as a connection.
    pub listening: Option<Endpoint>,
    /// The unit with grants made since the call began.
    pub widened: Option<Arc<Unit>>,
}

impl Access {
    pub fn new(ledger: &Arc<Ledger>, unit: &Arc<Unit>, clock: &Arc<Clock>, mode: Mode, once: Grants) -> Arc<Self> {
        let widened = (!once.is_empty()).then(|| Arc::new(unit.under(&ledger.host, &unit.policy, &once)));
        let answers = Mutex::new(Answers { once, widened, ..Answers::default() });
        let (ledger, unit, clock) = (ledger.clone(), unit.clone(), clock.clone());
        Arc::new(Self { ledger, unit, clock, mode, answers, asking: tokio::sync::Mutex::default() })
    }

    pub fn host(&self) -> &Arc<Inner> {
        &self.ledger.host
    }

    /// As of this moment, with what was allowed once.
    pub fn capabilities(&self) -> Arc<Capabilities> {
        self.answers.lock().widened.as_ref().unwrap_or(&self.unit).capabilities().clone()
    }

    /// An open file or socket would outlast the call that it was allowed for.
    pub fn may_keep_something_allowed_once(&self) -> bool {
        let once = self.once();
        let mut lasting = once.iter().filter(|need| matches!(need, Need::Write(_) | Need::Net(_))).peekable();
        lasting.peek().is_some() && {
            let standing = self.unit.under(self.host(), &Registry::current_policy(self.host()), &Grants::default());
            lasting.any(|need| !standing.grants.covers(need))
        }
    }

    /// No call's record will mention what was done outside any call, so it gets one of its own.
    pub async fn audit_if_outside_calls(&self) {
        if self.mode == Mode::Background && !self.ledger.effects().is_empty() {
            let status = if self.ledger.has_denial() { Status::Refused } else { Status::Ok };
            self.ledger.decide("outside any call".into());
            self.ledger.commit(status, None, None).await.ok();
        }
    }

    pub fn once(&self) -> Grants {
        self.answers.lock().once.clone()
    }

    /// Allows all of `needs`, asking if it must, and puts them on record before they happen.
    pub async fn authorize(&self, needs: &[Need]) -> Result<(), Fault> {
        self.authorize_with(needs, Capabilities::check).await
    }

    pub(super) async fn authorize_with(
        &self,
        needs: &[Need],
        check: fn(&Capabilities, &Need) -> Verdict,
    ) -> Result<(), Fault> {
        let changes_things = |need: &Need| !matches!(need, Need::Read(_) | Need::Env(_));
        if let Some(need) = needs.iter().find(|need| self.mode == Mode::Loading && changes_things(need)) {
            return Err(
                self.refuse(need.clone(), "a file may not do that while it loads; move it into the tool's function")
            );
        }
        self.follow_policy(needs)?;
        if !self.missing(needs, check)?.is_empty() {
            let _turn = self.asking.lock().await;
            self.take_up_new_grants();
            let missing = self.missing(needs, check)?;
            if !missing.is_empty() {
                self.ask_for(missing).await?;
                if let Some(need) = self.missing(needs, check)?.pop() {
                    return Err(self.refuse(need, "no grant can cover it"));
                }
            }
        }

        let capabilities = self.capabilities();
        for need in needs.iter().filter(|need| check(&capabilities, need) != Verdict::Free) {
            self.ledger.effect(need.clone(), true);
        }
        if needs.iter().any(|need| changes_things(need) && !matches!(need, Need::Secret(_))) {
            self.ledger.announce().await.map_err(|error| Fault::Denied(error.to_string()))?;
        }
        Ok(())
    }

    fn missing(&self, needs: &[Need], check: fn(&Capabilities, &Need) -> Verdict) -> Result<Vec<Need>, Fault> {
        let capabilities = self.capabilities();
        let mut missing = Vec::new();
        for need in needs {
            match check(&capabilities, need) {
                Verdict::Free | Verdict::Granted => {}
                Verdict::Never(why) => return Err(self.refuse(need.clone(), why)),
                Verdict::Ask => missing.push(self.lasting(need, check)),
            }
        }
        match self.answers.lock().refused.iter().find(|(need, _)| missing.contains(need)) {
            Some((_, message)) => Err(Fault::Denied(message.clone())),
            None => Ok(missing),
        }
    }

    /// What to ask for, so that the answer still serves the next call.
    fn lasting(&self, need: &Need, check: fn(&Capabilities, &Need) -> Verdict) -> Need {
        let Need::Write(path) = need else { return need.clone() };
        let would_cover = |folder: &Need| {
            let granted = self.unit.under(self.host(), &self.unit.policy, &[folder.clone()].into_iter().collect());
            check(granted.capabilities(), need).is_allowed()
        };
        let (project, mut asked) = (&self.host().project, self.capabilities().grants().clone());
        asked.extend(self.answers.lock().refused.iter().map(|(need, _)| need.clone()));
        let folder =
            scratch_folder(path, &project.dirs.home).or_else(|| folder_of_its_kind(path, &asked, &project.root));
        folder.map(|folder| Need::Write(folder.into())).filter(would_cover).unwrap_or_else(|| need.clone())
    }

    /// `revoke` and `deny` are how a person stops a call that is doing harm, so they reach one that is running.
    fn follow_policy(&self, needs: &[Need]) -> Result<(), Fault> {
        let host = self.host();
        let policy =
            if host.is_long_lived { host.registry.state().policy.clone() } else { Registry::current_policy(host) };
        if Arc::ptr_eq(&policy, &self.unit.policy) {
            return Ok(());
        }
        if !self.answers.lock().widened.as_ref().is_some_and(|unit| Arc::ptr_eq(&policy, &unit.policy)) {
            self.take_up(&policy);
        }
        let callee = self.unit.members.iter().find(|member| member.tools.contains(&self.ledger.name));
        match (callee.map(|callee| policy.call_rule(&callee.source, &self.ledger.name)), needs.first()) {
            (Some(rule), Some(need)) if rule.action == CallAction::Deny && self.mode != Mode::Loading => {
                Err(self.refuse(need.clone(), &rule.reason))
            }
            _ => Ok(()),
        }
    }

    /// `toolhost allow` may have run a moment ago, before the watcher has said so.
    pub(super) fn take_up_new_grants(&self) {
        self.take_up(&Registry::current_policy(self.host()));
    }

    fn take_up(&self, policy: &Arc<Policy>) {
        let mut answers = self.answers.lock();
        let known = &answers.widened.as_ref().unwrap_or(&self.unit).policy;
        if !Arc::ptr_eq(policy, known) {
            // What was answered with "always" has become a standing grant, and can be revoked as one.
            let standing = self.unit.under(self.host(), known, &Grants::default()).grants;
            answers.once =
                answers.once.iter().filter(|need| !standing.iter().any(|held| held == *need)).cloned().collect();
        }
        if !Arc::ptr_eq(policy, &self.unit.policy) || !answers.once.is_empty() {
            answers.widened = Some(Arc::new(self.unit.under(self.host(), policy, &answers.once)));
        }
    }

    /// Records a denial that no grant would lift.
    pub fn refuse(&self, need: Need, why: &str) -> Fault {
        let message = format!("{} may not {need}: {why}", self.subject());
        self.deny(vec![need], message)
    }

    pub(super) fn deny(&self, needs: Vec<Need>, message: String) -> Fault {
        self.ledger.notice(message.clone());
        for need in needs {
            self.ledger.effect(need.clone(), false);
            let refused = &mut self.answers.lock().refused;
            if refused.len() < 1000 {
                refused.push((need, message.clone()));
            }
        }
        Fault::Denied(message)
    }

    /// Whether this is the tool being called, and not a hook around it.
    pub(super) fn is_callee(&self) -> bool {
        self.unit.members.iter().any(|member| member.tools.contains(&self.ledger.name))
    }

    /// The name that `toolhost allow` takes for this unit: the tool being called, else the file of a hook.
    pub(super) fn subject(&self) -> String {
        let members = &self.unit.members;
        if self.is_callee() {
            return self.ledger.name.clone();
        }
        let stem = std::path::Path::new(&members[0].label).file_stem().unwrap_or_default();
        members[0].tools.first().cloned().unwrap_or_else(|| stem.to_string_lossy().into_owned())
    }
}
