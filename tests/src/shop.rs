//! A small web shop, over HTTPS and plain HTTP, that counts all that reaches it.

use std::io;
use std::net::{SocketAddr, TcpListener as StdListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Shop {
    pub tls_port: u16,
    pub plain_port: u16,
    /// The CA to give to `--upstream-ca`.
    pub ca_pem: String,
    seen: Arc<Seen>,
}

#[derive(Clone, Copy, Debug)]
pub enum Certificate {
    Good,
    Expired,
    ForAnotherName,
    SelfSigned,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Seen {
    connections: AtomicUsize,
    requests: Mutex<Vec<Received>>,
    gate: Semaphore,
    git: tempfile::TempDir,
}

type Body = UnsyncBoxBody<Bytes, io::Error>;

impl Shop {
    pub fn start(certificate: Certificate) -> Self {
        let (ca_pem, tls) = tls(certificate);
        let seen = Seen {
            connections: 0.into(),
            requests: Mutex::default(),
            gate: Semaphore::new(0),
            git: tempfile::tempdir().unwrap(),
        };
        let seen = Arc::new(seen);
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        let (tls_port, plain_port) =
            (listen(any_port, Some(tls), &seen), listen(any_port, None, &seen));
        Self { tls_port, plain_port, ca_pem, seen }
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
        let line = |got: &Received| {
            format!("{} {} {}", got.method, got.target, String::from_utf8_lossy(&got.body))
        };
        self.requests().iter().map(|got| line(got).trim_end().to_owned()).collect()
    }

    /// The folder whose git repositories are served below `/git`.
    pub fn git_folder(&self) -> &std::path::Path {
        self.seen.git.path()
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
            let (tls, seen) = (tls.clone(), seen.clone());
            tokio::spawn(async move {
                match tls {
                    Some(tls) => serve(tls.accept(tcp).await.ok()?, seen).await,
                    None => serve(tcp, seen).await,
                }
            });
        }
    });
    port
}

async fn serve(io: impl AsyncRead + AsyncWrite + Unpin, seen: Arc<Seen>) -> Option<()> {
    let service = service_fn(move |request| answer(request, seen.clone()));
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(io), service)
        .await
        .ok()
}

async fn answer(request: Request<Incoming>, seen: Arc<Seen>) -> io::Result<Response<Body>> {
    let (head, mut body) = request.into_parts();
    let (method, target) = (head.method.to_string(), head.uri.to_string());
    let index = {
        let mut requests = seen.requests.lock().unwrap();
        requests.push(Received { method, target, headers: head.headers, body: Vec::new() });
        requests.len() - 1
    };
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        seen.requests.lock().unwrap()[index].body.extend(data);
    }
    if let Some(path) = head.uri.path().strip_prefix("/git") {
        let received = seen.requests.lock().unwrap()[index].clone();
        let reply = crate::git::answer(seen.git.path(), path, &received);
        return Ok(reply.map(|body| Full::from(body).map_err(io::Error::other).boxed_unsync()));
    }
    let query = head.uri.query().unwrap_or_default();
    let text = |text: &str| Full::from(text.to_owned()).map_err(io::Error::other).boxed_unsync();
    let reply = Response::builder();
    let reply = match head.uri.path() {
        "/" => reply.header("content-type", "text/html").body(text(include_str!("shop.html"))),
        "/items" => reply.body(text("42: a teapot, in stock\n")),
        "/order" => reply.body(text("order placed\n")),
        "/stall" => std::future::pending().await,
        "/die" => return Err(io::Error::other("no reply, on purpose")),
        "/redirect" => reply.status(302).header("location", query).body(text("")),
        "/spoof" => reply
            .header("hb-reason", "denied")
            .header("set-cookie", "a=1")
            .header("set-cookie", "b=2")
            .body(text("")),
        "/bytes" => reply.body(text(&"x".repeat(query.parse().unwrap()))),
        "/slow" => reply.body(in_two_parts(seen, Ok("second\n".into()))),
        "/cut" => reply.body(in_two_parts(seen, Err(io::Error::other("cut, on purpose")))),
        _ => reply.status(404).body(text("no such page\n")),
    };
    Ok(reply.unwrap())
}

fn in_two_parts(seen: Arc<Seen>, second: io::Result<Bytes>) -> Body {
    let later = stream::once(async move {
        seen.gate.acquire().await.unwrap().forget();
        second
    });
    let parts = stream::iter([Ok("first\n".into())]).chain(later);
    StreamBody::new(parts.map(|part| part.map(Frame::data))).boxed_unsync()
}

fn tls(kind: Certificate) -> (String, TlsAcceptor) {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "Demo shop CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let names = match kind {
        Certificate::ForAnotherName => ["another.test"].as_slice(),
        _ => &["shop.test", "*.shop.test", "localhost", "127.0.0.1"],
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
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.unwrap().into()], key.into());
    (ca.pem(), Arc::new(config.unwrap()).into())
}
