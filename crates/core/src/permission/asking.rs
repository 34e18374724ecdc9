//! Putting a question to a person, and acting on the answer.

use toolhost_policy::{Capabilities, Grants, Need, Verdict, digest, printable_line};
use toolhost_protocol::Level;

use super::access::Rules;
use super::approvals::WaitOutcome;
use super::clock::Pause;
use super::instance::Undecided;
use super::question::Topic;
use super::{Access, Approvals, Mode, PendingRequest, Refusal, desktop};
use crate::caller::{Choice, Prompt};
use crate::unit::without_redundant;

/// Whether the call itself needs a person's approval, apart from its needs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Consent {
    NotNeeded,
    /// The answer is remembered.
    FirstCall,
    EveryCall,
}

/// The result of asking a person.
pub(super) enum Outcome {
    /// Granted or waived.
    Decided,
    /// The answer was no, for this call or for good.
    No(Choice),
    /// Nobody answered. The request waits under this id, if it could be stored.
    Waiting(Option<String>),
}

impl Access {
    /// Asks for needs that the tool is missing right now, together with everything else that it is likely to need.
    pub(super) async fn ask_for(&self, missing: Vec<Need>, rules: &dyn Rules) -> Result<(), Refusal> {
        let offers = self.offers(&missing, rules);
        let request = (self.mode != Mode::Loading).then(|| self.request_for(&missing, &offers));
        let outcome = match &request {
            None => Outcome::Waiting(None),
            Some(_) if self.was_denied_by_person() => Outcome::No(Choice::Deny),
            Some(request) => self.get_answer(request).await,
        };
        let why = match outcome {
            Outcome::Decided => return Ok(()),
            Outcome::No(choice) => {
                self.answers.lock().is_denied_by_person = true;
                self.denial_suffix(choice, &missing, &offers)
            }
            Outcome::Waiting(id) => {
                // A retry would stop at the next need, so the line also has what the tool declares and, if a program
                // was refused, its other programs.
                let (declared, is_run) = (self.unit.declared(), |need: &Need| matches!(need, Need::Run(_)));
                let is_certain = |need: &&Need| declared.contains(need) || is_run(need) && missing.iter().any(is_run);
                let expected = request.iter().flat_map(|request| &request.needs).filter(is_certain);
                let expected = expected.filter(|need| !offers.contains(need));
                let grants: Vec<_> = offers.iter().chain(expected).cloned().collect();
                format!(". {}", self.remedy(&missing, &grants, id.as_deref()))
            }
        };
        let message = format!("{} may not {}{why}", self.subject(), self.list(&missing));
        Err(self.stop_unanswered(missing, request, message))
    }

    /// The grants to ask for, so that the answer also serves later calls.
    pub(super) fn offers(&self, missing: &[Need], rules: &dyn Rules) -> Vec<Need> {
        let unit = self.current_unit();
        // A path that is written out in the code is offered as it is, and not widened.
        let spelled_out = if missing.is_empty() { Vec::new() } else { unit.anticipated(&Grants::default()) };
        let offer = |need: &Need| match spelled_out.contains(need) {
            true => need.clone(),
            false => rules.offer(unit.capabilities(), need),
        };
        missing.iter().map(offer).collect()
    }

    /// Shows the prompt that comes before a call. It includes whatever the file was refused while loading. `definition`
    /// is the hash of a mounted tool's definition.
    pub async fn ask_first(&self, consent: Consent, input: &str, definition: Option<&str>) -> Result<(), Refusal> {
        let (name, who, refused) = (&self.call_state.name, self.who(), self.unit.refused_at_load());
        let (topic, question) = match consent {
            // A refusal does not stop the call, since the tool may work without the need as long as it only reads.
            Consent::NotNeeded => return self.ask_for(refused, &Capabilities::check).await.or(Ok(())),
            Consent::FirstCall => {
                let has_changed = |hash| self.unit.policy.definition_changed(&self.sources()[0], name, hash);
                let change =
                    if definition.is_some_and(has_changed) { " It has changed since you allowed it." } else { "" };
                let topic = Topic::FirstCall { definition: definition.map(Into::into) };
                (topic, format!("Allow {who} to be called?{change}"))
            }
            Consent::EveryCall => {
                let shown = self.quote(&self.services().masker.json(input));
                (Topic::EveryCall { input: digest(&[input.as_bytes()]) }, format!("Call {who} with {shown}?"))
            }
        };
        let request = self.request_with_anticipated(topic, vec![question], &refused, &[]);
        Err(Refusal::Stopped(match self.get_answer(&request).await {
            Outcome::Decided => return Ok(()),
            Outcome::No(Choice::Never) => {
                let revoke = self.command("revoke", &[]);
                format!("calling {name} was denied for good, which hides it from every client until `{revoke}`")
            }
            Outcome::No(_) => format!("calling {name} was denied when asked"),
            Outcome::Waiting(id) if consent == Consent::EveryCall => {
                let why = self.unit.policy.call_rule(&self.sources()[0], name).reason;
                format!("{name} asks before this call ({why}), and nobody could be asked.{}", self.once_remedy(id))
            }
            Outcome::Waiting(id) => {
                let remedy = self.remedy(&[], &request.needs, id.as_deref());
                format!("{name} has not been allowed yet, and nobody could be asked. {remedy}")
            }
        }))
    }

    /// Before a call, asks again about needs that earlier calls left undecided in this instance. Returns whether any
    /// has been decided, in which case the code must be reloaded.
    pub async fn settle_undecided(&self) -> bool {
        for Undecided { needs, request } in self.instance.undecided() {
            let capabilities = self.capabilities();
            if needs.iter().all(|need| capabilities.check_socket(need) != Verdict::Ask) {
                return true;
            }
            if let Some(request) = request
                && !matches!(self.get_answer(&request).await, Outcome::Waiting(_))
            {
                return true;
            }
        }
        false
    }

