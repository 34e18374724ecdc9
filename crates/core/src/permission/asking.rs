//! Putting a question to a person, and acting on the answer.

use serde::Deserialize;
use toolhost_policy::{CallAction, Grants, Need, Source, allow_command, digest, printable_line};
use toolhost_protocol::{Fault, Level};

use super::hints::without_redundant;
use super::question::Topic;
use super::{Access, Approvals, Mode, PendingRequest};
use crate::{Choice, Prompt};

/// Of arguments or of a tool's own question. More would push the question itself off the screen.
const MOST_QUOTED_CHARS: usize = 1500;

/// Whether the question is also about calling the tool at all.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Consent {
    NotNeeded,
    /// The answer is remembered.
    FirstCall,
    EveryCall,
}

/// What `ctx.ask` sends: a message, or opencode's permission and patterns.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnQuestion {
    message: String,
    permission: Option<String>,
    patterns: Vec<String>,
    always: Vec<String>,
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
        let outcome = self.put_needs(&missing).await;
        self.conclude(missing, outcome)
    }

    async fn put_needs(&self, missing: &[Need]) -> Outcome {
        let topic = if self.is_callee() { Topic::ToolNeeds } else { Topic::HookNeeds };
        match self.mode {
            Mode::Calling => self.put(topic, format!("{} wants to:", self.who()), missing.to_vec()).await,
            Mode::Background | Mode::Loading => Outcome::Waiting(None),
        }
    }

    fn conclude(&self, missing: Vec<Need>, outcome: Outcome) -> Result<(), Fault> {
        let refused = format!("{} may not {}", self.subject(), self.list(&missing));
        let message = match outcome {
            Outcome::Allowed => return Ok(()),
            Outcome::Denied => format!("{refused}: it was denied when asked"),
            Outcome::Waiting(id) => format!("{refused}. {}", self.remedy(&missing, id)),
        };
        Err(self.deny(missing, message))
    }

    /// The prompt before a call: for consent, or for what the file was refused while it loaded. Gives what was allowed
    /// for this call alone. `definition` is the hash of a mounted tool's.
    pub async fn ask_first(
        &self,
        consent: Consent,
        refused_at_load: Vec<Need>,
        input: &str,
        definition: Option<&str>,
    ) -> Result<Grants, String> {
        let (name, who) = (&self.ledger.name, self.who());
        let (topic, question) = match consent {
            Consent::NotNeeded => {
                self.ask_about_loading(refused_at_load).await;
                return Ok(self.once());
            }
            Consent::FirstCall => {
                let has_changed = |hash| self.unit.policy.definition_changed(&self.sources()[0], name, hash);
                let change =
                    if definition.is_some_and(has_changed) { " It has changed since you allowed it." } else { "" };
                (
                    Topic::FirstCall { definition: definition.map(Into::into) },
                    format!("Allow {who} to be called?{change}"),
                )
            }
            Consent::EveryCall => {
                let shown = self.quote(&self.host().masker.json(input));
                (Topic::EveryCall { input: digest(&[input.as_bytes()]) }, format!("Call {who} with {shown}?"))
            }
        };
        match self.put(topic, question, Vec::new()).await {
            Outcome::Allowed => Ok(self.once()),
            Outcome::Denied => Err(format!("calling {name} was denied when asked")),
            Outcome::Waiting(id) if consent == Consent::EveryCall => {
                let why = self.unit.policy.call_rule(&self.sources()[0], name).reason;
                Err(format!("{name} asks before this call ({why}), and nobody could be asked.{}", self.once_remedy(id)))
            }
            Outcome::Waiting(id) => {
                let remedy = self.remedy(&self.unit.anticipated(&Grants::default()), id);
                Err(format!("{name} has not been allowed yet, and nobody could be asked. {remedy}"))
            }
        }
    }

    /// The tool may well do without, so a no only adds a notice.
    async fn ask_about_loading(&self, refused: Vec<Need>) {
        let (declined, name) = (&self.host().first_prompts.declined, self.subject());
        let was_declined = declined.lock().get(&name) == Some(&refused);
        let outcome = if was_declined { Outcome::Denied } else { self.put_needs(&refused).await };
        if matches!(outcome, Outcome::Denied) {
            declined.lock().insert(name, refused.clone());
        }
        self.conclude(refused, outcome).ok();
    }

    /// `ctx.ask`: the tool's own question, which grants nothing.
    pub async fn confirm(&self, message: &str) -> Result<(), Fault> {
        self.answer(OwnQuestion { message: message.into(), ..OwnQuestion::default() }).await
    }

    /// opencode's rules answer a question that has its form.
    pub(super) async fn answer(&self, question: OwnQuestion) -> Result<(), Fault> {
        let OwnQuestion { message, permission, patterns, mut always } = question;
        let (name, quoted) = (self.subject(), self.quote(&message));
        let rule = permission.as_ref().map(|asked| self.unit.policy.ask_rule(&self.sources()[0], asked, &patterns));
        match rule.map(|rule| (rule.action, rule.reason)) {
            Some((CallAction::Allow, _)) => return Ok(()),
            Some((CallAction::Deny, why)) => return Err(self.deny_question(format!("{name} asked `{quoted}`: {why}"))),
            Some((CallAction::AskOnce, _)) => {}
            Some((CallAction::AskAlways, _)) | None => always.clear(),
        }
        let mut lines = vec![format!("{} asks: {quoted}", self.who())];
        // A person cannot agree to more than was shown.
        always = Some(always).filter(|always| always.concat().len() < MOST_QUOTED_CHARS / 2).unwrap_or_default();
        lines.extend((!always.is_empty()).then(|| format!("\"Always\" covers: {}", always.join(", "))));
        let topic =
            Topic::Own { text: digest(&[message.as_bytes()]), permission: permission.unwrap_or_default(), always };
        let answer = match self.decide(self.request(lines, topic, Vec::new())).await {
            Outcome::Allowed => return Ok(()),
            Outcome::Denied => "the answer was no".into(),
            Outcome::Waiting(id) => format!("nobody could answer.{}", self.once_remedy(id)),
        };
        Err(self.deny_question(format!("{name} asked `{quoted}`, and {answer}")))
    }

    /// Reports what confinement kept a child program from doing. It is too late to ask.
    pub fn report_blocked(&self, needs: Vec<Need>) {
        let message = format!(
            "a program that {} ran may not {}. {}",
            self.subject(),
            self.list(&needs),
            self.remedy(&needs, None)
        );
        self.deny(needs, message);
    }

    fn deny_question(&self, message: String) -> Fault {
        self.ledger.mark_denied();
        self.deny(Vec::new(), message)
    }

    /// The exact `toolhost allow` line for `needs`.
    pub(super) fn allow_line(&self, needs: &[Need]) -> String {
        let project = &self.host().project;
        project.command(&allow_command(&self.subject(), needs, &project.root))
    }

    fn approve_line(&self, id: &str) -> String {
        self.host().project.command(&format!("toolhost approve {id}"))
    }

    fn remedy(&self, needs: &[Need], id: Option<String>) -> String {
        let approve = id.map(|id| format!("\nOr review the request with: {}", self.approve_line(&id)));
        format!("To allow it, a person can run:\n  {}{}", self.allow_line(needs), approve.unwrap_or_default())
    }

    fn once_remedy(&self, id: Option<String>) -> String {
        id.map(|id| format!(" To answer, a person can run: {}", self.approve_line(&id))).unwrap_or_default()
    }

    /// Asks `question` about `needs`, and about whatever else the code is likely to need.
    async fn put(&self, topic: Topic, question: String, needs: Vec<Need>) -> Outcome {
        let mut held: Grants = self.capabilities().grants().clone();
        held.extend(needs.iter().cloned());
        let later = self.unit.anticipated(&held);
        let heading = if needs.is_empty() { "It will need to:" } else { "It will also need to:" };
        let mut lines = vec![question];
        lines.extend(needs.iter().map(|need| self.bullet(need)));
        lines.extend((!later.is_empty()).then(|| heading.into()));
        lines.extend(later.iter().map(|need| self.bullet(need)));
        let needs = without_redundant(needs.into_iter().chain(later).collect(), &self.capabilities());
        self.decide(self.request(lines, topic, needs)).await
    }

    fn request(&self, lines: Vec<String>, topic: Topic, needs: Vec<Need>) -> PendingRequest {
        let masker = &self.host().masker;
        let lines: Vec<_> = lines.iter().map(|line| printable_line(&masker.text(line)).into_owned()).collect();
        PendingRequest::new(self.subject(), self.sources(), lines.join("\n"), topic, needs, &self.unit.policy)
    }

    async fn decide(&self, request: PendingRequest) -> Outcome {
        let approvals = Approvals::new(&self.host().project);
        let choice = if approvals.take_once(&request) { Some(Choice::Once) } else { self.prompt(&request).await };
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

    async fn prompt(&self, request: &PendingRequest) -> Option<Choice> {
        let (_pause, choices) = (self.clock.pause(), request.choices());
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

    /// Those that an answer covers, the subject's own first.
    fn sources(&self) -> Vec<Source> {
        let name = self.subject();
        let mut members: Vec<_> = self.unit.members.iter().collect();
        members.sort_by_key(|member| !member.tools.contains(&name));
        members.iter().map(|member| member.source.clone()).collect()
    }

    fn is_listening(&self, need: &Need) -> bool {
        matches!(need, Need::Net(endpoint) if self.answers.lock().listening.as_ref() == Some(endpoint))
    }

    /// A grant on the folder seems to cover such a file, and does not.
    fn why_guarded(&self, need: &Need) -> &'static str {
        let is_code = matches!(need, Need::Write(file) if self.unit.is_code_of_a_tool(file));
        if is_code { " (a tool's code depends on it)" } else { "" }
    }

    fn bullet(&self, need: &Need) -> String {
        let listening = if self.is_listening(need) { "listen on and " } else { "" };
        format!("  - {listening}{}{}", explained(need), self.why_guarded(need))
    }

    fn list(&self, needs: &[Need]) -> String {
        let worded = |need: &Need| {
            let listening = if self.is_listening(need) { "listen on or " } else { "" };
            format!("{listening}{need}{}", self.why_guarded(need))
        };
        needs.iter().map(worded).collect::<Vec<_>>().join(" or ")
    }

    fn who(&self) -> String {
        let labels: Vec<_> = self.unit.members.iter().map(|member| member.label.as_str()).collect();
        format!("{} ({})", self.subject(), labels.join(", "))
    }

    /// Masked before it is cut, since half a secret would no longer be recognised.
    fn quote(&self, text: &str) -> String {
        let text = self.host().masker.text(text);
        match text.char_indices().nth(MOST_QUOTED_CHARS) {
            Some((end, _)) => format!("{}… ({} more bytes are not shown)", &text[..end], text.len() - end),
            None => text.into_owned(),
        }
    }
}

/// A need as a person is shown it, with all that it includes.
pub fn explained(need: &Need) -> String {
    let profile = if let Need::Run(program) = need { toolhost_confine::profile_summary(program) } else { None };
    profile.map_or_else(|| need.to_string(), |profile| format!("{need} ({profile})"))
}
