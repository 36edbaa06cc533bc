//! The replies to browser commands, and the holds that they mention.

mod hold;
mod reply;

pub(crate) use self::hold::present;
pub use self::hold::{
    AdapterContext, GrantOffer, HoldDetail, HoldOutcome, HoldSummary, HoldView, ListedHold,
    SettledHold,
};
pub use self::reply::{EarlierStep, StepBody, StepReply};
