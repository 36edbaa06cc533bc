//! Tracks downloads into the sandbox's `/downloads`. The caller copies them out, and reports back.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::browser::{Download, DownloadState, Output};
use hb_api::{Result, Untrusted, clip};

use crate::cdp::Session;
use crate::cdp::events::{DownloadBegan, DownloadProgress, TransferState};
use crate::cdp::methods::{CancelDownload, SetDownloadBehavior};
use crate::performed::Performed;
use crate::state::{LoadPhase, SharedState, State};
use crate::sync::lock;

const FOLDER: &str = "/downloads";

const MAX_DOWNLOADS: usize = 200;

/// The most downloads that one result lists.
const MAX_LISTED: usize = 50;

/// The downloads of a run. Clones share them.
#[derive(Clone)]
pub struct Downloads {
    browser: Session,
    state: SharedState,
    /// Oldest first. Never held while the state is being locked.
    entries: Arc<Mutex<Vec<Entry>>>,
}

struct Entry {
    /// Chromium's id, which is also the file's name in the sandbox.
    id: String,
    began_at: u64,
    /// Agents are not told of the user's own downloads.
    is_by_user: bool,
    /// A hash of the whole URL and name, of which only the starts are kept.
    identity: u64,
    name: String,
    url: String,
    size: u64,
    stage: Stage,
}

#[derive(PartialEq, Eq)]
enum Stage {
    Receiving,
    /// Complete in the sandbox, and not yet copied out.
    Complete,
    Saved {
        path: String,
    },
    Failed {
        error: String,
    },
}

/// A download as a file in the sandbox.
pub struct DownloadFile {
    /// Where it is, or will be once it is complete.
    pub path: String,
    /// The name that the page suggests for it.
    pub name: String,
    /// The bytes received so far.
    pub size: u64,
    /// Whether the user started it, during a takeover.
    pub is_by_user: bool,
    /// Why it will never be complete.
    pub error: Option<String>,
}

impl Downloads {
    pub(crate) fn new(browser: Session, state: SharedState) -> Self {
        Self { browser, state, entries: Arc::default() }
    }

    /// Makes Chromium save each download under its id, so that a page cannot choose a path.
    pub(crate) async fn enable(&self) -> Result<()> {
        let behavior = "allowAndName";
        let call = SetDownloadBehavior { behavior, download_path: FOLDER, events_enabled: true };
        self.browser.call(call).await.map(drop)
    }

    /// Waits for a complete download that has not been [recorded as saved](Self::record_saved).
    pub async fn next_complete(&self) -> Result<DownloadFile> {
        let find = || self.files(|entry, _| entry.stage == Stage::Complete).into_iter().next();
        self.state.until(|_| find()).await
    }

    /// Records where a download was saved, or why it could not be.
    pub fn record_saved(&self, file: &DownloadFile, saved: &Result<String>) {
        for entry in lock(&self.entries).iter_mut().filter(|entry| entry.path() == file.path) {
            entry.stage = match saved {
                Ok(path) => Stage::Saved { path: path.clone() },
                Err(fault) => Stage::Failed { error: fault.message.clone() },
            };
        }
        self.state.notify();
    }

    /// The downloads that are not saved, except those that were [retried](Self::retried).
    pub fn unsaved(&self) -> Vec<DownloadFile> {
        self.files(|entry, all| {
            !matches!(entry.stage, Stage::Saved { .. }) && !entry.was_retried(all)
        })
    }

    /// The downloads that failed, and were followed by another with the same URL and name.
    pub fn retried(&self) -> Vec<DownloadFile> {
        self.files(Entry::was_retried)
    }

    /// Waits at most `timeout` until each download is saved or has failed. Returns whether each has.
    pub async fn wait_until_ended(&self, timeout: Duration) -> bool {
        let has_ended =
            |entry: &Entry| matches!(entry.stage, Stage::Saved { .. } | Stage::Failed { .. });
        self.state.within(timeout, |_| lock(&self.entries).iter().all(has_ended)).await
    }

