//! The logical clock that orders everything that happens in the browser.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A counter that its clones share. It is advanced only while the state is locked.
///
/// An action notes the current number. Whatever gets a higher one may be a result of that action.
#[derive(Clone, Default)]
pub(crate) struct Sequence(Arc<AtomicU64>);

impl Sequence {
    pub(crate) fn current(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn next(&self) -> u64 {
        self.0.fetch_add(1, Relaxed) + 1
    }
}
