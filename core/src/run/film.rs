//! The live view's frames, and the video that is made of them.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::Browser;
use tokio::time::{Instant, sleep};

use super::Run;
use crate::daemon::log;
use crate::video::Video;

/// The rests between frames. Each lets a few through.
const WHILE_WATCHED: Duration = Duration::from_millis(40);
const UNWATCHED: Duration = Duration::from_secs(1);

const BETWEEN_KEPT_FRAMES: Duration = Duration::from_millis(200);

/// Counts as a person who watches.
pub(crate) struct Watcher(Arc<Run>);

impl Run {
    pub(crate) fn watcher(self: &Arc<Self>) -> Watcher {
        self.change(|live| (live.watchers, live.was_watched) = (live.watchers + 1, true));
        Watcher(self.clone())
    }

    /// Films for as long as the browser lives. Whether the video is kept is settled at the run's end.
    pub(super) async fn film(&self, browser: &Browser) {
        let pause = || if self.live.borrow().watchers > 0 { WHILE_WATCHED } else { UNWATCHED };
        let recording = async {
            // The run goes on without its video.
            if let Err(error) = self.record_video(browser).await {
                log(format_args!("the video of {} ends here: {error}", self.id));
            }
            std::future::pending().await
        };
        tokio::select! {
            () = browser.film(pause) => {}
            () = recording => {}
        }
    }

    async fn record_video(&self, browser: &Browser) -> std::io::Result<()> {
        let (mut screen, began) = (browser.screen(), Instant::now());
        let mut video = Video::create(&self.folder())?;
        while screen.changed().await.is_ok() {
            // What the person types shows on the page.
            self.until(|live| (!live.is_taken_over()).then_some(())).await;
            let jpeg = BASE64_STANDARD.decode(screen.borrow_and_update().as_bytes());
            jpeg.map_or(Ok(()), |jpeg| video.add(began.elapsed(), &jpeg))?;
            sleep(BETWEEN_KEPT_FRAMES).await;
        }
        Ok(())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.change(|live| live.watchers -= 1);
    }
}
