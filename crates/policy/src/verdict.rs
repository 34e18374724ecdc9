//! The result of checking a need against a sandbox's capabilities.

/// The answer to a need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every tool may do it.
    Free,
    /// A person, or configuration that they trust, said yes.
    Granted,
    /// The operation fails, and the tool or program goes on without it.
    Waived(Waiver),
    /// Nobody has decided yet.
    Ask,
}

/// Why a need fails without a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiver {
    /// No grant can give it, for this reason.
    Ungrantable(&'static str),
    /// A person chose to go on without it.
    Chosen,
}

impl Verdict {
    pub(crate) const CHOSEN: Self = Self::Waived(Waiver::Chosen);

    pub(crate) fn ungrantable(why: &'static str) -> Self {
        Self::Waived(Waiver::Ungrantable(why))
    }

    /// Whether the effect may go ahead.
    pub fn is_allowed(self) -> bool {
        matches!(self, Self::Free | Self::Granted)
    }
}
