//! A login does not travel. Once a run has one, the person is asked each time that the agent would send
//! something to another site which the policy does not list, whatever they have answered before.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hb_browser::{Attempt, Browser, Code, Command, Fault, PausedRequest, Result};
use hb_control::{Hold, Kind, Scope};
use hb_policy::{Reason, Request, Ruling, Target};
use tokio::time::Instant;
use toml_edit::Value as Toml;
use url::Url;

use super::holds::Question;
use super::{Run, child_name};
use crate::narrowing::Narrowing;

/// The name in the audit log's receipts.
const APPROVER: &str = "the person's yes to the whole URL";

/// The person must be able to read all that would be sent.
const MAX_SHOWN_CHARS: usize = 10_000;

/// How long a request that the person has allowed may take to reach the proxy.
const YES_LIFETIME: Duration = Duration::from_secs(30);

/// The keys that type and paste nothing.
const SILENT_KEYS: &str = "enter return tab shift+tab escape backspace delete home end pageup pagedown \
    arrowup arrowdown arrowleft arrowright";

#[derive(Default)]
pub(super) struct Login {
    /// The hosts that it is for. `None` until the run may have a login.
    hosts: Option<BTreeSet<String>>,
    /// Whether a task answers the requests that the browser's gate pauses.
    is_guarded: bool,
    /// The agent's actions that are under way.
    actions: usize,
    allowed: Vec<Allowed>,
}

/// A site that the policy does not list.
#[derive(Clone)]
struct OtherSite {
    /// With its port, unless that is the usual one.
    host: String,
    /// What the proxy asks about: the registrable domain, with that port.
    subject: String,
    /// The same with no port, which cookies ignore.
    domain: String,
}

/// A yes whose request is on its way.
struct Allowed {
    site: OtherSite,
    until: Instant,
    /// Whether it is for an `open` whose navigation the gate has yet to see.
    opens: bool,
}

/// Counts an action as under way.
pub(super) struct Acting<'a>(&'a Run);

impl Run {
    /// Notes that the browser may be logged in, to these hosts among others.
    pub(super) fn note_login(&self, hosts: impl IntoIterator<Item = String> + Clone) {
        // A task's model is told what the runs that it starts have read.
        for run in [self].into_iter().chain(self.parent().as_deref()) {
            run.live.send_if_modified(|live| {
                live.login.hosts.get_or_insert_default().extend(hosts.clone());
                false
            });
        }
    }

    /// Counts the page that the person has in front of them as one of their login.
    pub(super) fn note_login_page(&self, browser: &Browser) {
        self.note_login(host_of(&browser.page_origin()));
    }

    pub(super) fn has_login(&self) -> bool {
        self.login_hosts().is_some()
    }

