//! The pipeline's "permission" step: decides whether the call may be made at all, and asks a person if necessary.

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
        let call_state = &self.call_state;
        match rule.action {
            _ if !self.performer.has_effects() => Ok(Consent::NotNeeded),
            CallAction::Deny => {
                call_state.set_decision(format!("deny: {}", rule.reason));
                Err(CallError::Refused(format!("{} is denied: {}", call_state.name, rule.reason)))
            }
            CallAction::AskAlways => Ok(Consent::EveryCall),
            CallAction::AskOnce if !call_state.is_direct => Ok(Consent::FirstCall),
            CallAction::AskOnce => {
                call_state.set_decision("direct".into());
                Ok(Consent::NotNeeded)
            }
            CallAction::Allow => Ok(Consent::NotNeeded),
        }
    }

    /// Whether a question comes before the tool runs.
    pub(super) fn must_ask(&self, tool: &Tool, consent: Consent) -> bool {
        consent != Consent::NotNeeded || (!tool.unit.refused_at_load().is_empty() && self.performer.has_effects())
    }

    /// Validates the input, so that nobody is asked about a call that cannot run, and then asks. Returns the tool,
    /// which the answer may have reloaded, and the grants for this call alone.
    pub(super) async fn ask_first(
        &self,
        tool: &Arc<Tool>,
        input: &RawValue,
        consent: Consent,
    ) -> Result<(Arc<Tool>, Grants), CallError> {
        let call_state = &self.call_state;
        // A file that was refused something while loading may have no working schema yet.
        if tool.unit.refused_at_load().is_empty() {
            self.validate(tool, input).await?;
        }
        // Calls that arrive together wait here, and find the first one's answer.
        let _turn = match consent {
            Consent::EveryCall => None,
            _ => call_state.cancel.run_until_cancelled(self.pipeline.first_prompts.lock(&call_state.name)).await,
        };
        let removed = || CallError::Failed(format!("{} was removed while the call waited", call_state.name));
        let tool = self.reloaded(tool).await.ok_or_else(removed)?;
        let is_open = consent == Consent::FirstCall && !tool.rule.by_arguments;
        let consent = if is_open { self.consent_under(&tool.rule)? } else { consent };
        if !self.must_ask(&tool, consent) {
            return Ok((tool, Grants::default()));
        }

        let access = Access::new(call_state, &tool.unit, &Arc::default(), Mode::Calling, Grants::default());
        match access.ask_first(consent, input.get(), tool.definition()).await {
            Err(_) if call_state.cancel.is_cancelled() => Err(CallError::cancelled()),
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
        let (registry, name) = (&self.pipeline.registry, &self.call_state.name);
        registry.reload_policy();
        registry.find(name).await.tools.get(name).filter(|now| now.source == tool.source).cloned()
    }
}
