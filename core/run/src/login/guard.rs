//! Asks the user about the commands and navigations that would take a login's data elsewhere.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::browser::Command;
use hb_api::{Code, Fault, Result};
use hb_browser::{Attempt, Browser, PausedRequest};
use hb_control::{Hold, Kind, Scope};
use hb_store::accounts::Account;
use hb_store::lock;
use tokio::time::Instant;

use super::sites::{LoginHosts, UnlistedSite, host_of};
use crate::approvals::{ApprovalQueue, Question, QuestionKind};
use crate::info::{Preapproval, RunInfo};
use crate::supervisor::Control;

/// The approver that the audit log names.
const APPROVER: &str = "the user's approval of the whole URL";

/// The user must be able to read all that would be sent.
const MAX_SHOWN_CHARS: usize = 10_000;

/// How long an approved request may take to reach the proxy.
const APPROVAL_LIFETIME: Duration = Duration::from_secs(30);

/// The keys that neither type nor paste anything.
const SILENT_KEYS: &str = "enter return tab shift+tab escape backspace delete home end pageup pagedown \
    arrowup arrowdown arrowleft arrowright";

pub struct LoginGuard {
    info: Arc<RunInfo>,
    approvals: Arc<ApprovalQueue>,
    hosts: LoginHosts,
    /// Whether a task answers the navigations that the browser pauses.
    is_intercepting: AtomicBool,
    actions_in_progress: AtomicUsize,
    recent_approvals: Mutex<Vec<RecentApproval>>,
}

/// An approval whose request has not reached the proxy yet.
struct RecentApproval {
    site: UnlistedSite,
    expires: Instant,
    /// Whether it is for an `open` whose navigation the browser has yet to pause.
    awaits_navigation: bool,
}

/// What is about to go to another site.
enum Transfer<'a> {
    Open,
    Fetch { method: &'a str, headers: &'a str },
    Typing { text: &'a str },
    Navigation { method: &'a str },
}

/// Counts as an action of the agent that is in progress, until it is dropped.
pub(crate) struct ActionInProgress<'a>(&'a AtomicUsize);

