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
use prometheus_client::encoding::prometheus_text::{self, CONTENT_TYPE};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::http::body::{Body, whole};
use crate::inbound::{Server, listener};
use crate::metrics::RequestCounts;
use crate::tenant::Tenant;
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

/// All metrics, in Prometheus's text format.
fn render(server: &Server) -> Result<String, std::fmt::Error> {
    let tenants = server.clients.tenants();
    let mut registry = Registry::with_prefix("hb");
    let counts = tenants.iter().map(|tenant| (tenant.client(), &tenant.counts));
    RequestCounts::register(&mut registry, counts);
    server.metrics.register(&mut registry);

    let holds = |tenant: &Tenant| tenant.holds.count();
    let held_bytes = |tenant: &Tenant| tenant.spools.total_bytes();
    let unread_bytes = |tenant: &Tenant| tenant.budget.reply_bytes.total();
    let sum = |level: fn(&Tenant) -> u64| tenants.iter().map(|tenant| level(tenant)).sum();
    for (name, help, value) in [
        ("connections", "Open client connections", server.metrics.connections.total()),
        ("websockets", "Open WebSockets", server.metrics.websockets.total()),
        ("pending_holds", "Holds that wait for an answer", sum(holds)),
        ("held_bytes", "The size of all held bodies", sum(held_bytes)),
        ("unread_bytes", "The bytes of replies that wait for their clients", sum(unread_bytes)),
        ("cached_certificates", "Certificates kept for reuse", server.ca.cached() as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }

    let mut by_client = |name, help, levels: Vec<(Option<&str>, u64)>| {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        for (client, level) in levels.iter().filter_map(|(client, level)| client.zip(Some(level))) {
            family.get_or_create(&[("client", client.into())]).set(level.cast_signed());
        }
        registry.register(name, help, family);
    };
    let each = |level: fn(&Tenant) -> u64| {
        tenants.iter().map(|tenant| (tenant.client(), level(tenant))).collect()
    };
    let connections = each(|tenant| tenant.budget.connections.total());
    by_client("client_connections", "A client's open connections", connections);
    by_client("client_pending_holds", "A client's holds that wait", each(holds));
    by_client("client_held_bytes", "The size of a client's held bodies", each(held_bytes));
    let unusable = server.clients.without_usable_policy();
    let unusable = unusable.iter().map(|name| (Some(name.as_str()), 1)).collect();
    by_client("client_policy_unusable", "1 while a client's file is broken or gone", unusable);

    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

fn page(server: &Server, path: &str) -> Response<Body> {
    let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
    let (status, text) = match path {
        "/metrics" => match render(server) {
            Ok(text) => (StatusCode::OK, text),
            Err(_) => unavailable("the metrics cannot be encoded"),
        },
        "/livez" => (StatusCode::OK, "ok\n".into()),
        "/healthz" if server.clients.board().is_draining() => unavailable("stopping"),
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
