//! The steps that every effect goes through: check the policy, ask a person, save what it replaces, and record it.

mod access;
mod approvals;
mod asking;
mod call_state;
mod clock;
mod desktop;
mod effects;
mod ending;
mod events;
mod first_prompts;
mod instance;
mod open_files;
mod own_questions;
mod programs;
mod question;
mod refusal;
mod waiting;
mod wording;

pub use self::events::CallEvent;
pub use access::{Access, Mode};
pub use approvals::{ApprovalError, Approvals};
pub use asking::Consent;
pub use call_state::CallState;
pub use first_prompts::FirstPrompts;
pub use instance::Instance;
pub use programs::{Owner, ProgramGate, is_shell_line};
pub use question::PendingRequest;
pub use refusal::Refusal;
pub use waiting::Watching;
pub use wording::describe_need;
