//! Connects the parts of the driver, and is the way in to each of them.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::{Command, PageState};
use hb_api::{Result, Untrusted, clip};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::attribution::WriteCauses;
use crate::cdp::Connection;
use crate::cdp::methods::{GetVersion, GrantPermissions, SetAutoAttach};
use crate::downloads::Downloads;
use crate::elements::Elements;
use crate::events::{ConsoleCapture, EventRouter, TargetTracker};
use crate::execute::Execution;
use crate::guards::Secrets;
use crate::interception::Interceptor;
use crate::login::Logins;
use crate::page::Page;
use crate::pending::PendingRequest;
use crate::performed::Performed;
use crate::popups::Popups;
use crate::screencast::Screencast;
use crate::screenshot::Screenshots;
use crate::state::{LoadPhase, SharedState};
use crate::tabs::TabControl;
use crate::user_input::UserInput;

/// After this, a result goes out without the page's title.
const TITLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A running Chromium.
pub struct Browser {
    /// Follows the current tab.
    page: Page,
    downloads: Downloads,
    interceptor: Interceptor,
    screencast: Screencast,
    user_input: UserInput,
}

impl Browser {
    /// Takes over Chromium's DevTools pipe, and opens a blank tab. Also returns Chromium's version.
    pub async fn connect(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        console: ConsoleCapture,
    ) -> Result<(Arc<Self>, String)> {
        let cdp = Connection::new(input);
        let state = SharedState::new();
        let page = Page::current(cdp.clone(), state.clone());
        let browser = Self {
            downloads: Downloads::new(cdp.browser(), state.clone()),
            interceptor: Interceptor::new(cdp.browser(), state.clone()),
            screencast: Screencast::new(page.clone()),
            user_input: UserInput::new(page.clone()),
            page,
        };
        let router = EventRouter {
            cdp: cdp.clone(),
            targets: TargetTracker { cdp: cdp.clone(), console },
            downloads: browser.downloads.clone(),
            interceptor: browser.interceptor.clone(),
            screencast: browser.screencast.clone(),
        };
        tokio::spawn(async move {
            let on_event = |session: &_, event| {
                router.route(&mut state.lock(), session, event);
                state.notify();
            };
            router.cdp.read(output, on_event).await;
            state.end();
        });
        // A page's copy button needs this. The clipboard is the sandbox's own.
        cdp.browser().send(GrantPermissions { permissions: ["clipboardSanitizedWrite"] });
        let tabs = browser.tabs();
        let (_, (), version, ()) = tokio::try_join!(
            biased;
            cdp.browser().call(SetAutoAttach::PAUSED),
            browser.downloads.enable(),
            cdp.browser().call(GetVersion {}),
            tabs.create(),
        )?;
        Ok((Arc::new(browser), clip(&version.product, 100)))
    }

    /// Waits until the browser has exited.
    pub async fn ended(&self) {
        let _ = self.page.state.wait_for(|_| false).await;
    }

    /// Signals each event from the browser.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.page.state.subscribe()
    }

    /// Begins the command of a `step`, or else of the user. An element gets `ready_timeout` to become actionable.
    ///
    /// If the command has a ref from another tab, that tab becomes the current one.
    pub fn attempt(
        &self,
        step: Option<u32>,
        command: &Command,
        ready_timeout: Duration,
    ) -> Attempt {
        Attempt::begin(&self.page, step, command, ready_timeout)
    }

    /// Runs a command. The caller limits the time, and has checked that the policy allows it.
    ///
    /// The files of an upload are paths in the sandbox. URLs in the result are not masked yet.
    pub async fn execute(&self, command: &Command, attempt: &Attempt) -> Result<Performed> {
        self.user_input.require_new_snapshot(command)?;
        Execution { command, attempt, downloads: &self.downloads }.run().await
    }

    /// The current tab, and what has happened since `attempt` began. Each refusal is reported once.
    pub async fn page_state(&self, attempt: &Attempt) -> PageState {
        let target = timeout(TITLE_TIMEOUT, self.tabs().target_info()).await;
        let title = target.ok().and_then(Result::ok).map(|target| clip(&target.title, 200));
        let dialog = self.tabs().dialog();
        let state = &mut *self.page.state.lock();
        let current = state.tabs.iter().find(|tab| tab.number == state.tabs.current);
        let others = state.tabs.iter().filter(|tab| tab.number != state.tabs.current);
        let new_tabs = others.filter(|tab| tab.opened_at > attempt.began_at);
        let downloads = self.downloads.begun_since(attempt.began_at);
        PageState {
            tab: current.map(|tab| tab.number),
            url: current.and_then(|tab| state.frames.url(&tab.main_frame)).map(Untrusted::from),
            title: current.map(|_| title.unwrap_or_default().into()),
            loading: current.is_some_and(|tab| tab.phase != LoadPhase::Idle),
            dialog,
            new_tabs: new_tabs.map(|tab| tab.number).collect(),
            downloads: (!downloads.is_empty()).then_some(downloads),
            refusals: take(&mut state.network.refusals.listed),
            unlisted_refusals: take(&mut state.network.refusals.unlisted),
            refused_tabs: take(&mut state.tabs.refused),
        }
    }

    /// The requests that have no response yet. Any that began after `attempt` acted is attributed to it.
    pub fn unanswered_requests(&self, attempt: Option<&Attempt>) -> Vec<PendingRequest> {
        let is_from_attempt =
            |request: &_| attempt.is_some_and(|attempt| attempt.may_have_caused(request));
        PendingRequest::list(&self.page, attempt, |request| !request.has_response, is_from_attempt)
    }

    /// A JPEG of `tab`, or else of the current tab. `None` if the page does not paint within `limit`.
    pub async fn thumbnail(&self, tab: Option<u32>, limit: Duration) -> Option<Vec<u8>> {
        let page = tab.map(|tab| self.page.pinned_to(tab)).filter(|page| page.session().is_ok());
        timeout(limit, Screenshots(page.as_ref().unwrap_or(&self.page)).thumbnail()).await.ok()?
    }

    /// The tabs, and the state of the current one.
    pub fn tabs(&self) -> TabControl<'_> {
        TabControl(&self.page)
    }

    /// The elements of the current tab.
    pub fn elements(&self) -> Elements<'_> {
        Elements(&self.page)
    }

    /// What has led to each write.
    pub fn causes(&self) -> WriteCauses<'_> {
        WriteCauses(&self.page)
    }

    /// Password, one-time-code and card fields.
    pub fn secrets(&self) -> Secrets<'_> {
        Secrets(&self.page)
    }

    /// What the browser asks of the user outside the page.
    pub fn popups(&self) -> Popups<'_> {
        Popups { page: &self.page, interceptor: &self.interceptor }
    }

    /// Cookies and storage.
    pub fn logins(&self) -> Logins<'_> {
        Logins(&self.page)
    }

    /// The files that pages have downloaded.
    pub fn downloads(&self) -> &Downloads {
        &self.downloads
    }

    /// The requests that wait for the caller's verdict.
    pub fn interceptor(&self) -> &Interceptor {
        &self.interceptor
    }

    /// The live view.
    pub fn screencast(&self) -> &Screencast {
        &self.screencast
    }

    /// The user's mouse and keyboard.
    pub fn user_input(&self) -> &UserInput {
        &self.user_input
    }
}
