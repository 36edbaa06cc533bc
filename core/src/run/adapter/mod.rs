//! The run of a site adapter, which goes from its start to its end by itself.

mod admit;
mod data;
mod outcome;
mod watch;

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use hb_browser::{Attempt, Browser, Code, Command, Fault, Result, clip};
use hb_policy::Target;
use hb_records::Grant;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::outcome::recorded_reply;
use super::{Live, Run};
use crate::home::{replace_file, unrecorded};
use crate::narrowing::WITHIN;
use crate::reply::Reply;
use crate::site::{self, Adapter, grants};

const TO_LOAD: Duration = Duration::from_secs(30);

/// What is to be run.
pub(crate) struct Job {
    pub(crate) adapter: Adapter,
    /// What the person is shown, if they have not approved this content.
    pub(crate) review: Option<Value>,
    /// The content that was approved when the command came.
    pub(crate) approved: Option<String>,
    pub(crate) args: BTreeMap<String, String>,
    pub(crate) account: Option<String>,
    /// For the function. It stands still while the person is asked.
    pub(crate) time: Duration,
    /// A hash of the command, by which its repetition is known.
    pub(crate) call: String,
}

/// How far it has come.
#[derive(Default)]
pub(super) struct Progress {
    account: Option<String>,
    grants: Vec<Grant>,
    /// The sites that it reads with no grant: its domain, and where that has led.
    own: Vec<String>,
    /// Whether the other sites are shut to it. They are open while the page loads, before any of its code.
    is_confined: bool,
    /// How many holds there had been when its code began.
    began_after: Option<u64>,
    /// The hold that keeps it back.
    kept_by: Option<u64>,
    /// Whether any has. Until then the person is spared the page's own holds, which mostly end with the run.
    has_been_kept: bool,
    /// The latest hold that a reply has named.
    told: u64,
    reply: Option<Reply>,
}

impl Live {
    pub(super) fn is_kept_back(&self) -> bool {
        self.adapter.kept_by.is_some() || self.holds.waiting.iter().any(|it| it.own.is_some())
    }

    fn has_waited_in_vain(&self) -> bool {
        self.adapter.kept_by.is_some_and(|number| self.holds.expired.contains(&number))
    }
}

impl Run {
    /// Whether the person is shown the proxy's holds.
    pub(super) fn shows_holds(&self, live: &Live) -> bool {
        self.job.is_none() || live.adapter.has_been_kept
    }

    /// Runs the adapter, if this is the run of one, and ends the run.
    pub(super) async fn run_adapter(&self, browser: &Browser) {
        if let Some(job) = &self.job {
            let attempt = browser.attempt(&Command::Refresh {}, Duration::ZERO);
            let result = tokio::select! {
                result = self.carry_out(job, browser, &attempt) => result,
                fault = self.watch_holds(job, browser, &attempt) => Err(fault),
                () = browser.dismiss_dialogs() => return,
            };
            let is_cut = self.is_writing(job, browser, &attempt);
            self.conclude(result, browser.report(&attempt).await, is_cut);
        }
        pending().await
    }

