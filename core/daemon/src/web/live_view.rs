//! Streams one run's screen to one open page.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::{Feature, random_hex};
use hb_desktop::ViewerStream;
use hb_run::Run;
use hb_ui::ViewerServer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{DesktopApp, FeedEvent, VncChunk, encode};

/// Changes that come closer together than this are sent as one.
pub(super) const DEBOUNCE: Duration = Duration::from_millis(25);

const MAX_QUEUED_CHUNKS: usize = 4096;

/// The sending side of one page's feed. Each method returns `None` once the page has disconnected.
#[derive(Clone)]
pub(super) struct FeedSender(pub(super) mpsc::Sender<String>);

impl FeedSender {
    async fn send(&self, event: &FeedEvent<'_>) -> Option<()> {
        self.0.send(encode(event)).await.ok()
    }

    /// Sends `event` unless it equals `last_sent`, which this updates.
    pub(super) async fn send_if_changed(
        &self,
        event: &FeedEvent<'_>,
        last_sent: &mut String,
    ) -> Option<()> {
        let message = encode(event);
        if message != *last_sent {
            last_sent.clone_from(&message);
            self.0.send(message).await.ok()?;
        }
        Some(())
    }
}

/// The stream stops when this is dropped.
pub(super) struct LiveView {
    _task: AbortOnDropHandle<Option<()>>,
    pub(super) vnc_input: mpsc::Sender<VncChunk>,
}

impl LiveView {
    /// `origin` is the card page's, which alone may frame a desktop's viewer.
    pub(super) fn start(run: Arc<Run>, origin: &str, feed: FeedSender) -> Self {
        let (vnc_input, chunks) = mpsc::channel(MAX_QUEUED_CHUNKS);
        let task = match run.info.profile.feature {
            Feature::Desktop => tokio::spawn(relay_desktop(run, origin.into(), chunks, feed)),
            Feature::Browse | Feature::Test => tokio::spawn(stream_browser(run, feed)),
        };
        Self { _task: AbortOnDropHandle::new(task), vnc_input }
    }
}

/// A slow page gets the latest frame, and no backlog.
async fn stream_browser(run: Arc<Run>, feed: FeedSender) -> Option<()> {
    let _watcher = run.screencast.watch();
    let browser = run.lifecycle.browser().await.ok()?;
    let mut frames = browser.screencast().frames();
    let mut changes = browser.changes();
    let mut last_window = String::new();
    frames.mark_changed();
    loop {
        let window = FeedEvent::Window { run: run.id(), window: browser.tabs().window() };
        feed.send_if_changed(&window, &mut last_window).await?;
        tokio::select! {
            biased;
            _ = frames.changed() => {
                let jpeg = frames.borrow_and_update().clone();
                feed.send(&FeedEvent::Frame { run: run.id(), jpeg: &jpeg }).await?;
            }
            _ = changes.changed() => sleep(DEBOUNCE).await,
        }
    }
}

/// Relays VNC between the page's feed and the sandbox's link, so that VNC needs no port.
async fn relay_desktop(
    run: Arc<Run>,
    origin: String,
    mut chunks: mpsc::Receiver<VncChunk>,
    feed: FeedSender,
) -> Option<()> {
    let _watcher = run.screencast.watch();
    let desktop = run.lifecycle.desktop().await.ok()?;
    let viewer =
        ViewerServer::of_desktop(desktop.viewer.clone(), &origin, &random_hex(32)).await.ok()?;
    let (mut from_desktop, mut to_desktop) = tokio::io::split(desktop.vnc().await.ok()?);
    let apps = desktop
        .available_apps()
        .into_iter()
        .map(|app| DesktopApp { name: app.app, title: app.title });
    feed.send(&FeedEvent::Viewer { run: run.id(), url: viewer.url(), apps: apps.collect() })
        .await?;
    let output = async {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let size = from_desktop.read(&mut buffer).await.ok().filter(|size| *size > 0)?;
            let bytes = BASE64_STANDARD.encode(buffer.get(..size)?);
            feed.send(&FeedEvent::Vnc { run: run.id(), bytes: &bytes }).await?;
        }
    };
    let input = async {
        let mut parser = ViewerStream::default();
        loop {
            let chunk = chunks.recv().await?;
            if chunk.viewer != viewer.url() {
                continue;
            }
            for message in parser.push(&BASE64_STANDARD.decode(chunk.bytes).ok()?)? {
                // Keys and clicks reach the desktop only during a takeover.
                if !message.is_input || run.takeover.admit_input().is_ok() {
                    to_desktop.write_all(&message.bytes).await.ok()?;
                }
            }
        }
    };
    tokio::select! { end = output => end, end = input => end }
}