    pub(super) fn acting(&self) -> Acting<'_> {
        self.change(|live| live.login.actions += 1);
        Acting(self)
    }

    /// Asks the person if `command` itself sends something to another site. What it sets off meets the gate.
    pub(super) async fn guard_login(
        self: &Arc<Self>,
        (browser, attempt): (&Arc<Browser>, &Attempt),
        command: &Command,
    ) -> Result<()> {
        // The person has approved a schedule's steps, inputs and sites, and the proxy keeps it to those.
        if !command.is_action() || !self.has_login() || self.scheduled().is_some() {
            return Ok(());
        }
        if !self.change(|live| std::mem::replace(&mut live.login.is_guarded, true)) {
            tokio::spawn(self.clone().answer_gate(browser.clone()));
        }
        browser.turn_gate_on().await?;
        match command {
            Command::Open { url, .. } => self.ask_to_visit(Question::Open, "GET", url, "").await,
            Command::Fetch { url, method, headers, body } => {
                let url = browser.follow_fetch(url, attempt).await?;
                let usual = if body.is_some() { "POST" } else { "GET" };
                let method = method.as_deref().unwrap_or(usual).to_uppercase();
                // A body makes it a write, which has a hold of its own.
                self.ask_to_visit(Question::Fetch, &method, &url, &headers.join("\n")).await
            }
            _ => {
                let Some(text) = typed_by(command) else { return Ok(()) };
                let origin = browser.origin_typed_in(command, attempt).await?;
                if self.other_site(&origin).is_none() {
                    return Ok(());
                }
                self.ask_to_visit(Question::Typing, "", &origin, &text).await?;
                if browser.origin_typed_in(command, attempt).await? == origin {
                    return Ok(());
                }
                let message = "The page changed while the person was asked, so nothing was typed.";
                Err(Fault::new(Code::StaleRef, message, "Take a new snapshot."))
            }
        }
    }

    /// Whether the person has just said yes to a request that this first visit keeps back.
    pub(super) fn is_allowed_visit(&self, hold: &Hold) -> bool {
        let covers = |yes: &Allowed| {
            Instant::now() < yes.until && hold.site.as_ref() == Some(&yes.site.subject)
        };
        hold.kind == Kind::FirstVisit && self.live.borrow().login.allowed.iter().any(covers)
    }

    /// Gives the proxy that yes. It is for the run, so that the page can load its parts.
    pub(super) async fn allow_visit(&self, id: &str) -> Result<(), hb_control::Error> {
        self.control().await?.answer_as(APPROVER, id, true, Some(Scope::Run)).await
    }

    /// For an adapter that has an account and may write: a policy for `--within`, under which no earlier
    /// yes to an unlisted site counts. It does so only once the adapter's `own` sites are known.
    pub(super) fn within_login(&self, own: Option<&[String]>) -> String {
        let (policy, now) = (self.policy(), jiff::Timestamp::now());
        let listed = policy.listed_sites().into_iter().filter_map(|(site, key, expires)| {
            (key != "blocked" && expires.is_none_or(|end| end > now)).then_some(site)
        });
        let hosts = self.login_hosts().unwrap_or_default().into_iter();
        let with_subdomains = hosts.flat_map(|host| [format!("*.{host}"), host]);
        let is_site = |site: &String| {
            hb_policy::Policy::default().add(hb_policy::Tier::Writable, site).is_ok()
        };
        let sites: BTreeSet<_> = listed
            .chain(own.unwrap_or_default().iter().cloned())
            .chain(with_subdomains)
            .filter(is_site)
            .collect();
        let asks = self.other_site("https://unlisted.invalid/").is_some();
        let narrowing = Narrowing { reads_any: own.is_none() || !asks, ..Narrowing::default() };
        // A narrowing policy opens nothing, so this only leaves their writes to the project's.
        format!("writable = {}\n{}", Toml::from_iter(sites), narrowing.text(&policy))
    }

    /// The task that has started this run.
    fn parent(&self) -> Option<Arc<Self>> {
        let id = self.name.strip_prefix(&child_name(""))?;
        self.daemon.open_runs().into_iter().find(|run| run.id == id)
    }

    /// A task's model can pass what it has read to a routine that it starts, so the task's login counts too.
    fn login_hosts(&self) -> Option<BTreeSet<String>> {
        let inherited = self.parent().and_then(|parent| parent.live.borrow().login.hosts.clone());
        let own = self.live.borrow().login.hosts.clone();
        own.into_iter().chain(inherited).reduce(|own, inherited| &own | &inherited)
    }

    /// The site of `url`, if the policy leaves that to the person and it is none of the login's.
    fn other_site(&self, url: &str) -> Option<OtherSite> {
        let origin = Url::parse(url).ok()?.origin().ascii_serialization();
        let target = Target::parse(&format!("{origin}/")).ok()?;
        let (host, port) = (target.host_header(), target.authority().port());
        let request = Request::new("GET", target, [], false).ok()?;
        let subject = match self.policy().judge(&request, SystemTime::now()) {
            Ruling::Ask(question) => question.subject(),
            // A rule for the front page says nothing of the site's other paths.
            Ruling::Deny(denial) if denial.reason == Reason::Rule => host.clone(),
            Ruling::Deny(_) | Ruling::Proceed(_) => return None,
        };
        let domain = subject.strip_suffix(&format!(":{port}")).unwrap_or(&subject).to_owned();
        let site = OtherSite { host, subject, domain };
        (!self.login_hosts()?.iter().any(|host| site.has_host(host))).then_some(site)
    }

    /// Passes at once unless `url` is of another site. `text` is what goes there beside it.
    async fn ask_to_visit(
        self: &Arc<Self>,
        question: Question,
        method: &str,
        url: &str,
        text: &str,
    ) -> Result<()> {
        let Some(site) = self.other_site(url) else { return Ok(()) };
        if url.chars().chain(text.chars()).nth(MAX_SHOWN_CHARS).is_some() {
            let message = format!(
                "This run has a login, so the person must read all that goes to {}, and that is over {MAX_SHOWN_CHARS} characters.",
                site.host
            );
            let next = "Send less, or ask the person to list that site in hb-policy.toml.";
            return Err(Fault::refused("denied", message, next));
        }
        let mut hold = Hold::default();
        (hold.kind, hold.once_only, hold.site) = (Kind::FirstVisit, true, Some(site.host.clone()));
        (hold.method, hold.url, hold.preview) = (method.into(), url.into(), text.into());
        let answer = self.ask_with(question, hold)?;
        self.picture_holds();
        answer.await?;
        if question != Question::Typing {
            self.pass_yes_on(site, question).await;
        }
        Ok(())
    }

    /// Spares the person the proxy's question about the same site, whether that waits already or is to come.
    async fn pass_yes_on(&self, site: OtherSite, question: Question) {
        let (now, opens) = (Instant::now(), question == Question::Open);
        let waiting: Vec<_> = self.change(|live| {
            live.login.allowed.retain(|yes| now < yes.until);
            live.login.allowed.push(Allowed { site, until: now + YES_LIFETIME, opens });
            let of_proxy = live.holds.waiting.iter().filter(|waiting| waiting.own.is_none());
            of_proxy.map(|waiting| waiting.hold.clone()).collect()
        });
        for hold in waiting.iter().filter(|hold| self.is_allowed_visit(hold)) {
            // A hold that is not answered here stays with the person.
            let _ = self.allow_visit(&hold.id).await;
        }
    }

    /// Judges links, forms, history and redirects, for as long as the browser lives.
    async fn answer_gate(self: Arc<Self>, browser: Arc<Browser>) {
        while let Ok(request) = browser.next_paused().await {
            if self.passes_gate(&request) {
                browser.answer_paused(&request, Ok(()));
                continue;
            }
            let (run, browser) = (self.clone(), browser.clone());
            tokio::spawn(async move {
                let verdict = tokio::select! {
                    verdict = run.judge(&browser, &request) => verdict,
                    () = browser.await_cancelled(&request) => {
                        Err(Fault::refused("denied", "The page no longer waits for it.", ""))
                    }
                };
                browser.answer_paused(&request, verdict);
            });
        }
    }

    fn passes_gate(&self, request: &PausedRequest) -> bool {
        let Some(site) = self.other_site(&request.url) else { return true };
        // A site learns nothing from its own links and redirects, and typing there has been asked about.
        let stays = host_of(&request.source).is_some_and(|host| site.has_host(&host));
        self.change(|live| {
            let is_for_it = |yes: &&mut Allowed| {
                yes.opens && Instant::now() < yes.until && yes.site.domain == site.domain
            };
            // An `open` comes from no page.
            let opened = live.login.allowed.iter_mut().find(is_for_it);
            let opened = opened.filter(|_| request.source.is_empty());
            opened.map(|yes| yes.opens = false).is_some() || stays || live.is_taken_over()
        })
    }

    async fn judge(self: &Arc<Self>, browser: &Browser, request: &PausedRequest) -> Result<()> {
        let is_acting = self.live.borrow().login.actions > 0;
        if !browser.is_agents(request, is_acting).await {
            return Ok(());
        }
        self.ask_to_visit(Question::Navigation, &request.method, &request.url, "").await
    }
}

impl OtherSite {
    fn has_host(&self, host: &str) -> bool {
        format!(".{}", host.trim_end_matches('.')).ends_with(&format!(".{}", self.domain))
    }
}

impl Drop for Acting<'_> {
    fn drop(&mut self) {
        self.0.change(|live| live.login.actions -= 1);
    }
}

pub(super) fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').into())
}

/// What `command` gives to the page, whose scripts can send it home.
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
