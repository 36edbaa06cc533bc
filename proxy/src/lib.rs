//! Enforces an hb policy on live HTTP and TLS: reads pass, private addresses are closed, and writes
//! wait for a person.
//!
//! Start a [`Proxy`] from [`Options`], and hand it each client connection.

mod audit;
mod body;
mod ca;
mod client;
mod control;
mod digest;
mod error;
mod exchange;
mod gateway;
mod hold;
mod journal;
mod machine;
mod options;
mod parse;
mod preview;
mod proxy;
mod refusal;
mod resolve;
mod state;
mod upstream;

// These two serve this workspace's binaries. They are no part of the library's interface.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod console;

pub use error::Error;
pub use options::{Options, PolicyOptions};
pub use proxy::Proxy;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
