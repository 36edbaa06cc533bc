//! The page's files, its calls, and its feed.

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

use crate::{Desk, Site, assets, gate};

/// A call to share brings its masked pictures.
const MAX_CALL_BYTES: usize = 128 << 20;
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const FOR_THE_KEY: Duration = Duration::from_secs(10);

/// The code that closes a feed whose key is wrong.
const LOCKED: u16 = 4001;

pub(crate) fn all<D: Desk>(site: Arc<Site>, desk: Arc<D>) -> Router {
    let locked = Router::new()
        .route("/call", post(call::<D>).layer(DefaultBodyLimit::max(MAX_CALL_BYTES)))
        .route("/files/{run}/{*path}", get(file::<D>))
        .route_layer(from_fn_with_state(site.clone(), gate::check_key))
        .with_state(desk.clone());
    let open = Router::new()
        .route("/key", post(key::<D>).layer(DefaultBodyLimit::max(100)))
        .route("/feed", get(feed::<D>))
        .with_state((site.clone(), desk));
    open.merge(locked)
        .fallback(get(assets::serve))
        .layer(from_fn_with_state(site, gate::check_place))
}

async fn key<D>(State((site, _)): State<(Arc<Site>, Arc<D>)>, token: String) -> Response {
    match site.keys.redeem(&token) {
        Ok(key) => key.map_or_else(gate::locked, IntoResponse::into_response),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot keep the key: {error}."))
            .into_response(),
    }
}

async fn call<D: Desk>(State(desk): State<Arc<D>>, body: Bytes) -> Response {
    // A call is carried through, whether or not its page stays.
    match tokio::spawn(async move { desk.call(&body).await }).await {
        Ok(reply) => {
            ([(header::CONTENT_TYPE, "application/json")], reply.to_string()).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// A site chose what is in a download, so no file is ever given a type that a browser would show.
async fn file<D: Desk>(
    State(desk): State<Arc<D>>,
    Path((run, path)): Path<(String, String)>,
) -> Response {
    let opened = async { tokio::fs::File::open(desk.file(&run, &path)?).await.ok() };
    let Some(file) = opened.await else { return StatusCode::NOT_FOUND.into_response() };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(file, 64 << 10))).into_response()
}

async fn feed<D: Desk>(
    State((site, desk)): State<(Arc<Site>, Arc<D>)>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.max_message_size(MAX_MESSAGE_BYTES).on_upgrade(async move |mut socket| {
        let mut forgotten = site.keys.forgotten.subscribe();
        // A WebSocket cannot have headers, so its first message is the key.
        let Ok(Some(Ok(Message::Text(key)))) = timeout(FOR_THE_KEY, socket.recv()).await else {
            return;
        };
        if site.keys.admits(&key) {
            let ((to_desk, heard), (said, from_desk)) = (mpsc::channel(256), mpsc::channel(1));
            tokio::select! {
                () = desk.attend(heard, said) => return,
                _ = relay(&mut socket, to_desk, from_desk) => return,
                _ = forgotten.changed() => {}
            }
        }
        let _ =
            socket.send(Message::Close(Some(CloseFrame { code: LOCKED, reason: "".into() }))).await;
    })
}

async fn relay(
    socket: &mut WebSocket,
    to_desk: mpsc::Sender<String>,
    mut from_desk: mpsc::Receiver<String>,
) -> Option<()> {
    loop {
        tokio::select! {
            message = socket.recv() => {
                if let Message::Text(text) = message?.ok()? {
                    to_desk.send(text.as_str().into()).await.ok()?;
                }
            }
            text = from_desk.recv() => socket.send(text?.into()).await.ok()?,
        }
    }
}
