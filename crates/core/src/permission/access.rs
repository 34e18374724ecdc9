//! The permission check behind every effect, whether it comes from `ctx`, Node, Bun, a Web API, a program or a Rust
//! tool.

use std::sync::Arc;

use toolhost_policy::{CallAction, Capabilities, Endpoint, Grants, Need, Policy, Verdict, Waiver};

use super::instance::Undecided;
use super::{CallState, Instance, PendingRequest, Refusal};
use crate::lazy_mutex::LazyMutex;
use crate::services::Services;
use crate::unit::Unit;

/// A tool that loops over refused paths must not fill the host's memory.
const MAX_REMEMBERED_REFUSALS: usize = 1000;

/// A way to check a need against [`Capabilities`]. Files, sockets and programs each have their own.
pub(super) trait Rules: Sync {
    fn check(&self, capabilities: &Capabilities, need: &Need) -> Verdict;

    /// The grant to ask for when `need` is undecided.
    fn offer(&self, capabilities: &Capabilities, need: &Need) -> Need {
        capabilities.offer(need, |capabilities, need| self.check(capabilities, need))
    }
}

impl<F: Fn(&Capabilities, &Need) -> Verdict + Sync> Rules for F {
    fn check(&self, capabilities: &Capabilities, need: &Need) -> Verdict {
        self(capabilities, need)
    }
}

/// How much the running code may do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    /// A call: its grants, and whatever a person allows on the way.
    Calling,
    /// A timer or callback that outlived its call. It has its grants, but cannot prompt.
    Background,
    /// Loading, or validating before consent. Only reads and variables that are already granted are allowed.
    Loading,
}

/// What one unit may do during one call.
pub struct Access {
    pub call_state: Arc<CallState>,
    pub unit: Arc<Unit>,
    pub instance: Arc<Instance>,
    pub mode: Mode,
    pub(super) answers: LazyMutex<Answers>,
    /// One prompt at a time, so that ten parallel requests to one host ask once.
    asking: tokio::sync::Mutex<()>,
}

/// The answers that a person has given during one call.
#[derive(Default)]
pub(super) struct Answers {
    /// Allowed for this call alone.
    pub once: Grants,
    /// Each need that stayed undecided, with what the tool was told.
    refused: Vec<(Need, String)>,
    /// A person said no, so this call shows no more prompts.
    pub is_denied_by_person: bool,
    /// The address that the call last listened on. Listening needs the same grant as connecting, so prompts word it
    /// specially.
    pub listening: Option<Endpoint>,
    /// The unit with the answers given since the call began.
    current: Option<Arc<Unit>>,
}

impl Access {
    pub fn new(
        call_state: &Arc<CallState>,
        unit: &Arc<Unit>,
        instance: &Arc<Instance>,
        mode: Mode,
        once: Grants,
    ) -> Arc<Self> {
        let answers = LazyMutex::default();
        if !once.is_empty() {
            let current = Some(Arc::new(unit.under(&unit.policy, &once)));
            *answers.lock() = Answers { once, current, ..Answers::default() };
        }
        let (call_state, unit, instance) = (call_state.clone(), unit.clone(), instance.clone());
        Arc::new(Self { call_state, unit, instance, mode, answers, asking: tokio::sync::Mutex::default() })
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.call_state.services
    }

    /// The current capabilities, including what was allowed once. They follow the policy, so that `revoke` and `deny`
    /// can stop a running call.
    pub fn capabilities(&self) -> Arc<Capabilities> {
        self.current_unit().capabilities().clone()
    }

    /// Like [`capabilities`](Self::capabilities), but possibly a moment old, which saves a system call on each of a
    /// program's many reads.
    pub(super) fn recent_capabilities(&self) -> Arc<Capabilities> {
        self.unit_under(self.services().policy.recent()).capabilities().clone()
    }

    pub(super) fn current_unit(&self) -> Arc<Unit> {
        self.unit_under(self.services().policy.now())
    }

