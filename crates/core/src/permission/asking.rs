//! Putting a question to a person, and acting on the answer.

use std::collections::HashMap;
use std::sync::Arc;

use toolhost_policy::{Grants, Need, allow_command, printable_line};
use toolhost_protocol::{Fault, Level};

use super::{Access, Approvals, Mode, PendingRequest};
use crate::{Choice, Prompt};

/// Whether the question is also about calling the tool at all.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Consent {
    NotNeeded,
    /// The answer is remembered.
    FirstCall,
    EveryCall,
}

/// One first prompt at a time for each tool.
#[derive(Default)]
pub struct FirstPrompts(parking_lot::Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl FirstPrompts {
    pub async fn lock(&self, tool: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = self.0.lock().entry(tool.into()).or_default().clone();
        turn.lock_owned().await
    }
}

enum Outcome {
    Allowed,
    Denied,
    /// Nobody answered. The request waits under this id, if it could be stored.
    Waiting(Option<String>),
}

impl Access {
    /// Asks about something that the tool is doing now, and with it about all else that it is likely to need.
    pub(super) async fn ask_for(&self, missing: Vec<Need>) -> Result<(), Fault> {
        let outcome = match self.mode {
            Mode::Calling => self.put(Consent::NotNeeded, missing.clone(), "").await,
            Mode::Background | Mode::Loading => Outcome::Waiting(None),
        };
        match outcome {
            Outcome::Allowed => Ok(()),
            Outcome::Denied => Err(self.deny(
                missing.clone(),
                format!("{} may not {}: it was denied when asked", self.subject(), list(&missing)),
            )),
            Outcome::Waiting(id) => {
                let message = format!("{} may not {}. {}", self.subject(), list(&missing), self.remedy(&missing, id));
                Err(self.deny(missing, message))
            }
        }
    }

    /// The prompt before a call: for consent, or for what the file was refused while it loaded. Gives what was allowed
    /// for this call alone.
    pub async fn ask_first(&self, consent: Consent, refused_at_load: Vec<Need>, input: &str) -> Result<Grants, String> {
        let name = &self.ledger.name;
        if consent == Consent::NotNeeded {
            // The tool may well do without, so a no only adds a notice.
            self.ask_for(refused_at_load).await.ok();
            return Ok(self.once());
        }
        match self.put(consent, Vec::new(), input).await {
            Outcome::Allowed => Ok(self.once()),
            Outcome::Denied => Err(format!("calling {name} was denied when asked")),
            Outcome::Waiting(id) if consent == Consent::EveryCall => {
                let remedy = id.map(|id| format!(" To allow one call, run: toolhost approve {id}")).unwrap_or_default();
                Err(format!("{name} asks before every call, and nobody could be asked.{remedy}"))
            }
            Outcome::Waiting(id) => {
                let remedy = self.remedy(&self.unit.anticipated(&Grants::default()), id);
                Err(format!("{name} has not been allowed yet, and nobody could be asked. {remedy}"))
            }
        }
    }

    /// `ctx.ask`: the tool's own question, which grants nothing.
    pub async fn confirm(&self, question: &str) -> Result<(), Fault> {
        let name = &self.ledger.name;
        let text = format!("{} asks: {}", printable_line(name), printable_line(&self.host().masker.text(question)));
        let request = self.request(text, Consent::EveryCall, Vec::new());
        match self.decide(request, Choice::YES_OR_NO).await {
            Outcome::Allowed => Ok(()),
            Outcome::Denied => Err(self.deny_question(format!("{name} asked `{question}`, and the answer was no"))),
            Outcome::Waiting(id) => {
                let remedy = id.map(|id| format!(" To say yes once, run: toolhost approve {id}")).unwrap_or_default();
                Err(self.deny_question(format!("{name} asked `{question}`, and nobody could answer.{remedy}")))
            }
        }
    }

    /// Reports what confinement kept a child program from doing. It is too late to ask.
    pub fn report_blocked(&self, needs: Vec<Need>) {
        let message =
            format!("a program that {} ran may not {}. {}", self.subject(), list(&needs), self.remedy(&needs, None));
        self.deny(needs, message);
    }

    fn deny_question(&self, message: String) -> Fault {
        self.ledger.mark_denied();
        self.deny(Vec::new(), message)
    }

    fn remedy(&self, needs: &[Need], id: Option<String>) -> String {
        let command = allow_command(&self.subject(), needs, &self.host().project.root);
        let approve = id.map(|id| format!("\nOr review the request with: toolhost approve {id}")).unwrap_or_default();
        format!("To allow it, a person can run:\n  {command}{approve}")
    }

    async fn put(&self, consent: Consent, mut needs: Vec<Need>, input: &str) -> Outcome {
        let mut held: Grants = self.capabilities().grants().clone();
        held.extend(needs.iter().cloned());
        let now = needs.len();
        needs.extend(self.unit.anticipated(&held));
        let choices = if consent == Consent::EveryCall && needs.is_empty() { Choice::YES_OR_NO } else { Choice::ALL };
        let text = self.wording(consent, &needs[..now], &needs[now..], input);
        self.decide(self.request(text, consent, needs), choices).await
    }

    fn request(&self, text: String, consent: Consent, needs: Vec<Need>) -> PendingRequest {
        let name = self.subject();
        let mut members: Vec<_> = self.unit.members.iter().collect();
        members.sort_by_key(|member| !member.tools.contains(&name));
        let sources = members.iter().map(|member| member.source.clone()).collect();
        PendingRequest::new(name, sources, text, consent, needs)
    }

    async fn decide(&self, request: PendingRequest, choices: &'static [Choice]) -> Outcome {
        let approvals = Approvals::new(&self.host().project);
        let choice = match approvals.take_once(&request) {
            true => Some(Choice::Once),
            false => self.prompt(&request, choices).await,
        };
        let Some(choice) = choice else {
            return Outcome::Waiting(approvals.submit(&request).ok().map(|()| request.id));
        };
        self.ledger.decide(format!("asked: {}", choice.name()));
        if let Err(error) = approvals.remember(&request, choice) {
            self.host().log(Level::Error, "toolhost", &format!("the answer could not be stored: {error}"), "");
            self.ledger.notice(format!("the answer holds for this call only: {error}"));
        }
        if choice == Choice::Deny {
            return Outcome::Denied;
        }
        self.answers.lock().once.extend(request.needs);
        self.take_up_new_grants();
        Outcome::Allowed
    }

    async fn prompt(&self, request: &PendingRequest, choices: &'static [Choice]) -> Option<Choice> {
        let _pause = self.clock.pause();
        let prompt =
            Prompt { tool: request.tool.clone(), text: request.text.clone(), needs: request.needs.clone(), choices };
        let asked = async {
            match (self.ledger.caller.ask(&prompt).await, &self.host().on_ask) {
                (None, Some(ask)) => ask(prompt.clone()).await,
                (answer, _) => answer,
            }
        };
        self.ledger.cancel.run_until_cancelled(asked).await.flatten().filter(|choice| choices.contains(choice))
    }

    fn wording(&self, consent: Consent, now: &[Need], later: &[Need], input: &str) -> String {
        let labels: Vec<_> = self.unit.members.iter().map(|member| member.label.as_str()).collect();
        let who = format!("{} ({})", self.subject(), labels.join(", "));
        let bullets = |needs: &[Need]| needs.iter().map(|need| format!("  - {}", explained(need))).collect::<Vec<_>>();
        let mut lines = match consent {
            Consent::NotNeeded => [vec![format!("{who} wants to:")], bullets(now)].concat(),
            Consent::FirstCall => vec![format!("Allow {who} to be called?")],
            Consent::EveryCall => vec![format!("Call {who} with {input}?")],
        };
        if !later.is_empty() {
            lines.push(if now.is_empty() { "It will need to:" } else { "It will also need to:" }.into());
            lines.extend(bullets(later));
        }
        let masker = &self.host().masker;
        lines.iter().map(|line| printable_line(&masker.text(line)).into_owned()).collect::<Vec<_>>().join("\n")
    }
}

fn explained(need: &Need) -> String {
    let profile = if let Need::Run(program) = need { toolhost_confine::profile_summary(program) } else { None };
    profile.map_or_else(|| need.to_string(), |profile| format!("{need} ({profile})"))
}

fn list(needs: &[Need]) -> String {
    needs.iter().map(Need::to_string).collect::<Vec<_>>().join(" or ")
}
