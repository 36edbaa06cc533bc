//! The open tabs, which of them is current, and how far each has loaded.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hb_api::Fault;
use hb_api::browser::{PageDialog, Popup};
use tokio::sync::{Mutex, RwLock};

use super::journal::Journal;
use super::sequence::Sequence;
use crate::cdp::types::{DragData, FrameId, NodeId, SessionId};
use crate::outline::SnapshotCache;

pub(crate) const MAX_TABS: usize = 50;

/// Tabs are numbered from 1 in the order in which they open. A number is never used again.
pub(crate) struct Tabs {
    sequence: Sequence,
    by_number: BTreeMap<u32, Tab>,
    /// The tab of each session, including those of out-of-process frames and workers.
    sessions: HashMap<SessionId, u32>,
    last_number: u32,
    /// 0 if no tab is open.
    pub(crate) current: u32,
    /// The number of new tabs that were closed because of [`MAX_TABS`], and not reported yet.
    pub(crate) refused: usize,
}

#[derive(Default)]
pub(crate) struct Tab {
    pub(crate) number: u32,
    pub(crate) main_frame: FrameId,
    pub(crate) session: SessionId,
    /// The sequence number at which it opened.
    pub(crate) opened_at: u64,
    /// Shared by tabs that can script each other. A dialog in one of them may block them all.
    group: u32,
    /// The tab whose page opened it.
    pub(crate) opener: Option<u32>,
    pub(crate) dialog: Option<PageDialog>,
    pub(crate) has_crashed: bool,
    /// Whether a synchronous request blocks its scripts.
    pub(crate) is_blocked: bool,
    pub(crate) phase: LoadPhase,
    /// The sequence number at which `phase` was set.
    pub(crate) phase_since: u64,
    /// The HTTP status of its document.
    pub(crate) status: Option<u64>,
    /// The sequence number at which its latest navigation failed, and why it did.
    pub(crate) failure: Option<(u64, Fault)>,
    /// The file input whose chooser an action of the agent has opened.
    pub(crate) file_chooser: Option<Control>,
    pub(crate) popup: Option<OpenPopup>,
    /// Where the agent's last click or move has left the pointer, until another page loads.
    pub(crate) pointer: Option<hb_api::browser::Point>,
    pub(crate) drag: Drag,
    pub(crate) last_screenshot: Option<LastScreenshot>,
    pub(crate) journal: Journal,
    pub(crate) snapshots: SnapshotCache,
    /// Screenshots of the viewport share this lock. A clipped screenshot holds it exclusively.
    pub(crate) screenshot_lock: Arc<RwLock<()>>,
    /// Held during a search of the DOM, since beginning another discards its results.
    pub(crate) search_lock: Arc<Mutex<()>>,
}

/// How far a tab's latest navigation has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LoadPhase {
    /// A navigation has been requested, and may never start.
    Requested,
    /// The document has not arrived. The old page answers no calls meanwhile.
    Fetching,
    /// Before `DOMContentLoaded`.
    Parsing,
    /// Before `load`.
    Loading,
    #[default]
    Idle,
}

/// A control of a form.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Control {
    pub(crate) frame: FrameId,
    pub(crate) node: NodeId,
}

/// What the browser waits for the user to answer.
#[derive(Clone)]
pub(crate) struct OpenPopup {
    pub(crate) shown: Popup,
    /// The control that has opened it. A login has none.
    pub(crate) control: Option<Control>,
    /// The URL that has asked for a login, if a form was posted to it.
    pub(crate) posted_to: Option<String>,
}

/// What the agent's latest screenshot shows.
#[derive(Clone, Copy)]
pub(crate) struct LastScreenshot {
    pub(crate) document: u64,
    /// Where its top left corner is in the page. `None` if the page was frozen, and did not say.
    pub(crate) corner: Option<hb_api::browser::Point>,
    pub(crate) is_of_viewport: bool,
}

