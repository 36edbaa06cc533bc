//! Pauses the requests by which an agent can take a tab or a `fetch` elsewhere, so that the caller can judge them.

use std::collections::VecDeque;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::aim::MAX_NESTING;
use crate::cdp::{Fields, ROOT};
use crate::command::Command;
use crate::events::MAX_URL;
use crate::fault::{Fault, Result, clip};
use crate::state::{OWN_TAB, State};
use crate::{Attempt, Browser, scheme};

/// Of the requests that wait for the caller, and of those whose redirects are still recognised.
const MAX_KEPT: usize = 256;

/// How long after its request a frame may say why it navigates.
const REASON_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Gate {
    is_on: bool,
    paused: VecDeque<PausedRequest>,
    /// The latest requests whose redirects the gate follows.
    followed: VecDeque<Hop>,
    /// The latest navigations that pages have asked for.
    requested: VecDeque<Requested>,
    /// The URLs of the agent's latest `fetch` commands.
    fetches: VecDeque<String>,
}

struct Hop {
    id: String,
    origin: String,
    /// The URL before any redirect.
    first_url: String,
}

struct Requested {
    frame: String,
    url: String,
    is_form_or_link: bool,
}

enum Sender {
    Agent,
    /// A tab's page that leaves by itself.
    Page,
    /// Not known until the frame's own process has said why it navigates.
    Frame {
        frame: String,
        first_url: String,
    },
}

/// A navigation, or a redirect of the agent's `fetch`. Nothing of it has been sent.
pub struct PausedRequest {
    /// Its method.
    pub method: String,
    /// Its whole URL.
    pub url: String,
    /// The origin that redirected to it, or else that of the page that it comes from, if it says.
    pub source: String,
    sender: Sender,
    id: String,
    network_id: String,
    session: String,
}

/// Whether this `Fetch.requestPaused` is for the gate, and not for a tab that loads an account.
pub(crate) fn is_for_gate(session: &str, said: &Value) -> bool {
    session == ROOT || matches!(said.text("/resourceType"), "XHR" | "Fetch")
}

/// Takes in `Page.frameRequestedNavigation`.
pub(crate) fn on_requested(state: &mut State, said: &Value) {
    if state.gate.is_on {
        let reason = said.text("/reason");
        let requested = Requested {
            frame: clip(said.text("/frameId"), 100),
            url: clip(said.text("/url").split('#').next().unwrap_or_default(), MAX_URL),
            is_form_or_link: reason.starts_with("formSubmission") || reason == "anchorClick",
        };
        remember(&mut state.gate.requested, requested);
    }
}

pub(crate) fn on_paused(browser: &Browser, state: &mut State, session: &str, said: &Value) {
    let (id, url) = (said.text("/requestId"), said.text("/request/url"));
    let mut followed = state.gate.followed.iter();
    let earlier = followed.find(|hop| hop.id == said.text("/redirectedRequestId"));
    let is_judged = session == ROOT || earlier.is_some();
    let first_url = earlier.map_or_else(|| clip(url, MAX_URL), |hop| hop.first_url.clone());
    let referrer = origin_of(said.text("/request/headers/Referer"));
    let source = earlier.map_or(referrer, |hop| hop.origin.clone());
    let frame = said.text("/frameId");
    let sender = match state.frames.get(frame) {
        _ if session != ROOT => Sender::Agent,
        Some(page) if page.parent.is_none() => {
            // A blank tab has been opened by an action, or by a page that one led to.
            let is_untouched = state.last_action < page.document && page.url.starts_with("http");
            // A page that redirects on request may pass on what the agent has put in its URL.
            let host = url::Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
            let is_told = page.url.contains(['?', '#'])
                || host.is_none_or(|host| page.url.to_lowercase().contains(&host));
            if is_untouched && !is_told { Sender::Page } else { Sender::Agent }
        }
        _ => Sender::Frame { frame: clip(frame, 100), first_url: first_url.clone() },
    };
    let gate = &mut state.gate;
    if is_judged || gate.fetches.iter().any(|fetched| fetched == url) {
        remember(&mut gate.followed, Hop { id: clip(id, 100), origin: origin_of(url), first_url });
    }
    if !is_judged {
        browser.cdp.send(session, "Fetch.continueRequest", json!({ "requestId": id }));
    } else if gate.paused.len() == MAX_KEPT {
        let refusal = json!({ "requestId": id, "errorReason": "BlockedByClient" });
        browser.cdp.send(session, "Fetch.failRequest", refusal);
    } else {
        gate.paused.push_back(PausedRequest {
            method: clip(said.text("/request/method"), 20),
            url: format!("{url}{}", said.text("/request/urlFragment")),
            source,
            sender,
            id: id.into(),
            network_id: said.text("/networkId").into(),
            session: session.into(),
        });
    }
}

impl Browser {
    /// Turns the gate on for good. The caller must then answer each [paused request](Self::next_paused).
    pub async fn turn_gate_on(&self) -> Result<()> {
        if !self.state().gate.is_on {
            let documents = json!({ "patterns": [{ "resourceType": "Document" }] });
            self.cdp.call(ROOT, "Fetch.enable", documents).await?;
            self.state().gate.is_on = true;
        }
        Ok(())
    }

