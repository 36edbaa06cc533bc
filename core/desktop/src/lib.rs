//! Drives a desktop in a sandbox, for `hb`. It is no interface for other programs.
//!
//! This is an X client that runs outside the sandbox, so no app can tamper with the code that checks each action
//! against the policy's app tiers.
#![doc(hidden)]
#![allow(missing_docs)]

mod action;
mod catalog;
mod desktop;
mod error;
mod input;
mod inspector;
mod keys;
mod rfb;
mod scene;
mod screen;
mod screenshot;
mod session;
mod x11;

pub use crate::action::{Action, Trigger};
pub use crate::desktop::{ActionOutput, AppInfo, Desktop};
pub use crate::rfb::{ViewerMessage, ViewerStream};
pub use crate::session::Session;
