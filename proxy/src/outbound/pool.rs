//! Connections to origins that are kept for later requests, by judged address and name.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hb_policy::Authority;
use tokio::sync::watch;

use super::connection::Connection;
use super::dial::Route;
use crate::lock;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PER_ROUTE: usize = 128;

/// For how long a site that failed in HTTP/2 is offered only HTTP/1.1, and for how many sites at once.
const HTTP1_TIME: Duration = Duration::from_secs(3600);
const MAX_HTTP1_SITES: usize = 4096;

/// A dial that takes longer may be about to fail, and waiting for it would double the time-out.
const SHARED_DIAL_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Pool(Arc<Mutex<PoolState>>);

#[derive(Default)]
struct PoolState {
    /// Each with the time of its last use.
    kept: HashMap<Route, Vec<(Connection, Instant)>>,
    /// Dials that may give a connection to share. A channel closes when its dial ends.
    dialing: HashMap<Route, watch::Receiver<()>>,
    /// Each with the time of its failure in HTTP/2.
    http1_sites: HashMap<Authority, Instant>,
}

pub(super) enum Found {
    Pooled(Connection),
    /// The caller must dial. Other requests wait until it drops the sender, and may then share its connection.
    Dial(Option<watch::Sender<()>>),
}

impl Pool {
    pub(crate) fn new() -> Self {
        let state = Arc::<Mutex<PoolState>>::default();
        let weak = Arc::downgrade(&state);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(IDLE_TIMEOUT / 2).await;
                let Some(state) = weak.upgrade() else { return };
                let mut state = lock(&state);
                state.dialing.retain(|_, dial| dial.has_changed().is_ok());
                state.http1_sites.retain(|_, failed| failed.elapsed() < HTTP1_TIME);
                state.kept.retain(|_, connections| {
                    connections.retain(|(_, used)| used.elapsed() < IDLE_TIMEOUT);
                    !connections.is_empty()
                });
            }
        });
        Self(state)
    }

    /// A connection on one of `routes`. If a dial under way may give one to share, this waits for that dial once.
    pub(super) async fn find(&self, routes: &[Route], may_be_http2: bool) -> Found {
        let mut dial = {
            let mut state = lock(&self.0);
            if let Some(connection) = state.take(routes, |_| true) {
                return Found::Pooled(connection);
            }
            let mut known = routes.iter().filter_map(|route| state.kept.get(route)).flatten();
            let shares = may_be_http2 && known.all(|(connection, _)| connection.is_http2());
            let Some(first) = routes.first().filter(|_| shares) else { return Found::Dial(None) };
            match state.dialing.get(first).filter(|dial| dial.has_changed().is_ok()) {
                Some(dial) => dial.clone(),
                None => {
                    let (dialing, dial) = watch::channel(());
                    state.dialing.insert(first.clone(), dial);
                    return Found::Dial(Some(dialing));
                }
            }
        };
        let _ = tokio::time::timeout(SHARED_DIAL_TIMEOUT, dial.changed()).await;
        lock(&self.0).take(routes, |_| true).map_or(Found::Dial(None), Found::Pooled)
    }

    /// An HTTP/2 connection on one of `routes`.
    pub(super) fn find_http2(&self, routes: &[Route]) -> Option<Connection> {
        lock(&self.0).take(routes, Connection::is_http2)
    }

    /// Keeps a connection. Its reply may still be streaming, and goes on even if it is not kept.
    pub(super) fn keep(&self, connection: Connection) {
        let mut state = lock(&self.0);
        let connections = state.kept.entry(connection.route.clone()).or_default();
        if connections.len() >= MAX_PER_ROUTE {
            connections.retain(|(connection, _)| !connection.is_closed());
        }
        if connections.len() < MAX_PER_ROUTE {
            connections.push((connection, Instant::now()));
        }
    }

    /// Remembers that `site` does not work in HTTP/2.
    pub(super) fn require_http1(&self, site: &Authority) {
        let mut state = lock(&self.0);
        if state.http1_sites.len() >= MAX_HTTP1_SITES {
            state.http1_sites.clear();
        }
        state.http1_sites.insert(site.clone(), Instant::now());
        for (_, connections) in state.kept.iter_mut().filter(|(route, _)| route.site() == site) {
            connections.retain(|(connection, _)| !connection.is_http2());
        }
    }

    pub(super) fn needs_http1(&self, site: &Authority) -> bool {
        lock(&self.0).http1_sites.contains_key(site)
    }

    /// Stops sharing the HTTP/2 connection of `failed`, which may be dead without hyper knowing.
    pub(super) fn discard(&self, failed: &Connection) {
        let Some(handle) = failed.stream_handle() else { return };
        if let Some(connections) = lock(&self.0).kept.get_mut(&failed.route) {
            connections.retain(|(kept, _)| {
                kept.stream_handle().is_none_or(|other| !Arc::ptr_eq(&handle, &other))
            });
        }
    }
}

impl PoolState {
    fn take(&mut self, routes: &[Route], is_wanted: fn(&Connection) -> bool) -> Option<Connection> {
        routes.iter().find_map(|route| {
            let connections = self.kept.get_mut(route)?;
            let fits = |(kept, _): &(Connection, _)| is_wanted(kept) && kept.has_room();
            let at = connections.iter().position(fits)?;
            let (connection, used) = connections.get_mut(at)?;
            *used = Instant::now();
            connection.share().or_else(|| Some(connections.swap_remove(at).0))
        })
    }
}
