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

use crate::body::{Body, whole};
use crate::gateway::Gateway;
use crate::metrics::{Gauge, exposition};

const MAX_CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

/// Answers this machine's loopback, and `ranges`.
pub(crate) async fn serve(gateway: Arc<Gateway>, listener: TcpListener, ranges: Vec<IpNet>) {
    let open = Gauge::default();
    loop {
        let (client, peer) = crate::listener::accept(&listener).await;
        let peer = peer.ip().to_canonical();
        let welcome = peer.is_loopback() || ranges.iter().any(|range| range.contains(&peer));
        let Some(counted) = open.admit(MAX_CONNECTIONS).filter(|_| welcome) else { continue };
        let gateway = gateway.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(page(&gateway, request.uri().path())))
            });
            let connection =
                Builder::new().keep_alive(false).serve_connection(TokioIo::new(client), service);
            let _ = tokio::time::timeout(PATIENCE, connection).await;
            drop(counted);
        });
    }
}

fn page(gateway: &Gateway, path: &str) -> Response<Body> {
    let unwell = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
    let (status, text) = match path {
        "/metrics" => (StatusCode::OK, exposition(gateway)),
        "/healthz" if gateway.stopping.is_cancelled() => unwell("stopping"),
        "/healthz" if gateway.audit.is_failing() => unwell("the audit log cannot be written"),
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "the pages are /metrics and /healthz\n".into()),
    };
    let mut response = Response::new(whole(text.into()));
    *response.status_mut() = status;
    let kind = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, kind);
    response
}
