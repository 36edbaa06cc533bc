//! Connections to origins that are kept for later requests, by judged address and name.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hb_policy::Authority;
use tokio::sync::watch;

use super::connection::Connection;
use super::dial::Route;
use super::keep_alive::Patience;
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
    kept: HashMap<Route, Kept>,
    /// Dials that may give a connection to share. A channel closes when its dial ends.
    dialing: HashMap<Route, watch::Receiver<()>>,
    /// Each with the time of its failure in HTTP/2.
    http1_sites: HashMap<Authority, Instant>,
}

#[derive(Default)]
struct Kept {
    /// Each with the time of its last use.
    connections: Vec<(Connection, Instant)>,
    patience: Patience,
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
                state.kept.retain(|_, kept| {
                    kept.remove_closed();
                    kept.connections.retain(|(_, used)| used.elapsed() < IDLE_TIMEOUT);
                    !kept.connections.is_empty() || kept.patience.shortest().is_some()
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
            let known = routes.iter().filter_map(|route| state.kept.get(route));
            let mut known = known.flat_map(|kept| &kept.connections);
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

    /// An HTTP/1.1 connection on one of `routes` that its origin is not about to close.
    pub(super) fn find_for_write(&self, routes: &[Route]) -> Option<Connection> {
        let mut state = lock(&self.0);
        routes.iter().find_map(|route| {
            let kept = state.kept.get_mut(route)?;
            kept.remove_closed();
            let at = kept.position_for_write().or_else(|| {
                kept.learn_from_idle();
                kept.position_for_write()
            })?;
            Some(kept.connections.remove(at).0)
        })
    }

    /// Keeps a connection. Its reply may still be streaming, and goes on even if it is not kept.
    pub(super) fn keep(&self, connection: Connection) {
        let mut state = lock(&self.0);
        let kept = state.kept.entry(connection.route.clone()).or_default();
        if kept.connections.len() >= MAX_PER_ROUTE {
            kept.remove_closed();
        }
        if kept.connections.len() < MAX_PER_ROUTE {
            kept.connections.push((connection, Instant::now()));
        }
    }

    /// Remembers that `site` does not work in HTTP/2.
    pub(super) fn require_http1(&self, site: &Authority) {
        let mut state = lock(&self.0);
        if state.http1_sites.len() >= MAX_HTTP1_SITES {
            state.http1_sites.clear();
        }
        state.http1_sites.insert(site.clone(), Instant::now());
        for (_, kept) in state.kept.iter_mut().filter(|(route, _)| route.site() == site) {
            kept.connections.retain(|(connection, _)| !connection.is_http2());
        }
    }

    pub(super) fn needs_http1(&self, site: &Authority) -> bool {
        lock(&self.0).http1_sites.contains_key(site)
    }

    /// Learns from `failed`. If it is HTTP/2, it is shared no more, since it may be dead without hyper knowing.
    pub(super) fn discard(&self, failed: &Connection) {
        let mut state = lock(&self.0);
        let Some(kept) = state.kept.get_mut(&failed.route) else { return };
        failed.keep_alive().inspect(|keep_alive| kept.patience.learn(keep_alive));
        if let Some(handle) = failed.stream_handle() {
            kept.connections.retain(|(kept, _)| {
                kept.stream_handle().is_none_or(|other| !Arc::ptr_eq(&handle, &other))
            });
        }
    }
}

impl Kept {
    fn position_for_write(&self) -> Option<usize> {
        self.connections.iter().rposition(|(kept, _)| {
            kept.has_room()
                && kept.keep_alive().is_some_and(|it| it.may_carry_write(&self.patience))
        })
    }

    fn learn_from_idle(&mut self) {
        for (idle, _) in self.connections.iter().filter(|(kept, _)| kept.has_room()) {
            idle.keep_alive().inspect(|keep_alive| self.patience.learn_from_idle(keep_alive));
        }
    }

    fn remove_closed(&mut self) {
        for (closed, _) in self.connections.extract_if(.., |(kept, _)| kept.is_closed()) {
            closed.keep_alive().inspect(|keep_alive| self.patience.learn(keep_alive));
        }
    }
}

impl PoolState {
    fn take(&mut self, routes: &[Route], is_wanted: fn(&Connection) -> bool) -> Option<Connection> {
        routes.iter().find_map(|route| {
            let connections = &mut self.kept.get_mut(route)?.connections;
            let fits = |(kept, _): &(Connection, _)| is_wanted(kept) && kept.has_room();
            let at = connections.iter().position(fits)?;
            let (connection, used) = connections.get_mut(at)?;
            *used = Instant::now();
            connection.share().or_else(|| Some(connections.swap_remove(at).0))
        })
    }
}