#[derive(Default)]
pub(crate) struct Drag {
    /// Whether hb holds the left button down.
    pub(crate) is_button_down: bool,
    /// Set once the page has started a drag and drop.
    pub(crate) data: Option<DragData>,
}

impl Tabs {
    pub(super) fn new(sequence: Sequence) -> Self {
        let (by_number, sessions) = Default::default();
        Self { sequence, by_number, sessions, last_number: 0, current: 0, refused: 0 }
    }

    pub(crate) fn get(&mut self, number: u32) -> Option<&mut Tab> {
        self.by_number.get_mut(&number)
    }

    pub(crate) fn with_main_frame(&mut self, frame: &FrameId) -> Option<&mut Tab> {
        self.iter_mut().find(|tab| tab.main_frame == *frame)
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tab> {
        self.by_number.values()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Tab> {
        self.by_number.values_mut()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.by_number.len() >= MAX_TABS
    }

    /// Adds a tab, and returns its number. `opener` is the tab that it can script, if there is one.
    pub(crate) fn open(
        &mut self,
        main_frame: FrameId,
        session: SessionId,
        opener: Option<&FrameId>,
    ) -> u32 {
        self.last_number += 1;
        let number = self.last_number;
        let opened_at = self.sequence.next();
        let opener = opener.and_then(|frame| self.with_main_frame(frame));
        let group = opener.map_or(number, |opener| opener.group);
        let tab = Tab { number, main_frame, session, opened_at, group, ..Tab::default() };
        self.by_number.insert(number, tab);
        number
    }

    pub(crate) fn add_session(&mut self, session: SessionId, tab: u32) {
        self.sessions.insert(session, tab);
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &SessionId> {
        self.sessions.keys()
    }

    pub(crate) fn session_count(&self) -> usize {
        self.sessions.len()
    }

    pub(crate) fn number_of_session(&self, session: &SessionId) -> Option<u32> {
        self.sessions.get(session).copied()
    }

    /// Forgets a session. If it was a tab's own, the tab has closed, and its opener or else the newest
    /// takes its place.
    pub(crate) fn remove_session(&mut self, session: &SessionId) {
        let Some(number) = self.sessions.remove(session) else { return };
        if self.get(number).is_some_and(|tab| tab.session == *session) {
            let opener = self.by_number.remove(&number).and_then(|tab| tab.opener);
            if self.current == number {
                let opener = opener.filter(|opener| self.by_number.contains_key(opener));
                self.current =
                    opener.or(self.by_number.keys().next_back().copied()).unwrap_or_default();
            }
        }
    }

    pub(crate) fn is_blocked_by_dialog(&self, number: u32) -> bool {
        let group = self.by_number.get(&number).map(|tab| tab.group);
        self.iter().any(|tab| tab.dialog.is_some() && Some(tab.group) == group)
    }

    /// The `preferred` tab if it shows a dialog, and otherwise any tab that does.
    pub(crate) fn with_dialog(&mut self, preferred: u32) -> Option<&mut Tab> {
        self.iter_mut().filter(|tab| tab.dialog.is_some()).min_by_key(|tab| tab.number != preferred)
    }

    /// Sets the phase of the tab whose main frame is `frame`. Does nothing for any other frame.
    pub(crate) fn set_phase(&mut self, frame: &FrameId, phase: LoadPhase) {
        self.set_phase_if(frame, |_| true, phase);
    }

    /// The same, but only if the tab's present phase passes `applies`.
    pub(crate) fn set_phase_if(
        &mut self,
        frame: &FrameId,
        applies: impl FnOnce(LoadPhase) -> bool,
        phase: LoadPhase,
    ) {
        let now = self.sequence.next();
        if let Some(tab) = self.with_main_frame(frame).filter(|tab| applies(tab.phase)) {
            tab.phase = phase;
            tab.phase_since = now;
        }
    }
}
