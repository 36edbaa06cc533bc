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

const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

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
            source.take().inspect(|previous| previous.send(StopScreencast {}));
            let start = StartScreencast { format: ImageFormat::Jpeg, quality: QUALITY };
            // Chromium refuses while a tab changes its document. A frozen page only answers late.
            match timeout(REPLY_TIMEOUT, current.call(start)).await {
                Ok(Err(_)) if !self.page.state.lock().has_ended => sleep(RETRY_INTERVAL).await,
                _ => source = Some(current),
            }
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
            if let Ok(Ok(jpeg)) = timeout(REPLY_TIMEOUT, capture).await {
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

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::cdp::Connection;
    use crate::cdp::types::SessionId;
    use crate::state::SharedState;

    #[tokio::test]
    async fn start_that_fails_is_tried_again() {
        let (state, session) = (SharedState::new(), SessionId::from("tab".to_owned()));
        let tab = state.lock().tabs.open("frame".to_owned().into(), session.clone(), None);
        state.lock().tabs.current = tab;
        let (pipe, mut browser) = tokio::io::duplex(4096);
        let cdp = Connection::new(pipe);
        let screencast = Screencast::new(Page::current(cdp.clone(), state));
        tokio::spawn(async move { screencast.run(Duration::default).await });
        for _ in 0..2 {
            let mut call = Vec::with_capacity(4096);
            timeout(Duration::from_secs(30), browser.read_buf(&mut call)).await.unwrap().unwrap();
            assert!(String::from_utf8_lossy(&call).contains("Page.startScreencast"));
            cdp.fail_calls_of(&session);
        }
    }
}
