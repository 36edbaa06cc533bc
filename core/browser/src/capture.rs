//! Has Chromium take pictures of a tab, without one spoiling another.
//!
//! For a picture of a part, Chromium resizes the view, and sets it back once any picture is taken. If that was
//! another one, the part comes out as the first screenful repeated.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{RwLock, oneshot};
use tokio::time::timeout;

use crate::Browser;
use crate::fault::{Fault, Result};

/// A frozen page may never answer, so a picture keeps others waiting no longer than this.
const VIEW_TIMEOUT: Duration = Duration::from_secs(5);
const PART_TIMEOUT: Duration = Duration::from_secs(60);

/// Pictures of the view share it. One of a part has it alone.
pub(crate) type Camera = Arc<RwLock<()>>;

impl Browser {
    /// The result of `Page.captureScreenshot` in the tab that has this session.
    pub(crate) async fn capture(&self, session: &str, params: Value) -> Result<Value> {
        let camera = {
            let state = self.state();
            let tab = state.tabs.values().find(|tab| tab.session == session);
            tab.map(|tab| tab.camera.clone()).unwrap_or_default()
        };
        let (turn, time): (Box<dyn Send>, _) = match params.get("clip") {
            Some(_) => (Box::new(camera.write_owned().await), PART_TIMEOUT),
            None => (Box::new(camera.read_owned().await), VIEW_TIMEOUT),
        };
        let mut taking = Box::pin(self.cdp.call(session, "Page.captureScreenshot", params));
        let (sender, taken) = oneshot::channel();
        // Chromium goes on with it even if the caller gives up.
        tokio::spawn(async move {
            let in_time = timeout(time, &mut taking).await;
            drop(turn);
            let _ = sender.send(match in_time {
                Ok(result) => result,
                Err(_) => taking.await,
            });
        });
        taken.await.map_err(|_| Fault::browser("its page has gone"))?
    }
}
