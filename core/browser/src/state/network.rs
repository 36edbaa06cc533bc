//! The requests that are in flight, and those that the proxy has refused.

use std::collections::{HashMap, VecDeque};

use hb_api::browser::{JournalItem, LoggedRequest, Popup, PopupKind, Refusal};
use hb_api::{Code, Fault, Untrusted, clip};
use percent_encoding::percent_decode_str;
use url::Url;

use super::causes::Causes;
use super::frames::{MAX_URL_CHARS, origin_of};
use super::sequence::Sequence;
use super::tabs::{LoadPhase, OpenPopup, Tabs};
use crate::cdp::events::{Headers, Initiator, RequestSent, ResourceKind, Response, is_write};
use crate::cdp::types::{FrameId, RequestId};
use crate::secret::login_needed;

const MAX_IN_FLIGHT: usize = 4000;
const MAX_UNMATCHED: usize = 64;

/// The proxy's reason for not sending a write that the page made by itself.
const WITHHELD: &str = "withheld";

/// With these, full Chromium puts a page of its own in the place of an empty error page, or of a request for a login.
/// The site has answered, and the headless shell reports no failure.
const REPLACED_RESPONSES: [&str; 2] =
    ["net::ERR_HTTP_RESPONSE_CODE_FAILURE", "net::ERR_INVALID_AUTH_CREDENTIALS"];

/// The most refusals that one result lists.
const MAX_REFUSALS: usize = 10;

pub(crate) struct Network {
    sequence: Sequence,
    in_flight: HashMap<RequestId, InFlightRequest>,
    /// A response's raw headers come from another process than its request's other events, so they
    /// can arrive first or last. These are refusals whose request has not been announced yet.
    early_refusals: Unmatched<Fault>,
    /// These are failed requests whose headers, which may show a refusal, have not arrived yet.
    unexplained_failures: Unmatched<InFlightRequest>,
    pub(crate) refusals: Refusals,
}

/// A request that has not finished, or an open WebSocket.
pub(crate) struct InFlightRequest {
    /// The sequence number at which it began, by which it is attributed to an action.
    pub(crate) began_at: u64,
    pub(crate) tab: u32,
    pub(crate) frame: FrameId,
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) kind: ResourceKind,
    pub(crate) has_response: bool,
    /// Whether the page made it by itself, and not because of an adapter or another action.
    pub(crate) is_from_page: bool,
    refusal: Option<Fault>,
}

/// The refusals that no result has reported yet, grouped by cause.
#[derive(Default)]
pub(crate) struct Refusals {
    pub(crate) listed: Vec<Refusal>,
    /// The number of refused requests that were dropped from `listed` to make room.
    pub(crate) unlisted: usize,
}

/// The latest events that wait for a second event about the same request.
struct Unmatched<T>(VecDeque<(RequestId, T)>);

impl InFlightRequest {
    pub(crate) fn is_pending_navigation(&self) -> bool {
        self.kind == ResourceKind::Document && !self.has_response
    }

    /// Whether it can change what the page does, unlike a request for an image or a font.
    pub(crate) fn is_significant(&self) -> bool {
        use ResourceKind::*;
        self.method != "GET"
            || matches!(self.kind, Document | FetchOrXhr | Script)
            || self.kind == WebSocket && !self.has_response
    }

    pub(crate) fn is_write(&self) -> bool {
        is_write(&self.method)
    }

    pub(crate) fn host(&self) -> Option<String> {
        Some(Url::parse(&self.url).ok()?.host_str()?.trim_end_matches('.').into())
    }

    fn journal_entry<'a>(&self, tabs: &'a mut Tabs) -> Option<&'a mut LoggedRequest> {
        tabs.get(self.tab)?.journal.network.request(self.began_at)
    }

    fn load_failure(&self, error: &str) -> Fault {
        let message = format!("{} did not load: {error}.", clip(&self.url, 200));
        Fault::new(Code::LoadFailed, message, "Check the URL, or use `refresh`.")
    }
}

impl Network {
    pub(super) fn new(sequence: Sequence) -> Self {
        Self {
            sequence,
            in_flight: HashMap::new(),
            early_refusals: Unmatched(VecDeque::new()),
            unexplained_failures: Unmatched(VecDeque::new()),
            refusals: Refusals::default(),
        }
    }

    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &InFlightRequest> {
        self.in_flight.values()
    }

    pub(crate) fn is_in_flight(&self, id: &RequestId) -> bool {
        self.in_flight.contains_key(id)
    }

    /// Whether `frame` waits for a new document. Until that arrives, the frame answers no calls.
    pub(crate) fn is_navigating(&self, frame: &FrameId) -> bool {
        self.in_flight().any(|request| request.frame == *frame && request.is_pending_navigation())
    }

    /// Whether a request that began after `since` has failed, and may yet turn out to be refused.
    pub(crate) fn has_unexplained_failure(&self, since: u64) -> bool {
        self.unexplained_failures.0.iter().any(|(_, request)| request.began_at > since)
    }

