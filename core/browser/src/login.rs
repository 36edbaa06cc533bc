//! Exports and imports a login: all cookies, and the storage of the open tabs.

use std::collections::BTreeMap;
use std::time::Duration;

use hb_api::account::Login;
use hb_api::{Remarks, Result, clip};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::cdp::Session;
use crate::cdp::events::RequestPaused;
use crate::cdp::methods::{FulfillRequest, GetCookies, InterceptAllRequests, Navigate, SetCookies};
use crate::cdp::types::NodeDescription;
use crate::clipboard::TemporaryPage;
use crate::dom::Dom;
use crate::page::Page;
use crate::secret::{self, login_needed};
use crate::state::{LoadPhase, State, Tab, origin_of};
use crate::tabs::TabControl;

/// `<!doctype html>`, in Base64.
const BLANK_PAGE: &str = "PCFkb2N0eXBlIGh0bWw+";

const MAX_NAMED_DATABASES: usize = 20;

/// How much of an account's file its databases may fill. A login is small, and a larger database is a cache.
const MAX_DATABASE_BYTES: usize = 16 << 20;

/// The databases that are not read by then are left out, so that the rest is still saved.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a page gets to list its fields. One that is frozen never does.
const FORM_TIMEOUT: Duration = Duration::from_secs(2);

/// The browser's cookies and storage.
pub struct Logins<'a>(pub(crate) &'a Page);

/// What the browser has of a login.
pub struct ExportedLogin {
    pub login: Login,
    /// The IndexedDB databases that are too large, or hold a key that cannot be exported.
    pub unsaved: Vec<String>,
}

impl Logins<'_> {
    /// Reads the login that the browser has now.
    pub async fn export(&self) -> Result<ExportedLogin> {
        let mut cookies = self.0.cdp.browser().call(GetCookies {}).await?.cookies;
        // A session cookie reports an expiry of -1, with which it would be imported as expired.
        for cookie in cookies.iter_mut().filter_map(Value::as_object_mut) {
            if cookie.get("session") == Some(&Value::Bool(true)) {
                cookie.remove("expires");
            }
        }
        let pages: BTreeMap<_, _> = {
            let state = self.0.state.lock();
            let origin =
                |tab: &Tab| origin_of(state.frames.url(&tab.main_frame).unwrap_or_default());
            state.tabs.iter().map(|tab| (origin(tab), tab.main_frame.clone())).collect()
        };
        let mut login = Login { cookies, ..Login::default() };
        let mut unsaved = Vec::new();
        let deadline = Instant::now() + DATABASE_TIMEOUT;
        let mut room = MAX_DATABASE_BYTES;
        for (origin, frame) in pages.into_iter().filter(|(origin, _)| !origin.is_empty()) {
            let time_left = deadline.saturating_duration_since(Instant::now()).as_secs_f64();
            let document = Dom(self.0).document(&frame).await?;
            let storage = document.export_storage(&origin, room, time_left).await?;
            room = storage.room;
            if !storage.local.is_empty() {
                login.storage.insert(origin.clone(), storage.local.into());
            }
            if !storage.databases.is_empty() {
                login.databases.insert(origin, storage.databases);
            }
            unsaved.extend(
                storage.unsaved.iter().take(MAX_NAMED_DATABASES).map(|name| clip(name, 100)),
            );
        }
        Ok(ExportedLogin { login, unsaved })
    }

    /// Puts a login into the browser. No request leaves it meanwhile.
    ///
    /// Only a page of an origin can set that origin's storage. So a temporary tab visits each origin,
    /// and gets a blank page for every request.
    pub async fn import(&self, login: &Login) -> Result<()> {
        let browser = self.0.cdp.browser();
        browser.call(SetCookies { cookies: &login.cookies }).await?;
        if login.origins().is_empty() {
            return Ok(());
        }
        let current = self.0.state.lock().tabs.current;
        let page = &self.0.pinned_to(current);
        TabControl(page).create().await?;
        page.state.lock().tabs.current = current;
        let tab = TemporaryPage { browser, target: page.main_frame()? };
        let session = page.session()?;
        session.call(InterceptAllRequests {}).await?;
        for origin in login.origins() {
            let before = page.state.lock().sequence.current();
            session.call(Navigate { url: origin }).await?;
            let has_loaded = |state: &mut State| {
                page.tab(state)
                    .map_or(true, |tab| tab.phase_since > before && tab.phase == LoadPhase::Idle)
            };
            page.state.wait_for(has_loaded).await?;
            let document = Dom(page).document(&tab.target).await?;
            let (local, databases) = (login.storage.get(origin), login.databases.get(origin));
            let failed = document.import_storage(origin, local, databases).await?.failed;
            let names = failed.iter().take(MAX_NAMED_DATABASES).map(|name| clip(name, 100));
            page.state.lock().unrestored_databases.extend(names);
        }
        drop(tab);
        page.state.wait_for(|state| page.tab(state).is_err()).await
    }

    /// Fails if the current tab, which has opened `url` with the saved `account`, was turned away for lack of a login.
    ///
    /// A sign-in form or such a page's name alone only gets a note, since those who are logged in meet each too.
    pub async fn check_account(
        &self,
        account: &str,
        url: &str,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let page = self.0;
        let unrestored = std::mem::take(&mut page.state.lock().unrestored_databases);
        if !unrestored.is_empty() {
            remarks.add_note(format!(
                "The account's databases {unrestored:?} could not be restored. If the login is in one, open the account in a new run."
            ));
        }
        // A page that shows a dialog answers no calls.
        let Some(status) = page.with_tab(|tab| tab.status.filter(|_| tab.dialog.is_none()))? else {
            return Ok(());
        };
        let inputs = async { Dom(page).main_document().await?.visible_inputs().await };
        let inputs = timeout(FORM_TIMEOUT, inputs).await.into_iter().flatten().flatten();
        let inputs: Vec<_> = inputs.map(|input| NodeDescription::input(input.attributes)).collect();
        let has_password =
            inputs.iter().any(|input| input.attribute("type").eq_ignore_ascii_case("password"));
        let account = clip(account, 100);
        let was_sent_on = secret::was_sent_to_sign_in(url, &page.url()?);
        if status == 401 || was_sent_on && has_password {
            let message = format!(
                "The site asks for a login, so the account \"{account}\" has expired, or is not for this site."
            );
            return Err(login_needed(message));
        }
        if was_sent_on || secret::is_sign_in_form(inputs.into_iter()) {
            remarks.add_note(format!(
                "The page looks like one for signing in, so the account \"{account}\" may have expired. If so, the user must log in again."
            ));
        }
        Ok(())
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
