//! Pauses navigations, and the redirects of the `fetch` command, so that the caller can judge them.
//!
//! These are the requests by which an agent could carry data from a logged-in site to another one.
//! Only a request that was paused can be given an HTTP login, so that is done here too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::browser::scheme;
use hb_api::{Fault, Result, clip};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::timeout;
use url::Url;

use crate::attempt::Attempt;
use crate::cdp::Session;
use crate::cdp::events::{
    LoginRequired, NavigationReason, NavigationRequested, RequestPaused, ResourceKind,
};
use crate::cdp::methods::{
    AnswerLogin, ContinueRequest, FailRequest, FulfillRequest, Header, InterceptRequests,
    LoginAnswer, RequestPattern,
};
use crate::cdp::types::{FrameId, RequestId};
use crate::state::{MAX_URL_CHARS, SharedState, State, origin_of};
use crate::sync::lock;

/// The length of each of the interceptor's queues.
const MAX_QUEUED: usize = 256;

/// How long after a subframe's request its process may report why it navigates.
const REASON_TIMEOUT: Duration = Duration::from_secs(2);

/// Pauses requests until the caller resolves them. Clones share it.
#[derive(Clone)]
pub struct Interceptor {
    browser: Session,
    state: SharedState,
    /// Never held while the state is being locked.
    queues: Arc<Mutex<Queues>>,
}

#[derive(Default)]
struct Queues {
    is_enabled: bool,
    /// The requests that the caller has not taken yet.
    paused: VecDeque<PausedRequest>,
    /// The latest requests whose redirects must be paused.
    followed: VecDeque<FollowedRequest>,
    /// The latest navigations that pages have requested.
    requested: VecDeque<RequestedNavigation>,
    /// The URLs of the latest `fetch` commands.
    fetch_urls: VecDeque<String>,
    /// An origin, and what the user has typed for its next request for a login.
    login: Option<(String, LoginAnswer)>,
}

struct FollowedRequest {
    id: RequestId,
    origin: String,
    /// The URL before any redirect.
    first_url: String,
}

struct RequestedNavigation {
    frame: FrameId,
    url: String,
    reason: NavigationReason,
}

/// Who is behind a request, as far as is known when it is paused.
enum Cause {
    Agent,
    /// A tab's page, which is navigating by itself.
    Page,
    /// Unknown until the frame's process has reported why it navigates.
    Subframe {
        frame: FrameId,
        first_url: String,
    },
}

/// A navigation, or a redirect of the agent's `fetch`. None of it has been sent.
pub struct PausedRequest {
    pub method: String,
    pub url: String,
    /// The origin that redirected to it, or else that of its referrer. Empty if it has neither.
    pub source: String,
    cause: Cause,
    id: RequestId,
    network_id: RequestId,
    session: Session,
}

impl Interceptor {
    pub(crate) fn new(browser: Session, state: SharedState) -> Self {
        Self { browser, state, queues: Arc::default() }
    }

    /// Turns interception on for good. The caller must then resolve each [paused request](Self::next_paused).
    pub async fn enable(&self) -> Result<()> {
        if !lock(&self.queues).is_enabled {
            let navigations =
                InterceptRequests { handle_auth_requests: true, ..intercept("Document") };
            self.browser.call(navigations).await?;
            lock(&self.queues).is_enabled = true;
        }
        Ok(())
    }

    /// Returns the whole URL that `fetch` would request, and pauses its redirects from now on.
    pub async fn follow_fetch(&self, typed_url: &str, attempt: &Attempt) -> Result<String> {
        let mut url = scheme::typed(typed_url, Some(&attempt.page.url()?))?;
        url.set_fragment(None);
        push_latest(&mut lock(&self.queues).fetch_urls, url.to_string());
        // The browser's own session does not see the requests of a page that has already loaded.
        attempt.page.session()?.call(intercept("XHR")).await?;
        Ok(url.into())
    }

    /// Waits for the next paused request. Fails only if the browser exits.
    pub async fn next_paused(&self) -> Result<PausedRequest> {
        self.state.until(|_| lock(&self.queues).paused.pop_front()).await
    }

    /// Whether the agent may have caused `request`. `is_acting` says that one of its actions is running.
    pub async fn is_from_agent(&self, request: &PausedRequest, is_acting: bool) -> bool {
        let (frame, first_url) = match &request.cause {
            Cause::Agent => return true,
            Cause::Page => return is_acting,
            Cause::Subframe { frame, first_url } => (frame, first_url),
        };
        let reason = self.state.until(|_| {
            let queues = lock(&self.queues);
            let mut requested = queues.requested.iter();
            Some(requested.find(|known| known.frame == *frame && known.url == *first_url)?.reason)
        });
        let reason = timeout(REASON_TIMEOUT, reason).await;
        let state = &mut *self.state.lock();
        let Ok(frame) = state.frames.get(frame) else { return false };
        let may_follow_input = match reason {
            Ok(Ok(reason)) => reason == NavigationReason::FormOrLink,
            // History navigations report no reason. Only a frame's first load is surely the page's.
            _ => frame.url.starts_with("http"),
        };
        let tab = state.tabs.get(frame.tab);
        let page = tab.and_then(|tab| state.frames.get(&tab.main_frame).ok());
        may_follow_input && page.is_none_or(|page| state.last_action >= page.document)
    }

