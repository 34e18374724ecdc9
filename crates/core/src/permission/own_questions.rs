//! `ctx.ask`: a tool's own question, which grants nothing.

use serde::Deserialize;
use toolhost_policy::{CallAction, digest};
use toolhost_protocol::Fault;

use super::Access;
use super::asking::Outcome;
use super::question::Topic;
use super::wording::MAX_QUOTED_CHARS;

/// Further lines are joined into one, so that they cannot push the first line off the screen.
const MAX_QUOTED_LINES: usize = 15;

/// A message, or opencode's permission and patterns.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnQuestion {
    message: String,
    permission: Option<String>,
    patterns: Vec<String>,
    always: Vec<String>,
}

impl Access {
    /// Fails unless a person says yes.
    pub async fn confirm(&self, message: &str) -> Result<(), Fault> {
        self.answer(OwnQuestion { message: message.into(), ..OwnQuestion::default() }).await
    }

    /// Asks a tool's question. If it is in opencode's form, opencode's permission rules may answer it without a prompt.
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
        // Further lines are marked as quoted, so that none can pass for the host's own words.
        let mut parts = quoted.trim_end().lines();
        let mut lines = vec![format!("{} asks: {}", self.who(), parts.next().unwrap_or_default())];
        lines.extend(parts.by_ref().take(MAX_QUOTED_LINES).map(|line| format!("  > {line}")));
        let rest = parts.collect::<Vec<_>>().join("\n");
        lines.extend((!rest.is_empty()).then(|| format!("  > {rest}")));
        // A person cannot agree to more than was shown.
        always = Some(always).filter(|always| always.concat().len() < MAX_QUOTED_CHARS / 2).unwrap_or_default();
        lines.extend((!always.is_empty()).then(|| format!("\"Always\" covers: {}", always.join(", "))));
        let topic =
            Topic::Own { text: digest(&[message.as_bytes()]), permission: permission.unwrap_or_default(), always };
        let answer = match self.get_answer(&self.request(lines, topic, Vec::new(), Vec::new())).await {
            Outcome::Decided => return Ok(()),
            Outcome::No(_) => "the answer was no".into(),
            Outcome::Waiting(id) => format!("nobody could answer.{}", self.once_remedy(id)),
        };
        Err(self.deny_question(format!("{name} asked `{quoted}`, and {answer}")))
    }

    fn deny_question(&self, message: String) -> Fault {
        self.call_state.deny(&[], &message);
        Fault::Denied(message)
    }
}
