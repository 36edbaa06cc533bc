//! The replies to browser commands, and the holds that they mention.

mod attribution;
mod hold;
mod reply;

pub use self::attribution::{ActionView, ChangeView, WithheldView};
pub(crate) use self::hold::present;
pub use self::hold::{
    AdapterContext, GrantOffer, HoldDetail, HoldOutcome, HoldSummary, HoldView, ListedHold,
    SettledHold,
};
pub use self::reply::{EarlierStep, StepBody, StepReply};
