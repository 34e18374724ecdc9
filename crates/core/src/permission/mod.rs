//! Deciding, for a running call, what it may do: from standing grants, or by asking a person.

mod access;
mod approvals;
mod asking;
mod clock;
mod ledger;
mod services;
mod unit;

pub use access::{Access, Mode};
pub use approvals::{ApprovalError, Approvals, PendingRequest};
pub use asking::{Consent, FirstPrompts};
pub use clock::Clock;
pub use ledger::Ledger;
pub use unit::{Member, Unit, as_enforced, parse_permissions};
