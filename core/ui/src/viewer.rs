//! Serves another program's page: Playwright's Trace Viewer, or noVNC. Each has a port of its own, so it is
//! another origin than the card page, and lacks that page's key.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use crate::peer::Visitor;

const TRACE: &str = "trace.zip";

const TRACE_POLICY: &str =
    "default-src 'self' 'unsafe-inline' blob: data:; form-action 'none'; frame-ancestors 'self'";

/// With no origin of its own, it has no cookies of other servers on this machine either.
const DESKTOP_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src data:; form-action 'none'; frame-ancestors";

const FRAME: [(&str, &str); 3] = [
    ("index.html", include_str!("../frame/index.html")),
    ("frame.css", include_str!("../frame/frame.css")),
    ("frame.js", include_str!("../frame/frame.js")),
];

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
    policy: String,
    files: Files,
}

enum Files {
    Trace { program: PathBuf, trace: PathBuf },
    Desktop(BTreeMap<String, String>),
}

impl Viewer {
    /// `program` is the viewer's folder, and `secret` a random word for its URL.
    pub async fn of_trace(program: &Path, trace: PathBuf, secret: &str) -> io::Result<Self> {
        let files = Files::Trace { program: program.canonicalize()?, trace };
        let mut viewer = Self::open(files, TRACE_POLICY.into(), secret).await?;
        viewer.url = format!("{0}?trace={1}", viewer.url, viewer.url.replace("index.html", TRACE));
        Ok(viewer)
    }

    /// `modules` are noVNC's, and `parent` is the origin that may frame it.
    pub async fn of_desktop(
        mut modules: BTreeMap<String, String>,
        parent: &str,
        secret: &str,
    ) -> io::Result<Self> {
        modules.extend(FRAME.map(|(name, text)| (name.into(), text.into())));
        Self::open(Files::Desktop(modules), format!("{DESKTOP_POLICY} {parent}"), secret).await
    }

    /// Where the person finds it.
    pub fn url(&self) -> &str {
        &self.url
    }

    async fn open(files: Files, policy: String, secret: &str) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = listener.local_addr()?.to_string();
        let url = format!("http://{host}/{secret}/index.html");
        let shown = Shown { host, secret: format!("/{secret}/"), policy, files };
        let routes = Router::new().fallback(get(serve)).with_state(Arc::new(shown));
        Ok(Self {
            url,
            _accepting: AbortOnDropHandle::new(tokio::spawn(crate::accept(listener, routes))),
        })
    }
}

impl Files {
    async fn get(&self, name: &str) -> Option<Body> {
        let path = match self {
            Self::Desktop(texts) => return texts.get(name).cloned().map(Body::from),
            Self::Trace { trace, .. } if name == TRACE => trace.clone(),
            Self::Trace { program, .. } => {
                program.join(name).canonicalize().ok().filter(|it| it.starts_with(program))?
            }
        };
        let file = tokio::fs::File::open(Some(path).filter(|it| it.is_file())?).await.ok()?;
        Some(Body::from_stream(ReaderStream::with_capacity(file, 64 << 10)))
    }
}

async fn serve(
    State(shown): State<Arc<Shown>>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
) -> Response {
    let is_own = visitor.is_own && request.headers().get_all(header::HOST).iter().eq([&shown.host]);
    let Some(name) = request.uri().path().strip_prefix(&shown.secret).filter(|_| is_own) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Some(body) = shown.files.get(name).await else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = KINDS.iter().find(|it| name.rsplit('.').next() == Some(it.0));
    let headers = [
        ("content-type", kind.map_or("application/octet-stream", |it| it.1)),
        ("content-security-policy", &shown.policy),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    let mut reply = (headers, body).into_response();
    // A frame with no origin asks for its modules as a stranger.
    if matches!(shown.files, Files::Desktop(_)) {
        reply
            .headers_mut()
            .insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
    reply
}