    /// The agent's downloads that began after the sequence number `since`.
    pub(crate) fn begun_since(&self, since: u64) -> Vec<Download> {
        let entries = lock(&self.entries);
        let wanted = entries.iter().filter(|entry| entry.began_at > since && !entry.is_by_user);
        wanted.map(Entry::summary).collect()
    }

    /// The `downloads` command.
    pub(crate) async fn list(&self, timeout: Duration) -> Performed {
        self.wait_until_ended(timeout).await;
        let mut all = self.begun_since(0);
        let count = all.len();
        let downloads = all.split_off(count.saturating_sub(MAX_LISTED));
        Performed::listing(Output::Downloads { downloads }, "latest downloads", MAX_LISTED, count)
    }

    pub(crate) fn on_began(&self, state: &mut State, event: &DownloadBegan) {
        let awaits_document = |phase| matches!(phase, LoadPhase::Requested | LoadPhase::Fetching);
        state.tabs.set_phase_if(&event.frame_id, awaits_document, LoadPhase::Idle);
        let mut entries = lock(&self.entries);
        let id = &event.guid;
        // The id becomes part of a path.
        let is_safe_id =
            id.len() < 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let is_over_limit = entries.len() >= MAX_DOWNLOADS;
        if is_over_limit || !is_safe_id {
            self.browser.send(CancelDownload { guid: id });
        }
        // The first download over the limit is recorded, and stands for all later ones.
        if entries.len() > MAX_DOWNLOADS || !is_safe_id {
            return;
        }
        let error = format!(
            "A run takes {MAX_DOWNLOADS} downloads, so this one and all later ones were cancelled."
        );
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        entries.push(Entry {
            id: id.clone(),
            began_at: state.sequence.next(),
            is_by_user: state.takeover.is_active,
            identity: hasher.hash_one((&event.url, &event.suggested_filename)),
            name: clip(&event.suggested_filename, 200),
            url: clip(&event.url, 200),
            size: 0,
            stage: if is_over_limit { Stage::Failed { error } } else { Stage::Receiving },
        });
    }

    pub(crate) fn on_progress(&self, event: &DownloadProgress) {
        let mut entries = lock(&self.entries);
        let mut receiving = entries.iter_mut().filter(|entry| entry.stage == Stage::Receiving);
        let Some(entry) = receiving.find(|entry| entry.id == event.guid) else { return };
        entry.size = event.received_bytes;
        entry.stage = match event.state {
            TransferState::Completed => Stage::Complete,
            TransferState::Canceled => Stage::Failed {
                error: "It was cut off or refused, or the sandbox has no room for it.".into(),
            },
            TransferState::Other => Stage::Receiving,
        };
    }

    fn files(&self, is_wanted: impl Fn(&Entry, &[Entry]) -> bool) -> Vec<DownloadFile> {
        let entries = lock(&self.entries);
        entries.iter().filter(|entry| is_wanted(entry, &entries)).map(Entry::file).collect()
    }
}

impl Entry {
    fn path(&self) -> String {
        format!("{FOLDER}/{}", self.id)
    }

    fn error(&self) -> Option<String> {
        if let Stage::Failed { error } = &self.stage { Some(error.clone()) } else { None }
    }

    fn was_retried(&self, all: &[Self]) -> bool {
        let is_retry =
            |other: &Self| other.began_at > self.began_at && other.identity == self.identity;
        self.error().is_some() && all.iter().any(is_retry)
    }

    fn file(&self) -> DownloadFile {
        let Self { size, is_by_user, .. } = *self;
        DownloadFile {
            path: self.path(),
            name: self.name.clone(),
            size,
            is_by_user,
            error: self.error(),
        }
    }

    fn summary(&self) -> Download {
        let (state, path) = match &self.stage {
            Stage::Receiving | Stage::Complete => (DownloadState::Receiving, None),
            Stage::Saved { path } => (DownloadState::Saved, Some(path.clone().into())),
            Stage::Failed { .. } => (DownloadState::Failed, None),
        };
        Download {
            name: self.name.clone().into(),
            url: self.url.clone().into(),
            state,
            size: self.size,
            path,
            error: self.error().map(Untrusted::new),
        }
    }
}
