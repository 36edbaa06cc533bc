//! hb's model of the browser: its tabs, frames, refs and requests.
//!
//! The parts share one lock, because one event often changes several and a command waits for
//! conditions that span them. Nothing here sends a message.

mod causes;
mod frames;
mod inputs;
mod journal;
mod network;
mod refs;
mod sent;
mod sequence;
mod tabs;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hb_api::browser::{Popup, PopupKind, Ref};
use hb_api::{Fault, Result};
use tokio::sync::watch;

pub(crate) use self::causes::{Causes, Sender};
pub(crate) use self::frames::{
    Frame, Frames, MAX_FRAME_NESTING, MAX_URL_CHARS, SecretScan, origin_of,
};
pub(crate) use self::inputs::Reach;
pub use self::inputs::{ActionRecord, Outline, WriteCause};
pub(crate) use self::journal::{Journal, Ring};
pub(crate) use self::network::{InFlightRequest, Network};
pub(crate) use self::refs::{Element, Refs, stale_ref};
pub use self::sent::Manner;
pub(crate) use self::sent::{Destination, Sent};
pub(crate) use self::sequence::Sequence;
pub(crate) use self::tabs::{
    Control, Drag, LastScreenshot, LoadPhase, MAX_TABS, OpenPopup, Tab, Tabs,
};
use crate::cdp::types::{ContextId, FrameId, SessionId};
use crate::outline::Item;
use crate::secret::SecretMask;
use crate::sync::lock;

pub(crate) struct State {
    pub(crate) sequence: Sequence,
    /// The sequence number just before the latest action.
    pub(crate) last_action: u64,
    pub(crate) tabs: Tabs,
    pub(crate) frames: Frames,
    pub(crate) refs: Refs,
    pub(crate) network: Network,
    pub(crate) causes: Causes,
    pub(crate) secret_mask: SecretMask,
    pub(crate) takeover: Takeover,
    /// The databases of the latest account that could not be restored, until the agent is told.
    pub(crate) unrestored_databases: Vec<String>,
    /// The profile in which hb opens blank pages for itself. Those are not tabs.
    pub(crate) own_context: Option<ContextId>,
    pub(crate) has_ended: bool,
}

#[derive(Default)]
pub(crate) struct Takeover {
    /// Whether the user has the mouse and the keyboard.
    pub(crate) is_active: bool,
    /// Whether a takeover has ended since the agent last read the page.
    pub(crate) needs_new_snapshot: bool,
}

impl State {
    fn new() -> Self {
        let sequence = Sequence::default();
        Self {
            last_action: 0,
            unrestored_databases: Vec::new(),
            tabs: Tabs::new(sequence.clone()),
            frames: Frames::default(),
            refs: Refs::default(),
            network: Network::new(sequence.clone()),
            causes: Causes::new(),
            secret_mask: SecretMask::default(),
            takeover: Takeover::default(),
            own_context: None,
            has_ended: false,
            sequence,
        }
    }

    /// The ref of a node, unless `document` has been replaced since the node was found in it.
    pub(crate) fn assign_ref(&mut self, document: u64, element: Element) -> Option<Ref> {
        let is_current = self.frames.get(&element.frame).ok()?.document == document;
        is_current.then(|| self.refs.assign(element))
    }

    /// The ref of an item of a snapshot.
    pub(crate) fn ref_of(&mut self, item: &Item) -> Option<Ref> {
        let source = &item.source;
        let frame = FrameId::clone(&source.frame);
        let element = Element { frame, node: source.node, label: item.short_label() };
        self.assign_ref(source.document, element)
    }

    /// Notes the start of an input, which is in progress until `Inputs::end`.
    pub(crate) fn begin_input(&mut self, mut record: ActionRecord, reach: Reach) {
        record.sequence = self.sequence.next();
        if reach == Reach::OwnFetch {
            self.causes.forget_chains();
        }
        let now = self.causes.now();
        self.causes.inputs.begin(record, reach, now);
    }

    /// Describes the frame that sends something. A worker or a WebSocket goes by its tab's main frame.
    pub(crate) fn sender<'a>(
        &mut self,
        session: &'a SessionId,
        tab: u32,
        frame: &FrameId,
    ) -> Sender<'a> {
        let main_frame = self.tabs.get(tab).map(|tab| tab.main_frame.clone()).unwrap_or_default();
        let known = if self.frames.url(frame).is_some() { frame } else { &main_frame };
        // A new frame or tab has no document of its own, and is told what to load by an older one.
        let loaded = self.frames.get(known).ok().filter(|frame| frame.url.starts_with("http"));
        Sender {
            session,
            document: loaded.map_or(0, |frame| frame.document),
            is_main_frame: *frame == main_frame,
            is_taken_over: self.takeover.is_active,
        }
    }

    /// Shows the user the popup of a control, under the origin of the control's own frame.
    pub(crate) fn open_popup(&mut self, control: Control, kind: PopupKind) {
        let site = self.frames.ancestor_urls(&control.frame).find(url::Url::has_host);
        let site = site.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let shown = Popup { id: self.sequence.next(), site: site.into(), kind };
        if let Some(tab) =
            self.frames.get(&control.frame).ok().and_then(|frame| self.tabs.get(frame.tab))
        {
            tab.popup = Some(OpenPopup { shown, control: Some(control), posted_to: None });
        }
    }

    /// Forgets a frame and its refs, and the frames inside it with their refs and requests.
    pub(crate) fn remove_frame(&mut self, id: &FrameId) -> Option<Frame> {
        let frame = self.frames.remove(id)?;
        self.refs.forget_frame(id);
        if let Some(tab) = self.tabs.get(frame.tab) {
            tab.popup.take_if(|popup| {
                popup.control.as_ref().is_some_and(|control| control.frame == *id)
            });
        }
        for child in self.frames.ids(|frame| frame.parent.as_ref() == Some(id)) {
            self.remove_frame(&child);
            self.network.forget_frame(&child, None);
        }
        Some(frame)
    }
}

/// The [`State`] behind its lock, with a way to wait for it to change. Clones share it.
#[derive(Clone)]
pub(crate) struct SharedState {
    state: Arc<Mutex<State>>,
    changes: watch::Sender<()>,
}

impl SharedState {
    pub(crate) fn new() -> Self {
        Self { state: Arc::new(Mutex::new(State::new())), changes: watch::Sender::new(()) }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Makes all waiters check their conditions again.
    pub(crate) fn notify(&self) {
        self.changes.send_replace(());
    }

    /// Records that the browser has exited, which fails all waits.
    pub(crate) fn end(&self) {
        self.lock().has_ended = true;
        self.notify();
    }

    /// Waits until `check` returns a value. Fails only if the browser exits first.
    pub(crate) async fn until<T>(
        &self,
        mut check: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        let mut changes = self.subscribe();
        loop {
            {
                let mut state = self.lock();
                if let Some(value) = check(&mut state) {
                    return Ok(value);
                } else if state.has_ended {
                    return Err(Fault::browser("it has exited"));
                }
            }
            let _ = changes.changed().await;
        }
    }

    /// Waits until `condition` holds. Fails only if the browser exits first.
    pub(crate) async fn wait_for(
        &self,
        mut condition: impl FnMut(&mut State) -> bool,
    ) -> Result<()> {
        self.until(|state| condition(state).then_some(())).await
    }

    /// Waits at most `timeout` until `condition` holds, and returns whether it did.
    pub(crate) async fn within(
        &self,
        timeout: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> bool {
        matches!(tokio::time::timeout(timeout, self.wait_for(condition)).await, Ok(Ok(())))
    }
}
