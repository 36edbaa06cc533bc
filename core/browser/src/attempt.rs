//! One command in progress: its tab, what it has set off, and the document that it is allowed in.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use crate::Browser;
use crate::aim::MAX_NESTING;
use crate::cdp::{Fields, ROOT};
use crate::command::{Command, Ref};
use crate::fault::{Code, Fault, Result, clip};
use crate::state::Phase;
use crate::traffic::Flight;

/// A page that answers nothing for so long is taken to be stopped.
const SILENCE: Duration = Duration::from_millis(700);

/// One command in progress.
pub struct Attempt {
    /// How long to wait for a target that cannot take the action yet.
    pub(crate) patience: Duration,
    /// The browser's `seq` when it began.
    pub(crate) began: u64,
    /// The same when it first did something to the page. Before that, it can be dropped with no effect.
    pub(crate) acted: OnceLock<u64>,
    /// The same once an adapter has returned, and the page has taken that in.
    pub(crate) returned: OnceLock<u64>,
    pub(crate) tab: Arc<AtomicU32>,
    /// The one document that the person is asked about.
    pub(crate) place: OnceLock<Place>,
}

pub(crate) struct Place {
    frame: String,
    document: u64,
    /// That of its own URL.
    pub(crate) origin: String,
}

/// A request that has had no reply.
pub struct Unanswered {
    /// Its method.
    pub method: String,
    /// Its host.
    pub host: String,
    /// The tab that it comes from.
    pub tab: u32,
    /// Whether the attempt's tab is frozen until the reply comes.
    pub freezes: bool,
    /// Whether it followed the attempt's action.
    pub is_caused: bool,
}

impl Attempt {
    /// Whether the page has felt it.
    pub fn has_acted(&self) -> bool {
        self.acted.get().is_some()
    }
}

impl Browser {
    /// Begins a command. One with a ref of another tab switches to that tab.
    pub fn attempt(&self, command: &Command, patience: Duration) -> Attempt {
        let state = &mut *self.state();
        let element = command.target().and_then(|name| state.element(name).ok());
        if let Some(tab) = element.and_then(|it| Some(state.frames.get(&it.frame)?.tab)) {
            state.current = tab;
        }
        let (tab, acted, place) =
            (Arc::new(state.current.into()), OnceLock::new(), OnceLock::new());
        Attempt { patience, began: state.seq, acted, returned: OnceLock::new(), tab, place }
    }

    /// Marks the moment from which the page may have felt the attempt.
    pub(crate) fn act(&self, attempt: &Attempt) {
        if !attempt.has_acted() {
            let mut state = self.state();
            state.last_action = *attempt.acted.get_or_init(|| state.seq);
        }
    }

    /// Ties the attempt to the document of an element, or else of its tab. Gives the URL to ask the person about.
    pub fn confine(&self, attempt: &Attempt, name: Option<Ref>) -> Result<String> {
        let state = &mut *self.state();
        let frame = match name {
            Some(name) => state.element(name)?.frame,
            None => state.tab()?.main.clone(),
        };
        let (document, url) = state.frame(&frame).map(|it| (it.document, Url::parse(&it.url)))?;
        let origin = url.map_or("null".into(), |url| url.origin().ascii_serialization());
        let outward = std::iter::successors(state.frames.get(&frame), |it| {
            state.frames.get(it.parent.as_ref()?)
        });
        // A frame with no site of its own is the work of the nearest one around it that has.
        let mut urls = outward.take(MAX_NESTING).filter_map(|it| Url::parse(&it.url).ok());
        let shown = match urls.find(Url::has_host) {
            // A page can put another site's name where a user's would stand.
            Some(url) => url.origin().ascii_serialization() + &url[url::Position::BeforePath..],
            None => "about:blank".into(),
        };
        let _ = attempt.place.set(Place { frame, document, origin });
        Ok(shown)
    }

