//! A client of Anthropic's Messages API, with the prompts and tools that hb gives a model.
//!
//! This crate describes what the model asks for, and never carries it out. It is internal to `hb`.
#![doc(hidden)]
#![allow(missing_docs)]

mod call;
mod client;
mod conversation;
mod messages;
mod rejection;
mod tools;

pub use crate::call::{InvalidCall, ToolCall, ToolOutcome};
pub use crate::client::ModelClient;
pub use crate::conversation::{Conversation, ModelTurn};
pub use crate::messages::{BrowserState, ResultBlock, StopReason, TabState, Toolset};
pub use crate::rejection::SPLIT_THE_TASK;
pub use crate::tools::browser::{BrowserAction, BrowserCall, DEFAULT_SCALE, ResultForm};
pub use crate::tools::mend::{Edit, MendTool, mend_conversation};
pub use crate::tools::repair::{ProposedRepair, repair_conversation};
pub use crate::tools::task::{
    AskReason, BrowseTool, ControlTool, Screenshots, browse_conversation, desktop_conversation,
};
