//! What the current tab looks like, as it changes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Browser;
use crate::cdp::Fields;
use crate::fault::clip;
use crate::state::{Phase, State};

const MAX_FRAME_BYTES: usize = 4 << 20;

/// With so many frames unanswered, Chromium drops the next.
const MAX_UNANSWERED: usize = 3;

impl Browser {
    /// Each new look of the current tab: a JPEG, in Base64. It is empty at first.
    pub fn screen(&self) -> watch::Receiver<Arc<str>> {
        self.screen.subscribe()
    }

    /// Keeps `screen` up for as long as the browser lives. After a frame it rests for `pause`.
    pub async fn film(&self, pause: impl Fn() -> Duration) {
        let (format, mut filmed) = (json!({ "format": "jpeg", "quality": 60 }), String::new());
        loop {
            let news = self.until(|state| {
                let session = state.tab().ok()?.session.clone();
                (session != filmed || !state.painted.is_empty()).then_some(session)
            });
            let Ok(session) = news.await else { return };
            if session != filmed {
                self.cdp.send(&filmed, "Page.stopScreencast", json!({}));
                self.cdp.send(&session, "Page.startScreencast", format.clone());
                filmed = session;
                continue;
            }
            sleep(pause()).await;
            let painted = std::mem::take(&mut self.state().painted);
            for (session, id) in &painted {
                self.cdp.send(session, "Page.screencastFrameAck", json!({ "sessionId": id }));
            }
            // A dropped frame may have been the last.
            if painted.len() >= MAX_UNANSWERED {
                let still = self.capture(&session, format.clone());
                if let Ok(Ok(still)) = timeout(Duration::from_secs(1), still).await {
                    self.show(still.text("/data"));
                }
            }
        }
    }

    /// What stands round the page in a browser's window: its address, the tabs, and a dialog.
    pub fn window(&self) -> Value {
        let state = &mut *self.state();
        let dialog = state.dialog_tab().and_then(|(_, tab)| tab.dialog.as_ref());
        let dialog =
            json!(dialog.map(|it| crate::merge(json!(it), json!({ "suggested": it.suggested }))));
        let tabs = state.tabs.iter().map(|(number, tab)| {
            let url = state.frames.get(&tab.main).and_then(|it| url::Url::parse(&it.url).ok());
            // A page can put another site's name where a user's would stand.
            let (site, path) =
                url.filter(url::Url::has_host).map_or_else(Default::default, |url| {
                    (url.origin().ascii_serialization(), clip(url.path(), 200))
                });
            let is_loading = tab.progress.phase != Phase::Idle;
            json!({ "tab": number, "site": site, "path": path, "loading": is_loading })
        });
        json!({ "tabs": tabs.collect::<Vec<_>>(), "current": state.current, "dialog": dialog })
    }

    pub(crate) fn on_paint(&self, state: &mut State, tab: u32, session: &str, said: &Value) {
        if state.painted.len() < 100 {
            state.painted.push((session.into(), said.number("/sessionId") as i64));
        }
        if tab == state.current {
            self.show(said.text("/data"));
        }
    }

    fn show(&self, frame: &str) {
        if frame.len() <= MAX_FRAME_BYTES && **self.screen.borrow() != *frame {
            self.screen.send_replace(frame.into());
        }
    }
}
