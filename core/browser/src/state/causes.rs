//! Works out the cause of each request and WebSocket message, as the browser reports it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::inputs::{ActionRecord, Chain, Inputs, Sending, WriteCause};
use super::sent::{Destination, Manner, Sent, SentLog};
use crate::cdp::events::{MessageSent, RequestSent, ResourceKind, is_write};
use crate::cdp::types::{RequestId, SessionId};

/// In seconds. A check of a form is quicker than this.
const DEBOUNCE_DELAY: f64 = 0.5;

const MAX_TYPED_TEXTS: usize = 10;
const MAX_TYPED_CHARS: usize = 200;

pub(crate) struct Causes {
    started: Instant,
    /// What to add to a time of the browser's to get one of hb's. It comes from the event that was the quickest to arrive.
    clock_offset: Option<f64>,
    /// For each session, the report about the request or message that it announces next.
    chains: HashMap<SessionId, Chain>,
    pub(crate) inputs: Inputs,
    pub(crate) sent: SentLog,
    /// The latest action from which a WebSocket message has followed.
    pub(crate) last_message_from: Option<Arc<ActionRecord>>,
    /// What agents have typed, latest first.
    typed: VecDeque<String>,
}

/// Where a request or a message comes from.
pub(crate) struct Sender<'a> {
    pub(crate) session: &'a SessionId,
    /// The sequence number of its document.
    pub(crate) document: u64,
    pub(crate) is_main_frame: bool,
    /// Whether the user has control.
    pub(crate) is_taken_over: bool,
}

impl Causes {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            clock_offset: None,
            chains: HashMap::new(),
            inputs: Inputs::default(),
            sent: SentLog::default(),
            last_message_from: None,
            typed: VecDeque::new(),
        }
    }

    /// The time in seconds, on hb's clock.
    pub(crate) fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub(crate) fn note_typed(&mut self, text: &str) {
        self.typed.truncate(MAX_TYPED_TEXTS - 1);
        self.typed.push_front(text.trim().chars().take(MAX_TYPED_CHARS).collect());
    }

    pub(crate) fn typed(&self) -> Vec<String> {
        self.typed.iter().cloned().collect()
    }

    pub(crate) fn on_chain(&mut self, session: &SessionId, report: &str) {
        self.chains.insert(session.clone(), Chain::parse(report));
    }

    /// A report is left over if its request never left the page, as for a `data:` URL.
    pub(crate) fn forget_chains(&mut self) {
        self.chains.clear();
    }

    pub(crate) fn forget_session(&mut self, session: &SessionId) {
        self.chains.remove(session);
    }

    pub(crate) fn on_request(&mut self, sender: &Sender<'_>, event: &RequestSent) {
        let kind = ResourceKind::of(&event.r#type);
        let is_scripted = matches!(kind, ResourceKind::FetchOrXhr | ResourceKind::Ping);
        let is_reported = is_scripted && event.redirect_response.is_none();
        let chain = if is_reported { self.take_chain(sender) } else { Chain::Unreported };
        let at = self.time_of(event.timestamp);
        let cause = match event
            .redirect_response
            .as_ref()
            .and_then(|_| self.sent.remove(&event.request_id))
        {
            Some(redirected) => redirected.cause,
            None => {
                let sending = Sending {
                    at,
                    chain,
                    document: sender.document,
                    is_tab_navigation: kind == ResourceKind::Document && sender.is_main_frame,
                    is_fetch: kind == ResourceKind::FetchOrXhr,
                };
                let by_user = self.users_navigation(sender, sending);
                by_user.map_or_else(|| self.inputs.cause_of(sending), WriteCause::Action)
            }
        };
        let request = &event.request;
        self.sent.add(Sent {
            request: Some(event.request_id.clone()),
            destination: Destination::of(&request.method, &request.url),
            sha256: request.body_sha256(),
            cause,
            is_write: is_write(&request.method),
            manner: Manner {
                is_debounced: chain.delay() >= DEBOUNCE_DELAY,
                is_beacon: kind == ResourceKind::Ping,
            },
            at,
            claimed_by: None,
        });
    }

    pub(crate) fn on_message(&mut self, sender: &Sender<'_>, event: &MessageSent) {
        let at = self.time_of(event.timestamp);
        let chain = self.take_chain(sender);
        let sending = Sending { at, chain, document: sender.document, ..Sending::default() };
        let cause = self.inputs.cause_of(sending);
        self.last_message_from = cause.action().cloned().or(self.last_message_from.take());
        self.sent.add(Sent {
            request: None,
            destination: Destination::SOCKET,
            sha256: event.response.sha256(),
            cause,
            is_write: true,
            manner: Manner::default(),
            at,
            claimed_by: None,
        });
    }

    /// Whether this request follows from an action.
    pub(crate) fn is_from_action(&self, request: &RequestId) -> bool {
        let sent = self.sent.iter().rfind(|sent| sent.request.as_ref() == Some(request));
        sent.is_some_and(|sent| sent.cause.action().is_some())
    }

    pub(crate) fn on_response(&mut self, request: &RequestId) {
        if let Some(action) =
            self.sent.remove(request).and_then(|sent| sent.cause.action().cloned())
        {
            let now = self.now();
            self.inputs.extend(&action, now);
        }
    }

    /// A single sign-on goes through pages that submit a form as they load. Withholding that would end the user's login.
    fn users_navigation(&self, sender: &Sender<'_>, sending: Sending) -> Option<Arc<ActionRecord>> {
        let is_wanted = sender.is_taken_over && sending.is_tab_navigation;
        is_wanted.then(|| self.inputs.latest(|action| action.step.is_none()).unwrap_or_default())
    }

    fn take_chain(&mut self, sender: &Sender<'_>) -> Chain {
        self.chains.remove(sender.session).unwrap_or_default()
    }

    /// Converts the time of an event that has just arrived. The result is never earlier than the truth.
    fn time_of(&mut self, timestamp: f64) -> f64 {
        let offset = self.now() - timestamp;
        let least = self.clock_offset.map_or(offset, |least| least.min(offset));
        timestamp + *self.clock_offset.insert(least)
    }
}
