//! A small web shop, over HTTPS and plain HTTP, that counts all that reaches it.

mod git;
mod lfs;
mod pages;
mod services;
mod store;

use std::net::{SocketAddr, TcpListener as StdListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;
use tungstenite::Message;

use crate::RUNTIME;

pub struct Shop {
    pub tls_port: u16,
    pub plain_port: u16,
    /// The CA to give to `--upstream-ca`.
    pub ca_pem: String,
    pub(crate) tls: Arc<ServerConfig>,
    seen: Arc<Seen>,
}

#[derive(Clone, Copy, Debug)]
pub enum Certificate {
    Good,
    Expired,
    ForAnotherName,
    SelfSigned,
}

#[derive(Clone, Debug, Default)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub version: Version,
    pub trailers: HeaderMap,
    /// Whether its body came to a proper end.
    pub complete: bool,
}

impl Received {
    /// `METHOD TARGET BODY`.
    pub fn line(&self) -> String {
        let body = String::from_utf8_lossy(&self.body);
        format!("{} {} {body}", self.method, self.target).trim_end().to_owned()
    }
}

struct Seen {
    connections: AtomicUsize,
    requests: Mutex<Vec<Received>>,
    messages: Mutex<Vec<Message>>,
    gate: Semaphore,
    git: tempfile::TempDir,
    page: Mutex<String>,
}

impl Shop {
    /// The streams that it takes on one HTTP/2 connection.
    pub const STREAMS: u32 = 60;

    /// A shop that speaks HTTP/1.1 only.
    pub fn start(certificate: Certificate) -> Self {
        Self::offering(certificate, &[])
    }

    pub fn with_http2() -> Self {
        Self::offering(Certificate::Good, &["h2", "http/1.1"])
    }

    fn offering(certificate: Certificate, protocols: &[&str]) -> Self {
        let (ca_pem, tls) = tls(certificate, protocols);
        let seen = Seen {
            connections: 0.into(),
            requests: Mutex::default(),
            messages: Mutex::default(),
            gate: Semaphore::new(0),
            git: tempfile::tempdir().unwrap(),
            page: Mutex::default(),
        };
        let seen = Arc::new(seen);
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        let (tls_port, plain_port) =
            (listen(any_port, Some(tls.clone().into()), &seen), listen(any_port, None, &seen));
        Self { tls_port, plain_port, ca_pem, tls, seen }
    }

    /// Serves plain HTTP at another loopback address too, on the same port, with counts of its own.
    pub fn twin_at(&self, address: [u8; 4]) -> Self {
        let twin = Self::start(Certificate::Good);
        Self { plain_port: listen((address, self.plain_port).into(), None, &twin.seen), ..twin }
    }

    pub fn https(&self, path: &str) -> String {
        format!("https://shop.test:{}{path}", self.tls_port)
    }

    pub fn http(&self, path: &str) -> String {
        format!("http://shop.test:{}{path}", self.plain_port)
    }

    /// The TCP connections so far, whether or not anything came on them.
    pub fn connections(&self) -> usize {
        self.seen.connections.load(Ordering::SeqCst)
    }

    /// The requests so far. One counts from its head on, and its body grows as it arrives.
    pub fn requests(&self) -> Vec<Received> {
        self.seen.requests.lock().unwrap().clone()
    }

    /// The same, each as `METHOD TARGET BODY`.
    pub fn log(&self) -> Vec<String> {
        self.requests().iter().map(Received::line).collect()
    }

    /// The WebSocket messages so far.
    pub fn messages(&self) -> Vec<Message> {
        self.seen.messages.lock().unwrap().clone()
    }

    /// The folder whose git repositories are served below `/git`, and whose files below `/files`.
    pub fn git_folder(&self) -> &std::path::Path {
        self.seen.git.path()
    }

    /// Sets what `/page` shows.
    pub fn set_page(&self, html: &str) {
        *self.seen.page.lock().unwrap() =
            format!("<!doctype html><meta charset=utf-8><link rel=icon href=data:,>{html}");
    }

    /// Lets one reply from `/slow` or `/cut` go on.
    pub fn release(&self) {
        self.seen.gate.add_permits(1);
    }
}

fn listen(address: SocketAddr, tls: Option<TlsAcceptor>, seen: &Arc<Seen>) -> u16 {
    let listener = StdListener::bind(address).unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, seen) = (listener.local_addr().unwrap().port(), seen.clone());
    RUNTIME.spawn(async move {
        let listener = TcpListener::from_std(listener).unwrap();
        while let Ok((tcp, _)) = listener.accept().await {
            seen.connections.fetch_add(1, Ordering::SeqCst);
            let _ = tcp.set_nodelay(true);
            let (tls, seen) = (tls.clone(), seen.clone());
            tokio::spawn(async move {
                match tls {
                    Some(tls) => {
                        let tls = tls.accept(tcp).await.ok()?;
                        let is_http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
                        serve(tls, is_http2, seen).await
                    }
                    None => serve(tcp, false, seen).await,
                }
            });
        }
    });
    port
}

async fn serve(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    is_http2: bool,
    seen: Arc<Seen>,
) -> Option<()> {
    let (io, go_away) = (TokioIo::new(io), Arc::new(Notify::new()));
    let told = go_away.clone();
    let service = service_fn(move |request: Request<Incoming>| {
        if request.uri().query() == Some("goaway") {
            told.notify_one();
        }
        pages::answer(request, seen.clone())
    });
    if !is_http2 {
        return http1::Builder::new().serve_connection(io, service).with_upgrades().await.ok();
    }
    let mut builder = http2::Builder::new(TokioExecutor::new());
    let mut connection =
        std::pin::pin!(builder.max_concurrent_streams(Shop::STREAMS).serve_connection(io, service));
    tokio::select! {
        ended = &mut connection => return ended.ok(),
        () = go_away.notified() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok()
}

fn tls(kind: Certificate, protocols: &[&str]) -> (String, Arc<ServerConfig>) {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "Demo shop CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let names = match kind {
        Certificate::ForAnotherName => ["another.test"].as_slice(),
        _ => &[
            "shop.test",
            "*.shop.test",
            "localhost",
            "127.0.0.1",
            "github.com",
            "api.anthropic.com",
        ],
    };
    let mut leaf =
        CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>())
            .unwrap();
    if let Certificate::Expired = kind {
        leaf.not_after = rcgen::date_time_ymd(2001, 1, 1);
    }
    let key = KeyPair::generate().unwrap();
    let leaf = match kind {
        Certificate::SelfSigned => leaf.self_signed(&key),
        _ => leaf.signed_by(&key, &ca),
    };
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.unwrap().into()], key.into())
        .unwrap();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    (ca.pem(), Arc::new(config))
}
