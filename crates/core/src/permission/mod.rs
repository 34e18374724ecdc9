//! The one path of every effect: decide, ask, save what it replaces, and record.

mod access;
mod approvals;
mod asking;
mod clock;
mod desktop;
mod effects;
mod ending;
mod first_prompts;
mod held;
mod instance;
mod ledger;
mod own_questions;
mod programs;
mod question;
mod refusal;
mod remarks;
mod wording;

pub use self::remarks::Remark;
pub use access::{Access, Mode};
pub use approvals::{ApprovalError, Approvals};
pub use asking::Consent;
pub use first_prompts::FirstPrompts;
pub use held::Watching;
pub use instance::Instance;
pub use ledger::Ledger;
pub use programs::{Owner, ProgramGate, is_shell_line};
pub use question::PendingRequest;
pub use refusal::Refusal;
pub use wording::explained;