    fn unit_under(&self, policy: Arc<Policy>) -> Arc<Unit> {
        let answers = &mut *self.answers.lock();
        let known = answers.current.as_ref().unwrap_or(&self.unit);
        if Arc::ptr_eq(&policy, &known.policy) { known.clone() } else { answers.update(&self.unit, &policy) }
    }

    pub(super) fn allow_once(&self, needs: impl IntoIterator<Item = Need>) {
        let (policy, answers) = (self.services().policy.now(), &mut *self.answers.lock());
        answers.once.extend(needs);
        answers.update(&self.unit, &policy);
    }

    pub fn once(&self) -> Grants {
        self.answers.lock().once.clone()
    }

    /// Whether a "once" answer may have opened a file or socket, which would outlast the call.
    pub fn may_keep_something_allowed_once(&self) -> bool {
        let may_stay_open = |need: &Need| matches!(need, Need::Write(_) | Need::Net(_) | Need::Develop);
        self.answers.lock_if_used().is_some_and(|answers| answers.once.iter().any(may_stay_open))
    }

    /// Whether this call was refused a need that is neither granted nor waived.
    pub fn was_refused(&self) -> bool {
        self.answers.lock_if_used().is_some_and(|answers| !answers.refused.is_empty())
    }

    /// Whether a person said no to one of this call's needs.
    pub fn was_denied_by_person(&self) -> bool {
        self.answers.lock().is_denied_by_person
    }

    /// Checks all of `needs`, prompting if necessary, and records them before they happen.
    pub async fn authorize(&self, needs: &[Need]) -> Result<(), Refusal> {
        self.authorize_with(needs, Capabilities::check).await
    }

    pub(super) async fn authorize_with(
        &self,
        needs: &[Need],
        check: fn(&Capabilities, &Need) -> Verdict,
    ) -> Result<(), Refusal> {
        self.authorize_by(needs, &check).await
    }

    /// Checks an action that needs no grant of its own, such as starting a shell. It is still refused during a load, or
    /// after an undecided refusal.
    pub async fn ensure_may_act(&self, action: &Need) -> Result<(), Refusal> {
        if self.mode == Mode::Loading || self.instance.has_undecided() {
            return self.authorize_with(std::slice::from_ref(action), |_, _| Verdict::Granted).await;
        }
        Ok(())
    }

    pub(super) async fn authorize_by(&self, needs: &[Need], rules: &dyn Rules) -> Result<(), Refusal> {
        let is_for_loading = |need: &&Need| matches!(need, Need::Read(_) | Need::Env(_));
        if let Some(need) = needs.iter().find(|need| self.mode == Mode::Loading && !is_for_loading(need)) {
            let why = "a file may not do that while it loads; move it into the tool's function";
            return Err(self.refuse(need.clone(), why));
        }
        let decided = self.decide(needs, rules).await;
        let is_action = needs.iter().any(Need::is_action);
        if is_action && matches!(decided, Err(Refusal::Stopped(_))) {
            self.call_state.stop();
        }
        let granted = decided?;
        granted.iter().for_each(|need| self.call_state.effect((*need).clone(), true));
        if granted.iter().any(|need| need.is_action()) {
            self.call_state.record_start().await.map_err(|error| Refusal::Stopped(error.to_string()))?;
        }
        Ok(())
    }

