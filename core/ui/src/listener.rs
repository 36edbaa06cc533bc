//! The accept loop of the card page and of the viewers.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::peer::Peer;

const MAX_CONNECTIONS: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves `routes`, and gives each request its connection's [`Peer`] as an extension.
pub(crate) async fn serve(listener: TcpListener, routes: Router) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        let Ok((stream, remote)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let routes = routes.clone();
        tokio::spawn(async move {
            let local = stream.local_addr().ok()?;
            let peer = spawn_blocking(move || Peer::identify(remote, local)).await.ok()?;
            let service = TowerToHyperService::new(routes.layer(Extension(peer)));
            // Another user's connection keeps no permit and gets one reply, so that user cannot
            // use up the connections.
            let is_same_user = peer == Peer::SameUser;
            let _permit = is_same_user.then_some(permit);
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .keep_alive(is_same_user);
            http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
        });
    }
}
