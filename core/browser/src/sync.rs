//! Locking without poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No critical section in this crate leaves its data half changed, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
