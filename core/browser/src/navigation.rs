//! Loading pages, moving through a tab's history, and answering the dialogs that can stop either.

use std::time::Duration;

use hb_api::browser::{Answer, Output, scheme};
use hb_api::{Code, Fault, Result};

use crate::attempt::Attempt;
use crate::cdp::methods::{
    GetNavigationHistory, HandleDialog, HistoryEntry, Method, Navigate, NavigateToHistoryEntry,
    Reload,
};
use crate::downloads::Downloads;
use crate::state::LoadPhase;
use crate::tabs::TabControl;

/// How long after an aborted navigation the download that replaced it may be announced.
const DOWNLOAD_START_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct Navigator<'a>(pub(crate) &'a Attempt);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenIn {
    SameTab,
    NewTab,
}

#[derive(Clone, Copy)]
pub(crate) enum HistoryStep {
    Back,
    Forward,
}

impl Navigator<'_> {
    pub(crate) async fn open(
        &self,
        url: &str,
        tab: OpenIn,
        downloads: &Downloads,
    ) -> Result<Output> {
        let page = &self.0.page;
        let url = scheme::typed(url, None)?;
        if tab == OpenIn::NewTab || page.session().is_err() {
            TabControl(page).create().await?;
        }
        page.require_no_dialog()?;
        if self.0.is_blocked() {
            let message = "A script has stopped this tab until its request is answered.";
            return Err(Fault::new(Code::NotReady, message, "Use `wait`, or `close-tab`."));
        }
        self.0.mark_acted();
        let navigation = page.session()?.call(Navigate { url: url.as_str() }).await?;
        if navigation.error_text == "net::ERR_ABORTED" {
            let has_begun = || !downloads.begun_since(self.0.began_at).is_empty();
            page.state.within(DOWNLOAD_START_TIMEOUT, |_| has_begun()).await;
            return Ok(Output::Done {});
        }
        let status = page.state.until(|state| match page.tab(state) {
            Ok(tab) => (tab.phase != LoadPhase::Fetching).then_some(tab.status),
            Err(_) => Some(None),
        });
        Ok(Output::Opened { http_status: status.await? })
    }

    /// Goes to the nearest HTTP page in that direction.
    pub(crate) async fn traverse(&self, step: HistoryStep) -> Result<()> {
        let history = self.0.page.session()?.call(GetNavigationHistory {}).await?;
        let entries = history.entries.iter();
        let current = history.current_index as usize;
        let is_http = |entry: &&HistoryEntry| entry.url.starts_with("http");
        let (entry, adjective) = match step {
            HistoryStep::Back => (entries.take(current).rfind(is_http), "earlier"),
            HistoryStep::Forward => (entries.skip(current).skip(1).find(is_http), "later"),
        };
        let Some(entry) = entry else {
            let message = format!("This tab has no {adjective} page.");
            return Err(Fault::new(Code::WrongTarget, message, "Load one with `open`."));
        };
        self.request(NavigateToHistoryEntry { entry_id: entry.id }).await
    }

    pub(crate) async fn reload(&self) -> Result<()> {
        self.request(Reload {}).await
    }

    /// For methods that return before the navigation starts. Setting the phase makes the result wait.
    async fn request(&self, navigation: impl Method) -> Result<()> {
        let session = self.0.page.session()?;
        let main_frame = self.0.page.main_frame()?;
        self.0.mark_acted();
        self.0.page.state.lock().tabs.set_phase(&main_frame, LoadPhase::Requested);
        session.call(navigation).await.map(drop)
    }

    /// Answers the dialog of this tab, or else of any tab.
    pub(crate) async fn answer_dialog(&self, answer: Answer, prompt_text: &str) -> Result<()> {
        let found = self.0.page.dialog_tab(&mut self.0.page.state.lock()).and_then(|tab| {
            Some((
                tab.dialog.take()?,
                self.0.page.cdp.session(&tab.session),
                tab.main_frame.clone(),
            ))
        });
        let Some((dialog, session, main_frame)) = found else {
            let next = "Take a snapshot. A dialog that is part of the page has refs to click.";
            return Err(Fault::new(Code::WrongTarget, "No tab shows a dialog.", next));
        };
        self.0.mark_acted();
        let accept = answer == Answer::Accept;
        if dialog.kind.as_data() == "beforeunload" {
            let phase = if accept { LoadPhase::Requested } else { LoadPhase::Idle };
            self.0.page.state.lock().tabs.set_phase(&main_frame, phase);
        }
        session.call(HandleDialog { accept, prompt_text }).await.map(drop)
    }
}
