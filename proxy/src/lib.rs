//! Enforces an hb policy on live HTTP, TLS and WebSocket: reads pass, private addresses are closed, and writes
//! wait for a person.
//!
//! Start a [`Proxy`] from [`Options`], and hand it each client connection.

mod access;
mod audit;
mod body;
mod budget;
mod ca;
mod client;
mod control;
mod digest;
mod error;
mod exchange;
mod forward;
mod gateway;
mod gulp;
mod hold;
mod listener;
mod machine;
mod metrics;
mod monitor;
mod notices;
mod options;
mod parse;
mod preview;
mod proxy;
mod pulse;
mod redact;
mod refusal;
mod resolve;
mod seldom;
mod settings;
mod standing;
mod state;
mod upstream;
mod vigil;
mod websocket;

// These two serve this workspace's binaries. They are no part of the library's interface.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod console {
    pub use hb_prompt::{Terminal, between_prompts};

    pub use crate::notices::Notices;
}

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;

#[doc(hidden)]
pub use control::inward::{Caller, Calls, Inside};
pub use error::Error;
pub use options::{Options, PolicyOptions};
pub use proxy::Proxy;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
