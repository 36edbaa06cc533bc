//! Follows targets, frames and dialogs, and sets each new target up before it may run.

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cdp::{Fields, ROOT};
use crate::fault::{Code, Fault, clip};
use crate::scheme;
use crate::state::{Dialog, Frame, Phase, State, Tab};
use crate::{Browser, downloads, gate, journal, login, traffic};

pub(crate) const MAX_TABS: usize = 50;

/// Chromium allows a page 1,000 frames.
const MAX_FRAMES: usize = MAX_TABS * 1000;

pub(crate) const MAX_URL: usize = 2000;

/// Sites then work as in a browser that has no service workers.
const NO_SERVICE_WORKERS: &str = "delete Navigator.prototype.serviceWorker";

pub(crate) fn auto_attach() -> Value {
    json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true })
}

impl Browser {
    pub(crate) fn on_event(&self, state: &mut State, session: &str, method: &str, params: &Value) {
        let tab = state.sessions.get(session).copied();
        match (method.split_once('.').unwrap_or_default(), tab) {
            (("Target", "attachedToTarget"), _) => self.attach(state, tab, params),
            (("Target", "detachedFromTarget"), _) => self.detach(state, params.text("/sessionId")),
            (("Browser", event), _) => downloads::on_event(self, state, event, params),
            (("Page", "screencastFrame"), Some(tab)) => self.on_paint(state, tab, session, params),
            (("Fetch", "requestPaused"), _) if gate::is_for_gate(session, params) => {
                gate::on_paused(self, state, session, params)
            }
            // Any other is of a tab that loads an account.
            (("Fetch", "requestPaused"), _) => {
                let id = params.at("/requestId");
                let blank =
                    json!({ "requestId": id, "responseCode": 200, "body": login::BLANK_PAGE });
                self.cdp.send(session, "Fetch.fulfillRequest", blank);
            }
            (("Input", "dragIntercepted"), Some(tab)) => {
                // Its files are left out: only an upload hands a page one.
                let (items, mask) =
                    (params.at("/data/items"), params.at("/data/dragOperationsMask"));
                if let Some(tab) = state.tabs.get_mut(&tab) {
                    tab.dragged = Some(json!({ "items": items, "dragOperationsMask": mask }));
                }
            }
            (("Page", event), Some(tab)) => self.on_page_event(state, tab, session, event, params),
            (("Network", event), Some(tab)) => traffic::on_event(state, tab, event, params),
            (("Runtime" | "Log", event), Some(tab)) => journal::on_event(state, tab, event, params),
            (("Inspector", event @ ("targetCrashed" | "targetReloadedAfterCrash")), _) => {
                let has_crashed = event == "targetCrashed";
                if has_crashed {
                    self.cdp.abandon(session);
                }
                for tab in state.tabs.values_mut().filter(|tab| tab.session == session) {
                    (tab.has_crashed, tab.dialog) = (has_crashed, None);
                }
            }
            _ => {}
        }
    }

