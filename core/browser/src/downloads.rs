//! Follows downloads into the sandbox's `/downloads`. Its caller fetches them from there.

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

/// A whole download that waits in the sandbox. The page chose its name.
pub struct Arrival {
    /// Where it is.
    pub path: String,
    /// What to call it.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    id: String,
}

pub(crate) fn on_event(browser: &Browser, state: &mut State, event: &str, said: &Value) {
    let id = said.text("/guid");
    let is_plain = id.len() < 64 && id.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    if event == "downloadWillBegin" {
        let waits = |phase| matches!(phase, Phase::Asked(_) | Phase::Fetching);
        state.advance(said.text("/frameId"), |phase| waits(phase).then_some(Phase::Idle));
        if state.downloads.len() >= MAX_DOWNLOADS || !is_plain {
            return browser.cdp.send(ROOT, "Browser.cancelDownload", json!({ "guid": id }));
        }
        let seq = state.tick();
        state.downloads.push(Download {
            id: id.into(),
            seq,
            is_by_hand: state.is_operated,
            name: clip(said.text("/suggestedFilename"), 200),
            url: clip(said.text("/url"), 200),
            state: Stage::Receiving,
            size: 0,
            path: None,
            error: None,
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
            let it = state.downloads.iter().find(|it| it.state == Stage::Arrived)?;
            let (id, name) = (it.id.clone(), it.name.clone());
            Some(Arrival { path: format!("{FOLDER}/{id}"), name, size: it.size, id })
        })
        .await
    }

    /// Notes where a download was saved, or why it was not.
    pub fn file(&self, arrival: &Arrival, saved: Result<String>) {
        for it in self.state().downloads.iter_mut().filter(|it| it.id == arrival.id) {
            it.state = if saved.is_ok() { Stage::Saved } else { Stage::Failed };
            (it.path, it.error) = (saved.clone().ok(), saved.clone().err().map(|it| it.message));
        }
        self.changes.send_replace(());
    }

    /// Waits at most `time` for the downloads that are under way.
    pub async fn finish_downloads(&self, time: Duration) {
        let is_over = |it: &Download| matches!(it.state, Stage::Saved | Stage::Failed);
        self.within(time, |state| state.downloads.iter().all(is_over)).await;
    }
}
