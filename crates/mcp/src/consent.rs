//! A permission prompt as an elicitation form.
//!
//! Invariant: only an explicit choice allows anything or is stored. Some clients accept every empty form and others
//! decline every form, without showing either to a person. So the field has no default, and a decline denies only this
//! once.

use serde::Deserialize;
use serde_json::{Value, json};
use toolhost_core::{Choice, Prompt};

pub fn form(prompt: &Prompt) -> Value {
    let (names, labels): (Vec<_>, Vec<_>) = prompt.choices.iter().map(|choice| (choice.name(), choice.label())).unzip();
    // `enumNames` is the one way to label choices that every revision with elicitation has.
    let field = json!({ "type": "string", "title": "Your answer", "enum": names, "enumNames": labels });
    json!({
        "message": prompt.text,
        "requestedSchema": { "type": "object", "properties": { "choice": field }, "required": ["choice"] },
    })
}

pub fn choice(answer: &Value) -> Option<Choice> {
    if answer["action"] == "decline" {
        return Some(Choice::Deny);
    }
    let chosen = &answer["content"]["choice"];
    Choice::deserialize(chosen).ok().filter(|_| answer["action"] == "accept" && chosen.is_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_accepted_explicit_choice_counts() {
        assert_eq!(choice(&json!({ "action": "accept", "content": { "choice": "always" } })), Some(Choice::Always));
        assert_eq!(choice(&json!({ "action": "accept", "content": { "choice": "deny" } })), Some(Choice::Deny));
        assert_eq!(choice(&json!({ "action": "decline", "content": { "choice": "always" } })), Some(Choice::Deny));
        for unanswered in [
            json!({ "action": "accept" }),
            json!({ "action": "accept", "content": {} }),
            json!({ "action": "accept", "content": { "choice": true } }),
            json!({ "action": "accept", "content": { "choice": "yes" } }),
            json!({ "action": "cancel" }),
            json!(7),
        ] {
            assert_eq!(choice(&unanswered), None, "{unanswered}");
        }
    }
}