    fn request_for(&self, missing: &[Need], offers: &[Need]) -> PendingRequest {
        let topic = if self.callee().is_some() { Topic::ToolNeeds } else { Topic::HookNeeds };
        let mut shown = Grants::default();
        let pairs = missing.iter().zip(offers).filter(|(_, offer)| shown.insert((*offer).clone()));
        let bullets = pairs.map(|(need, offer)| self.bullet_with_offer(need, offer));
        let lines = [format!("{} wants to:", self.who())].into_iter().chain(bullets).collect();
        self.request_with_anticipated(topic, lines, missing, offers)
    }

    /// Builds a request from `offers`, which `lines` already describe, and whatever else the code is likely to need, so
    /// that one answer covers both.
    fn request_with_anticipated(
        &self,
        topic: Topic,
        mut lines: Vec<String>,
        missing: &[Need],
        offers: &[Need],
    ) -> PendingRequest {
        let unit = self.current_unit();
        let later = unit.anticipated(&offers.iter().cloned().collect());
        let heading = if offers.is_empty() { "It will need to:" } else { "It will also need to:" };
        lines.extend((!later.is_empty()).then(|| heading.into()));
        lines.extend(later.iter().map(|need| self.bullet(need)));
        let needs = without_redundant(offers.iter().cloned().chain(later).collect(), unit.capabilities());
        self.request(lines, topic, needs, missing.to_vec())
    }

    pub(super) fn request(
        &self,
        lines: Vec<String>,
        topic: Topic,
        needs: Vec<Need>,
        missing: Vec<Need>,
    ) -> PendingRequest {
        let masker = &self.services().masker;
        let lines: Vec<_> = lines.iter().map(|line| printable_line(&masker.text(line)).into_owned()).collect();
        PendingRequest::new(self.subject(), self.sources(), lines.join("\n"), topic, needs, missing, &self.unit.policy)
    }

    /// Finds the answer to `request`: one that was given earlier, or one from a person now.
    pub(super) async fn get_answer(&self, request: &PendingRequest) -> Outcome {
        let approvals = Approvals::new(&self.services().project);
        let answer = if request.is_refused(&self.current_unit().policy) {
            return Outcome::No(Choice::Never);
        } else if self.mode == Mode::Background {
            None
        } else if approvals.take_once(request) {
            self.call_state.use_approval(request.clone());
            Some(Choice::Once)
        } else if let Some(choice) = self.prompt(request).await {
            Some(choice)
        } else {
            match self.ask_elsewhere(&approvals, request).await {
                WaitOutcome::Answered(choice) => Some(choice),
                WaitOutcome::Settled if request.is_denied(&self.services().policy.now()) => {
                    return Outcome::No(Choice::Never);
                }
                WaitOutcome::Settled => return Outcome::Decided,
                WaitOutcome::Unanswered => None,
            }
        };
        let Some(choice) = answer else {
            self.call_state.wait_for_approval();
            return Outcome::Waiting(approvals.submit(request).ok().map(|()| request.id.clone()));
        };
        self.call_state.set_decision(format!("asked: {}", choice.name()));
        let remembered = approvals.remember(request, choice).inspect_err(|error| {
            self.services().log(Level::Error, "toolhost", &format!("the answer could not be stored: {error}"), "");
            self.call_state.notice(format!("the answer holds for this call only: {error}"));
        });
        match (choice, remembered) {
            (Choice::Deny | Choice::Never, _) => return Outcome::No(choice),
            (Choice::Without, Err(_)) => return Outcome::No(Choice::Deny),
            (Choice::Once, _) | (_, Err(_)) => self.allow_once(request.needs.iter().cloned()),
            (Choice::Always | Choice::Folder | Choice::Without, Ok(())) => {}
        }
        Outcome::Decided
    }

    /// For a client that cannot prompt: sends a desktop notification, and waits for an answer if someone is watching
    /// for requests.
    async fn ask_elsewhere(&self, approvals: &Approvals, request: &PendingRequest) -> WaitOutcome {
        if self.call_state.is_direct || self.call_state.cancel.is_cancelled() {
            return WaitOutcome::Unanswered;
        }
        let title = format!("{} needs your permission", printable_line(&request.tool));
        let root = self.services().project.root.display();
        if !approvals.is_watched() {
            desktop::notify(title, format!("To answer, run `toolhost approve {}` in {root}", request.id));
            return WaitOutcome::Unanswered;
        }
        desktop::notify(title, format!("Answer in the console or `toolhost approve --watch` of {root}"));
        let _pause = self.pause();
        let is_settled = || request.is_settled(&self.services().policy.reload());
        let answer = approvals.wait_for_answer(request, is_settled);
        self.call_state.cancel.run_until_cancelled(answer).await.unwrap_or(WaitOutcome::Unanswered)
    }

    /// Pauses the call's deadline and its measured duration while it waits for an answer, until the guards are dropped.
    pub(super) fn pause(&self) -> [Pause<'_>; 2] {
        [self.instance.clock.pause(), self.call_state.waiting.pause()]
    }

    async fn prompt(&self, request: &PendingRequest) -> Option<Choice> {
        let (_pause, choices) = (self.pause(), request.choices());
        let prompt =
            Prompt { tool: request.tool.clone(), text: request.text.clone(), needs: request.needs.clone(), choices };
        let asked = async {
            match (self.call_state.caller.ask(&prompt).await, &self.services().on_ask) {
                (None, Some(ask)) => ask(prompt.clone()).await,
                (answer, _) => answer,
            }
        };
        self.call_state.cancel.run_until_cancelled(asked).await.flatten().filter(|choice| choices.contains(choice))
    }
}
