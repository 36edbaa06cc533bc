//! Connections to origins that are kept for later requests, by judged address and name.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::watch;

use super::connection::Connection;
use super::dial::Route;
use crate::lock;

const KEEP_FOR: Duration = Duration::from_secs(30);
const KEEP_PER_ROUTE: usize = 128;

/// A dial that takes longer may be about to fail, and waiting for it would double the time-out.
const WAIT_FOR_DIAL: Duration = Duration::from_secs(1);

pub(super) struct Pool(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each with the time of its last use.
    kept: HashMap<Route, Vec<(Connection, Instant)>>,
    /// Dials that may give a connection to share. Each is closed when it ends.
    dialing: HashMap<Route, watch::Receiver<()>>,
}

pub(super) enum Found {
    Kept(Connection),
    /// The caller is to dial, and others wait until it drops this.
    Dial(Option<watch::Sender<()>>),
}

impl Pool {
    pub(super) fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let weak = Arc::downgrade(&state);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(KEEP_FOR / 2).await;
                let Some(state) = weak.upgrade() else { return };
                let mut state = lock(&state);
                state.dialing.retain(|_, dial| dial.has_changed().is_ok());
                state.kept.retain(|_, connections| {
                    connections.retain(|(_, used)| used.elapsed() < KEEP_FOR);
                    !connections.is_empty()
                });
            }
        });
        Self(state)
    }

    /// A connection on one of `routes`. If one may be on its way, this waits for that, once.
    pub(super) async fn find(&self, routes: &[Route], may_be_http2: bool) -> Found {
        let mut dial = {
            let mut state = lock(&self.0);
            if let Some(connection) = state.take(routes, false) {
                return Found::Kept(connection);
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
        let _ = tokio::time::timeout(WAIT_FOR_DIAL, dial.changed()).await;
        lock(&self.0).take(routes, false).map_or(Found::Dial(None), Found::Kept)
    }

    /// An HTTP/2 connection on one of `routes`.
    pub(super) fn share(&self, routes: &[Route]) -> Option<Connection> {
        lock(&self.0).take(routes, true)
    }

    /// Keeps a connection. Its reply may still be streaming, and goes on even if it is not kept.
    pub(super) fn keep(&self, connection: Connection) {
        let mut state = lock(&self.0);
        let connections = state.kept.entry(connection.route.clone()).or_default();
        if connections.len() >= KEEP_PER_ROUTE {
            connections.retain(|(connection, _)| !connection.is_closed());
        }
        if connections.len() < KEEP_PER_ROUTE {
            connections.push((connection, Instant::now()));
        }
    }

    /// Stops sharing the HTTP/2 connection of `failed`, which may be dead without knowing it.
    pub(super) fn discard(&self, failed: &Connection) {
        let Some(seat) = failed.seat() else { return };
        if let Some(connections) = lock(&self.0).kept.get_mut(&failed.route) {
            connections
                .retain(|(kept, _)| kept.seat().is_none_or(|other| !Arc::ptr_eq(&seat, &other)));
        }
    }
}

impl State {
    fn take(&mut self, routes: &[Route], only_http2: bool) -> Option<Connection> {
        routes.iter().find_map(|route| {
            let connections = self.kept.get_mut(route)?;
            let fits =
                |(kept, _): &(Connection, _)| (kept.is_http2() || !only_http2) && kept.has_room();
            let at = connections.iter().position(fits)?;
            let (connection, used) = connections.get_mut(at)?;
            *used = Instant::now();
            connection.shared().or_else(|| Some(connections.swap_remove(at).0))
        })
    }
}
