//! The "permission" step: whether this call may be made at all, and asking if that is open.

use std::sync::Arc;

use serde_json::value::RawValue;
use toolhost_policy::{CallAction, CallRule, Grants};

use super::Run;
use crate::call::CallError;
use crate::permission::{Access, Consent, Mode};
use crate::registry::Tool;

impl Run<'_> {
    /// What `rule` asks of this call. A denial is an error.
    pub(super) fn consent_under(&self, rule: &CallRule) -> Result<Consent, CallError> {
        let ledger = &self.ledger;
        match rule.action {
            _ if !self.performer.has_effects() => Ok(Consent::NotNeeded),
            CallAction::Deny => {
                ledger.decide(format!("deny: {}", rule.reason));
                Err(CallError::Refused(format!("{} is denied: {}", ledger.name, rule.reason)))
            }
            CallAction::AskAlways => Ok(Consent::EveryCall),
            CallAction::AskOnce if !ledger.is_direct => Ok(Consent::FirstCall),
            CallAction::AskOnce => {
                ledger.decide("direct".into());
                Ok(Consent::NotNeeded)
            }
            CallAction::Allow => Ok(Consent::NotNeeded),
        }
    }

    /// Whether a question comes before the tool runs.
    pub(super) fn must_ask(&self, tool: &Tool, consent: Consent) -> bool {
        consent != Consent::NotNeeded || (!tool.unit.refused_at_load().is_empty() && self.performer.has_effects())
    }

    /// Validates, so that nobody is asked about a call that cannot run, then asks. Gives the tool as it is after the
    /// answer, which may have reloaded it, and what was allowed for this call alone.
    pub(super) async fn ask_first(
        &self,
        tool: &Arc<Tool>,
        input: &RawValue,
        consent: Consent,
    ) -> Result<(Arc<Tool>, Grants), CallError> {
        let ledger = &self.ledger;
        // A file that went without something at load may have no working schema yet.
        if tool.unit.refused_at_load().is_empty() {
            self.validate(tool, input).await?;
        }
        // Calls that arrive together wait here, and find the first one's answer.
        let _turn = match consent {
            Consent::EveryCall => None,
            _ => ledger.cancel.run_until_cancelled(self.pipeline.first_prompts.lock(&ledger.name)).await,
        };
        let removed = || CallError::Failed(format!("{} was removed while the call waited", ledger.name));
        let tool = self.reloaded(tool).await.ok_or_else(removed)?;
        let is_open = consent == Consent::FirstCall && !tool.rule.by_arguments;
        let consent = if is_open { self.consent_under(&tool.rule)? } else { consent };
        if !self.must_ask(&tool, consent) {
            return Ok((tool, Grants::default()));
        }

        let access = Access::new(ledger, &tool.unit, &Arc::default(), Mode::Calling, Grants::default());
        match access.ask_first(consent, input.get(), tool.definition()).await {
            Err(_) if ledger.cancel.is_cancelled() => Err(CallError::cancelled()),
            Err(refusal) => Err(self.refuse(refusal.to_string())),
            // The answer was about the definition that was shown, and a mounted tool's runner refuses any other.
            Ok(()) => {
                let now = self.reloaded(&tool).await.filter(|now| now.definition() == tool.definition());
                Ok((now.unwrap_or(tool), access.once()))
            }
        }
    }

    /// `tool` under the policy as it is on disk now.
    pub(super) async fn reloaded(&self, tool: &Tool) -> Option<Arc<Tool>> {
        let (registry, name) = (&self.pipeline.registry, &self.ledger.name);
        registry.reload_policy();
        registry.find(name).await.tools.get(name).filter(|now| now.source == tool.source).cloned()
    }
}