    /// Checks `needs` and prompts for the missing ones. Returns those that took a grant.
    async fn decide<'a>(&self, needs: &'a [Need], rules: &dyn Rules) -> Result<Vec<&'a Need>, Refusal> {
        let (mut granted, mut missing) = self.classify(needs, rules)?;
        if !missing.is_empty() {
            let _turn = self.asking.lock().await;
            // The answer to another prompt, or `toolhost allow`, may have come meanwhile.
            self.services().policy.reload();
            (granted, missing) = self.classify(needs, rules)?;
            if !missing.is_empty() {
                self.ask_for(missing, rules).await?;
                (granted, missing) = self.classify(needs, rules)?;
            }
        }
        missing.pop().map_or(Ok(granted), |need| Err(self.refuse(need, "no grant can cover it")))
    }

    /// Splits `needs` into the granted ones and the ones to ask about. Fails if any is refused.
    fn classify<'a>(&self, needs: &'a [Need], rules: &dyn Rules) -> Result<(Vec<&'a Need>, Vec<Need>), Refusal> {
        let (unit, mut granted, mut missing) = (self.current_unit(), Vec::new(), Vec::new());
        for need in needs {
            match rules.check(unit.capabilities(), need) {
                Verdict::Free => {}
                Verdict::Granted => granted.push(need),
                Verdict::Ask => missing.push(need.clone()),
                Verdict::Waived(Waiver::Ungrantable(why)) => return Err(self.refuse(need.clone(), why)),
                Verdict::Waived(Waiver::Chosen) => return Err(self.go_without(need.clone())),
            }
        }
        if let Some((_, message)) = self.answers.lock().refused.iter().find(|(need, _)| missing.contains(need)) {
            return Err(Refusal::Stopped(message.clone()));
        }
        let mut wanted = granted.iter().copied().chain(&missing);
        if let Some(need) = wanted.clone().next() {
            self.ensure_still_allowed(&unit.policy, need)?;
        }
        if let Some(action) = wanted.find(|need| need.is_action()) {
            self.ensure_nothing_undecided(action, &missing, rules)?;
        }
        Ok((granted, missing))
    }

    /// Refuses `need` if `toolhost deny` has denied the tool since the call began.
    fn ensure_still_allowed(&self, policy: &Arc<Policy>, need: &Need) -> Result<(), Refusal> {
        let callee = self.callee().filter(|_| !Arc::ptr_eq(policy, &self.unit.policy) && self.mode != Mode::Loading);
        match callee.map(|callee| policy.call_rule(&callee.source, &self.call_state.name)) {
            Some(rule) if rule.action == CallAction::Deny => {
                Err(self.stop(vec![need.clone()], format!("{} may not {need}: {}", self.subject(), rule.reason)))
            }
            _ => Ok(()),
        }
    }

    /// Refuses `action` after an undecided refusal, because code that caught the error may be acting on a fallback
    /// value.
    fn ensure_nothing_undecided(&self, action: &Need, missing: &[Need], rules: &dyn Rules) -> Result<(), Refusal> {
        let undecided = self.instance.undecided();
        if undecided.is_empty() {
            return Ok(());
        }
        let message = self.blocked_message(action, &undecided, &self.offers(missing, rules));
        Err(self.stop(vec![action.clone()], message))
    }

    /// Refuses something that no grant would allow.
    pub fn refuse(&self, need: Need, why: &str) -> Refusal {
        let message = format!("{} may not {need}: {why}", self.subject());
        self.call_state.deny(&[need], &message);
        Refusal::Waived(message)
    }

    /// Refuses something that the person waived.
    pub fn go_without(&self, need: Need) -> Refusal {
        let message = format!("{} went on without being able to {need}, as you chose", self.subject());
        self.call_state.deny(&[need], &message);
        Refusal::Waived(message)
    }

    fn stop(&self, needs: Vec<Need>, message: String) -> Refusal {
        self.call_state.deny(&needs, &message);
        self.call_state.leave_undecided(&message);
        Refusal::Stopped(message)
    }

    /// Refuses needs that stay undecided. This call does not ask about them again, and its code may no longer act.
    pub(super) fn stop_unanswered(
        &self,
        needs: Vec<Need>,
        request: Option<PendingRequest>,
        message: String,
    ) -> Refusal {
        self.instance.add_undecided(Undecided { needs: needs.clone(), request });
        let refused = &mut self.answers.lock().refused;
        let room = MAX_REMEMBERED_REFUSALS.saturating_sub(refused.len());
        refused.extend(needs.iter().take(room).map(|need| (need.clone(), message.clone())));
        self.stop(needs, message)
    }
}

impl Answers {
    fn update(&mut self, unit: &Unit, policy: &Arc<Policy>) -> Arc<Unit> {
        self.current.insert(Arc::new(unit.under(policy, &self.once))).clone()
    }
}