    /// Forgets the requests of a document that has gone, except the one that brought its successor.
    pub(crate) fn forget_frame(&mut self, frame: &FrameId, successor: Option<&RequestId>) {
        self.in_flight.retain(|id, request| {
            request.frame != *frame || Some(id) == successor && request.has_response
        });
    }

    pub(crate) fn on_request(
        &mut self,
        tabs: &mut Tabs,
        tab: u32,
        event: RequestSent,
        causes: &Causes,
    ) {
        let id = &event.request_id;
        if let Some(redirect) = &event.redirect_response {
            self.on_response(tabs, id, redirect);
        }
        if event.request.url.starts_with("data:") {
            return;
        }
        let request = InFlightRequest {
            began_at: self.sequence.next(),
            tab,
            frame: event.frame_id,
            method: clip(&event.request.method, 20),
            url: clip(&event.request.url, MAX_URL_CHARS),
            kind: ResourceKind::of(&event.r#type),
            has_response: false,
            is_from_page: is_from_page(&event.initiator, || causes.is_from_action(id)),
            refusal: None,
        };
        if request.kind == ResourceKind::Document {
            tabs.set_phase(&request.frame, LoadPhase::Fetching);
        }
        if let Some(tab) = tabs.get(tab) {
            let logged = LoggedRequest {
                method: request.method.clone().into(),
                url: request.url.clone().into(),
                kind: clip(&event.r#type, 20).to_lowercase().into(),
                ..LoggedRequest::default()
            };
            tab.journal.network.push(request.began_at, JournalItem::Request(logged));
        }
        if self.in_flight.len() >= MAX_IN_FLIGHT {
            let oldest_kept = request.began_at.saturating_sub(MAX_IN_FLIGHT as u64 / 2);
            self.in_flight.retain(|_, other| other.began_at > oldest_kept);
        }
        self.in_flight.insert(id.clone(), request);
        if let Some(refusal) = self.early_refusals.take(id) {
            self.on_refusal(tabs, id, refusal);
        }
    }

    /// Whether the request is for a tab's main document.
    pub(crate) fn loads_page(&self, tabs: &mut Tabs, id: &RequestId) -> bool {
        self.in_flight.get(id).is_some_and(|request| {
            request.kind == ResourceKind::Document
                && tabs.get(request.tab).is_some_and(|tab| tab.main_frame == request.frame)
        })
    }

    pub(crate) fn on_response(&mut self, tabs: &mut Tabs, id: &RequestId, response: &Response) {
        let loads_page = self.loads_page(tabs, id);
        self.on_headers(tabs, id, &response.headers);
        let now = self.sequence.next();
        let Some(request) = self.in_flight.get_mut(id) else { return };
        request.has_response = true;
        if let Some(entry) = request.journal_entry(tabs) {
            entry.status = response.status;
        }
        if let Some(tab) = tabs.get(request.tab).filter(|_| loads_page) {
            tab.pointer = None;
            tab.status = response.status;
            tab.failure = request.refusal.clone().map(|refusal| (now, refusal));
            let earlier = tab.popup.take().map(|popup| popup.shown);
            if response.asks_for_login() {
                let site = origin_of(&request.url);
                let message = format!("{site} asks for a user name and a password.");
                tab.failure = Some((now, login_needed(message)));
                let asked = Popup { id: now, site: site.into(), kind: PopupKind::Login };
                // A page that reloads itself must not empty the form that the user is filling in.
                let same =
                    earlier.filter(|shown| shown.site == asked.site && shown.kind == asked.kind);
                let posted_to = (request.method != "GET").then(|| request.url.clone());
                tab.popup =
                    Some(OpenPopup { shown: same.unwrap_or(asked), control: None, posted_to });
            }
        }
    }

    pub(crate) fn on_headers(&mut self, tabs: &mut Tabs, id: &RequestId, headers: &Headers) {
        let header =
            |name| Some(clip(&percent_decode_str(headers.get(name)?).decode_utf8_lossy(), 600));
        // The proxy strips this header from an origin's response, so the other two are its own too.
        let Some(reason) = header("hb-reason") else {
            self.unexplained_failures.take(id);
            return;
        };
        let [cause, next] = ["hb-cause", "hb-next"].map(|name| header(name).unwrap_or_default());
        self.on_refusal(tabs, id, Fault::refused(&reason, cause, next));
    }

    fn on_refusal(&mut self, tabs: &mut Tabs, id: &RequestId, refusal: Fault) {
        let mut failed = self.unexplained_failures.take(id);
        let Some(request) = self.in_flight.get_mut(id).or(failed.as_mut()) else {
            return self.early_refusals.keep(id, refusal);
        };
        if request.refusal.is_some() {
            return;
        }
        if let Some(entry) = request.journal_entry(tabs) {
            entry.reason = refusal.reason.clone().map(Untrusted::new);
        }
        // The run lists the writes that are withheld.
        if refusal.reason.as_deref() != Some(WITHHELD) {
            self.refusals.add(&request.method, &request.url, &refusal);
        }
        request.refusal = Some(refusal);
    }

    pub(crate) fn on_finished(&mut self, id: &RequestId) {
        self.in_flight.remove(id);
    }

    pub(crate) fn on_failure(&mut self, tabs: &mut Tabs, id: &RequestId, error: &str) {
        let now = self.sequence.next();
        let error = clip(error, 100);
        let Some(request) = self.in_flight.remove(id) else { return };
        if request.has_response && REPLACED_RESPONSES.contains(&&*error) {
            return;
        }
        if let Some(entry) = request.journal_entry(tabs) {
            entry.error = Some(error.clone().into());
        }
        let Some(tab) = tabs.get(request.tab) else { return };
        if request.kind != ResourceKind::Document {
            // A refusal fails in these ways if the page may not read it, or expected an image.
            let may_be_refusal = matches!(&*error, "net::ERR_FAILED" | "net::ERR_BLOCKED_BY_ORB");
            if may_be_refusal && request.refusal.is_none() {
                self.unexplained_failures.keep(id, request);
            }
        } else if request.frame == tab.main_frame && !self.is_navigating(&request.frame) {
            if error != "net::ERR_ABORTED" {
                tab.failure = Some((now, request.load_failure(&error)));
                tab.status = None;
                tab.popup = None;
            } else if tab.phase_since <= request.began_at + 1 {
                // The response was a download or had no content, so the old page stays.
                tabs.set_phase(&request.frame, LoadPhase::Idle);
            }
        }
    }
}

impl Refusals {
    pub(crate) fn add(&mut self, method: &str, url: &str, fault: &Fault) {
        let mut listed = self.listed.iter_mut();
        if let Some(same) = listed.find(|refusal| *refusal.cause.as_data() == fault.message) {
            same.count += 1;
            return;
        }
        if self.listed.len() == MAX_REFUSALS {
            self.unlisted += self.listed.remove(0).count;
        }
        self.listed.push(Refusal {
            method: method.into(),
            url: clip(url, 200).into(),
            reason: fault.reason.clone().unwrap_or_default().into(),
            cause: fault.message.clone().into(),
            next: fault.next.clone().into(),
            count: 1,
        });
    }

    /// Removes the latest refusal that `is_wanted`, for a command that reports it as its own error.
    pub(crate) fn take_latest(&mut self, is_wanted: impl Fn(&Refusal) -> bool) -> Option<Fault> {
        let index = self.listed.iter().rposition(is_wanted)?;
        let Refusal { reason, cause, next, .. } = self.listed.remove(index);
        Some(Fault::refused(reason.as_data(), cause.into_data(), next.into_data()))
    }
}

impl<T> Unmatched<T> {
    fn keep(&mut self, id: &RequestId, event: T) {
        self.0.truncate(MAX_UNMATCHED - 1);
        self.0.push_front((id.clone(), event));
    }

    fn take(&mut self, id: &RequestId) -> Option<T> {
        let index = self.0.iter().position(|(kept, _)| kept == id)?;
        self.0.remove(index).map(|(_, event)| event)
    }
}

/// Scripts that hb evaluates, such as an adapter, have no URL in a stack trace. But `chains.js` hides its caller, since
/// the browser may report only the top frame.
fn is_from_page(initiator: &Initiator, is_from_action: impl FnOnce() -> bool) -> bool {
    match initiator.stack.call_frames.as_slice() {
        [] => initiator.r#type == "parser",
        [top, ..] if top.url == "hb:chains" => !is_from_action(),
        frames => frames.iter().all(|frame| frame.url.starts_with("http")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cdp::from_value;

    #[test]
    fn refusal_is_reported_once_wherever_its_headers_arrive() {
        for position in 0..=2 {
            let sequence = Sequence::default();
            let mut tabs = Tabs::new(sequence.clone());
            let tab = tabs.open(FrameId::default(), Default::default(), None);
            let mut network = Network::new(sequence);
            let id = RequestId::from(String::from("1"));
            let mut events = vec!["request", "failure"];
            events.insert(position, "headers");
            for event in events {
                match event {
                    "request" => {
                        let request = json!({ "method": "GET", "url": "http://a.test/a.png" });
                        let sent = json!({ "requestId": id, "type": "Image", "request": request });
                        network.on_request(&mut tabs, tab, from_value(sent), &Causes::new());
                    }
                    "failure" => network.on_failure(&mut tabs, &id, "net::ERR_BLOCKED_BY_ORB"),
                    _ => {
                        let headers = json!({ "Hb-Reason": "blocked", "hb-cause": "No%20way." });
                        network.on_headers(&mut tabs, &id, &from_value(headers));
                    }
                }
            }
            let [refusal] = &network.refusals.listed[..] else { panic!("position {position}") };
            assert_eq!((refusal.cause.as_data().as_str(), refusal.count), ("No way.", 1));
            assert!(!network.has_unexplained_failure(0));
        }
    }
}
