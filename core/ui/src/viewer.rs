//! Playwright's Trace Viewer with one trace. It has a port of its own, so it is another origin than the page, and lacks the page's key.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use crate::peer::Visitor;

const TRACE: &str = "trace.zip";

const POLICY: &str =
    "default-src 'self' 'unsafe-inline' blob: data:; form-action 'none'; frame-ancestors 'self'";

const KINDS: [(&str, &str); 4] = [
    ("html", "text/html"),
    ("js", "text/javascript"),
    ("css", "text/css"),
    ("svg", "image/svg+xml"),
];

/// It listens until it is dropped.
pub struct Viewer {
    url: String,
    _accepting: AbortOnDropHandle<()>,
}

struct Shown {
    host: String,
    /// What each path begins with.
    secret: String,
    program: PathBuf,
    trace: PathBuf,
}

impl Viewer {
    /// `program` is the viewer's folder, and `secret` a random word for its URL.
    pub async fn open(program: &Path, trace: PathBuf, secret: &str) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = listener.local_addr()?.to_string();
        let url = format!("http://{host}/{secret}/index.html?trace=http://{host}/{secret}/{TRACE}");
        let shown =
            Shown { host, secret: format!("/{secret}/"), program: program.canonicalize()?, trace };
        let routes = Router::new().fallback(get(serve)).with_state(Arc::new(shown));
        Ok(Self {
            url,
            _accepting: AbortOnDropHandle::new(tokio::spawn(crate::accept(listener, routes))),
        })
    }

    /// Where the person finds it.
    pub fn url(&self) -> &str {
        &self.url
    }
}

async fn serve(
    State(shown): State<Arc<Shown>>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
) -> Response {
    let is_own = visitor.is_own && request.headers().get_all(header::HOST).iter().eq([&shown.host]);
    let path = match request.uri().path().strip_prefix(&shown.secret).filter(|_| is_own) {
        Some(TRACE) => Some(shown.trace.clone()),
        Some(name) => {
            shown.program.join(name).canonicalize().ok().filter(|it| it.starts_with(&shown.program))
        }
        None => None,
    };
    let Some(path) = path.filter(|it| it.is_file()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Ok(file) = tokio::fs::File::open(&path).await else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = KINDS.iter().find(|it| path.extension().is_some_and(|own| own == it.0));
    let headers = [
        ("content-type", kind.map_or("application/octet-stream", |it| it.1)),
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(file, 64 << 10))).into_response()
}
