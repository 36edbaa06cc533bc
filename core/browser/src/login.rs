//! Exports and imports a login: all cookies, and the local storage of the open tabs.

use std::collections::BTreeMap;

use hb_api::Result;
use hb_api::account::Login;
use serde_json::Value;

use crate::cdp::Session;
use crate::cdp::events::RequestPaused;
use crate::cdp::methods::{
    CloseTarget, FulfillRequest, GetCookies, InterceptAllRequests, Navigate, SetCookies,
};
use crate::cdp::types::FrameId;
use crate::dom::Dom;
use crate::page::Page;
use crate::state::{LoadPhase, State, Tab, origin_of};
use crate::tabs::TabControl;

/// `<!doctype html>`, in Base64.
const BLANK_PAGE: &str = "PCFkb2N0eXBlIGh0bWw+";

/// The browser's cookies and local storage.
pub struct Logins<'a>(pub(crate) &'a Page);

/// Closes a tab when it is dropped, even if the import fails or is cancelled.
struct TemporaryTab {
    browser: Session,
    main_frame: FrameId,
}

impl Logins<'_> {
    /// Reads the login that the browser has now.
    pub async fn export(&self) -> Result<Login> {
        let mut cookies = self.0.cdp.browser().call(GetCookies {}).await?.cookies;
        // A session cookie reports an expiry of -1, with which it would be imported as expired.
        for cookie in cookies.iter_mut().filter_map(Value::as_object_mut) {
            if cookie.get("session") == Some(&Value::Bool(true)) {
                cookie.remove("expires");
            }
        }
        let pages: Vec<_> = {
            let state = self.0.state.lock();
            let origin =
                |tab: &Tab| origin_of(state.frames.url(&tab.main_frame).unwrap_or_default());
            state.tabs.iter().map(|tab| (tab.main_frame.clone(), origin(tab))).collect()
        };
        let mut storage = BTreeMap::new();
        for (frame, origin) in pages.into_iter().filter(|(_, origin)| !origin.is_empty()) {
            let document = Dom(self.0).document(&frame).await?;
            let entries = document.merge_local_storage(&origin, &Value::Array(Vec::new())).await?;
            if !entries.is_empty() {
                storage.insert(origin, entries.into());
            }
        }
        Ok(Login { cookies, storage })
    }

    /// Puts a login into the browser. No request leaves it meanwhile.
    ///
    /// Only a page of an origin can set that origin's storage. So a temporary tab visits each origin,
    /// and gets a blank page for every request.
    pub async fn import(&self, login: &Login) -> Result<()> {
        let browser = self.0.cdp.browser();
        browser.call(SetCookies { cookies: &login.cookies }).await?;
        if login.storage.is_empty() {
            return Ok(());
        }
        let current = self.0.state.lock().tabs.current;
        let page = &self.0.pinned_to(current);
        TabControl(page).create().await?;
        page.state.lock().tabs.current = current;
        let tab = TemporaryTab { browser, main_frame: page.main_frame()? };
        let session = page.session()?;
        session.call(InterceptAllRequests {}).await?;
        for (origin, entries) in &login.storage {
            let before = page.state.lock().sequence.current();
            session.call(Navigate { url: origin }).await?;
            let has_loaded = |state: &mut State| {
                page.tab(state)
                    .map_or(true, |tab| tab.phase_since > before && tab.phase == LoadPhase::Idle)
            };
            page.state.wait_for(has_loaded).await?;
            Dom(page).document(&tab.main_frame).await?.merge_local_storage(origin, entries).await?;
        }
        drop(tab);
        page.state.wait_for(|state| page.tab(state).is_err()).await
    }
}

impl Drop for TemporaryTab {
    fn drop(&mut self) {
        self.browser.send(CloseTarget { target_id: &self.main_frame });
    }
}

/// Answers a request of the temporary tab.
pub(crate) fn serve_blank_page(session: &Session, request: &RequestPaused) {
    session.send(FulfillRequest {
        request_id: &request.request_id,
        response_code: 200,
        response_headers: &[],
        body: BLANK_PAGE,
    });
}
