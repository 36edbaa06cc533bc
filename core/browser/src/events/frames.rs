//! Tracks frames and their navigations, and keeps each tab on the URL schemes that are allowed.

use hb_api::browser::scheme;
use hb_api::{Code, Fault, clip};

use crate::cdp::Session;
use crate::cdp::events::{
    DetachReason, Disposition, FrameAttached, FrameDescription, FrameDetached,
    NavigatedWithinDocument, NavigationKind, NavigationRequested, NavigationStarted,
};
use crate::cdp::methods::Navigate;
use crate::cdp::types::FrameId;
use crate::state::LoadPhase::{Fetching, Idle, Loading, Parsing, Requested};
use crate::state::{Frame, MAX_TABS, MAX_URL_CHARS, State};

/// Chromium allows a page 1,000 frames.
pub(super) const MAX_FRAMES: usize = MAX_TABS * 1000;

/// Applies one session's `Page` events.
pub(super) struct FrameTracker<'a> {
    pub(super) state: &'a mut State,
    pub(super) tab: u32,
    pub(super) session: &'a Session,
}

impl FrameTracker<'_> {
    pub(super) fn on_attached(&mut self, event: FrameAttached) {
        let parent = Some(event.parent_frame_id);
        if let Ok(known) = self.state.frames.get(&event.frame_id) {
            known.parent = parent;
        } else if self.state.frames.count() < MAX_FRAMES {
            self.state.frames.insert(event.frame_id, self.new_frame(parent, ""));
        }
    }

    pub(super) fn on_detached(&mut self, event: &FrameDetached) {
        if event.reason != DetachReason::MovedToAnotherProcess {
            self.state.remove_frame(&event.frame_id);
            self.state.network.forget_frame(&event.frame_id, None);
        }
    }

    pub(super) fn on_navigation_requested(&mut self, event: &NavigationRequested) {
        if event.disposition == Disposition::CurrentTab {
            self.state.tabs.set_phase_if(&event.frame_id, |phase| phase != Fetching, Requested);
        }
    }

    pub(super) fn on_navigation_started(&mut self, event: &NavigationStarted) {
        if event.navigation_type == NavigationKind::SameDocument {
            return;
        }
        // A `blob:` URL may be a download, which is allowed. If it is a page, it is refused on arrival.
        if scheme::check(&event.url).is_ok() || event.url.starts_with("blob:") {
            self.state.tabs.set_phase(&event.frame_id, Fetching);
        } else {
            refuse_scheme(self.state, &event.frame_id, &event.url, "Go on without that link.");
        }
    }

    pub(super) fn on_new_document(&mut self, frame: FrameDescription) {
        let id = &frame.id;
        let url = frame.unreachable_url.unwrap_or(frame.url) + &frame.url_fragment;
        if self.state.remove_frame(id).is_none() && self.state.frames.count() >= MAX_FRAMES {
            return;
        }
        self.state.network.forget_frame(id, Some(&frame.loader_id));
        self.state.frames.insert(id.clone(), self.new_frame(frame.parent_id, &url));
        self.state.tabs.set_phase(id, Parsing);
        let Some(tab) = self.state.tabs.with_main_frame(id) else { return };
        tab.dialog = None;
        tab.has_crashed = false;
        if !url.starts_with("http") {
            tab.status = None;
            tab.popup = None;
        }
        if refuse_scheme(self.state, id, &url, "Use `back`, or open another page.") {
            self.session.send(Navigate { url: "about:blank" });
            self.state.tabs.set_phase(id, Fetching);
        }
    }

    pub(super) fn on_url_changed(&mut self, event: &NavigatedWithinDocument) {
        if let Ok(frame) = self.state.frames.get(&event.frame_id) {
            frame.url = clip(&event.url, MAX_URL_CHARS);
        }
        let is_not_loading = |phase| matches!(phase, Requested | Idle);
        self.state.tabs.set_phase_if(&event.frame_id, is_not_loading, Idle);
    }

    /// The event names no frame. It is about the main frame if it comes from the tab's own session.
    pub(super) fn on_parsed(&mut self) {
        let tabs = &mut self.state.tabs;
        if let Some(tab) = tabs.get(self.tab).filter(|tab| tab.session == *self.session.id()) {
            let main_frame = tab.main_frame.clone();
            tabs.set_phase_if(&main_frame, |phase| phase == Parsing, Loading);
        }
    }

    pub(super) fn on_stopped_loading(&mut self, frame: &FrameId) {
        self.state.tabs.set_phase_if(frame, |phase| phase != Requested, Idle);
    }

    fn new_frame(&self, parent: Option<FrameId>, url: &str) -> Frame {
        Frame {
            tab: self.tab,
            session: self.session.id().clone(),
            parent,
            url: clip(url, MAX_URL_CHARS),
            document: self.state.sequence.next(),
            ..Frame::default()
        }
    }
}

/// Records a refusal if `frame` is a main frame and `url` has a forbidden scheme. Returns whether it did.
pub(super) fn refuse_scheme(state: &mut State, frame: &FrameId, url: &str, next: &str) -> bool {
    let Err(fault @ Fault { code: Code::Refused, .. }) = scheme::check(url) else { return false };
    let Some(tab) = state.tabs.with_main_frame(frame) else { return false };
    let message = format!("The page tried to show {}. {}", clip(url, 100), fault.message);
    let fault = Fault { message, next: next.into(), ..fault };
    state.network.refusals.add("GET", url, &fault);
    tab.failure = Some((state.sequence.next(), fault));
    true
}
