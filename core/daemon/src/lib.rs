//! The one process that keeps a user's runs. A client starts it on demand, and it exits when idle.
//!
//! Requests from the socket and calls from the card page both go to the `Dispatcher`, which passes
//! each to the part that owns the state in question: the `Registry` of open runs, the `Scheduler`,
//! or the `CardServer`. No run or workflow knows any of these. This crate is no interface for other
//! programs.
#![doc(hidden)]

mod adapters;
mod browser;
mod daemon;
mod dispatch;
mod history;
mod idle;
mod launcher;
mod op;
mod questions;
mod registry;
mod scheduler;
mod socket;
mod stops;
mod timeout;
mod web;

pub use crate::daemon::main;
