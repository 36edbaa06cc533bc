//! The live view of a desktop. Its VNC bytes go through the page's feed and the sandbox's link, and have no port.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_ui::Viewer;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use super::make_inert;
use crate::random_hex;
use crate::run::Run;

/// What noVNC sends.
#[derive(Deserialize)]
pub(super) struct Piece {
    /// Its URL. One that has been replaced may still speak.
    viewer: String,
    bytes: String,
}

/// Only a frame on the page at `origin` can show it.
pub(super) async fn show(
    run: Arc<Run>,
    origin: String,
    mut heard: mpsc::Receiver<Piece>,
    said: mpsc::Sender<String>,
) -> Option<()> {
    let (_watcher, desktop) = (run.watcher(), run.desktop().await.ok()?);
    let viewer = Viewer::of_desktop(desktop.viewer.clone(), &origin, &random_hex(32)).await.ok()?;
    let (mut from, mut to) = tokio::io::split(desktop.vnc().await.ok()?);
    let mut news = json!({ "run": run.id, "viewer": viewer.url(), "apps": desktop.apps() });
    make_inert(&mut news);
    said.send(news.to_string()).await.ok()?;
    let telling = async {
        let mut bytes = vec![0; 64 << 10];
        loop {
            let size = from.read(&mut bytes).await.ok().filter(|size| *size > 0)?;
            let news = json!({ "run": run.id, "vnc": BASE64_STANDARD.encode(bytes.get(..size)?) });
            said.send(news.to_string()).await.ok()?;
        }
    };
    let hearing = async {
        let mut messages = hb_desktop::Viewer::default();
        loop {
            let piece = heard.recv().await?;
            if piece.viewer == viewer.url() {
                for message in messages.hear(&BASE64_STANDARD.decode(piece.bytes).ok()?)? {
                    if run.admits(&message) {
                        to.write_all(&message.bytes).await.ok()?;
                    }
                }
            }
        }
    };
    tokio::select! { end = telling => end, end = hearing => end }
}
