//! The feed of one open page: the overview and the live views go out, and the user's input comes in.

use std::collections::HashMap;

use hb_api::request::build_id;
use hb_run::log;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::cards;
use super::live_view::{DEBOUNCE, FeedSender, LiveView};
use super::protocol::{ApprovalCard, FeedCommand, FeedEvent, Overview, RunHeader};
use crate::registry::Registry;

/// How many ended runs the overview lists until the page asks for more, and at most.
const INITIAL_ENDED_RUNS: u32 = 10;
const MAX_ENDED_RUNS: u32 = 1000;

/// The limit applies to each run, so that one with a flood of holds hides no other's.
const MAX_CARDS_PER_RUN: usize = 20;

/// Serves the feed until the page disconnects or sends a malformed message.
pub(crate) async fn serve(
    registry: &Registry,
    origin: &str,
    incoming: mpsc::Receiver<String>,
    outgoing: mpsc::Sender<String>,
) {
    let _tab = registry.services().card_page.open_tab();
    let (ended_limit, limit_changes) = watch::channel(INITIAL_ENDED_RUNS);
    let feed = FeedSender(outgoing);
    let page = OpenPage { registry, origin, feed: &feed, ended_limit, views: HashMap::new() };
    tokio::select! {
        _ = page.receive(incoming) => {}
        _ = send_overviews(registry, &feed, limit_changes) => {}
    }
}

/// What one page has asked to see.
struct OpenPage<'a> {
    registry: &'a Registry,
    origin: &'a str,
    feed: &'a FeedSender,
    ended_limit: watch::Sender<u32>,
    /// By the id of the run.
    views: HashMap<String, LiveView>,
}

impl OpenPage<'_> {
    async fn receive(mut self, mut incoming: mpsc::Receiver<String>) -> Option<()> {
        loop {
            match serde_json::from_str(&incoming.recv().await?).ok()? {
                FeedCommand::Watch { runs, ended } => {
                    self.ended_limit.send_replace(ended.min(MAX_ENDED_RUNS));
                    self.show_only(&runs);
                }
                FeedCommand::Input { run, input } => {
                    if let Some(run) = self.registry.get(&run) {
                        run.takeover.send_input(&input);
                    }
                }
                FeedCommand::Vnc { run, chunk } => {
                    // A desktop that reads nothing loses its view, and does not stall the other runs.
                    let view = self.views.get(&run);
                    if view.is_some_and(|view| view.vnc_input.try_send(chunk).is_err()) {
                        self.views.remove(&run);
                    }
                }
            }
        }
    }

    fn show_only(&mut self, visible: &[String]) {
        self.views.retain(|id, _| visible.contains(id));
        for handle in visible.iter().filter_map(|id| self.registry.get(id)) {
            let view = self.views.entry(handle.id().into());
            view.or_insert_with(|| LiveView::start(handle.run, self.origin, self.feed.clone()));
        }
    }
}

async fn send_overviews(
    registry: &Registry,
    feed: &FeedSender,
    mut ended_limit: watch::Receiver<u32>,
) -> Option<()> {
    let mut changes = registry.services().changed.subscribe();
    let mut last_sent = String::new();
    loop {
        let limit = *ended_limit.borrow_and_update();
        feed.send_if_changed(&FeedEvent::Overview(overview(registry, limit)), &mut last_sent)
            .await?;
        sleep(DEBOUNCE).await;
        tokio::select! {
            _ = changes.changed() => {}
            _ = ended_limit.changed() => {}
        }
    }
}

/// If the records cannot be read, the lists of runs and schedules are empty, and the queue still works.
fn overview(registry: &Registry, ended_limit: u32) -> Overview {
    let open_runs = registry.open_runs();
    let mut queue = Vec::<ApprovalCard>::new();
    let mut unlisted = 0;
    for run in &open_runs {
        let cards = cards::of_run(&run.info.name, run.holds_for_user());
        unlisted += cards.len().saturating_sub(MAX_CARDS_PER_RUN);
        for card in cards.into_iter().take(MAX_CARDS_PER_RUN) {
            if queue.iter().all(|shown| shown.key != card.key) {
                queue.push(card);
            }
        }
    }
    let records = &registry.services().records;
    let runs = log::if_unrecorded(records.runs.open_and_recent(ended_limit)).unwrap_or_default();
    let runs = runs.into_iter().map(|(record, setup)| {
        let open = open_runs.iter().find(|run| run.id() == record.id);
        let revision = open.map(|run| run.info.changes.revision());
        let hold_seconds = open.map(|run| run.info.hold_time().as_secs());
        let withheld = open.map(|run| run.approvals.state().withheld()).unwrap_or_default();
        let given_up = open.map(|run| run.given_up_for_user()).unwrap_or_default();
        RunHeader { record, setup, revision, hold_seconds, withheld, given_up }
    });
    let schedules = log::if_unrecorded(records.schedules.all()).unwrap_or_default();
    let paused = schedules.into_iter().filter(|schedule| schedule.paused.is_some());
    let paused = paused.map(|schedule| schedule.routine).collect();
    Overview { build: build_id(), queue, unlisted, runs: runs.collect(), paused }
}
