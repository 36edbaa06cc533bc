//! The live view: a JPEG of the current tab each time that it is painted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cdp::Session;
use crate::cdp::events::ScreencastFrame;
use crate::cdp::methods::{
    AckScreencastFrame, CaptureScreenshot, ImageFormat, StartScreencast, StopScreencast,
};
use crate::page::Page;
use crate::screenshot::Screenshots;
use crate::sync::lock;

const QUALITY: u8 = 60;
const MAX_FRAME_BYTES: usize = 4 << 20;

/// Chromium drops new frames while this many are unacknowledged.
const CHROMIUM_FRAME_WINDOW: usize = 3;

/// Bounds the memory for a browser that ignores that window.
const MAX_UNACKNOWLEDGED: usize = 100;

const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(1);

/// The live view of the current tab. Clones share it.
#[derive(Clone)]
pub struct Screencast {
    page: Page,
    latest: watch::Sender<Arc<str>>,
    unacknowledged: Arc<Mutex<Vec<(Session, AckScreencastFrame)>>>,
}

impl Screencast {
    pub(crate) fn new(page: Page) -> Self {
        Self { page, latest: watch::Sender::default(), unacknowledged: Arc::default() }
    }

    /// The latest frame, as a JPEG in Base64. It is empty at first.
    pub fn frames(&self) -> watch::Receiver<Arc<str>> {
        self.latest.subscribe()
    }

    /// Produces frames until the browser exits. `interval` gives the pause after each.
    pub async fn run(&self, interval: impl Fn() -> Duration) {
        let mut source: Option<Session> = None;
        loop {
            let source_id = source.as_ref().map(Session::id);
            let change = self.page.state.until(|state| {
                let current = &self.page.tab(state).ok()?.session;
                let has_frames = !lock(&self.unacknowledged).is_empty();
                (Some(current) != source_id || has_frames).then(|| self.page.cdp.session(current))
            });
            let Ok(current) = change.await else { return };
            if Some(current.id()) == source_id {
                sleep(interval()).await;
                self.acknowledge().await;
                continue;
            }
            source.iter().for_each(|previous| previous.send(StopScreencast {}));
            current.send(StartScreencast { format: ImageFormat::Jpeg, quality: QUALITY });
            source = Some(current);
        }
    }

    async fn acknowledge(&self) {
        let frames = std::mem::take(&mut *lock(&self.unacknowledged));
        let may_have_dropped_frames = frames.len() >= CHROMIUM_FRAME_WINDOW;
        frames.into_iter().for_each(|(session, acknowledgement)| session.send(acknowledgement));
        // If the page's last paint was dropped, no later frame would show it.
        if may_have_dropped_frames {
            let screenshots = Screenshots(&self.page);
            let capture = screenshots.capture(CaptureScreenshot::jpeg(QUALITY));
            if let Ok(Ok(jpeg)) = timeout(SCREENSHOT_TIMEOUT, capture).await {
                self.publish(&jpeg);
            }
        }
    }

    /// Frames of a tab that is no longer current must still be acknowledged.
    pub(crate) fn expect_acknowledgement(&self, session: Session, frame: &ScreencastFrame) {
        let mut unacknowledged = lock(&self.unacknowledged);
        if unacknowledged.len() < MAX_UNACKNOWLEDGED {
            unacknowledged.push((session, AckScreencastFrame { session_id: frame.session_id }));
        }
    }

    pub(crate) fn publish(&self, jpeg: &str) {
        if jpeg.len() <= MAX_FRAME_BYTES && **self.latest.borrow() != *jpeg {
            self.latest.send_replace(jpeg.into());
        }
    }
}
