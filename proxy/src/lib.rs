//! Enforces an hb policy on live HTTP, TLS and WebSocket: reads pass, private addresses are closed, and writes
//! wait for the user's approval.
//!
//! Start a [`Proxy`] from [`Options`], and hand it each client connection.

// A request goes from `inbound` through `admission` to `outbound`. `admission` opens holds in the `tenant` that
// `clients` has chosen, and `approvers` answers them. To check that no unapproved write leaves, start at
// `admission/mod.rs`.
mod admission;
mod approvers;
mod ciphers;
mod clients;
mod hold;
mod inbound;
mod outbound;
mod tenant;

mod audit;
mod budget;
mod digest;
mod error;
mod http;
mod io;
mod lifecycle;
mod machine;
mod metrics;
mod monitor;
mod notices;
mod options;
mod poll_on_wake;
mod preview;
mod proxy;
mod redact;
mod refusal;
mod report;
mod resolve;
mod stamps;
mod state;
mod usage;

// The hidden items serve this workspace's binaries and tests. They are not part of the library's interface.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod console {
    pub use hb_prompt::{Terminal, between_prompts, prompt_ended};

    pub use crate::notices::Notices;
}

/// For `tests/clearance.rs`, which checks that sending without a clearance does not compile.
#[doc(hidden)]
pub mod sending {
    pub use crate::admission::{Authorized, Clearance, HttpRequest, Message, RawTunnel};
    pub use crate::lifecycle::Lifecycle;
    pub use crate::outbound::{OriginWriter, Outbound};
    pub use hb_policy::Permit;
}

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;

pub use error::Error;
pub use options::{Options, PolicyOptions};
pub use proxy::Proxy;
#[doc(hidden)]
pub use {
    approvers::streams::{Caller, Calls, Inside},
    inbound::REFUSALS_URL,
    proxy::Prompt,
    state::home as hb_home,
};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No critical section in this crate leaves its data half changed, so poisoning is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
