//! Speaks to a model on Anthropic's Messages API, for `hb`. Nothing here is an interface for other programs.
#![doc(hidden)]
#![allow(missing_docs)]

mod api;
mod conversation;
mod endpoint;
mod prices;
mod tools;
mod toolset;

pub use crate::api::Api;
pub use crate::conversation::{Call, Conversation, Outcome, Turn};
pub use crate::endpoint::{Endpoint, KEY};
pub use crate::prices::Price;
pub use crate::tools::{
    Edit, Mend, Repair, Tool, Trouble, browsing, mending, operating, repairing,
};
pub use crate::toolset::{Deed, Member};
