//! Tracks tabs, out-of-process frames and workers, and sets each one up before it may run.

use hb_api::clip;

use super::frames::{MAX_FRAMES, refuse_scheme};
use crate::cdp::Connection;
use crate::cdp::events::{TargetAttached, TargetInfo, TargetKind};
use crate::cdp::methods::{
    AddInitScript, CloseTarget, EnableLog, EnableNetwork, EnablePage, EnableRuntime, ResumeTarget,
    SetAutoAttach, SetFocusEmulation, SetInterceptFileChooser,
};
use crate::cdp::types::SessionId;
use crate::state::{Frame, LoadPhase, MAX_URL_CHARS, State};

/// Without this property, sites behave as in a browser that has no service workers.
const HIDE_SERVICE_WORKERS: &str = "delete Navigator.prototype.serviceWorker";

/// Full Chromium fills an empty error page with its own words, and with a button that sends the
/// request again. The headless shell leaves it empty.
const EMPTY_ERROR_PAGE: &str = r#"if (location.protocol === "chrome-error:") addEventListener("DOMContentLoaded", () => {
    document.documentElement.replaceChildren(document.createElement("head"), document.createElement("body"));
})"#;

const FOLLOW_CHAINS: &str = include_str!("chains.js");

/// The longest body of a request that Chromium reports. Its hash tells two writes to one URL apart.
const MAX_REPORTED_BODY_BYTES: u32 = 256 << 10;

/// Whether console messages and uncaught errors are recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConsoleCapture {
    /// They go into each tab's journal.
    On,
    /// The browser does not report them.
    Off,
}

pub(crate) struct TargetTracker {
    pub(crate) cdp: Connection,
    pub(crate) console: ConsoleCapture,
}

impl TargetTracker {
    /// `parent_tab` is the tab whose session reported the target.
    pub(super) fn on_attached(
        &self,
        state: &mut State,
        parent_tab: Option<u32>,
        event: TargetAttached,
    ) {
        let target = &event.target_info;
        let session = self.cdp.session(&event.session_id);
        if state.own_context.as_ref() == Some(&target.browser_context_id) {
            return session.send(ResumeTarget {});
        }
        let close = || self.cdp.browser().send(CloseTarget { target_id: &target.target_id });
        let is_excess_tab = target.r#type == TargetKind::Page && state.tabs.is_full();
        state.tabs.refused += usize::from(is_excess_tab);
        if is_excess_tab
            || target.r#type == TargetKind::ServiceWorker
            || state.tabs.session_count() >= MAX_FRAMES
        {
            return close();
        }
        let tab = match target.r#type {
            TargetKind::Page => add_tab(state, target, session.id()),
            _ => parent_tab.unwrap_or(state.tabs.current),
        };
        state.tabs.add_session(session.id().clone(), tab);
        // hb never asks for a response's body, so Chromium need not buffer any.
        session.send(EnableNetwork {
            max_total_buffer_size: 1,
            max_post_data_size: MAX_REPORTED_BODY_BYTES,
        });
        if matches!(target.r#type, TargetKind::Page | TargetKind::Iframe) {
            add_frame(state, target, session.id(), tab);
            // A new tab can have its first document before hb listens for documents.
            if refuse_scheme(state, &target.target_id, &target.url, "Go on without that tab.") {
                return close();
            }
            session.send(EnablePage {});
            session.send(SetInterceptFileChooser { enabled: true });
            for source in [HIDE_SERVICE_WORKERS, EMPTY_ERROR_PAGE, FOLLOW_CHAINS] {
                session.send(AddInitScript { source, run_immediately: true });
            }
            session.send(SetFocusEmulation { enabled: true });
        }
        if self.console == ConsoleCapture::On {
            session.send(EnableRuntime {});
            session.send(EnableLog {});
        }
        session.send(SetAutoAttach::PAUSED);
        session.send(ResumeTarget {});
    }

    pub(super) fn on_detached(&self, state: &mut State, session: &SessionId) {
        self.cdp.fail_calls_of(session);
        for frame in state.frames.ids(|frame| frame.session == *session) {
            state.remove_frame(&frame);
            state.network.forget_frame(&frame, None);
        }
        state.causes.forget_session(session);
        state.tabs.remove_session(session);
    }

    pub(super) fn on_crashed(&self, state: &mut State, session: &SessionId) {
        self.cdp.fail_calls_of(session);
        if let Some(tab) = state.tabs.iter_mut().find(|tab| tab.session == *session) {
            tab.has_crashed = true;
            tab.dialog = None;
        }
    }

    pub(super) fn on_reloaded(state: &mut State, session: &SessionId) {
        if let Some(tab) = state.tabs.iter_mut().find(|tab| tab.session == *session) {
            tab.has_crashed = false;
            tab.dialog = None;
        }
    }
}

fn add_tab(state: &mut State, target: &TargetInfo, session: &SessionId) -> u32 {
    let scriptable_opener = target.opener_id.as_ref().filter(|_| target.can_access_opener);
    let number = state.tabs.open(target.target_id.clone(), session.clone(), scriptable_opener);
    if let Some(opener) = &target.opener_id {
        let opener = state.tabs.with_main_frame(opener).map(|opener| opener.number);
        if let Some(tab) = state.tabs.get(number) {
            tab.opener = opener;
        }
        // A tab that a page opens is usually about to load a URL.
        state.tabs.set_phase(&target.target_id, LoadPhase::Requested);
        // The user sees only the current tab, and a login often continues in a new one.
        if state.takeover.is_active {
            state.tabs.current = number;
        }
    }
    number
}

fn add_frame(state: &mut State, target: &TargetInfo, session: &SessionId, tab: u32) {
    // A frame that has moved to another process is already known.
    let known_parent = state.remove_frame(&target.target_id).and_then(|frame| frame.parent);
    let frame = Frame {
        tab,
        session: session.clone(),
        parent: known_parent.or_else(|| target.parent_frame_id.clone()),
        url: clip(&target.url, MAX_URL_CHARS),
        document: state.sequence.next(),
        ..Frame::default()
    };
    state.frames.insert(target.target_id.clone(), frame);
}
