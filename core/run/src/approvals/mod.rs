//! Everything in a run that waits for the user: the proxy's holds, hb's own questions, and handovers.
//!
//! [`Approvals`] decides. It is a pure state machine from an event and a time to effects.
//! [`ApprovalQueue`] feeds it events, owns its clock, and carries out its effects.

mod events;
mod handover;
mod hold;
mod machine;
mod matching;
mod queue;
#[cfg(test)]
mod tests;
mod withheld;

pub(crate) use self::events::ActionResult;
pub(crate) use self::handover::Urgency;
pub use self::hold::{Answer, PendingHold, Question, QuestionKind, Screenshot};
pub use self::machine::{Approvals, hold_expired};
pub use self::matching::{Precision, is_hold_of};
pub use self::queue::ApprovalQueue;
