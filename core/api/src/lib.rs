//! The commands, replies and errors that the parts of `hb` exchange.
//!
//! This crate is plain data and its rendering as text. It is no interface for other programs.
#![doc(hidden)]
#![allow(missing_docs)]

pub mod account;
pub mod adapter;
pub mod browser;
pub mod daemon;
mod escape;
pub mod exact;
mod fault;
mod feature;
mod id;
mod language;
pub mod model;
pub mod record;
mod reply;
pub mod request;
pub mod review;
pub mod routine;
pub mod step;
pub mod test_report;
mod text;
mod timing;
pub mod workflow;

pub use crate::escape::{MAX_CHARS, abridge, clip, inert_json, inert_lines};
pub use crate::exact::ExactJson;
pub use crate::fault::{Code, Fault, Result};
pub use crate::feature::Feature;
pub use crate::id::random_hex;
pub use crate::language::Language;
pub use crate::reply::{Message, Remarks, Reply, Status};
pub use crate::text::{Fence, Render, Source, Text, Untrusted};
pub use crate::timing::Timing;
