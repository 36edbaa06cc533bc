//! The connections that have not logged in yet. They belong to no client's share, so they have a small one of their own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hb_policy::Limits;
use tokio_util::sync::CancellationToken;

use crate::budget::descriptor_quarter;
use crate::lock;

/// By their order of arrival.
#[derive(Clone, Default)]
pub(crate) struct Strangers(Arc<Mutex<(u64, BTreeMap<u64, CancellationToken>)>>);

/// One connection's place among them.
pub(super) struct Place {
    strangers: Strangers,
    number: u64,
}

impl Strangers {
    /// Makes room by cancelling the oldest. A client logs in with its first request, so it is rarely that one.
    pub(super) fn add(&self, limits: &Limits, evicted: CancellationToken) -> Place {
        let connections = limits.connections.min(limits.client_connections) as u64;
        let room = (descriptor_quarter() / 2).min(connections / 4).max(1);
        let (count, waiting) = &mut *lock(&self.0);
        while waiting.len() as u64 >= room {
            waiting.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        *count += 1;
        waiting.insert(*count, evicted);
        Place { strangers: self.clone(), number: *count }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.strangers.0).1.remove(&self.number);
    }
}
