//! Builds the text of prompts and refusals.

use toolhost_policy::{Grants, Need, Source, command_line};

use super::Access;
use super::instance::Undecided;
use crate::caller::Choice;
use crate::unit::Member;

/// Limits quoted arguments and a tool's own question. More would push the prompt's first line off the screen.
pub(super) const MAX_QUOTED_CHARS: usize = 1500;

impl Access {
    /// The member that defines the tool being called. `None` if this unit is a hook.
    pub(super) fn callee(&self) -> Option<&Member> {
        self.unit.members.iter().find(|member| member.tools.contains(&self.call_state.name))
    }

    /// The name that `toolhost allow` takes for this unit: the tool being called, else the file of a hook.
    pub(super) fn subject(&self) -> String {
        if self.callee().is_some() {
            return self.call_state.name.clone();
        }
        let first = &self.unit.members[0];
        first.tools.first().cloned().unwrap_or_else(|| match &first.source {
            Source::File { path, .. } => self.unit.policy.project().name_of(path).into(),
            Source::Native(name) | Source::Server(name) => name.clone(),
        })
    }

    /// The sources that an answer applies to, starting with the [`subject`](Self::subject)'s.
    pub(super) fn sources(&self) -> Vec<Source> {
        let name = self.subject();
        let mut members: Vec<_> = self.unit.members.iter().collect();
        members.sort_by_key(|member| !member.tools.contains(&name));
        members.iter().map(|member| member.source.clone()).collect()
    }

    pub(super) fn who(&self) -> String {
        let labels: Vec<_> = self.unit.members.iter().map(|member| member.label.as_str()).collect();
        format!("{} ({})", self.subject(), labels.join(", "))
    }

    /// The exact `toolhost allow`, `deny` or `revoke` line for `needs`.
    pub(super) fn command(&self, verb: &str, needs: &[Need]) -> String {
        let project = &self.services().project;
        project.command(&command_line(verb, &self.subject(), needs, &project.root))
    }

    fn approve_command(&self, id: &str) -> String {
        self.services().project.command(&format!("toolhost approve {id}"))
    }

    /// The commands that make a retry work: granting `offers`, or waiving `missing`.
    pub(super) fn remedy(&self, missing: &[Need], offers: &[Need], id: Option<&str>) -> String {
        let mut text = format!("To allow it, a person can run:\n  {}", self.command("allow", offers));
        if !missing.is_empty() {
            text += &format!("\nTo go on without it:\n  {}", self.command("deny", missing));
        }
        text.extend(id.map(|id| format!("\nOr review the request with: {}", self.approve_command(id))));
        if !self.unit.policy.waiting_for_trust().is_empty() {
            let trust = self.services().project.command("toolhost trust");
            text += &format!("\nThis project's configuration may grant it, but waits for review with: {trust}");
        }
        text.extend(id.and(self.how_to_be_asked()));
        text
    }

    pub(super) fn once_remedy(&self, id: Option<String>) -> String {
        let answer = id.map(|id| format!(" To answer, a person can run: {}", self.approve_command(&id)));
        answer.into_iter().chain(self.how_to_be_asked()).collect()
    }

    fn how_to_be_asked(&self) -> Option<String> {
        let watch = self.approve_command("--watch");
        (!self.call_state.is_direct).then(|| format!("\nTo be asked while a call waits, keep this running: {watch}"))
    }

    /// The end of the message after a person said no. A model is not shown the command that would overrule the answer.
    pub(super) fn denial_suffix(&self, choice: Choice, missing: &[Need], offers: &[Need]) -> String {
        match choice {
            Choice::Never => format!(": it was denied for good, until `{}`", self.command("revoke", missing)),
            _ if self.call_state.is_direct => {
                format!(": it was denied when asked. {}", self.remedy(missing, offers, None))
            }
            _ => ": it was denied when asked".into(),
        }
    }