    async fn carry_out(&self, job: &Job, browser: &Browser, attempt: &Attempt) -> Result<Reply> {
        let account = self.live.borrow().adapter.account.clone();
        if let Some(name) = account {
            let accounts = self.daemon.accounts();
            let account = accounts.read(&name)?;
            self.note_login(account.sites.clone());
            browser.log_in(&accounts.unlock(account).await?).await?;
        }
        if let Some(start) = &job.adapter.start {
            let open = Command::Open { url: start.to_string(), new_tab: false, account: None };
            let loading = async {
                let opening = browser.attempt(&open, Duration::ZERO);
                tokio::select! {
                    opened = browser.perform(&open, &opening) => drop(opened?),
                    () = self.await_only_held(browser, &opening) => {}
                }
                browser.ready().await
            };
            self.on_the_clock(TO_LOAD, loading).await.ok_or_else(|| {
                let message =
                    format!("{start} did not load in {TO_LOAD:?}, so the adapter did not run.");
                Fault::new(Code::Timeout, message, "Check the site, and try again.")
            })??;
        }
        self.confine(job, &browser.confine(attempt, None)?).await?;
        self.change(|live| live.adapter.began_after = Some(live.holds.count));
        let calling = browser.call_adapter(&job.adapter.text, &job.args, attempt);
        let returned = self.on_the_clock(job.time, calling).await.ok_or_else(|| {
            let message =
                format!("The adapter did not return in {:.1?}, and was stopped.", job.time);
            let next = "What it had sent by then stays sent. If it needs longer, give --timeout.";
            Fault::new(Code::Timeout, message, next)
        })?;
        // To submit a form is to navigate, so even after a failure a write may be on its way.
        let finishing = async {
            browser.await_writes(attempt, !job.adapter.is_read_only).await;
            let is_clear = |live: &Live| !self.has_own_write(job, live, browser, attempt);
            self.until(|live| is_clear(live).then_some(())).await;
        };
        self.on_the_clock(job.time, finishing).await;
        tokio::task::block_in_place(|| self.read_result(returned?))
    }

    /// Checks where the page has led, and shuts the other sites.
    async fn confine(&self, job: &Job, url: &str) -> Result<()> {
        let site = Target::parse(url).ok().map(|url| url.host_header());
        let is_granted = |site: &String| {
            let grants = &self.live.borrow().adapter.grants;
            grants.iter().any(|it| it.kind == Grant::HOST && it.target == *site)
        };
        let is_home =
            site.as_ref().is_some_and(|it| site::serves(&job.adapter, it) || is_granted(it));
        if job.adapter.start.is_some() && !is_home {
            let site = clip(site.as_deref().unwrap_or(url), 300);
            let next = "If that is a login, give --account. If the site has moved, change the adapter's domain.";
            let message = format!("Its domain led to {site}, so the adapter did not run.");
            return Err(Fault::new(Code::WrongTarget, message, next));
        }
        self.change(|live| {
            live.adapter.own.extend(site);
            live.adapter.is_confined = true;
        });
        self.narrow(job).await
    }

    /// Has the proxy apply the grants as they are now.
    async fn narrow(&self, job: &Job) -> Result<()> {
        let _turn = self.turn.lock().await;
        if self.write_within(job)? {
            async { self.control().await?.reload().await }.await.map_err(|error| {
                let message =
                    format!("Cannot narrow the policy: {}", clip(&error.to_string(), 300));
                Fault::new(Code::BadPolicy, message, "If the policy has just changed, try again.")
            })?;
        }
        Ok(())
    }

    /// Says whether the adapter runs under one.
    pub(super) fn write_within(&self, job: &Job) -> Result<bool> {
        let granted = self.records().grants(job.adapter.id()).map_err(unrecorded)?;
        let (own, is_confined) = self.change(|live| {
            live.adapter.grants.clone_from(&granted);
            (live.adapter.own.clone(), live.adapter.is_confined)
        });
        let text = if job.adapter.is_read_only {
            grants::within(&granted, is_confined.then_some(&own), &self.policy())
        } else if self.live.borrow().adapter.account.is_some() {
            self.within_login(is_confined.then_some(&own))
        } else {
            return Ok(false);
        };
        replace_file(&self.folder().join(WITHIN), text.as_bytes()).map(|()| true)
    }

    /// `None` if `work` takes longer than `time`. The time that it waits for the person does not count.
    pub(super) async fn on_the_clock<T>(
        &self,
        time: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let clock = async {
            let kept = || self.until(|live| live.is_kept_back().then_some(()));
            let mut deadline = Instant::now() + time;
            while timeout_at(deadline, kept()).await.is_ok() {
                let since = Instant::now();
                self.until(|live| (!live.is_kept_back()).then_some(())).await;
                deadline += since.elapsed();
            }
        };
        tokio::select! {
            biased;
            value = work => Some(value),
            () = clock => None,
        }
    }
}
