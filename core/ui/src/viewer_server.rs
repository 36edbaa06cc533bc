//! Serves a third-party viewer: Playwright's Trace Viewer, or noVNC.
//!
//! Each viewer gets its own port. That makes it a different origin, which cannot read the card page's key.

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

use crate::listener;
use crate::peer::Peer;

const TRACE_FILE: &str = "trace.zip";

const TRACE_POLICY: &str =
    "default-src 'self' 'unsafe-inline' blob: data:; form-action 'none'; frame-ancestors 'self'";

/// `sandbox` gives the frame an opaque origin, so it cannot read the cookies of other local servers.
const DESKTOP_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src data:; form-action 'none'; frame-ancestors";

const FRAME_FILES: [(&str, &str); 3] = [
    ("index.html", include_str!("../frame/index.html")),
    ("frame.css", include_str!("../frame/frame.css")),
    ("frame.js", include_str!("../frame/frame.js")),
];

const CONTENT_TYPES: [(&str, &str); 4] = [
    ("html", "text/html"),
    ("js", "text/javascript"),
    ("css", "text/css"),
    ("svg", "image/svg+xml"),
];

/// The server of one viewer. It listens until it is dropped.
pub struct ViewerServer {
    url: String,
    _task: AbortOnDropHandle<()>,
}

struct Content {
    host: String,
    /// The random first segment of every path.
    prefix: String,
    policy: String,
    files: Files,
}

enum Files {
    Trace { program: PathBuf, trace: PathBuf },
    Desktop(BTreeMap<String, String>),
}

impl ViewerServer {
    /// Serves a trace. `program` is the Trace Viewer's folder, and `secret` makes the URL unguessable.
    pub async fn of_trace(program: &Path, trace: PathBuf, secret: &str) -> io::Result<Self> {
        let files = Files::Trace { program: program.canonicalize()?, trace };
        let mut viewer = Self::open(files, TRACE_POLICY.into(), secret).await?;
        viewer.url =
            format!("{0}?trace={1}", viewer.url, viewer.url.replace("index.html", TRACE_FILE));
        Ok(viewer)
    }

    /// Serves noVNC's `modules`. Only the origin `parent` may frame them.
    pub async fn of_desktop(
        mut modules: BTreeMap<String, String>,
        parent: &str,
        secret: &str,
    ) -> io::Result<Self> {
        modules.extend(FRAME_FILES.map(|(name, text)| (name.into(), text.into())));
        Self::open(Files::Desktop(modules), format!("{DESKTOP_POLICY} {parent}"), secret).await
    }

    /// The URL to open in the user's browser.
    pub fn url(&self) -> &str {
        &self.url
    }

    async fn open(files: Files, policy: String, secret: &str) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = socket.local_addr()?.to_string();
        let url = format!("http://{host}/{secret}/index.html");
        let content = Content { host, prefix: format!("/{secret}/"), policy, files };
        let routes = Router::new().fallback(get(serve)).with_state(Arc::new(content));
        Ok(Self {
            url,
            _task: AbortOnDropHandle::new(tokio::spawn(listener::serve(socket, routes))),
        })
    }
}

impl Files {
    async fn get(&self, name: &str) -> Option<Body> {
        let path = match self {
            Self::Desktop(texts) => return texts.get(name).cloned().map(Body::from),
            Self::Trace { trace, .. } if name == TRACE_FILE => trace.clone(),
            Self::Trace { program, .. } => {
                program.join(name).canonicalize().ok().filter(|path| path.starts_with(program))?
            }
        };
        let file = tokio::fs::File::open(Some(path).filter(|path| path.is_file())?).await.ok()?;
        Some(Body::from_stream(ReaderStream::with_capacity(file, 64 << 10)))
    }
}

async fn serve(
    State(content): State<Arc<Content>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let is_allowed = peer == Peer::SameUser
        && request.headers().get_all(header::HOST).iter().eq([&content.host]);
    let Some(name) = request.uri().path().strip_prefix(&content.prefix).filter(|_| is_allowed)
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Some(body) = content.files.get(name).await else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let known =
        CONTENT_TYPES.iter().find(|(extension, _)| name.rsplit('.').next() == Some(extension));
    let headers = [
        (
            "content-type",
            known.map_or("application/octet-stream", |(_, content_type)| content_type),
        ),
        ("content-security-policy", &content.policy),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    let mut response = (headers, body).into_response();
    // The frame has an opaque origin, so its requests for modules are cross-origin.
    if matches!(content.files, Files::Desktop(_)) {
        response
            .headers_mut()
            .insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
    response
}
