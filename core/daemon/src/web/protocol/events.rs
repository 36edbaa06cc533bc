//! The messages on the page's WebSocket feed.

use hb_api::Untrusted;
use hb_api::browser::{BrowserWindow, Input};
use hb_api::record::{RunRecord, RunSetup};
use hb_api::step::{GrantOffer, HoldView, WithheldView};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// From the page to the daemon.
#[derive(Deserialize, TS)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum FeedCommand {
    /// The runs whose live view is visible, and how many ended runs to list.
    Watch {
        runs: Vec<String>,
        ended: u32,
    },
    /// The user's mouse or keyboard, during a takeover of a browser.
    Input {
        run: String,
        input: Input,
    },
    Vnc {
        run: String,
        chunk: VncChunk,
    },
}

/// Bytes from noVNC.
#[derive(Deserialize, TS)]
pub(crate) struct VncChunk {
    /// The URL of the viewer that sent them. One that has been replaced may still be sending.
    pub(crate) viewer: String,
    /// In Base64.
    pub(crate) bytes: String,
}

/// From the daemon to the page.
#[derive(Serialize, TS)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum FeedEvent<'a> {
    Overview(Overview),
    /// The browser's tabs and dialog.
    Window {
        run: &'a str,
        window: BrowserWindow,
    },
    /// A frame of a browser's live view, in Base64.
    Frame {
        run: &'a str,
        jpeg: &'a str,
    },
    /// A desktop's live view is ready, in noVNC at this URL.
    Viewer {
        run: &'a str,
        url: &'a str,
        apps: Vec<DesktopApp>,
    },
    /// Bytes for noVNC, in Base64.
    Vnc {
        run: &'a str,
        bytes: &'a str,
    },
}

#[derive(Serialize, TS)]
pub(crate) struct DesktopApp {
    pub(crate) name: String,
    pub(crate) title: String,
}

#[derive(Serialize, TS)]
pub(crate) struct Overview {
    /// The daemon's build id. A page that has seen another one reloads, to get this build's scripts.
    pub(crate) build: &'static [u8],
    pub(crate) queue: Vec<ApprovalCard>,
    /// How many more cards are waiting.
    pub(crate) unlisted: usize,
    /// The open runs and the latest ended ones, newest first.
    pub(crate) runs: Vec<RunHeader>,
    /// The routines whose schedules are paused.
    pub(crate) paused: Vec<String>,
}

/// One hold, or a group of holds that are answered together. The flattened fields are the first's.
#[derive(Serialize, TS)]
pub(crate) struct ApprovalCard {
    /// It stays the same while the group grows or shrinks.
    pub(crate) key: String,
    #[serde(flatten)]
    pub(crate) hold: HoldView,
    pub(crate) screenshot: Option<String>,
    /// The preview in Japanese, if hb wrote it.
    pub(crate) japanese: Option<String>,
    /// The run's name.
    pub(crate) name: String,
    /// The ids of all holds in the group.
    pub(crate) ids: Vec<String>,
    /// If one action caused the holds, each of them, with beacons last. Otherwise empty.
    pub(crate) writes: Vec<HoldView>,
    /// How many more holds belong to the group. They get a card once this one is answered.
    pub(crate) left_out: usize,
    pub(crate) sites: Vec<Untrusted>,
    /// The grants that would let an adapter do this without asking.
    pub(crate) grants: Vec<CardGrant>,
}

#[derive(Serialize, TS)]
pub(crate) struct CardGrant {
    /// The hold that offers it.
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) offer: GrantOffer,
}

#[derive(Serialize, TS)]
pub(crate) struct RunHeader {
    #[serde(flatten)]
    pub(crate) record: RunRecord,
    #[serde(flatten)]
    pub(crate) setup: RunSetup,
    /// Of an open run: a number that rises with each change.
    pub(crate) revision: Option<u64>,
    /// Of an open run: how long a hold or a takeover waits for the user.
    pub(crate) hold_seconds: Option<u64>,
    /// Of an open run: the page's own writes that were neither sent nor asked about.
    pub(crate) withheld: Vec<WithheldView>,
    /// Of an open run: the latest writes that their pages withdrew before the user answered.
    pub(crate) given_up: Vec<HoldView>,
}
