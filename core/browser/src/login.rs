//! A login as it can be kept: the cookies, and the local storage of the open tabs.

use std::collections::BTreeMap;
use std::sync::Arc;

use hb_api::account::Login;
use serde_json::json;
use url::Url;

use crate::Browser;
use crate::cdp::{Fields, ROOT};
use crate::fault::Result;
use crate::state::{OWN_TAB, Phase};

/// `<!doctype html>`, in Base64.
pub(crate) const BLANK_PAGE: &str = "PCFkb2N0eXBlIGh0bWw+";

/// Closes a tab however its use ends.
struct Scratch<'a>(&'a Browser, String);

impl Browser {
    /// Reads the login that the browser has now.
    pub async fn login(&self) -> Result<Login> {
        let all = self.cdp.call(ROOT, "Storage.getCookies", json!({})).await?;
        let mut cookies = all.list("/cookies").to_vec();
        for cookie in cookies.iter_mut().filter(|it| it.is("/session")) {
            cookie.as_object_mut().map(|fields| fields.remove("expires"));
        }
        let pages: Vec<_> = {
            let state = self.state();
            let origin = |main: &String| {
                let origin = Url::parse(&state.frames.get(main)?.url).ok()?.origin();
                origin.is_tuple().then(|| (main.clone(), origin.ascii_serialization()))
            };
            state.tabs.values().filter_map(|tab| origin(&tab.main)).collect()
        };
        let mut storage = BTreeMap::new();
        for (frame, origin) in pages {
            let pairs = self.document(&frame).await?.run("storage", json!([origin, []])).await?;
            if !pairs.list("").is_empty() {
                storage.insert(origin, pairs);
            }
        }
        Ok(Login { cookies, storage })
    }

    /// Puts a login in. No request leaves for it.
    pub async fn log_in(&self, login: &Login) -> Result<()> {
        self.cdp.call(ROOT, "Storage.setCookies", json!({ "cookies": login.cookies })).await?;
        if login.storage.is_empty() {
            return Ok(());
        }
        let current = self.state().current;
        let filling = async {
            self.new_tab().await?;
            self.state().current = current;
            let (tab, session) = (Scratch(self, self.main_frame()?), self.session()?);
            self.cdp.call(&session, "Fetch.enable", json!({})).await?;
            for (origin, pairs) in &login.storage {
                let before = self.state().seq;
                self.cdp.call(&session, "Page.navigate", json!({ "url": origin })).await?;
                self.until(|state| {
                    let progress = state.tab().map(|tab| tab.progress);
                    progress
                        .map_or(true, |it| it.since > before && it.phase == Phase::Idle)
                        .then_some(())
                })
                .await?;
                self.document(&tab.1).await?.run("storage", json!([origin, pairs])).await?;
            }
            drop(tab);
            self.until(|state| state.tab().is_err().then_some(())).await
        };
        OWN_TAB.scope(Arc::new(current.into()), filling).await
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        self.0.cdp.send(ROOT, "Target.closeTarget", json!({ "targetId": self.1 }));
    }
}
