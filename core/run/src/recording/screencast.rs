//! The frames of the live view, and the video that is made of them.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::Browser;
use hb_desktop::Desktop;
use hb_store::video::Video;
use tokio::time::{Instant, sleep};

use super::pictures::desktop_picture;
use crate::approvals::ApprovalQueue;
use crate::info::RunInfo;
use crate::log;

/// The pauses between bursts of a browser's frames.
const WATCHED_INTERVAL: Duration = Duration::from_millis(40);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(1);

/// The least time between two frames of a video.
const BROWSER_VIDEO_INTERVAL: Duration = Duration::from_millis(200);
const DESKTOP_VIDEO_INTERVAL: Duration = Duration::from_secs(1);

pub struct Screencast {
    info: Arc<RunInfo>,
    approvals: Arc<ApprovalQueue>,
    watchers: AtomicUsize,
    was_watched: AtomicBool,
}

/// Counts as an open live view, until it is dropped.
pub struct Watcher(Arc<Screencast>);

impl Screencast {
    pub(crate) fn new(info: &Arc<RunInfo>, approvals: &Arc<ApprovalQueue>) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            approvals: approvals.clone(),
            watchers: AtomicUsize::new(0),
            was_watched: AtomicBool::new(false),
        })
    }

    pub fn watch(self: &Arc<Self>) -> Watcher {
        self.watchers.fetch_add(1, Relaxed);
        self.was_watched.store(true, Relaxed);
        Watcher(self.clone())
    }

    /// The video of a run that went well is kept only if someone has watched the run.
    pub(crate) fn was_watched(&self) -> bool {
        self.was_watched.load(Relaxed)
    }

    /// Returns when the browser has gone.
    pub(crate) async fn record_browser(&self, browser: &Browser) {
        let interval =
            || if self.watchers.load(Relaxed) > 0 { WATCHED_INTERVAL } else { UNWATCHED_INTERVAL };
        let source = browser.screencast();
        tokio::select! {
            () = source.run(interval) => {}
            never = self.go_on_without(self.write_browser_video(browser)) => never,
        }
    }

    /// It never returns.
    pub(crate) async fn record_desktop<Never>(&self, desktop: &Desktop) -> Never {
        self.go_on_without(self.write_desktop_video(desktop)).await
    }

    /// A video that cannot be written does not end the run.
    async fn go_on_without<Never>(&self, video: impl Future<Output = io::Result<()>>) -> Never {
        if let Err(error) = video.await {
            log::write(format_args!("the video of {} ends here: {error}", self.info.id));
        }
        pending().await
    }

    async fn write_browser_video(&self, browser: &Browser) -> io::Result<()> {
        let mut frames = browser.screencast().frames();
        let began = Instant::now();
        let mut video = Video::create(&self.info.folder())?;
        while frames.changed().await.is_ok() {
            self.approvals.until(|state| !state.is_taken_over()).await;
            let jpeg = BASE64_STANDARD.decode(frames.borrow_and_update().as_bytes());
            jpeg.map_or(Ok(()), |jpeg| video.add(began.elapsed(), &jpeg))?;
            sleep(BROWSER_VIDEO_INTERVAL).await;
        }
        Ok(())
    }

    async fn write_desktop_video(&self, desktop: &Desktop) -> io::Result<()> {
        let began = Instant::now();
        let mut video = Video::create(&self.info.folder())?;
        let mut previous = Vec::new();
        loop {
            if let Some(jpeg) = desktop_picture(desktop, &self.approvals).await
                && jpeg != previous
            {
                video.add(began.elapsed(), &jpeg)?;
                previous = jpeg;
            }
            // The timeout catches what was drawn between the picture and this call.
            let _ = desktop.await_drawing(3 * DESKTOP_VIDEO_INTERVAL).await;
            sleep(DESKTOP_VIDEO_INTERVAL).await;
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.watchers.fetch_sub(1, Relaxed);
    }
}
