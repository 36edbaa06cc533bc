//! Opening, listing, switching and closing tabs, and what the current tab is doing.

use std::time::Duration;

use hb_api::browser::{BrowserWindow, Dialog, TabInfo, WindowTab};
use hb_api::{Code, Fault, Result, clip};
use url::Url;

use crate::cdp::events::TargetInfo;
use crate::cdp::methods::{
    ActivateTarget, CloseTarget, CreateTarget, GetFrameTree, GetTargetInfo, GetTargets, GetWindow,
    HandleDialog, SetContentsSize, Window,
};
use crate::cdp::types::FrameId;
use crate::page::Page;
use crate::state::{LoadPhase, MAX_TABS, State, Tab, origin_of};

/// A page that answers no call for this long is taken to be blocked.
const BLOCKED_AFTER: Duration = Duration::from_millis(700);

const VIEW_SIZE: [u32; 2] = [1280, 720];

/// The browser's tabs.
pub struct TabControl<'a>(pub(crate) &'a Page);

/// The numbers of the open tabs.
#[derive(Default)]
pub struct OpenTabs {
    /// Oldest first.
    pub all: Vec<u32>,
    /// 0 if no tab is open.
    pub current: u32,
}

impl TabControl<'_> {
    /// The numbers of the open tabs. Unlike [`Self::list`], this does not ask the browser.
    pub fn open(&self) -> OpenTabs {
        let tabs = &self.0.state.lock().tabs;
        OpenTabs { all: tabs.iter().map(|tab| tab.number).collect(), current: tabs.current }
    }

    /// The open tabs with their titles. The URLs are not masked.
    pub async fn list(&self) -> Result<Vec<TabInfo>> {
        let targets = self.0.cdp.browser().call(GetTargets {}).await?.target_infos;
        let tabs = &self.0.state.lock().tabs;
        let describe = |tab: &Tab| {
            let target = targets.iter().find(|target| target.target_id == tab.main_frame)?;
            Some(TabInfo {
                tab: tab.number,
                url: clip(&target.url, 500).into(),
                title: clip(&target.title, 200).into(),
                current: tab.number == tabs.current,
                dialog: tab.dialog.as_ref().map(|dialog| dialog.summary(None)),
            })
        };
        Ok(tabs.iter().filter_map(describe).collect())
    }

    /// What a browser's window would show around the page.
    pub fn window(&self) -> BrowserWindow {
        let state = &mut *self.0.state.lock();
        let current = state.tabs.current;
        let dialog = self.0.dialog_tab(state).and_then(|tab| tab.dialog.clone());
        let popup = state.tabs.get(current).and_then(|tab| Some(tab.popup.as_ref()?.shown.clone()));
        let describe = |tab: &Tab| {
            let url = state.frames.url(&tab.main_frame).and_then(|url| Url::parse(url).ok());
            // The user name is left out, because a page can make it look like another site.
            let (site, path) = url.filter(Url::has_host).map_or_else(Default::default, |url| {
                (url.origin().ascii_serialization().into(), clip(url.path(), 200).into())
            });
            WindowTab { tab: tab.number, site, path, loading: tab.phase != LoadPhase::Idle }
        };
        BrowserWindow { tabs: state.tabs.iter().map(describe).collect(), current, dialog, popup }
    }

    /// The origin of the current page, which is empty if the page has none.
    pub fn page_origin(&self) -> String {
        origin_of(&self.0.url().unwrap_or_default())
    }

    /// The HTTP status of the current page, if that is an error.
    pub fn http_error(&self) -> Option<u64> {
        self.0.with_tab(|tab| tab.status).ok()?.filter(|status| *status >= 400)
    }

    /// Whether the current tab still waits for its document, or for a script that blocks the parser.
    pub fn is_parsing(&self) -> bool {
        self.0.is_parsing(&mut self.0.state.lock())
    }

    /// Waits until that is over.
    pub async fn until_parsed(&self) -> Result<()> {
        self.0.state.wait_for(|state| !self.0.is_parsing(state)).await
    }

    /// Whether the current page has had its `load` event.
    pub fn has_loaded(&self) -> bool {
        self.0
            .with_tab(|tab| tab.phase == LoadPhase::Idle && tab.failure.is_none())
            .unwrap_or(false)
    }

    /// Dismisses every dialog until the browser exits.
    pub async fn dismiss_dialogs(&self) {
        let take_dialog = |state: &mut State| {
            let tab = self.0.dialog_tab(state)?;
            tab.dialog.take().map(|_| self.0.cdp.session(&tab.session))
        };
        while let Ok(session) = self.0.state.until(take_dialog).await {
            session.send(HandleDialog { accept: false, prompt_text: "" });
        }
    }

    /// Finds out whether a synchronous request blocks the current tab, and tracks that until it ends.
    ///
    /// Chromium sends no event for this. The only sign is that the page stops answering calls.
    pub async fn probe_blocked(&self) {
        let page = self.0.pinned_to(self.open().current);
        let set_blocked = |is_blocked| {
            let _ = page
                .with_tab(|tab| tab.is_blocked = is_blocked && tab.phase != LoadPhase::Fetching);
            page.state.notify();
        };
        let Ok(session) = page.session() else { return };
        let mut reply = session.call(GetFrameTree {});
        if tokio::time::timeout(BLOCKED_AFTER, &mut reply).await.is_err() {
            set_blocked(true);
            let _ = reply.await;
            set_blocked(false);
        }
    }

    /// The title and URL as the browser process has them, so that a blocked page cannot delay them.
    pub(crate) async fn target_info(&self) -> Result<TargetInfo> {
        let target_id = &self.0.main_frame()?;
        Ok(self.0.cdp.browser().call(GetTargetInfo { target_id }).await?.target_info)
    }

    /// The dialog of the current tab, or else of any tab, which it then names.
    pub(crate) fn dialog(&self) -> Option<Dialog> {
        let tabs = &mut self.0.state.lock().tabs;
        let current = tabs.current;
        let tab = tabs.with_dialog(current)?;
        Some(tab.dialog.as_ref()?.summary(Some(tab.number).filter(|number| *number != current)))
    }

    /// Opens a blank tab and switches to it.
    pub(crate) async fn create(&self) -> Result<()> {
        let page = self.0;
        if page.state.lock().tabs.is_full() {
            let message = format!("{MAX_TABS} tabs are open, which is the limit.");
            return Err(Fault::new(Code::NotReady, message, "Close one with `close-tab`."));
        }
        let created = page.cdp.browser().call(CreateTarget { url: "about:blank" }).await?;
        let switching = page.state.until(|state| {
            let number = state.tabs.with_main_frame(&created.target_id)?.number;
            page.switch_to(state, number);
            Some(())
        });
        switching.await?;
        // Full Chromium takes its toolbar's height from the window. A version that lacks this method keeps the smaller view.
        if let Ok(Window { window_id }) =
            page.cdp.browser().call(GetWindow { target_id: &created.target_id }).await
        {
            let [width, height] = VIEW_SIZE;
            let _ = page.cdp.browser().call(SetContentsSize { window_id, width, height }).await;
        }
        // A page sends no events about a new document until it has answered one call.
        page.session()?.call(GetFrameTree {}).await.map(drop)
    }

    pub(crate) fn switch(&self, number: u32) -> Result<()> {
        self.0.cdp.browser().send(ActivateTarget { target_id: &self.target_id(number)? });
        self.0.switch_to(&mut self.0.state.lock(), number);
        Ok(())
    }

    pub(crate) async fn close(&self, number: Option<u32>) -> Result<()> {
        let number = number.unwrap_or_else(|| self.open().current);
        let target_id = &self.target_id(number)?;
        self.0.cdp.browser().call(CloseTarget { target_id }).await?;
        self.0.state.wait_for(|state| state.tabs.get(number).is_none()).await
    }

    fn target_id(&self, number: u32) -> Result<FrameId> {
        let message = format!("There is no tab {number}.");
        let missing = |_| Fault::new(Code::WrongTarget, message, "List them with `tabs`.");
        self.0.pinned_to(number).main_frame().map_err(missing)
    }
}
