//! Decides which part of the driver gets each event.

use hb_api::browser::{PageDialog, PopupKind};
use hb_api::clip;

use super::frames::FrameTracker;
use super::targets::TargetTracker;
use crate::cdp::events::{Event, FileChooserOpened, Request, RequestSent};
use crate::cdp::methods::KeepNode;
use crate::cdp::types::{FrameId, RemoteObject, SessionId};
use crate::cdp::{Connection, Session};
use crate::downloads::Downloads;
use crate::interception::Interceptor;
use crate::login::serve_blank_page;
use crate::screencast::Screencast;
use crate::state::{Control, State, Tab};

const MAX_DIALOG_CHARS: usize = 2000;

pub(crate) struct EventRouter {
    pub(crate) cdp: Connection,
    pub(crate) targets: TargetTracker,
    pub(crate) downloads: Downloads,
    pub(crate) interceptor: Interceptor,
    pub(crate) screencast: Screencast,
}

impl EventRouter {
    /// The caller holds the state's lock, so a command never sees half the effects of an event.
    pub(crate) fn route(&self, state: &mut State, session: &SessionId, event: Event) {
        let tab = state.tabs.number_of_session(session);
        let session = self.cdp.session(session);
        match event {
            Event::TargetAttached(event) => self.targets.on_attached(state, tab, event),
            Event::TargetDetached(event) => self.targets.on_detached(state, &event.session_id),
            Event::TargetCrashed(_) => self.targets.on_crashed(state, session.id()),
            Event::TargetReloaded(_) => TargetTracker::on_reloaded(state, session.id()),
            Event::DownloadBegan(event) => self.downloads.on_began(state, &event),
            Event::DownloadProgress(event) => self.downloads.on_progress(&event),
            Event::RequestPaused(event) if Interceptor::owns(&session, &event) => {
                self.interceptor.on_paused(state, session, event);
            }
            Event::RequestPaused(event) => serve_blank_page(&session, &event),
            Event::LoginRequired(event) => self.interceptor.on_login_required(&event),
            event => {
                if let Some(tab) = tab {
                    note_cause(state, tab, session.id(), &event);
                    self.route_in_tab(state, tab, session, event);
                }
            }
        }
    }

    fn route_in_tab(&self, state: &mut State, tab: u32, session: Session, event: Event) {
        let mut frames = FrameTracker { state, tab, session: &session };
        let State { network, tabs, sequence, causes, .. } = frames.state;
        match event {
            Event::FrameAttached(event) => frames.on_attached(event),
            Event::FrameDetached(event) => frames.on_detached(&event),
            Event::FrameNavigated(event) => frames.on_new_document(event.frame),
            Event::NavigatedWithinDocument(event) => frames.on_url_changed(&event),
            Event::NavigationRequested(event) => {
                self.interceptor.on_navigation_requested(&event);
                frames.on_navigation_requested(&event);
            }
            Event::NavigationStarted(event) => frames.on_navigation_started(&event),
            Event::DomContentLoaded(_) => frames.on_parsed(),
            Event::FrameStoppedLoading(event) => frames.on_stopped_loading(&event.frame_id),

            Event::RequestSent(event) => network.on_request(tabs, tab, event, causes),
            Event::WebSocketCreated(event) => {
                let handshake = RequestSent {
                    request_id: event.request_id,
                    r#type: "WebSocket".into(),
                    request: Request { method: "GET".into(), url: event.url, ..Request::default() },
                    initiator: event.initiator,
                    ..RequestSent::default()
                };
                network.on_request(tabs, tab, handshake, causes);
            }
            Event::ResponseReceived(event) => {
                if tab == tabs.current && network.loads_page(tabs, &event.request_id) {
                    self.interceptor.withdraw_login();
                }
                network.on_response(tabs, &event.request_id, &event.response);
            }
            Event::RawHeadersReceived(event) => {
                network.on_headers(tabs, &event.request_id, &event.headers);
            }
            Event::RequestFinished(event) => network.on_finished(&event.request_id),
            Event::LoadingFailed(event) => {
                network.on_failure(tabs, &event.request_id, &event.error_text);
            }

            Event::FileChooserOpened(event) => on_file_chooser(frames.state, tab, &session, event),
            Event::ScreencastFrame(frame) => {
                if tab == tabs.current {
                    self.screencast.publish(&frame.data);
                }
                self.screencast.expect_acknowledgement(session, &frame);
            }
            Event::Other => {}
            event => {
                if let Some(tab) = tabs.get(tab) {
                    update_tab(tab, event, || sequence.next());
                }
            }
        }
    }
}

/// Applies an event that bears on what has caused a request.
fn note_cause(state: &mut State, tab: u32, session: &SessionId, event: &Event) {
    match event {
        Event::BindingCalled(call) => state.causes.on_chain(session, &call.payload),
        Event::RequestSent(event) if event.request.url.starts_with("http") => {
            let sender = state.sender(session, tab, &event.frame_id);
            state.causes.on_request(&sender, event);
        }
        Event::WebSocketMessageSent(event) => {
            let sender = state.sender(session, tab, &FrameId::default());
            state.causes.on_message(&sender, event);
        }
        Event::ResponseReceived(event) => state.causes.on_response(&event.request_id),
        _ => {}
    }
}

/// Only a chooser that opens while the user has control is shown to them.
fn on_file_chooser(state: &mut State, tab: u32, session: &Session, event: FileChooserOpened) {
    let Some(node) = event.backend_node_id else { return };
    // Pages often click an input that nothing refers to, which would be collected while the user chooses.
    session.send(KeepNode { backend_node_id: node });
    let control = Control { frame: event.frame_id, node };
    if state.takeover.is_active {
        state.open_popup(control, PopupKind::Files { multiple: event.mode == "selectMultiple" });
    } else if let Some(tab) = state.tabs.get(tab) {
        tab.file_chooser = Some(control);
    }
}

/// Applies an event that concerns nothing but its tab.
fn update_tab(tab: &mut Tab, event: Event, next_seq: impl FnOnce() -> u64) {
    match event {
        Event::DialogOpened(dialog) => {
            tab.dialog = Some(PageDialog {
                kind: clip(&dialog.r#type, 20).into(),
                message: clip(&dialog.message, MAX_DIALOG_CHARS).into(),
                suggested: clip(&dialog.default_prompt, MAX_DIALOG_CHARS).into(),
            });
        }
        Event::DialogClosed(_) => tab.dialog = None,
        Event::DragIntercepted(event) => tab.drag.data = Some(event.data),
        Event::ConsoleCalled(call) => {
            let arguments: Vec<_> = call.args.iter().map(RemoteObject::to_text).collect();
            tab.journal.console.push_message(next_seq(), &call.r#type, &arguments.join(" "));
        }
        Event::LogEntryAdded(event) => {
            tab.journal.console.push_message(next_seq(), &event.entry.level, &event.entry.text);
        }
        Event::ExceptionThrown(event) => {
            tab.journal.errors.push_message(
                next_seq(),
                "error",
                &event.exception_details.to_text(),
            );
        }
        _ => {}
    }
}
