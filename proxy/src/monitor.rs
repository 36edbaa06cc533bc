//! Serves metrics and the health check, on a port of their own that no policy can open.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use tokio::net::TcpListener;

use crate::http::body::{Body, whole};
use crate::inbound::{Server, listener};
use crate::metrics::{CONTENT_TYPE, Levels};
use crate::usage::Usage;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Answers this machine's loopback, and `ranges`.
pub(crate) async fn serve(server: Arc<Server>, listener: TcpListener, ranges: Vec<IpNet>) {
    let open = Usage::default();
    loop {
        let (client, peer) = listener::accept(&listener).await;
        let peer = peer.ip().to_canonical();
        let is_allowed = peer.is_loopback() || ranges.iter().any(|range| range.contains(&peer));
        let Some(counted) = open.try_take_one(MAX_CONNECTIONS).filter(|_| is_allowed) else {
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(page(&server, request.uri().path())))
            });
            let connection =
                Builder::new().keep_alive(false).serve_connection(TokioIo::new(client), service);
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
            drop(counted);
        });
    }
}

fn levels(server: &Server) -> Levels {
    Levels {
        pending_holds: server.tenant.holds.count() as u64,
        held_bytes: server.tenant.spools.total_bytes(),
        unread_bytes: server.budget.reply_bytes.total(),
        cached_certificates: server.ca.cached() as u64,
    }
}

fn page(server: &Server, path: &str) -> Response<Body> {
    let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
    let (status, text) = match path {
        "/metrics" => match server.metrics.render(&levels(server)) {
            Ok(text) => (StatusCode::OK, text),
            Err(_) => unavailable("the metrics cannot be encoded"),
        },
        "/livez" => (StatusCode::OK, "ok\n".into()),
        "/healthz" if server.lifecycle.stopping.is_cancelled() => unavailable("stopping"),
        "/healthz" if server.admission.audit.is_failing() => {
            unavailable("the audit log cannot be written")
        }
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "the pages are /metrics, /healthz and /livez\n".into()),
    };
    let mut response = Response::new(whole(text.into()));
    *response.status_mut() = status;
    let kind = HeaderValue::from_static(CONTENT_TYPE);
    response.headers_mut().insert(header::CONTENT_TYPE, kind);
    response
}
