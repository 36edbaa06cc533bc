//! Counts how much of a resource is in use, such as bytes or connections, and divides it among clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A total, which is the sum of its live [`Share`]s. Clones count together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage(Arc<Total>);

#[derive(Debug, Default)]
struct Total {
    used: AtomicU64,
    shared: Option<Arc<SharedLimit>>,
}

/// A limit on what all clients use together. Each may take more only while it has less than is still free.
///
/// So one client gets half at most, two get a third each, and there is always room for another.
#[derive(Debug, Default)]
pub(crate) struct SharedLimit {
    used: AtomicU64,
    capacity: AtomicU64,
}

/// One user's part of a [`Usage`]. Dropping it gives that part back.
#[derive(Debug)]
pub(crate) struct Share {
    usage: Usage,
    amount: u64,
}

impl SharedLimit {
    pub(crate) fn set(&self, capacity: u64) {
        self.capacity.store(capacity, Relaxed);
    }
}

impl Usage {
    /// One client's usage of what is `shared`.
    pub(crate) fn within(shared: Option<&Arc<SharedLimit>>) -> Self {
        Self(Arc::new(Total { used: 0.into(), shared: shared.cloned() }))
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    /// Whether nothing more fits into `limit`, or into this client's part of the shared limit.
    pub(crate) fn is_full(&self, limit: u64) -> bool {
        self.excess(self.total(), limit) >= 0
    }

    /// Whether more has been taken than fits.
    pub(crate) fn is_overdrawn(&self, limit: u64) -> bool {
        self.excess(self.total(), limit) > 0
    }

    /// Takes `amount`, whatever the total is.
    pub(crate) fn take(&self, amount: u64) -> Share {
        let mut share = Share { usage: self.clone(), amount: 0 };
        share.set(amount);
        share
    }

    /// Takes one, unless the usage is full.
    pub(crate) fn try_take_one(&self, limit: usize) -> Option<Share> {
        let add_one = |total| (self.excess(total, limit as u64) < 0).then_some(total + 1);
        self.0.used.fetch_update(Relaxed, Relaxed, add_one).ok()?;
        self.0.shared.iter().for_each(|shared| _ = shared.used.fetch_add(1, Relaxed));
        Some(Share { usage: self.clone(), amount: 1 })
    }

    fn excess(&self, total: u64, limit: u64) -> i128 {
        let free = self.0.shared.as_ref().map_or(u64::MAX, |shared| {
            shared.capacity.load(Relaxed).saturating_sub(shared.used.load(Relaxed))
        });
        i128::from(total) - i128::from(limit.min(free))
    }
}

impl Share {
    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }

    /// Takes `more`, and returns the usage that this is a part of.
    pub(crate) fn grow(&mut self, more: u64) -> &Usage {
        self.set(self.amount + more);
        &self.usage
    }

    pub(crate) fn set(&mut self, amount: u64) {
        if amount != self.amount {
            // Adding a wrapped difference subtracts.
            let difference = amount.wrapping_sub(self.amount);
            let Total { used, shared } = &*self.usage.0;
            used.fetch_add(difference, Relaxed);
            shared.iter().for_each(|shared| _ = shared.used.fetch_add(difference, Relaxed));
            self.amount = amount;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_that_floods_gets_half_of_what_the_earlier_ones_have_left() {
        let shared = Arc::<SharedLimit>::default();
        shared.set(64);
        let flood = |limit| {
            let usage = Usage::within(Some(&shared));
            Vec::from_iter(std::iter::from_fn(|| usage.try_take_one(limit)))
        };
        let taken = [flood(100), flood(100), flood(3), flood(100)];
        assert_eq!(taken.each_ref().map(Vec::len), [32, 16, 3, 7]);
        drop(taken);
        assert_eq!(flood(100).len(), 32);
    }
}