    /// Fails unless that document is still there.
    pub(crate) fn check_place<'a>(&self, attempt: &'a Attempt) -> Result<&'a Place> {
        let is_there = |place: &&Place| {
            self.state().frame(&place.frame).is_ok_and(|it| it.document == place.document)
        };
        attempt.place.get().filter(is_there).ok_or_else(|| {
            let message = "The page changed while the person was asked, so nothing was done.";
            Fault::new(
                Code::StaleRef,
                message,
                "Take a snapshot, and ask again if it still applies.",
            )
        })
    }

    /// The requests that a hold may be keeping.
    pub fn unanswered(&self, attempt: Option<&Attempt>) -> Vec<Unanswered> {
        let (state, acted) = (self.state(), attempt.and_then(|it| it.acted.get()));
        let main =
            attempt.and_then(|it| state.tabs.get(&it.tab.load(Relaxed))).map(|tab| &tab.main);
        let describe = |flight: &Flight| Unanswered {
            method: flight.method.clone(),
            host: flight.host().unwrap_or_default(),
            tab: flight.tab,
            freezes: flight.is_navigation() && Some(&flight.frame) == main,

            is_caused: acted.is_some_and(|mark| flight.seq > *mark),
        };
        state.traffic.flights.values().filter(|flight| !flight.has_reply).map(describe).collect()
    }

    /// Finds out whether a synchronous request has stopped the current tab. Only the page's silence tells.
    pub async fn probe_page(&self) {
        let number = self.state().current;
        let mark = |is_stopped| {
            if let Some(tab) = self.state().tabs.get_mut(&number) {
                tab.is_stopped = is_stopped && tab.progress.phase != Phase::Fetching;
            }
            self.changes.send_replace(());
        };
        let Ok(session) = self.session() else { return };
        let mut answer = Box::pin(self.cdp.call(&session, "Page.getFrameTree", json!({})));
        if tokio::time::timeout(SILENCE, &mut answer).await.is_err() {
            mark(true);
            let _ = answer.await;
            mark(false);
        }
    }

    /// Whether that is so of the attempt's tab.
    pub fn is_stopped(&self, attempt: &Attempt) -> bool {
        let state = self.state();
        let tab = state.tabs.get(&attempt.tab.load(Relaxed));
        tab.is_some_and(|tab| tab.is_stopped && tab.dialog.is_none())
    }

    /// Where the current tab stands, and what has happened there that the agent has not been told.
    pub async fn report(&self, attempt: &Attempt) -> Value {
        let main = self.state().tab().map(|tab| tab.main.clone()).unwrap_or_default();
        let info = self.cdp.call(ROOT, "Target.getTargetInfo", json!({ "targetId": main }));
        let info = tokio::time::timeout(Duration::from_secs(1), info).await;
        let info = info.ok().and_then(Result::ok).unwrap_or_default();
        let state = &mut *self.state();
        let current = state.current;
        let dialog = state.dialog_tab().map(|(number, tab)| match *number == current {
            true => json!(tab.dialog),
            false => crate::merge(json!(tab.dialog), json!({ "tab": number })),
        });
        let is_new = |tab: &crate::state::Tab| tab.opened > attempt.began && tab.main != main;
        let new_tabs: Vec<_> = state.tabs.iter().filter(|it| is_new(it.1)).map(|it| it.0).collect();
        let downloads: Vec<_> =
            state.downloads.iter().filter(|it| it.seq > attempt.began && !it.is_by_hand).collect();
        let tab = state.tabs.get(&state.current);
        let fields = [
            ("tab", json!(tab.map(|_| state.current))),
            ("url", json!(state.frames.get(&main).map(|frame| &frame.url))),
            ("title", json!(tab.map(|_| clip(info.text("/targetInfo/title"), 200)))),
            ("loading", json!(tab.is_some_and(|tab| tab.progress.phase != Phase::Idle))),
            ("dialog", json!(dialog)),
            ("new_tabs", json!(new_tabs)),
            ("downloads", json!(downloads)),
            ("refusals", json!(std::mem::take(&mut state.traffic.refusals))),
            ("unlisted_refusals", json!(std::mem::take(&mut state.traffic.unlisted_refusals))),
            ("refused_tabs", json!(std::mem::take(&mut state.refused_tabs))),
        ];
        let says_nothing =
            |value: &Value| [json!(null), json!(false), json!(0), json!([])].contains(value);
        fields.into_iter().filter(|(_, value)| !says_nothing(value)).collect()
    }
}
