//! Moving between pages and tabs, and answering dialogs.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cdp::{Fields, ROOT};
use crate::command::Answer;
use crate::events::MAX_TABS;
use crate::fault::{Code, Fault, Result, clip};
use crate::perform::{dialog_open, merge};
use crate::state::{Element, Phase, Tab};
use crate::{Attempt, Browser, scheme};

const MAX_LISTED_FRAMES: usize = 200;

impl Browser {
    pub(crate) fn session(&self) -> Result<String> {
        Ok(self.state().tab()?.session.clone())
    }

    pub(crate) fn main_frame(&self) -> Result<String> {
        Ok(self.state().tab()?.main.clone())
    }

    pub(crate) fn url(&self) -> Result<String> {
        let main = self.main_frame()?;
        Ok(self.state().frame(&main)?.url.clone())
    }

    pub(crate) async fn new_tab(&self) -> Result<()> {
        if self.state().tabs.len() >= MAX_TABS {
            let message = format!("{MAX_TABS} tabs are open, which is the limit.");
            return Err(Fault::new(Code::NotReady, message, "Close one with `close-tab`."));
        }
        let made =
            self.cdp.call(ROOT, "Target.createTarget", json!({ "url": "about:blank" })).await?;
        self.until(|state| {
            let (&number, _) = state.tabs.iter().find(|it| it.1.main == made.text("/targetId"))?;
            state.switch_to(number);
            Some(())
        })
        .await?;
        // Until the page has answered once, it would not announce a new document.
        self.cdp.call(&self.session()?, "Page.getFrameTree", json!({})).await.map(drop)
    }

    pub(crate) async fn open(&self, url: &str, new_tab: bool, attempt: &Attempt) -> Result<Value> {
        let url = scheme::typed(url, None)?;
        if new_tab || self.session().is_err() {
            self.new_tab().await?;
        }
        if self.state().is_behind_dialog() {
            return Err(dialog_open());
        }
        if self.is_stopped(attempt) {
            let message = "A script has stopped this tab until its request is answered.";
            return Err(Fault::new(Code::NotReady, message, "Use `wait`, or `close-tab`."));
        }
        self.act(attempt);
        let params = json!({ "url": url.as_str() });
        let gone = self.cdp.call(&self.session()?, "Page.navigate", params).await?;
        if gone.text("/errorText") == "net::ERR_ABORTED" {
            let is_ours = |it: &crate::downloads::Download| it.seq > attempt.began;
            self.within(Duration::from_millis(500), |it| it.downloads.iter().any(is_ours)).await;
            return Ok(json!({}));
        }
        let phase = self.until(|state| {
            let tab = state.tab().map(|tab| (tab.progress.phase, tab.status));
            tab.map_or(Some(None), |(phase, status)| (phase != Phase::Fetching).then_some(status))
        });
        Ok(json!({ "http_status": phase.await? }))
    }

    pub(crate) async fn travel(&self, forward: bool, attempt: &Attempt) -> Result<Value> {
        let session = self.session()?;
        let history = self.cdp.call(&session, "Page.getNavigationHistory", json!({})).await?;
        let (entries, here) = (history.list("/entries"), history.number("/currentIndex") as usize);
        let is_page = |entry: &&Value| entry.text("/url").starts_with("http");
        let entry = match forward {
            true => entries.iter().skip(here + 1).find(is_page),
            false => entries.iter().take(here).rfind(is_page),
        };
        let Some(entry) = entry else {
            let message =
                format!("This tab has no {} page.", if forward { "later" } else { "earlier" });
            return Err(Fault::new(Code::WrongTarget, message, "Load one with `open`."));
        };
        self.go("Page.navigateToHistoryEntry", json!({ "entryId": entry.at("/id") }), attempt).await
    }

    pub(crate) async fn refresh(&self, attempt: &Attempt) -> Result<Value> {
        self.go("Page.reload", json!({}), attempt).await
    }

