//! Putting a question to a person, and acting on the answer.

use toolhost_policy::{Capabilities, Grants, Need, Verdict, digest, printable_line};
use toolhost_protocol::Level;

use super::access::Rules;
use super::approvals::Released;
use super::clock::Pause;
use super::instance::Undecided;
use super::question::Topic;
use super::{Access, Approvals, Mode, PendingRequest, Refusal, desktop};
use crate::caller::{Choice, Prompt};
use crate::unit::without_redundant;

/// Whether a call has to be agreed to, besides its needs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Consent {
    NotNeeded,
    /// The answer is remembered.
    FirstCall,
    EveryCall,
}

pub(super) enum Outcome {
    /// Granted or waived.
    Decided,
    /// For this once, or for good.
    No(Choice),
    /// Nobody answered. The request waits under this id, if it could be stored.
    Waiting(Option<String>),
}

impl Access {
    /// Asks about something that the tool is doing now, and with it about all else that it is likely to need.
    pub(super) async fn ask_for(&self, missing: Vec<Need>, rules: &dyn Rules) -> Result<(), Refusal> {
        let offers = self.offers(&missing, rules);
        let request = (self.mode != Mode::Loading).then(|| self.request_for(&missing, &offers));
        let outcome = match &request {
            None => Outcome::Waiting(None),
            Some(_) if self.was_told_no() => Outcome::No(Choice::Deny),
            Some(request) => self.put(request).await,
        };
        let why = match outcome {
            Outcome::Decided => return Ok(()),
            Outcome::No(choice) => {
                self.answers.lock().has_no = true;
                self.after_a_no(choice, &missing, &offers)
            }
            Outcome::Waiting(id) => {
                // A line stops at its first program, and a retry would stop at the next.
                let is_run = |need: &&Need| matches!(need, Need::Run(_));
                let expected = request.iter().flat_map(|request| &request.needs).filter(is_run);
                let expected =
                    expected.filter(|need| !offers.contains(need) && missing.iter().any(|need| is_run(&need)));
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
        // A path that the code spells out is the only one that it wants there.
        let spelled_out = if missing.is_empty() { Vec::new() } else { unit.anticipated(&Grants::default()) };
        let offer = |need: &Need| match spelled_out.contains(need) {
            true => need.clone(),
            false => rules.offer(unit.capabilities(), need),
        };
        missing.iter().map(offer).collect()
    }

    /// The prompt before a call. A file that went without something while it loaded is asked about that too.
    /// `definition` is the hash of a mounted tool's.
    pub async fn ask_first(&self, consent: Consent, input: &str, definition: Option<&str>) -> Result<(), Refusal> {
        let (name, who, refused) = (&self.ledger.name, self.who(), self.unit.refused_at_load());
        let (topic, question) = match consent {
            // It may well do without, as long as it only reads.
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
        Err(Refusal::Stopped(match self.put(&request).await {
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

    /// Before a call: asks again about what earlier calls left undecided in this code. Tells whether any of it has been
    /// decided, so that the code must be loaded again.
    pub async fn settle_undecided(&self) -> bool {
        for Undecided { needs, request } in self.instance.undecided() {
            let capabilities = self.capabilities();
            if needs.iter().all(|need| capabilities.check_socket(need) != Verdict::Ask) {
                return true;
            }
            if let Some(request) = request
                && !matches!(self.put(&request).await, Outcome::Waiting(_))
            {
                return true;
            }
        }
        false
    }

    fn request_for(&self, missing: &[Need], offers: &[Need]) -> PendingRequest {
        let topic = if self.callee().is_some() { Topic::ToolNeeds } else { Topic::HookNeeds };
        let bullets = missing.iter().zip(offers).map(|(need, offer)| self.bullet_with_offer(need, offer));
        let lines = [format!("{} wants to:", self.who())].into_iter().chain(bullets).collect();
        self.request_with_anticipated(topic, lines, missing, offers)
    }

    /// `lines` show `offers`. Whatever else the code is likely to need is added, so that one answer covers it too.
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
    pub(super) async fn put(&self, request: &PendingRequest) -> Outcome {
        let approvals = Approvals::new(&self.services().project);
        let answer = if request.is_refused(&self.current_unit().policy) {
            return Outcome::No(Choice::Never);
        } else if self.mode == Mode::Background {
            None
        } else if approvals.take_once(request) {
            self.ledger.use_approval(request.clone());
            Some(Choice::Once)
        } else if let Some(choice) = self.prompt(request).await {
            Some(choice)
        } else {
            match self.ask_elsewhere(&approvals, request).await {
                Released::Answered(choice) => Some(choice),
                Released::Settled if request.is_denied(&self.services().policy.now()) => {
                    return Outcome::No(Choice::Never);
                }
                Released::Settled => return Outcome::Decided,
                Released::Unanswered => None,
            }
        };
        let Some(choice) = answer else {
            self.ledger.wait_for_approval();
            return Outcome::Waiting(approvals.submit(request).ok().map(|()| request.id.clone()));
        };
        self.ledger.decide(format!("asked: {}", choice.name()));
        let remembered = approvals.remember(request, choice).inspect_err(|error| {
            self.services().log(Level::Error, "toolhost", &format!("the answer could not be stored: {error}"), "");
            self.ledger.notice(format!("the answer holds for this call only: {error}"));
        });
        match (choice, remembered) {
            (Choice::Deny | Choice::Never, _) => return Outcome::No(choice),
            (Choice::Without, Err(_)) => return Outcome::No(Choice::Deny),
            (Choice::Once, _) | (_, Err(_)) => self.allow_once(request.needs.iter().cloned()),
            (Choice::Always | Choice::Folder | Choice::Without, Ok(())) => {}
        }
        Outcome::Decided
    }

    /// For a client that could not ask: tells the desktop, and holds the call if someone is watching for requests.
    async fn ask_elsewhere(&self, approvals: &Approvals, request: &PendingRequest) -> Released {
        if self.ledger.is_direct || self.ledger.cancel.is_cancelled() {
            return Released::Unanswered;
        }
        let title = format!("{} needs your permission", printable_line(&request.tool));
        let root = self.services().project.root.display();
        if !approvals.is_watched() {
            desktop::notify(title, format!("To answer, run `toolhost approve {}` in {root}", request.id));
            return Released::Unanswered;
        }
        desktop::notify(title, format!("Answer in the console or `toolhost approve --watch` of {root}"));
        let _pause = self.pause();
        let is_settled = || request.is_settled(&self.services().policy.reload());
        let held = approvals.hold(request, is_settled);
        self.ledger.cancel.run_until_cancelled(held).await.unwrap_or(Released::Unanswered)
    }

    /// While this is held the call waits for an answer, which counts neither towards its deadline nor as its own time.
    pub(super) fn pause(&self) -> [Pause<'_>; 2] {
        [self.instance.clock.pause(), self.ledger.waiting.pause()]
    }

    async fn prompt(&self, request: &PendingRequest) -> Option<Choice> {
        let (_pause, choices) = (self.pause(), request.choices());
        let prompt =
            Prompt { tool: request.tool.clone(), text: request.text.clone(), needs: request.needs.clone(), choices };
        let asked = async {
            match (self.ledger.caller.ask(&prompt).await, &self.services().on_ask) {
                (None, Some(ask)) => ask(prompt.clone()).await,
                (answer, _) => answer,
            }
        };
        self.ledger.cancel.run_until_cancelled(asked).await.flatten().filter(|choice| choices.contains(choice))
    }
}
