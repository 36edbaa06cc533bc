//! The conversation with one open page: news and live views go out, and the person's inputs come in.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hb_browser::Input;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{make_inert, vnc};
use crate::daemon::Daemon;
use crate::notice::Feature;
use crate::run::Run;

/// Changes that come together go out as one.
const REST: Duration = Duration::from_millis(25);

const MAX_PIECES: usize = 4096;
const MAX_ENDED: u32 = 1000;

#[derive(Deserialize)]
#[serde(tag = "says", rename_all = "kebab-case")]
enum Heard {
    /// The runs whose live view is in sight, and how many ended ones to list.
    Watch {
        runs: Vec<String>,
        ended: u32,
    },
    Input {
        run: String,
        input: Input,
    },
    Vnc {
        run: String,
        piece: vnc::Piece,
    },
}

/// Counts as an open page.
struct Viewer<'a>(&'a Daemon);

impl Daemon {
    pub(super) async fn feed(&self, heard: mpsc::Receiver<String>, said: mpsc::Sender<String>) {
        self.page.viewers.fetch_add(1, Relaxed);
        let (_viewer, ended) = (Viewer(self), watch::Sender::new(10));
        tokio::select! {
            () = self.listen(heard, &said, &ended) => {}
            _ = self.tell(&said, ended.subscribe()) => {}
        }
    }

    async fn listen(
        &self,
        mut heard: mpsc::Receiver<String>,
        said: &mpsc::Sender<String>,
        listed: &watch::Sender<u32>,
    ) {
        let mut views = HashMap::<_, (_, mpsc::Sender<_>)>::new();
        while let Some(message) = heard.recv().await {
            match serde_json::from_str(&message) {
                Ok(Heard::Input { run, input }) => {
                    self.open_run(&run).iter().for_each(|run| run.operate(&input))
                }
                Ok(Heard::Vnc { run, piece }) => {
                    // A desktop that takes nothing must not hold up the page's other runs.
                    if views.get(&run).is_some_and(|(_, view)| view.try_send(piece).is_err()) {
                        views.remove(&run);
                    }
                }
                Ok(Heard::Watch { runs, ended }) => {
                    listed.send_replace(ended.min(MAX_ENDED));
                    views.retain(|id, _| runs.contains(id));
                    for run in self.open_runs().into_iter().filter(|run| runs.contains(&run.id)) {
                        let id = run.id.clone();
                        views.entry(id).or_insert_with(|| {
                            let (to_view, heard) = mpsc::channel(MAX_PIECES);
                            let task = match self
                                .page
                                .origin()
                                .filter(|_| run.feature() == Feature::Desktop)
                            {
                                Some(origin) => {
                                    tokio::spawn(vnc::show(run, origin, heard, said.clone()))
                                }
                                None => tokio::spawn(show(run, said.clone())),
                            };
                            (AbortOnDropHandle::new(task), to_view)
                        });
                    }
                }
                Err(_) => return,
            }
        }
    }

    async fn tell(
        &self,
        said: &mpsc::Sender<String>,
        mut ended: watch::Receiver<u32>,
    ) -> Option<()> {
        let (mut changes, mut told) = (self.changed.subscribe(), Value::Null);
        loop {
            let count = *ended.borrow_and_update();
            say_if_new(said, &mut told, json!({ "overview": self.overview(count) })).await?;
            sleep(REST).await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = ended.changed() => {}
            }
        }
    }
}

/// Sends a run's live view. A slow page gets the latest frame, and no backlog.
async fn show(run: Arc<Run>, said: mpsc::Sender<String>) -> Option<()> {
    let (_watcher, browser) = (run.watcher(), run.browser().await.ok()?);
    let (mut screen, mut changes, mut told) = (browser.screen(), browser.changes(), Value::Null);
    screen.mark_changed();
    loop {
        say_if_new(&said, &mut told, json!({ "run": run.id, "window": browser.window() })).await?;
        tokio::select! {
            biased;
            _ = screen.changed() => {
                let jpeg = screen.borrow_and_update().clone();
                said.send(json!({ "run": run.id, "jpeg": *jpeg }).to_string()).await.ok()?;
            }
            _ = changes.changed() => sleep(REST).await,
        }
    }
}

async fn say_if_new(said: &mpsc::Sender<String>, told: &mut Value, mut news: Value) -> Option<()> {
    make_inert(&mut news);
    if news != *told {
        said.send(news.to_string()).await.ok()?;
        *told = news;
    }
    Some(())
}

impl Drop for Viewer<'_> {
    fn drop(&mut self) {
        self.0.page.viewers.fetch_sub(1, Relaxed);
    }
}