    /// Waits until the browser has given `request` up, because its tab closed or went elsewhere.
    pub async fn until_cancelled(&self, request: &PausedRequest) {
        let is_in_flight = |state: &mut State| state.network.is_in_flight(&request.network_id);
        let _ = self.state.wait_for(is_in_flight).await;
        let _ = self.state.wait_for(|state| !is_in_flight(state)).await;
    }

    /// Lets `request` go, or answers it in the way that the proxy answers a refused request.
    pub fn resolve(&self, request: &PausedRequest, verdict: Result<()>) {
        let request_id = &request.id;
        let Err(Fault { reason, message, next, .. }) = verdict else {
            return request.session.send(ContinueRequest { request_id });
        };
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let headers = [
            ("content-type", "text/plain; charset=utf-8".into()),
            ("hb-reason", reason.unwrap_or("denied".into())),
            ("hb-cause", encoded(&message)),
            ("hb-next", encoded(&next)),
            // Without these, a cross-origin `fetch` would fail with no reason.
            ("access-control-allow-origin", "*".into()),
            ("access-control-expose-headers", "*".into()),
        ];
        request.session.send(FulfillRequest {
            request_id,
            response_code: 403,
            response_headers: &headers.map(|(name, value)| Header { name, value }),
            body: &BASE64_STANDARD.encode(format!("{message} {next}\n")),
        });
    }

    /// Whether the interceptor paused this request. The import of a login pauses requests too.
    pub(crate) fn owns(session: &Session, event: &RequestPaused) -> bool {
        session.id().is_browser()
            || ResourceKind::of(&event.resource_type) == ResourceKind::FetchOrXhr
    }

    /// Chromium remembers a login that the origin accepts, until it exits.
    pub(crate) fn offer_login(&self, origin: String, username: String, password: String) {
        lock(&self.queues).login =
            Some((origin, LoginAnswer::ProvideCredentials { username, password }));
    }

    /// Forgets a login that was offered and not asked for.
    pub fn withdraw_login(&self) {
        lock(&self.queues).login = None;
    }

    pub(crate) fn on_login_required(&self, event: &LoginRequired) {
        let asker = origin_of(&event.request.url);
        let login = lock(&self.queues).login.take_if(|(origin, _)| *origin == asker);
        let auth_challenge_response = login.map_or(LoginAnswer::CancelAuth, |(_, answer)| answer);
        self.browser.send(AnswerLogin { request_id: &event.request_id, auth_challenge_response });
    }

    pub(crate) fn on_navigation_requested(&self, event: &NavigationRequested) {
        let mut queues = lock(&self.queues);
        if queues.is_enabled {
            let url = clip(event.url.split('#').next().unwrap_or_default(), MAX_URL_CHARS);
            let frame = event.frame_id.clone();
            push_latest(
                &mut queues.requested,
                RequestedNavigation { frame, url, reason: event.reason },
            );
        }
    }

    pub(crate) fn on_paused(&self, state: &mut State, session: Session, event: RequestPaused) {
        let RequestPaused { request_id: id, request, .. } = event;
        let mut queues = lock(&self.queues);
        let mut followed = queues.followed.iter();
        let redirector =
            followed.find(|known| Some(&known.id) == event.redirected_request_id.as_ref());
        let is_navigation = session.id().is_browser();
        let needs_verdict = is_navigation || redirector.is_some();
        let (source, first_url) = match redirector {
            Some(redirector) => (redirector.origin.clone(), redirector.first_url.clone()),
            None => {
                let referrer = request.headers.get("referer").unwrap_or_default();
                (origin_of(referrer), clip(&request.url, MAX_URL_CHARS))
            }
        };
        let cause = match is_navigation {
            true => cause_of_navigation(state, event.frame_id, &request.url, &first_url),
            false => Cause::Agent,
        };
        if needs_verdict || queues.fetch_urls.contains(&request.url) {
            let origin = origin_of(&request.url);
            push_latest(
                &mut queues.followed,
                FollowedRequest { id: id.clone(), origin, first_url },
            );
        }
        if !needs_verdict {
            session.send(ContinueRequest { request_id: &id });
        } else if queues.paused.len() == MAX_QUEUED {
            session.send(FailRequest { request_id: &id, error_reason: "BlockedByClient" });
        } else {
            queues.paused.push_back(PausedRequest {
                method: clip(&request.method, 20),
                url: request.url + &request.url_fragment,
                source,
                cause,
                id,
                network_id: event.network_id,
                session,
            });
        }
    }
}

fn cause_of_navigation(state: &mut State, frame: FrameId, url: &str, first_url: &str) -> Cause {
    let Some(page) = state.frames.get(&frame).ok().filter(|frame| frame.parent.is_none()) else {
        return Cause::Subframe { frame, first_url: first_url.into() };
    };
    // A blank tab never counts as untouched: an action opened it, or led to the page that did.
    let is_untouched = state.last_action < page.document && page.url.starts_with("http");
    // An open redirector passes on what the agent put in its query, fragment or path.
    let host = Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
    let may_be_redirector = page.url.contains(['?', '#'])
        || host.is_none_or(|host| page.url.to_lowercase().contains(&host));
    if is_untouched && !may_be_redirector { Cause::Page } else { Cause::Agent }
}

fn intercept(resource_type: &'static str) -> InterceptRequests {
    InterceptRequests { patterns: [RequestPattern { resource_type }], handle_auth_requests: false }
}

fn push_latest<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(MAX_QUEUED - 1);
    latest.push_front(item);
}
