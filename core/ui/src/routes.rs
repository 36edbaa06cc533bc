//! The card page's routes: static files, calls, files of runs, and the WebSocket feed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::access::{self, Access};
use crate::assets;

/// The call that builds a shared archive carries the masked pictures.
const MAX_CALL_BYTES: usize = 128 << 20;
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const KEY_TIMEOUT: Duration = Duration::from_secs(10);

/// The WebSocket close code that means that the key was rejected.
const CLOSE_UNAUTHORIZED: u16 = 4001;

/// The application behind the page. It is called only for a browser that has presented a valid key.
pub trait PageHandler: Send + Sync + 'static {
    /// Answers one call. Both the call and the reply are JSON.
    fn call(self: Arc<Self>, call: &[u8]) -> impl Future<Output = String> + Send;

    /// The location of a file in a run's record.
    fn file(&self, run: &str, path: &str) -> Option<PathBuf>;

    /// Exchanges messages with one open page. The future is dropped when the page disconnects.
    fn feed(
        &self,
        incoming: mpsc::Receiver<String>,
        outgoing: mpsc::Sender<String>,
    ) -> impl Future<Output = ()> + Send;
}

pub(crate) fn router<H: PageHandler>(access: Arc<Access>, handler: Arc<H>) -> Router {
    let with_key = Router::new()
        .route("/call", post(call::<H>).layer(DefaultBodyLimit::max(MAX_CALL_BYTES)))
        .route("/files/{run}/{*path}", get(file::<H>))
        .route_layer(from_fn_with_state(access.clone(), access::check_key))
        .with_state(handler.clone());
    let without_key = Router::new()
        .route("/key", post(redeem_token::<H>).layer(DefaultBodyLimit::max(100)))
        .route("/feed", get(feed::<H>))
        .with_state((access.clone(), handler));
    without_key
        .merge(with_key)
        .fallback(get(assets::serve))
        .layer(from_fn_with_state(access, access::check_peer_and_origin))
}

async fn redeem_token<H>(
    State((access, _)): State<(Arc<Access>, Arc<H>)>,
    token: String,
) -> Response {
    match access.keys.redeem(&token) {
        Ok(key) => key.map_or_else(access::unauthorized, IntoResponse::into_response),
        Err(error) => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot store the key: {error}."))
                .into_response()
        }
    }
}

async fn call<H: PageHandler>(State(handler): State<Arc<H>>, body: Bytes) -> Response {
    // The call runs in its own task, so that it completes even if the page disconnects.
    match tokio::spawn(async move { handler.call(&body).await }).await {
        Ok(reply) => ([(header::CONTENT_TYPE, "application/json")], reply).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// Serves every file as an attachment, because a site controls the content of a download.
async fn file<H: PageHandler>(
    State(handler): State<Arc<H>>,
    Path((run, path)): Path<(String, String)>,
) -> Response {
    let opened = async { tokio::fs::File::open(handler.file(&run, &path)?).await.ok() };
    let Some(file) = opened.await else { return StatusCode::NOT_FOUND.into_response() };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(file, 64 << 10))).into_response()
}

async fn feed<H: PageHandler>(
    State((access, handler)): State<(Arc<Access>, Arc<H>)>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.max_message_size(MAX_MESSAGE_BYTES).on_upgrade(async move |mut socket| {
        let mut revoked = access.keys.revoked.subscribe();
        // A page cannot set headers on a WebSocket, so it sends the key as the first message.
        let Ok(Some(Ok(Message::Text(key)))) = timeout(KEY_TIMEOUT, socket.recv()).await else {
            return;
        };
        if access.keys.is_valid(&key) {
            let (to_handler, incoming) = mpsc::channel(256);
            let (outgoing, from_handler) = mpsc::channel(1);
            tokio::select! {
                () = handler.feed(incoming, outgoing) => return,
                _ = relay(&mut socket, to_handler, from_handler) => return,
                _ = revoked.changed() => {}
            }
        }
        let _ = socket
            .send(Message::Close(Some(CloseFrame { code: CLOSE_UNAUTHORIZED, reason: "".into() })))
            .await;
    })
}

async fn relay(
    socket: &mut WebSocket,
    to_handler: mpsc::Sender<String>,
    mut from_handler: mpsc::Receiver<String>,
) -> Option<()> {
    loop {
        tokio::select! {
            message = socket.recv() => {
                if let Message::Text(text) = message?.ok()? {
                    to_handler.send(text.as_str().into()).await.ok()?;
                }
            }
            text = from_handler.recv() => socket.send(text?.into()).await.ok()?,
        }
    }
}