    /// These calls return before the navigation has begun.
    async fn go(&self, method: &str, params: Value, attempt: &Attempt) -> Result<Value> {
        let (session, main) = (self.session()?, self.main_frame()?);
        self.act(attempt);
        self.state().advance(&main, |_| Some(Phase::Asked(tokio::time::Instant::now())));
        self.cdp.call(&session, method, params).await?;
        Ok(json!({}))
    }

    /// The result of `tabs`.
    pub async fn list_tabs(&self) -> Result<Value> {
        let targets = self.cdp.call(ROOT, "Target.getTargets", json!({})).await?;
        let state = self.state();
        let tabs = state.tabs.iter().filter_map(|(number, tab)| {
            let mut infos = targets.list("/targetInfos").iter();
            let info = infos.find(|info| info.text("/targetId") == tab.main)?;
            let (url, title) = (clip(info.text("/url"), 500), clip(info.text("/title"), 200));
            let current = *number == state.current;
            let row = json!({ "tab": number, "url": url, "title": title, "current": current });
            Some(tab.dialog.iter().fold(row, |row, it| merge(row, json!({ "dialog": it }))))
        });
        Ok(json!({ "tabs": tabs.collect::<Vec<_>>() }))
    }

    pub(crate) fn switch_tab(&self, number: u32) -> Result<Value> {
        let mut state = self.state();
        let tab = state.tabs.get(&number).ok_or_else(|| no_tab(number))?;
        self.cdp.send(ROOT, "Target.activateTarget", json!({ "targetId": tab.main }));
        state.switch_to(number);
        Ok(json!({}))
    }

    pub(crate) async fn close_tab(&self, number: Option<u32>) -> Result<Value> {
        let number = number.unwrap_or(self.state().current);
        let id = self.state().tabs.get(&number).ok_or_else(|| no_tab(number))?.main.clone();
        self.cdp.call(ROOT, "Target.closeTarget", json!({ "targetId": id })).await?;
        self.until(|state| (!state.tabs.contains_key(&number)).then(|| json!({}))).await
    }

    pub(crate) async fn list_frames(&self) -> Result<Value> {
        let mut inner: Vec<_> = {
            let state = self.state();
            let frames = state.frames.iter().filter(|(_, frame)| frame.tab == state.current);
            let row = |(id, frame): (&String, &crate::state::Frame)| {
                Some((frame.document, id.clone(), frame.parent.clone()?, frame.url.clone()))
            };
            frames.filter_map(row).collect()
        };
        inner.sort();
        let cut = crate::text::listed_of("first frames", MAX_LISTED_FRAMES, inner.len());
        let mut frames = Vec::new();
        for (_, id, parent, url) in inner.into_iter().take(MAX_LISTED_FRAMES) {
            let Ok(owner) = self.owner(&id).await else { continue };
            let state = &mut *self.state();
            let document = state.frame(&parent)?.document;
            let element = Element { frame: parent, node: owner.id, label: "iframe".into() };
            frames.push(json!({ "ref": state.name(document, element), "url": clip(&url, 200) }));
        }
        Ok(merge(json!({ "frames": frames }), cut))
    }

    pub(crate) async fn answer_dialog(
        &self,
        answer: Answer,
        text: Option<&str>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let take = |(_, tab): (_, &mut Tab)| {
            Some((tab.dialog.take()?, tab.session.clone(), tab.main.clone()))
        };
        let Some((dialog, session, main)) = self.state().dialog_tab().and_then(take) else {
            let next = "Take a snapshot. A dialog that is part of the page has refs to click.";
            return Err(Fault::new(Code::WrongTarget, "No tab shows a dialog.", next));
        };
        self.act(attempt);
        let accept = answer == Answer::Accept;
        if dialog.kind == "beforeunload" {
            let phase =
                if accept { Phase::Asked(tokio::time::Instant::now()) } else { Phase::Idle };
            self.state().advance(&main, |_| Some(phase));
        }
        let params = json!({ "accept": accept, "promptText": text.unwrap_or_default() });
        self.cdp.call(&session, "Page.handleJavaScriptDialog", params).await
    }
}

fn no_tab(number: u32) -> Fault {
    Fault::new(Code::WrongTarget, format!("There is no tab {number}."), "List them with `tabs`.")
}
