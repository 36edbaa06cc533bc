//! The requests that are under way, and those that the proxy has refused.

use std::collections::{HashMap, VecDeque};

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use crate::adapter;
use crate::cdp::Fields;
use crate::events::MAX_URL;
use crate::fault::{Code, Fault, clip};
use crate::journal::Request;
use crate::state::{Phase, State};

const MAX_FLIGHTS: usize = 4000;

/// How many halves of a refusal wait for the other half.
const MAX_UNMATCHED: usize = 64;

/// The refusals that one result lists.
const MAX_REFUSALS: usize = 10;

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) flights: HashMap<String, Flight>,
    /// Those that no result has told of yet.
    pub(crate) refusals: Vec<Refusal>,
    /// How many more such requests there were, which made way for later ones.
    pub(crate) unlisted_refusals: usize,
    /// The `seq` at which a page last sent on a WebSocket.
    pub(crate) last_message: u64,
    /// A reply's headers come from another process than its request's events, so before or after them.
    early: VecDeque<(String, Fault)>,
    failed: VecDeque<(String, Flight)>,
}

/// A request that has not ended.
pub(crate) struct Flight {
    pub(crate) seq: u64,
    pub(crate) tab: u32,
    pub(crate) frame: String,
    pub(crate) method: String,
    pub(crate) url: String,
    /// The protocol's resource type.
    pub(crate) kind: String,
    pub(crate) has_reply: bool,
    pub(crate) is_by_page: bool,
    refusal: Option<Fault>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Refusal {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) reason: String,
    pub(crate) cause: String,
    pub(crate) next: String,
    /// How many requests were refused for this cause.
    count: usize,
}

impl Flight {
    pub(crate) fn is_navigation(&self) -> bool {
        self.kind == "Document" && !self.has_reply
    }

    /// Whether it may be the page's way to act on what was done, and not just an ornament.
    pub(crate) fn matters(&self) -> bool {
        self.method != "GET"
            || matches!(&*self.kind, "Document" | "XHR" | "Fetch" | "Script")
            || self.kind == "WebSocket" && !self.has_reply
    }

    pub(crate) fn host(&self) -> Option<String> {
        Some(Url::parse(&self.url).ok()?.host_str()?.trim_end_matches('.').into())
    }
}

impl Traffic {
    /// A document's requests end with it, but for the one that `kept` names.
    pub(crate) fn forget_frame(&mut self, frame: &str, kept: Option<&str>) {
        self.flights.retain(|id, flight| {
            flight.frame != frame || Some(id.as_str()) == kept && flight.has_reply
        });
    }

    /// Whether a request since `mark` has failed for a reason that may still be on its way.
    pub(crate) fn has_unexplained(&self, mark: u64) -> bool {
        self.failed.iter().any(|(_, flight)| flight.seq > mark)
    }

    pub(crate) fn note_refusal(&mut self, method: &str, url: &str, fault: &Fault) {
        if let Some(same) = self.refusals.iter_mut().find(|it| it.cause == fault.message) {
            same.count += 1;
            return;
        }
        if self.refusals.len() == MAX_REFUSALS {
            self.unlisted_refusals += self.refusals.remove(0).count;
        }
        self.refusals.push(Refusal {
            method: method.into(),
            url: clip(url, 200),
            reason: fault.reason.clone().unwrap_or_default(),
            cause: fault.message.clone(),
            next: fault.next.clone(),
            count: 1,
        });
    }
}

pub(crate) fn on_event(state: &mut State, tab: u32, event: &str, said: &Value) {
    let id = said.text("/requestId");
    match event {
        "requestWillBeSent" => {
            if said.at("/redirectResponse").is_object() {
                on_reply(state, id, said.at("/redirectResponse"));
            }
            let (method, url) = (said.text("/request/method"), said.text("/request/url"));
            begin(state, tab, said, method, url, said.text("/type"));
        }
        "webSocketCreated" => begin(state, tab, said, "GET", said.text("/url"), "WebSocket"),
        "responseReceived" | "webSocketHandshakeResponseReceived" => {
            on_reply(state, id, said.at("/response"));
        }
        // Only this shows the headers of a reply that the page may not read.
        "responseReceivedExtraInfo" => on_headers(state, id, said.at("/headers")),
        "webSocketFrameSent" => state.traffic.last_message = state.tick(),
        "loadingFinished" | "webSocketClosed" => drop(state.traffic.flights.remove(id)),
        "loadingFailed" => on_failure(state, id, said.text("/errorText")),
        _ => {}
    }
}

