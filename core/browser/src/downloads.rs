//! Follows downloads into the sandbox's `/downloads`. Its caller fetches them from there.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Browser;
use crate::cdp::{Fields, ROOT};
use crate::fault::{Result, clip};
use crate::state::{Phase, State};

pub(crate) const FOLDER: &str = "/downloads";

const MAX_DOWNLOADS: usize = 200;

#[derive(Clone, Serialize)]
pub(crate) struct Download {
    #[serde(skip)]
    id: String,
    #[serde(skip)]
    pub(crate) seq: u64,
    /// The person's own, of which an agent is not told.
    #[serde(skip)]
    pub(crate) is_by_hand: bool,
    /// A hash of its whole URL and name, which are kept only in part.
    #[serde(skip)]
    identity: u64,
    name: String,
    url: String,
    state: Stage,
    size: u64,
    path: Option<String>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    Receiving,
    /// It is whole, in the sandbox.
    #[serde(rename = "receiving")]
    Arrived,
    Saved,
    Failed,
}

/// A download in the sandbox. The page chose its name.
pub struct Arrival {
    /// Where it is, or will be once it is whole.
    pub path: String,
    /// What to call it.
    pub name: String,
    /// Its size in bytes so far.
    pub size: u64,
    /// Whether the person started it.
    pub is_by_hand: bool,
    /// Why it will never be whole.
    pub error: Option<String>,
}

impl Download {
    fn source(&self) -> String {
        format!("{FOLDER}/{}", self.id)
    }

    fn was_repeated(&self, all: &[Self]) -> bool {
        self.state == Stage::Failed
            && all.iter().any(|later| later.seq > self.seq && later.identity == self.identity)
    }

    fn arrival(&self) -> Arrival {
        let Self { name, size, is_by_hand, error, .. } = self.clone();
        Arrival { path: self.source(), name, size, is_by_hand, error }
    }
}

pub(crate) fn on_event(browser: &Browser, state: &mut State, event: &str, said: &Value) {
    let id = said.text("/guid");
    let is_plain = id.len() < 64 && id.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    if event == "downloadWillBegin" {
        let waits = |phase| matches!(phase, Phase::Asked(_) | Phase::Fetching);
        state.advance(said.text("/frameId"), |phase| waits(phase).then_some(Phase::Idle));
        let is_too_many = state.downloads.len() >= MAX_DOWNLOADS;
        if is_too_many || !is_plain {
            browser.cdp.send(ROOT, "Browser.cancelDownload", json!({ "guid": id }));
        }
        // The first one past the limit stands for all later ones.
        if state.downloads.len() > MAX_DOWNLOADS || !is_plain {
            return;
        }
        let error = format!(
            "A run takes {MAX_DOWNLOADS} downloads, so this one and all later ones were cancelled."
        );
        let seq = state.tick();
        state.downloads.push(Download {
            id: id.into(),
            seq,
            is_by_hand: state.is_operated,
            identity: BuildHasherDefault::<DefaultHasher>::default()
                .hash_one((said.text("/url"), said.text("/suggestedFilename"))),
            name: clip(said.text("/suggestedFilename"), 200),
            url: clip(said.text("/url"), 200),
            state: if is_too_many { Stage::Failed } else { Stage::Receiving },
            size: 0,
            path: None,
            error: is_too_many.then_some(error),
        });
    }
    let mut known = state.downloads.iter_mut().filter(|it| it.state == Stage::Receiving);
    let Some(download) = known.find(|it| it.id == id) else { return };
    download.size = said.number("/receivedBytes") as u64;
    match said.text("/state") {
        "completed" => download.state = Stage::Arrived,
        "canceled" => {
            let why = "It was cut off or refused, or the sandbox has no room for it.";
            (download.state, download.error) = (Stage::Failed, Some(why.into()));
        }
        _ => {}
    }
}

impl Browser {
    /// Waits for a download that has not been [filed](Self::file).
    pub async fn arrival(&self) -> Result<Arrival> {
        self.until(|state| {
            state
                .downloads
                .iter()
                .find(|download| download.state == Stage::Arrived)
                .map(Download::arrival)
        })
        .await
    }

    /// The downloads that are not saved, but for those that failed and were started again.
    pub fn unsaved_downloads(&self) -> Vec<Arrival> {
        let all = &self.state().downloads;
        let is_unsaved =
            |download: &&Download| download.state != Stage::Saved && !download.was_repeated(all);
        all.iter().filter(is_unsaved).map(Download::arrival).collect()
    }

    /// The downloads that failed, and were followed by another of the same URL and name.
    pub fn repeated_downloads(&self) -> Vec<Arrival> {
        let all = &self.state().downloads;
        all.iter().filter(|download| download.was_repeated(all)).map(Download::arrival).collect()
    }

    /// Notes where a download was saved, or why it was not.
    pub fn file(&self, arrival: &Arrival, saved: Result<String>) {
        for it in self.state().downloads.iter_mut().filter(|it| it.source() == arrival.path) {
            it.state = if saved.is_ok() { Stage::Saved } else { Stage::Failed };
            (it.path, it.error) = (saved.clone().ok(), saved.clone().err().map(|it| it.message));
        }
        self.changes.send_replace(());
    }

    /// Waits at most `time` for the downloads that are under way, and says whether they have all ended.
    pub async fn finish_downloads(&self, time: Duration) -> bool {
        let is_over = |it: &Download| matches!(it.state, Stage::Saved | Stage::Failed);
        self.within(time, |state| state.downloads.iter().all(is_over)).await
    }
}