    fn attach(&self, state: &mut State, owner: Option<u32>, params: &Value) {
        let (session, info) = (params.text("/sessionId"), params.at("/targetInfo"));
        let (kind, id) = (info.text("/type"), info.text("/targetId"));
        let send = |method, params| self.cdp.send(session, method, params);
        let is_crowded = state.tabs.len() >= MAX_TABS && kind == "page";
        state.refused_tabs += usize::from(is_crowded);
        if kind == "service_worker" || is_crowded || state.sessions.len() >= MAX_FRAMES {
            return self.cdp.send(ROOT, "Target.closeTarget", json!({ "targetId": id }));
        }
        let tab = match (kind, owner) {
            ("page", _) => {
                state.last_tab += 1;
                let (main, opened) = (id.into(), state.tick());
                let opener = state.tab_of_main(info.text("/openerId")).map(|tab| tab.family);
                let family =
                    opener.filter(|_| info.is("/canAccessOpener")).unwrap_or(state.last_tab);
                let tab = Tab { main, opened, family, session: session.into(), ..Tab::default() };
                state.tabs.insert(state.last_tab, tab);
                // A page that another one opens is on its way to a URL, or is left blank.
                if !info.text("/openerId").is_empty() {
                    state.advance(id, |_| Some(Phase::Asked(Instant::now())));
                    // The person sees one tab, and a login often goes on in a new one.
                    if state.is_operated {
                        state.current = state.last_tab;
                    }
                }
                state.last_tab
            }
            (_, owner) => owner.unwrap_or(state.current),
        };
        state.sessions.insert(session.into(), tab);
        send("Network.enable", json!({ "maxTotalBufferSize": 1, "maxPostDataSize": 1 }));
        if matches!(kind, "page" | "iframe") {
            let known = state.remove_frame(id).and_then(|frame| frame.parent);
            let parent = known.or_else(|| info.at("/parentFrameId").as_str().map(String::from));
            let url = clip(info.text("/url"), MAX_URL);
            let (session, document) = (session.into(), state.tick());
            let frame = Frame { tab, session, parent, url, document, ..Frame::default() };
            state.frames.insert(id.into(), frame);
            // A new tab may have its first document before we can listen for it.
            if refuse_scheme(state, id, info.text("/url"), "Go on without that tab.") {
                return self.cdp.send(ROOT, "Target.closeTarget", json!({ "targetId": id }));
            }
            send("Page.enable", json!({}));
            send("Page.setInterceptFileChooserDialog", json!({ "enabled": true }));
            let script = json!({ "source": NO_SERVICE_WORKERS, "runImmediately": true });
            send("Page.addScriptToEvaluateOnNewDocument", script);
            send("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        }
        if self.keeps_console {
            send("Runtime.enable", json!({}));
            send("Log.enable", json!({}));
        }
        send("Target.setAutoAttach", auto_attach());
        send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    fn detach(&self, state: &mut State, session: &str) {
        self.cdp.abandon(session);
        let Some(number) = state.sessions.remove(session) else { return };
        let frames = state.frames.iter().filter(|(_, frame)| frame.session == session);
        for id in frames.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            state.remove_frame(&id);
            state.traffic.forget_frame(&id, None);
        }
        if state.tabs.get(&number).is_some_and(|tab| tab.session == session) {
            state.tabs.remove(&number);
            if state.current == number {
                state.current = state.tabs.keys().next_back().copied().unwrap_or_default();
            }
        }
    }

    fn on_page_event(&self, state: &mut State, tab: u32, session: &str, event: &str, said: &Value) {
        let frame = said.text("/frameId");
        if event == "frameRequestedNavigation" {
            gate::on_requested(state, said);
        }
        match event {
            "frameAttached" if state.frames.len() < MAX_FRAMES => {
                let (parent, document) = (Some(said.text("/parentFrameId").into()), state.tick());
                let new = Frame { tab, session: session.into(), document, ..Frame::default() };
                state.frames.entry(frame.into()).or_insert(new).parent = parent;
            }
            // One that only moves to another process is announced there.
            "frameDetached" if said.text("/reason") != "swap" => {
                state.remove_frame(frame);
                state.traffic.forget_frame(frame, None);
            }
            "frameNavigated" => self.on_document(state, tab, session, said.at("/frame")),
            "navigatedWithinDocument" => {
                if let Ok(frame) = state.frame(frame) {
                    frame.url = clip(said.text("/url"), MAX_URL);
                }
                let over = |phase| matches!(phase, Phase::Asked(_) | Phase::Idle);
                state.advance(frame, |phase| over(phase).then_some(Phase::Idle));
            }
            "frameRequestedNavigation" if said.text("/disposition") == "currentTab" => {
                let asked = Phase::Asked(Instant::now());
                state.advance(frame, |phase| (phase != Phase::Fetching).then_some(asked));
            }
            "frameStartedNavigating" if !said.text("/navigationType").ends_with("ameDocument") => {
                let url = said.text("/url");
                if scheme::check(url).is_ok() || url.starts_with("blob:") {
                    state.advance(frame, |_| Some(Phase::Fetching));
                } else {
                    refuse_scheme(state, frame, url, "Go on without that link.");
                }
            }
            "domContentEventFired" => {
                let main = state.tabs.get(&tab).filter(|tab| tab.session == session);
                let main = main.map(|tab| tab.main.clone()).unwrap_or_default();
                state.advance(&main, |phase| (phase == Phase::Parsing).then_some(Phase::Loading));
            }
            "frameStoppedLoading" => state
                .advance(frame, |phase| (!matches!(phase, Phase::Asked(_))).then_some(Phase::Idle)),
            _ => {
                let Some(tab) = state.tabs.get_mut(&tab) else { return };
                match event {
                    "javascriptDialogOpening" => {
                        let message = clip(said.text("/message"), 2000);
                        let suggested = clip(said.text("/defaultPrompt"), 2000);
                        tab.dialog =
                            Some(Dialog { kind: clip(said.text("/type"), 20), message, suggested });
                    }
                    "javascriptDialogClosed" => tab.dialog = None,
                    "fileChooserOpened" => {
                        let node = said.at("/backendNodeId").as_i64();
                        tab.chooser = node.map(|node| (frame.into(), node));
                    }
                    _ => {}
                }
            }
        }
    }

    fn on_document(&self, state: &mut State, tab: u32, session: &str, frame: &Value) {
        let id = frame.text("/id");
        let failed = frame.at("/unreachableUrl").as_str();
        let url = failed.unwrap_or(frame.text("/url")).to_owned() + frame.text("/urlFragment");
        if state.remove_frame(id).is_none() && state.frames.len() >= MAX_FRAMES {
            return;
        }
        state.traffic.forget_frame(id, Some(frame.text("/loaderId")));
        let new = Frame {
            tab,
            session: session.into(),
            parent: frame.at("/parentId").as_str().map(String::from),
            url: clip(&url, MAX_URL),
            document: state.tick(),
            ..Frame::default()
        };
        state.frames.insert(id.into(), new);
        state.advance(id, |_| Some(Phase::Parsing));
        let Some(tab) = state.tab_of_main(id) else { return };
        (tab.dialog, tab.has_crashed) = (None, false);
        if !url.starts_with("http") || failed.is_some() {
            tab.status = None;
        }
        // Until now, a `blob:` URL could not be told from a download.
        if refuse_scheme(state, id, &url, "Use `back`, or open another page.") {
            self.cdp.send(session, "Page.navigate", json!({ "url": "about:blank" }));
            state.advance(id, |_| Some(Phase::Fetching));
        }
    }
}

/// Notes a refusal if `frame` is a tab's own and `url` breaks the scheme rule, and says whether it did.
fn refuse_scheme(state: &mut State, frame: &str, url: &str, next: &str) -> bool {
    let (seq, Err(fault)) = (state.tick(), scheme::check(url)) else { return false };
    let Some(tab) = state.tab_of_main(frame).filter(|_| fault.code == Code::Refused) else {
        return false;
    };
    let message = format!("The page tried to show {}. {}", clip(url, 100), fault.message);
    let fault = Fault { message, next: next.into(), ..fault };
    tab.failure = Some((seq, fault.clone()));
    state.traffic.note_refusal("GET", url, &fault);
    true
}