fn begin(state: &mut State, tab: u32, said: &Value, method: &str, url: &str, kind: &str) {
    if url.starts_with("data:") {
        return;
    }
    let (method, url, kind) = (clip(method, 20), clip(url, MAX_URL), clip(kind, 20));
    let (seq, frame) = (state.tick(), said.text("/frameId").to_owned());
    if kind == "Document" {
        state.advance(&frame, |_| Some(Phase::Fetching));
    }
    if let Some(tab) = state.tabs.get_mut(&tab) {
        tab.journal.network.push(seq, Request::new(&method, &url, &kind));
    }
    let flights = &mut state.traffic.flights;
    if flights.len() >= MAX_FLIGHTS {
        flights.retain(|_, flight| flight.seq + (MAX_FLIGHTS as u64 / 2) > seq);
    }
    let (is_by_page, has_reply) = (adapter::is_by_page(said.at("/initiator")), false);
    let flight =
        Flight { seq, tab, frame, method, url, kind, has_reply, is_by_page, refusal: None };
    let (id, early) = (said.text("/requestId"), &mut state.traffic.early);
    flights.insert(id.into(), flight);
    if let Some((_, fault)) = take(early, id) {
        on_refusal(state, id, fault);
    }
}

fn on_reply(state: &mut State, id: &str, reply: &Value) {
    on_headers(state, id, reply.at("/headers"));
    let seq = state.tick();
    let Some(flight) = state.traffic.flights.get_mut(id) else { return };
    flight.has_reply = true;
    let Some(tab) = state.tabs.get_mut(&flight.tab) else { return };
    let status = reply.at("/status").as_u64();
    if let Some(request) = tab.journal.network.get(flight.seq) {
        request.status = status;
    }
    if flight.kind == "Document" && flight.frame == tab.main {
        (tab.status, tab.failure) = (status, flight.refusal.clone().map(|fault| (seq, fault)));
    }
}

fn on_headers(state: &mut State, id: &str, headers: &Value) {
    let header = |name: &str| {
        let (_, value) = headers.as_object()?.iter().find(|it| it.0.eq_ignore_ascii_case(name))?;
        Some(clip(&percent_decode_str(value.as_str()?).decode_utf8_lossy(), 600))
    };
    // The proxy takes this header off an origin's reply, so the other two are its own as well.
    let Some(reason) = header("hb-reason") else {
        return drop(take(&mut state.traffic.failed, id));
    };
    let [cause, next] = ["hb-cause", "hb-next"].map(|name| header(name).unwrap_or_default());
    on_refusal(state, id, Fault::refused(&reason, cause, next));
}

fn on_refusal(state: &mut State, id: &str, fault: Fault) {
    let mut failed = take(&mut state.traffic.failed, id).map(|(_, flight)| flight);
    let Some(flight) = state.traffic.flights.get_mut(id).or(failed.as_mut()) else {
        return keep(&mut state.traffic.early, id, fault);
    };
    if flight.refusal.is_some() {
        return;
    }
    let journal = state.tabs.get_mut(&flight.tab).map(|tab| &mut tab.journal);
    if let Some(request) = journal.and_then(|journal| journal.network.get(flight.seq)) {
        request.reason.clone_from(&fault.reason);
    }
    flight.refusal = Some(fault.clone());
    let (method, url) = (flight.method.clone(), flight.url.clone());
    state.traffic.note_refusal(&method, &url, &fault);
}

fn on_failure(state: &mut State, id: &str, error: &str) {
    let (seq, error) = (state.tick(), clip(error, 100));
    let Some(flight) = state.traffic.flights.remove(id) else { return };
    let is_replaced = (state.traffic.flights.values())
        .any(|other| other.frame == flight.frame && other.is_navigation());
    let Some(tab) = state.tabs.get_mut(&flight.tab) else { return };
    if let Some(request) = tab.journal.network.get(flight.seq) {
        request.error = Some(error.clone());
    }
    // This is how a reply fails that the page may not read, or that is no image.
    let is_withheld = matches!(error.as_str(), "net::ERR_FAILED" | "net::ERR_BLOCKED_BY_ORB");
    if is_withheld && flight.kind != "Document" && flight.refusal.is_none() {
        return keep(&mut state.traffic.failed, id, flight);
    }
    if flight.kind != "Document" || flight.frame != tab.main || is_replaced {
        return;
    }
    if error != "net::ERR_ABORTED" {
        tab.failure = Some((seq, load_failure(&flight, &error)));
    } else if tab.progress.since <= flight.seq + 1 {
        // It became a download, or had no content. The old page stays.
        state.advance(&flight.frame, |_| Some(Phase::Idle));
    }
}

fn keep<T>(latest: &mut VecDeque<(String, T)>, id: &str, half: T) {
    latest.truncate(MAX_UNMATCHED - 1);
    latest.push_front((clip(id, 100), half));
}

fn take<T>(latest: &mut VecDeque<(String, T)>, id: &str) -> Option<(String, T)> {
    latest.remove(latest.iter().position(|(kept, _)| kept == id)?)
}

fn load_failure(flight: &Flight, error: &str) -> Fault {
    let is_local = flight.host().is_some_and(|host| {
        host.ends_with("localhost") || host.starts_with("127.") || host == "[::1]"
    });
    let message = format!("{} did not load: {error}.", clip(&flight.url, 200));
    if is_local && error == "net::ERR_CONNECTION_REFUSED" {
        let next = "This machine's ports are closed. The person can list localhost:PORT in \
            hb-policy.toml and run `hb policy trust`. Then close this run, and open the page again.";
        return Fault::refused("private-address", message, next);
    }
    Fault::new(Code::LoadFailed, message, "Check the URL, or use `refresh`.")
}
