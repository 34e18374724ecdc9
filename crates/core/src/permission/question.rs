//! A question for a person, and what each answer to it means for later calls.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolhost_policy::{CallAction, Need, Policy, Source, Store, StoreError, Target, Withheld, digest};

use crate::caller::Choice;

const FORMAT_VERSION: u32 = 1;
const ID_CHARS: usize = 12;

/// What a question is about, besides its needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Topic {
    /// Only the needs, of the tool that is being called.
    ToolNeeds,
    HookNeeds,
    /// A tool's first call. `definition` is the hash of a mounted tool's definition.
    FirstCall {
        definition: Option<String>,
    },
    /// Bound to the digest of one call's arguments.
    EveryCall {
        input: String,
    },
    /// `ctx.ask`, bound to the digest of its text. "Always" is offered where there are patterns to remember.
    Own {
        text: String,
        permission: String,
        always: Vec<String>,
    },
}

/// A question that is waiting for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingRequest {
    v: u32,
    /// The same question always gets the same id, so an answer fits that question alone.
    pub id: String,
    pub tool: String,
    /// As a prompt would show it.
    pub text: String,
    pub needs: Vec<Need>,
    /// What the tool was refused just now. `needs` may be wider, and adds what it is likely to want later.
    #[serde(default)]
    missing: Vec<Need>,
    pub asked_at: SystemTime,
    topic: Topic,
    /// The tool's own source first.
    sources: Vec<Source>,
    /// Whether a grant for every tool of the project (`'*'`) would cover this tool.
    offers_folder: bool,
}

impl PendingRequest {
    pub(super) fn new(
        tool: String,
        sources: Vec<Source>,
        text: String,
        topic: Topic,
        needs: Vec<Need>,
        missing: Vec<Need>,
        policy: &Policy,
    ) -> Self {
        let offers_folder = sources.iter().all(|source| policy.is_in_tool_folders(source));
        let (id, asked_at) = (String::new(), SystemTime::now());
        Self { v: FORMAT_VERSION, id, tool, text, needs, missing, asked_at, topic, sources, offers_folder }.named()
    }

    fn named(self) -> Self {
        Self { id: self.fingerprint()[..ID_CHARS].into(), ..self }
    }

    /// Equal for two requests exactly when one answer fits both.
    pub(super) fn fingerprint(&self) -> String {
        digest(&[format!("{:?}", (&self.tool, &self.sources, &self.topic, &self.needs)).as_bytes()])
    }

    pub(super) fn is_valid(&self) -> bool {
        self.v == FORMAT_VERSION && !self.sources.is_empty()
    }

    /// The answers that make sense for it.
    pub fn choices(&self) -> &'static [Choice] {
        use Choice::*;
        match (&self.topic, self.offers_folder, self.missing.is_empty()) {
            (Topic::EveryCall { .. }, ..) if self.needs.is_empty() => Choice::YES_OR_NO,
            (Topic::Own { always, .. }, ..) if always.is_empty() => Choice::YES_OR_NO,
            (Topic::Own { .. } | Topic::EveryCall { .. }, ..) => &[Once, Always, Deny],
            (Topic::HookNeeds, _, false) | (_, false, false) => &[Once, Always, Without, Deny, Never],
            (Topic::HookNeeds, _, true) | (_, false, true) => &[Once, Always, Deny, Never],
            (_, true, true) => &[Once, Always, Folder, Deny, Never],
            (_, true, false) => Choice::ALL,
        }
    }

    /// Stores what `choice` means for later calls.
    pub(super) fn remember(&self, choice: Choice, store: &Store) -> Result<(), StoreError> {
        let own = &self.sources[0];
        let tool = Target::Tool { source: own.clone(), name: self.tool.clone() };
        if let (Choice::Always | Choice::Without, Topic::FirstCall { definition: Some(hash) }) = (choice, &self.topic) {
            store.pin_definition(own, &self.tool, hash)?;
        }
        match (choice, &self.topic) {
            (Choice::Once | Choice::Deny, _) => Ok(()),
            (Choice::Never, Topic::FirstCall { .. }) => store.deny(&tool),
            (Choice::Never, _) => self.withhold(Withheld::Refused, store),
            (Choice::Without, Topic::FirstCall { .. }) => {
                store.allow(&tool, &[])?;
                self.withhold(Withheld::Waived, store)
            }
            (Choice::Without, _) => self.withhold(Withheld::Waived, store),
            (Choice::Folder, _) => store.allow(&Target::Folder, &self.needs),
            (Choice::Always, Topic::Own { permission, always, .. }) => store.allow_question(own, permission, always),
            (Choice::Always, Topic::EveryCall { .. } | Topic::HookNeeds) => self.grant_to(&self.sources, store),
            (Choice::Always, Topic::ToolNeeds | Topic::FirstCall { .. }) => {
                store.allow(&tool, &self.needs)?;
                self.grant_to(&self.sources[1..], store)
            }
        }
    }

    fn withhold(&self, how: Withheld, store: &Store) -> Result<(), StoreError> {
        let whole = |source: &Source| Target::Tool { source: source.clone(), name: Target::WHOLE_SOURCE.into() };
        self.sources.iter().try_for_each(|source| store.withhold(&whole(source), &self.missing, how))
    }

    /// Whether the person has said no for good to what the tool is missing.
    pub(super) fn is_refused(&self, policy: &Policy) -> bool {
        matches!(self.topic, Topic::ToolNeeds | Topic::HookNeeds)
            && self.missing.iter().any(|need| policy.is_refused(&self.sources[0], need))
    }

    /// Whether the tool or its need has been denied for good since it was asked.
    pub(super) fn is_denied(&self, policy: &Policy) -> bool {
        let is_tool_denied = policy.call_rule(&self.sources[0], &self.tool).action == CallAction::Deny;
        self.is_refused(policy) || is_tool_denied && !matches!(self.topic, Topic::HookNeeds)
    }

    fn grant_to(&self, sources: &[Source], store: &Store) -> Result<(), StoreError> {
        sources.iter().try_for_each(|source| store.grant(source, &self.needs))
    }

    /// The single-use approval to store after `choice`: the question that a retry will still ask, and that `choice`
    /// answers.
    pub(super) fn left_after(&self, choice: Choice) -> Option<Self> {
        let again = Self { asked_at: SystemTime::now(), ..self.clone() };
        match (choice, &self.topic) {
            (Choice::Once, _) => Some(again),
            (Choice::Always, Topic::EveryCall { .. }) => Some(Self { needs: Vec::new(), ..again }.named()),
            _ => None,
        }
    }

    /// Whether `toolhost allow` or `deny` has answered it meanwhile.
    pub(super) fn is_settled(&self, policy: &Policy) -> bool {
        let own = &self.sources[0];
        let grants = policy.grants(own, std::slice::from_ref(&self.tool));
        // A grant on a parent folder may not cover a path, so only an exact grant counts.
        let is_granted = self.needs.iter().all(|need| grants.contains(need));
        let is_withheld = policy.withheld(own).any(|(need, ..)| self.missing.contains(need));
        match (policy.call_rule(own, &self.tool).action, &self.topic) {
            (_, Topic::HookNeeds) => is_granted || is_withheld,
            (CallAction::Deny, _) => true,
            (_, Topic::ToolNeeds) => is_granted || is_withheld,
            (CallAction::Allow, Topic::FirstCall { definition }) => {
                is_granted && !definition.as_ref().is_some_and(|hash| policy.definition_changed(own, &self.tool, hash))
            }
            _ => false,
        }
    }
}
