//! Counts how much of a resource is in use, such as bytes or connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A total, which is the sum of its live [`Share`]s. Clones count together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage(Arc<AtomicU64>);

/// One user's part of a [`Usage`]. Dropping it gives that part back.
#[derive(Debug)]
pub(crate) struct Share {
    usage: Usage,
    amount: u64,
}

impl Usage {
    pub(crate) fn total(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Takes `amount`, whatever the total is.
    pub(crate) fn take(&self, amount: u64) -> Share {
        let mut share = Share { usage: self.clone(), amount: 0 };
        share.set(amount);
        share
    }

    /// Takes one, unless the total has reached `limit`.
    pub(crate) fn try_take_one(&self, limit: usize) -> Option<Share> {
        let add_one = |total| (total < limit as u64).then_some(total + 1);
        self.0.fetch_update(Relaxed, Relaxed, add_one).ok()?;
        Some(Share { usage: self.clone(), amount: 1 })
    }
}

impl Share {
    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }

    /// Takes `more`, and returns the new total of all shares.
    pub(crate) fn grow(&mut self, more: u64) -> u64 {
        self.amount += more;
        self.usage.0.fetch_add(more, Relaxed) + more
    }

    pub(crate) fn set(&mut self, amount: u64) {
        if amount != self.amount {
            // Adding a wrapped difference subtracts.
            self.usage.0.fetch_add(amount.wrapping_sub(self.amount), Relaxed);
            self.amount = amount;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
