//! Serves the card page on loopback, only to the user who runs hb.
//!
//! This crate knows the page's files and who may load them. It knows nothing of runs: it passes
//! each authorized call to a [`PageHandler`]. It is no interface for other programs.
#![doc(hidden)]

mod access;
mod assets;
mod keys;
mod listener;
mod page_server;
mod peer;
mod routes;
mod viewer_server;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::page_server::PageServer;
pub use crate::routes::PageHandler;
pub use crate::viewer_server::ViewerServer;

/// Ignores poisoning, because no critical section in this crate leaves its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