    /// The whole URL that `fetch` would request. From now on, the gate pauses its redirects.
    pub async fn follow_fetch(&self, typed: &str, attempt: &Attempt) -> Result<String> {
        let following = async {
            let mut url = scheme::typed(typed, Some(&self.url()?))?;
            url.set_fragment(None);
            remember(&mut self.state().gate.fetches, url.to_string());
            // The browser's own session does not reach the scripts of a page that has loaded already.
            let scripts = json!({ "patterns": [{ "resourceType": "XHR" }] });
            self.cdp.call(&self.session()?, "Fetch.enable", scripts).await?;
            Ok(url.into())
        };
        OWN_TAB.scope(attempt.tab.clone(), following).await
    }

    /// Waits for the next. It fails only if the browser goes.
    pub async fn next_paused(&self) -> Result<PausedRequest> {
        self.until(|state| state.gate.paused.pop_front()).await
    }

    /// Whether the agent may have set it off. `is_acting` says that one of its actions is under way.
    pub async fn is_agents(&self, request: &PausedRequest, is_acting: bool) -> bool {
        let (frame, first_url) = match &request.sender {
            Sender::Agent => return true,
            Sender::Page => return is_acting,
            Sender::Frame { frame, first_url } => (frame, first_url),
        };
        let is_form_or_link = |state: &mut State| {
            let mut requested = state.gate.requested.iter();
            let found = requested.find(|asked| asked.frame == *frame && asked.url == *first_url);
            found.map(|asked| asked.is_form_or_link)
        };
        self.within(REASON_TIMEOUT, |state| is_form_or_link(state).is_some()).await;
        let state = &mut *self.state();
        let is_form_or_link = is_form_or_link(state);
        let Some(frame) = state.frames.get(frame) else { return false };
        let page = state.tabs.get(&frame.tab).and_then(|tab| state.frames.get(&tab.main));
        // With no reason given, as for the history, only a frame's first load is surely the page's.
        is_form_or_link.unwrap_or(frame.url.starts_with("http"))
            && page.is_none_or(|page| state.last_action >= page.document)
    }

    /// Waits until its tab has closed, or has gone elsewhere.
    pub async fn await_cancelled(&self, request: &PausedRequest) {
        let is_open = |state: &mut State| state.traffic.flights.contains_key(&request.network_id);
        let _ = self.until(|state| is_open(state).then_some(())).await;
        let _ = self.until(|state| (!is_open(state)).then_some(())).await;
    }

    /// Sends it on, or answers it as the proxy answers a request that it refuses.
    pub fn answer_paused(&self, request: &PausedRequest, verdict: Result<()>) {
        let PausedRequest { id, session, .. } = request;
        let Err(Fault { reason, message, next, .. }) = verdict else {
            return self.cdp.send(session, "Fetch.continueRequest", json!({ "requestId": id }));
        };
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let headers = [
            ("content-type", "text/plain; charset=utf-8".into()),
            ("hb-reason", reason.unwrap_or("denied".into())),
            ("hb-cause", encoded(&message)),
            ("hb-next", encoded(&next)),
            // Without these, the `fetch` would fail with no reason.
            ("access-control-allow-origin", "*".into()),
            ("access-control-expose-headers", "*".into()),
        ];
        let refusal = json!({
            "requestId": id, "responseCode": 403,
            "responseHeaders": headers.map(|(name, value)| json!({ "name": name, "value": value })),
            "body": BASE64_STANDARD.encode(format!("{message} {next}\n")),
        });
        self.cdp.send(session, "Fetch.fulfillRequest", refusal);
    }

    /// The origin of the current tab's page.
    pub fn page_origin(&self) -> String {
        origin_of(&self.url().unwrap_or_default())
    }

    /// The origin of the document that would get the text of `command`.
    pub async fn origin_typed_in(&self, command: &Command, attempt: &Attempt) -> Result<String> {
        let finding = async {
            let frame = match (command.target(), command) {
                (Some(name), _) => self.state().element(name)?.frame,
                (None, Command::Dialog { .. }) => {
                    self.state().dialog_tab().map(|(_, tab)| tab.main.clone()).unwrap_or_default()
                }
                (None, _) => {
                    self.check_page(command)?;
                    let focused = self.path_to(None).await?.pop();
                    focused.map_or_else(|| self.main_frame(), |(node, _)| Ok(node.frame.clone()))?
                }
            };
            let state = self.state();
            let outward = std::iter::successors(state.frames.get(&frame), |inner| {
                state.frames.get(inner.parent.as_ref()?)
            });
            // A frame with no site of its own is the work of the nearest one around it that has.
            let mut origins = outward.take(MAX_NESTING).map(|frame| origin_of(&frame.url));
            Ok(origins.find(|origin| !origin.is_empty()).unwrap_or_default())
        };
        OWN_TAB.scope(attempt.tab.clone(), finding).await
    }
}

/// Empty for a page with no site.
fn origin_of(url: &str) -> String {
    let origin = url::Url::parse(url).map(|url| url.origin()).ok();
    origin.filter(url::Origin::is_tuple).map(|site| site.ascii_serialization()).unwrap_or_default()
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(MAX_KEPT - 1);
    latest.push_front(item);
}