    /// Explains that `action` is refused because of earlier undecided needs. `offers` are the grants that `action`
    /// itself lacks.
    pub(super) fn blocked_message(&self, action: &Need, undecided: &[Undecided], offers: &[Need]) -> String {
        let refused = format!("{} may not {action}", self.subject());
        let earlier: Vec<_> = undecided.iter().flat_map(|entry| entry.needs.iter().cloned()).collect();
        let cause = format!("{refused}, because it was not allowed to {} first", self.list(&earlier));
        if self.was_denied_by_person() {
            return cause;
        }
        let request = undecided.iter().find_map(|entry| entry.request.as_ref());
        let asked =
            undecided.iter().flat_map(|entry| entry.request.as_ref().map_or(&entry.needs, |asked| &asked.needs));
        let grants: Vec<_> = asked.chain(offers).cloned().collect::<Grants>().into_iter().collect();
        format!("{cause}. {}", self.remedy(&earlier, &grants, request.map(|request| request.id.as_str())))
    }

    pub(super) fn bullet(&self, need: &Need) -> String {
        let listening = if self.is_listening(need) { "listen on and " } else { "" };
        format!("  - {listening}{}{}", describe_need(need), self.caveat(need))
    }

    /// A bullet for the grant on offer, followed by the actual need if that is narrower.
    pub(super) fn bullet_with_offer(&self, need: &Need, offer: &Need) -> String {
        if need == offer { self.bullet(need) } else { format!("{}, in order to {need}", self.bullet(offer)) }
    }

    pub(super) fn list(&self, needs: &[Need]) -> String {
        let worded = |need: &Need| {
            let listening = if self.is_listening(need) { "listen on or " } else { "" };
            format!("{listening}{need}{}", self.caveat(need))
        };
        needs.iter().map(worded).collect::<Vec<_>>().join(" or ")
    }

    fn is_listening(&self, need: &Need) -> bool {
        matches!(need, Need::Net(endpoint) if self.answers.lock().listening.as_ref() == Some(endpoint))
    }

    /// A parenthesised note on what `need` implies in this project and on this machine, or an empty string.
    fn caveat(&self, need: &Need) -> String {
        let caveat = match need {
            // A grant on the folder does not cover such a file, which would otherwise be surprising.
            Need::Write(file) if self.unit.is_code_of_a_tool(file) => Some("a tool's code depends on it".into()),
            Need::Unconfined(_) => why_not_confined(),
            Need::Develop => {
                let importers = self.services().importers.lock();
                let is_other = |name: &&String| !self.unit.members.iter().any(|member| member.label == **name);
                let others: Vec<_> = importers.iter().filter(is_other).map(String::as_str).collect();
                (!others.is_empty()).then(|| format!("it could change code that these import: {}", others.join(", ")))
            }
            _ => None,
        };
        caveat.map(|caveat| format!(" ({caveat})")).unwrap_or_default()
    }

    /// Masks and then truncates `text`, in that order, since half a secret would not be recognised.
    pub(super) fn quote(&self, text: &str) -> String {
        let text = self.services().masker.text(text);
        match text.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => format!("{}… ({} more bytes are not shown)", &text[..end], text.len() - end),
            None => text.into_owned(),
        }
    }
}

fn why_not_confined() -> Option<String> {
    toolhost_confine::obstacle().map(|obstacle| format!("programs cannot be confined here: {obstacle}"))
}

/// A need as a person is shown it, with all that it includes.
pub fn describe_need(need: &Need) -> String {
    let included = match need {
        Need::Run(program) => toolhost_policy::profile_summary(program),
        Need::Develop => Some(toolhost_policy::DEVELOP_SUMMARY),
        _ => None,
    };
    let why = || {
        matches!(need, Need::Run(_)).then(why_not_confined).flatten().map(|why| format!("it will not start, as {why}"))
    };
    let shown = || {
        let names = crate::mask::unmasked_by(need);
        (!names.is_empty())
            .then(|| format!("results may show these values, which are too simple to hide: {}", names.join(", ")))
    };
    why()
        .or(included.map(str::to_owned))
        .or_else(shown)
        .map_or_else(|| need.to_string(), |note| format!("{need} ({note})"))
}