impl LoginGuard {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        approvals: &Arc<ApprovalQueue>,
        parent: Option<&Self>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            approvals: approvals.clone(),
            hosts: parent.map(|parent| parent.hosts.for_child()).unwrap_or_default(),
            is_intercepting: AtomicBool::new(false),
            actions_in_progress: AtomicUsize::new(0),
            recent_approvals: Mutex::default(),
        })
    }

    /// Logs the browser in to a saved account. The caller has the user's approval for that.
    pub async fn log_in(&self, browser: &Browser, account: Account) -> Result<()> {
        self.note_login(&Vec::from_iter(account.sites.clone()));
        browser.logins().import(&self.info.services.accounts().unlock(account).await?).await
    }

    /// Notes that the browser may be logged in, to these hosts among others.
    pub(crate) fn note_login(&self, hosts: &[String]) {
        self.hosts.add(hosts);
    }

    /// Notes that the user may have logged in to the page that is in front of them.
    pub(crate) fn note_login_page(&self, browser: &Browser) {
        self.note_login(host_of(&browser.tabs().page_origin()).as_slice());
    }

    /// The hosts that the run may be logged in to, or `None` if it has no login.
    pub fn hosts(&self) -> Option<BTreeSet<String>> {
        self.hosts.get()
    }

    /// Whether the run has a login, and its policy leaves unlisted sites to the user.
    pub fn asks_about_unlisted_sites(&self) -> bool {
        self.other_site("https://unlisted.invalid/").is_some()
    }

    pub(crate) fn action_in_progress(&self) -> ActionInProgress<'_> {
        self.actions_in_progress.fetch_add(1, SeqCst);
        ActionInProgress(&self.actions_in_progress)
    }

    /// Asks the user if `command` itself sends something to another site.
    ///
    /// The navigations that it sets off are intercepted, and asked about as they happen.
    pub(crate) async fn check(
        self: &Arc<Self>,
        browser: &Arc<Browser>,
        attempt: &Attempt,
        command: &Command,
    ) -> Result<()> {
        let is_preapproved = self.info.profile.preapproval == Preapproval::AllSteps;
        if !command.is_action() || self.hosts().is_none() || is_preapproved {
            return Ok(());
        }
        self.start_intercepting(browser).await?;
        match command {
            Command::Open { url, .. } => self.ask(url, Transfer::Open).await,
            Command::Fetch { url, method, headers, body } => {
                let url = browser.interceptor().follow_fetch(url, attempt).await?;
                let default = if body.is_some() { "POST" } else { "GET" };
                let method = &method.as_deref().unwrap_or(default).to_uppercase();
                // A body makes it a write, which the proxy holds and shows.
                self.ask(&url, Transfer::Fetch { method, headers: &headers.join("\n") }).await
            }
            _ => {
                let Some(text) = &typed_by(command) else { return Ok(()) };
                let origin = attempt.text_origin(command).await?;
                if self.other_site(&origin).is_none() {
                    return Ok(());
                }
                self.ask(&origin, Transfer::Typing { text }).await?;
                if attempt.text_origin(command).await? == origin {
                    return Ok(());
                }
                let message = "The page changed while the user was asked, so nothing was typed.";
                Err(Fault::new(Code::StaleRef, message, "Take a new snapshot."))
            }
        }
    }

    pub(crate) async fn start_intercepting(self: &Arc<Self>, browser: &Arc<Browser>) -> Result<()> {
        if !self.is_intercepting.swap(true, SeqCst) {
            tokio::spawn(self.clone().intercept(browser.clone()));
        }
        browser.interceptor().enable().await
    }

    /// Whether `hold` is the first visit of a request that the user has just approved.
    pub(crate) fn has_approved(&self, hold: &Hold) -> bool {
        let covers = |approval: &RecentApproval| {
            Instant::now() < approval.expires && hold.site.as_ref() == Some(&approval.site.subject)
        };
        hold.kind == Kind::FirstVisit && lock(&self.recent_approvals).iter().any(covers)
    }

    /// Passes that approval to the proxy. It lasts for the run, so that the page can load its parts.
    pub(crate) async fn approve_at_proxy(&self, id: &str) -> Result<(), hb_control::Error> {
        let mut control = Control::of(&self.info).connect().await?;
        control.answer_as(APPROVER, id, true, Some(Scope::Run)).await
    }

    /// The site of `url`, if it is unlisted and is not one of the login's.
    fn other_site(&self, url: &str) -> Option<UnlistedSite> {
        let site = UnlistedSite::of(url, &self.info.policy())?;
        (!self.hosts()?.iter().any(|host| site.has_host(host))).then_some(site)
    }

    /// Succeeds at once unless `url` is on another site.
    async fn ask(&self, url: &str, transfer: Transfer<'_>) -> Result<()> {
        let Some(site) = self.other_site(url) else { return Ok(()) };
        let (kind, method, text) = match transfer {
            Transfer::Open => (QuestionKind::CommandWithLogin, "GET", ""),
            Transfer::Fetch { method, headers } => {
                (QuestionKind::CommandWithLogin, method, headers)
            }
            Transfer::Typing { text } => (QuestionKind::CommandWithLogin, "", text),
            Transfer::Navigation { method } => (QuestionKind::NavigationWithLogin, method, ""),
        };
        if url.chars().chain(text.chars()).nth(MAX_SHOWN_CHARS).is_some() {
            let message = format!(
                "This run has a login, so the user must read all that goes to {}, and that is over {MAX_SHOWN_CHARS} characters.",
                site.host
            );
            let next = "Send less, or ask the user to list that site in hb-policy.toml.";
            return Err(Fault::refused("denied", message, next));
        }
        self.approvals
            .ask(Question::new(kind, url, text).for_first_visit(method, &site.host))?
            .await?;
        if !matches!(transfer, Transfer::Typing { .. }) {
            let awaits_navigation = matches!(transfer, Transfer::Open);
            let expires = Instant::now() + APPROVAL_LIFETIME;
            self.remember(RecentApproval { site, expires, awaits_navigation }).await;
        }
        Ok(())
    }

    /// Spares the user the proxy's question about the same site, whether that is pending or to come.
    async fn remember(&self, approval: RecentApproval) {
        {
            let mut recent = lock(&self.recent_approvals);
            recent.retain(|earlier| Instant::now() < earlier.expires);
            recent.push(approval);
        }
        let state = self.approvals.state();
        for pending in state.pending() {
            if pending.is_from_proxy() && self.has_approved(&pending.hold) {
                // If this fails, the hold stays with the user.
                let _ = self.approve_at_proxy(&pending.hold.id).await;
            }
        }
    }

    /// Decides on links, forms, history and redirects, for as long as the browser runs.
    async fn intercept(self: Arc<Self>, browser: Arc<Browser>) {
        while let Ok(request) = browser.interceptor().next_paused().await {
            if self.needs_no_question(&request) {
                browser.interceptor().resolve(&request, Ok(()));
            } else {
                tokio::spawn(self.clone().ask_about_navigation(browser.clone(), request));
            }
        }
    }

    fn needs_no_question(&self, request: &PausedRequest) -> bool {
        let Some(site) = self.other_site(&request.url) else { return true };
        // A site learns nothing from its own links and redirects, and typing there was asked about.
        let stays_on_site = host_of(&request.source).is_some_and(|host| site.has_host(&host));
        // The navigation of an `open` comes from no page.
        let is_approved_open = request.source.is_empty() && self.use_approval_to_open(&site);
        is_approved_open || stays_on_site || self.approvals.state().is_taken_over()
    }

    fn use_approval_to_open(&self, site: &UnlistedSite) -> bool {
        let mut recent = lock(&self.recent_approvals);
        let approval = recent.iter_mut().find(|approval| {
            approval.awaits_navigation
                && Instant::now() < approval.expires
                && approval.site.domain == site.domain
        });
        approval.map(|approval| approval.awaits_navigation = false).is_some()
    }

    async fn ask_about_navigation(self: Arc<Self>, browser: Arc<Browser>, request: PausedRequest) {
        let interceptor = browser.interceptor();
        let asking = async {
            let is_acting = self.actions_in_progress.load(SeqCst) > 0;
            if !interceptor.is_from_agent(&request, is_acting).await {
                return Ok(());
            }
            self.ask(&request.url, Transfer::Navigation { method: &request.method }).await
        };
        let verdict = tokio::select! {
            verdict = asking => verdict,
            () = interceptor.until_cancelled(&request) => {
                Err(Fault::refused("denied", "The page no longer waits for it.", ""))
            }
        };
        interceptor.resolve(&request, verdict);
    }
}

impl Drop for ActionInProgress<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// The text that `command` gives to the page, whose scripts can send it to their site.
fn typed_by(command: &Command) -> Option<String> {
    let keys = match command {
        Command::Fill { text, .. }
        | Command::Type { text, .. }
        | Command::Write { text, .. }
        | Command::Dialog { text: Some(text), .. } => {
            return Some(text.clone()).filter(|text| !text.is_empty());
        }
        Command::Press { key, .. } => std::slice::from_ref(key),
        Command::Keys { keys, .. } => keys,
        _ => return None,
    };
    let is_silent =
        |key: &String| SILENT_KEYS.split(' ').any(|silent| silent.eq_ignore_ascii_case(key));
    (!keys.iter().all(is_silent)).then(|| keys.join(" "))
}
