//! The replies about site adapters.

mod run;
mod usage;

pub use self::run::{AdapterReply, LongResult, WithheldRequest};
pub use self::usage::{AdapterUsage, Parameter};
