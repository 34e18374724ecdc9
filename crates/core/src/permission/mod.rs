//! Deciding, for a running call, what it may do: from standing grants, or by asking a person.

mod access;
mod approvals;
mod asking;
mod clock;
mod first_prompts;
mod hints;
mod ledger;
mod question;
mod services;
mod unit;
mod widening;

pub use access::{Access, Mode};
pub use approvals::{ApprovalError, Approvals};
pub use asking::{Consent, explained};
pub use clock::Clock;
pub use first_prompts::FirstPrompts;
pub use ledger::Ledger;
pub use question::PendingRequest;
pub use unit::{Member, Unit, as_enforced, parse_permissions};
