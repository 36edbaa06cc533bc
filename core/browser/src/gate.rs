//! Pauses the requests by which an agent can take a tab or a `fetch` elsewhere, so that the caller can judge them.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::aim::MAX_NESTING;
use crate::cdp::{Fields, ROOT};
use crate::command::Command;
use crate::fault::{Fault, Result, clip};
use crate::state::{OWN_TAB, State};
use crate::{Attempt, Browser, scheme};

/// Of the requests that wait for the caller, and of those whose redirects are still recognised.
const MAX_KEPT: usize = 256;

#[derive(Default)]
pub(crate) struct Gate {
    is_on: bool,
    paused: VecDeque<PausedRequest>,
    /// The id and the origin of the latest requests that the gate follows.
    followed: VecDeque<(String, String)>,
    /// The URLs of the agent's latest `fetch` commands.
    fetches: VecDeque<String>,
}

/// A tab's navigation, or a redirect of the agent's `fetch`. Nothing of it has been sent.
pub struct PausedRequest {
    /// Its method.
    pub method: String,
    /// Its whole URL.
    pub url: String,
    /// The origin that redirected to it, or else that of the tab's page.
    pub source: String,
    /// False if no action has been made since the tab's page came, so that the page leaves by itself.
    pub follows_action: bool,
    id: String,
    network_id: String,
    session: String,
}

/// Whether this `Fetch.requestPaused` is for the gate, and not for a tab that loads an account.
pub(crate) fn is_for_gate(session: &str, said: &Value) -> bool {
    session == ROOT || matches!(said.text("/resourceType"), "XHR" | "Fetch")
}

pub(crate) fn on_paused(browser: &Browser, state: &mut State, session: &str, said: &Value) {
    let (id, url) = (said.text("/requestId"), said.text("/request/url"));
    let mut followed = state.gate.followed.iter();
    let redirected = followed.find(|(earlier, _)| earlier == said.text("/redirectedRequestId"));
    let redirected_by = redirected.map(|(_, origin)| origin.clone());
    let frame = state.frames.get(said.text("/frameId"));
    let page = frame.filter(|frame| session == ROOT && frame.parent.is_none());
    let is_judged = page.is_some() || redirected_by.is_some();
    let source = redirected_by.or(page.map(|page| origin_of(&page.url))).unwrap_or_default();
    // A blank tab has been opened by an action, or by a page that one led to.
    let follows_action =
        page.is_none_or(|page| state.last_action >= page.document || !page.url.starts_with("http"));
    let gate = &mut state.gate;
    if is_judged || gate.fetches.iter().any(|fetched| fetched == url) {
        remember(&mut gate.followed, (clip(id, 100), origin_of(url)));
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
            follows_action,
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
