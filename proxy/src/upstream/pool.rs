//! Connections to origins that are kept for later reads.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hb_policy::Permit;

use super::dial::{Connection, Route};
use crate::lock;

const KEEP_FOR: Duration = Duration::from_secs(30);
const KEEP_PER_ROUTE: usize = 128;

type Kept = HashMap<Route, Vec<(Connection, Instant)>>;

pub(super) struct Pool(Arc<Mutex<Kept>>);

impl Pool {
    pub(super) fn new() -> Self {
        let kept = Arc::<Mutex<Kept>>::default();
        let weak = Arc::downgrade(&kept);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(KEEP_FOR / 2).await;
                let Some(kept) = weak.upgrade() else { return };
                lock(&kept).retain(|_, connections| {
                    connections.retain(|(_, since)| since.elapsed() < KEEP_FOR);
                    !connections.is_empty()
                });
            }
        });
        Self(kept)
    }

    /// An idle connection to an address that `permit` covers, opened for the same site.
    pub(super) fn take(&self, permit: &Permit) -> Option<Connection> {
        let mut kept = lock(&self.0);
        Route::all_of(permit).find_map(|route| {
            let connections = kept.get_mut(&route)?;
            let idle =
                connections.iter().position(|(connection, _)| connection.sender.is_ready())?;
            Some(connections.swap_remove(idle).0)
        })
    }

    /// Keeps a connection. Its reply may still be streaming, and goes on even if it is not kept.
    pub(super) fn keep(&self, connection: Connection) {
        let mut kept = lock(&self.0);
        let connections = kept.entry(connection.route.clone()).or_default();
        if connections.len() >= KEEP_PER_ROUTE {
            connections.retain(|(connection, _)| !connection.sender.is_closed());
        }
        if connections.len() < KEEP_PER_ROUTE {
            connections.push((connection, Instant::now()));
        }
    }
}
