//! Loads an adapter's page and calls its function, while watching the holds that either causes.

use std::future::pending;
use std::time::Duration;

use hb_api::adapter::{AdapterReply, WithheldRequest};
use hb_api::browser::{Command, PageState};
use hb_api::record::HoldKind;
use hb_api::step::{HoldSummary, WithheldView};
use hb_api::{Code, Fault, Remarks, Reply, Result, Source};
use hb_browser::{AdapterCall, AdapterRequests, Attempt, Browser, PendingRequest};
use hb_control::{Hold, Kind};
use hb_policy::{Keep, mask_url};
use hb_run::approvals::{PendingHold, Precision, hold_expired, is_hold_of};
use hb_run::{Ending, Run};
use hb_store::adapter::grants;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::access::SiteAccess;
use super::blocking::{ATTRIBUTION_DELAY, BlockingHoldFinder, Candidate, Phase, is_from_adapter};
use super::grants::{GrantApprover, expect_granted_writes};
use super::job::AdapterJob;
use super::progress::AdapterProgress;
use super::record::unknown_outcome;
use super::returned::reply_for;

const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// The browser's requests change without a signal from the run, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An adapter's run has one step.
pub(super) const STEP: u32 = 1;

const MAX_WITHHELD: usize = 10;

pub(super) struct Execution<'a> {
    pub(super) job: &'a AdapterJob,
    pub(super) run: &'a Run,
    pub(super) browser: &'a Browser,
    /// It spans the whole execution, from the page's load on.
    pub(super) attempt: Attempt,
    pub(super) access: &'a SiteAccess,
    pub(super) progress: &'a AdapterProgress,
}

impl Execution<'_> {
    /// Returns the caller's reply, and how the run ends.
    pub(super) async fn run(&self, account: Option<&str>) -> (Reply<AdapterReply>, Ending) {
        let tabs = self.browser.tabs();
        let result = tokio::select! {
            biased;
            // This returns once the browser has gone. The run then ends, with a better error than the call's.
            () = tabs.dismiss_dialogs() => pending().await,
            result = self.load_and_call(account) => result,
            fault = self.watch_holds() => Err(fault),
        };
        let mut reply = result.unwrap_or_else(Reply::from).quoting(Source::Page);
        // The summary must not quote the adapter.
        let ending = match reply.fault() {
            _ if self.has_write_in_flight() => {
                Ending::Failed(Fault { code: Code::Adapter, ..unknown_outcome() })
            }
            Some(fault) => Ending::Failed(Fault::new(
                Code::Adapter,
                format!("The adapter failed ({}).", fault.code),
                "",
            )),
            None => Ending::Closed,
        };
        let PageState { refusals, unlisted_refusals, downloads, .. } =
            self.browser.page_state(&self.attempt).await;
        self.list_withheld(&mut reply);
        reply.body.get_or_insert_default().page =
            PageState { refusals, unlisted_refusals, downloads, ..PageState::default() };
        (reply, ending)
    }

    fn call(&self) -> AdapterCall<'_> {
        let counted = match self.job.adapter.is_read_only {
            true => AdapterRequests::Own,
            false => AdapterRequests::PagesToo,
        };
        AdapterCall::new(&self.attempt, counted)
    }

    async fn load_and_call(&self, account: Option<&str>) -> Result<Reply<AdapterReply>> {
        let Self { job, run, progress, .. } = *self;
        if let Some(name) = account {
            run.login.log_in(self.browser, run.info.services.accounts().read(name)?).await?;
        }
        expect_granted_writes(job, run)?;
        if let Some(start) = &job.page() {
            progress.timeout(run, LOAD_TIMEOUT, self.load(start)).await.ok_or_else(|| {
                let message = format!(
                    "{start} did not load in {LOAD_TIMEOUT:?}, so the adapter did not run."
                );
                Fault::new(Code::Timeout, message, "Check the site, and try again.")
            })??;
        }
        // Many adapters need only an API, and never the page, so a sign-in page is no reason to stop.
        let mut remarks = Remarks::default();
        if let (Some(name), Some(start)) = (account, &job.page())
            && let Err(fault) = self.browser.logins().check_account(name, start, &mut remarks).await
        {
            remarks.add_note(fault.message);
        }
        self.access.confine(job, run, &self.attempt.bind_document(None)?).await?;
        progress.note_call(run);
        let call = self.call();
        let returned =
            progress.timeout(run, job.timeout, call.call(&job.adapter.text, &job.args)).await;
        let returned = returned.ok_or_else(|| {
            let message =
                format!("The adapter did not return in {:.1?}, and was stopped.", job.timeout);
            let next = "What it had sent by then stays sent. If it needs longer, give --timeout.";
            Fault::new(Code::Timeout, message, next)
        })?;
        // Submitting a form navigates, which makes the call fail, so a write may follow even a failure.
        let finishing = async {
            call.wait_for_writes().await;
            run.until(|| !self.has_held_write()).await;
        };
        progress.timeout(run, job.timeout, finishing).await;
        let mut reply = block_in_place(|| reply_for(run, returned?)).map_err(|mut fault| {
            fault.message.extend(remarks.note.iter().flat_map(|note| [" ", note]));
            fault
        })?;
        if let Some(note) = remarks.note {
            reply.body.get_or_insert_default().remarks.add_note(note);
        }
        Ok(reply)
    }

    async fn load(&self, url: &str) -> Result<()> {
        let open = Command::Open { url: url.into(), new_tab: false, account: None };
        let attempt = self.browser.attempt(Some(STEP), &open, Duration::ZERO);
        tokio::select! {
            opened = self.browser.execute(&open, &attempt) => match opened {
                // The adapter may send a login of its own.
                Err(fault) if fault.code != Code::LoginNeeded => return Err(fault),
                _ => {}
            },
            () = self.until_only_held_requests_remain(&attempt) => {}
        }
        self.browser.tabs().until_parsed().await
    }

    /// `open` waits for the network to go quiet, which never happens while the page's own requests are held.
    async fn until_only_held_requests_remain(&self, attempt: &Attempt) {
        loop {
            sleep(POLL_INTERVAL).await;
            let mut requests = AdapterCall::new(attempt, AdapterRequests::Own).pending();
            requests.retain(|request| request.is_significant && request.method.is_some());
            let approvals = self.run.approvals.state();
            let holds = || {
                approvals.pending().iter().filter(|held| held.since.elapsed() >= ATTRIBUTION_DELAY)
            };
            let is_held = |request: &PendingRequest| {
                holds().any(|held| is_hold_of(&held.hold, request, Precision::Path))
            };
            if self.browser.tabs().has_loaded()
                && !requests.is_empty()
                && requests.iter().all(is_held)
            {
                return;
            }
        }
    }

    /// Approves what the grants cover, and tracks the hold that blocks the adapter. It returns only to fail.
    async fn watch_holds(&self) -> Fault {
        let mut approver = GrantApprover::new(self.job, self.run, self.access);
        let mut finder = BlockingHoldFinder::new();
        let mut changes = self.run.info.changes.subscribe();
        loop {
            changes.mark_unchanged();
            if let Err(fault) = approver.approve_covered().await {
                return fault;
            }
            let approvals = self.run.approvals.state();
            if self
                .progress
                .blocked_on()
                .is_some_and(|number| approvals.expired().contains(&number))
            {
                return hold_expired();
            }
            let phase = match self.progress.holds_before_call() {
                Some(holds_before) => Phase::Called { holds_before },
                None if self.browser.tabs().is_parsing() => Phase::Parsing,
                None => Phase::Parsed,
            };
            let holds: Vec<_> = approvals
                .pending()
                .iter()
                .filter(|held| approver.needs_user(held))
                .map(|held| Candidate { number: held.number, since: held.since, hold: &held.hold })
                .collect();
            self.progress
                .set_blocked_on(self.run, finder.find(phase, &holds, &self.call().pending()));
            let _ = timeout(POLL_INTERVAL, changes.changed()).await;
        }
    }

    /// Whether a write or a WebSocket message of the adapter is still held.
    fn has_held_write(&self) -> bool {
        let requests = self.call().pending();
        let holds_before = self.progress.holds_before_call().unwrap_or(u64::MAX);
        self.run.approvals.state().pending().iter().any(|held| {
            held.hold.kind != Kind::FirstVisit
                && is_from_adapter(held.number, &held.hold, holds_before, &requests)
        })
    }

    /// Whether a write of the adapter has left and has no reply yet.
    fn has_write_in_flight(&self) -> bool {
        let requests = self.call().pending();
        let approvals = self.run.approvals.state();
        let is_held = |request: &PendingRequest| {
            approvals.pending().iter().any(|held| is_hold_of(&held.hold, request, Precision::Path))
        };
        // After an expiry, the browser may not have heard yet that the request was refused.
        approvals.expired().is_empty()
            && requests
                .iter()
                .any(|request| request.is_from_attempt && request.is_write && !is_held(request))
    }

    /// Adds the requests that are still held, and so will never be sent, and the page's own that were withheld.
    fn list_withheld(&self, reply: &mut Reply<AdapterReply>) {
        let approvals = self.run.approvals.state();
        // A held first visit may explain a failure. Beside a result, it is only a page's tracker.
        let is_listed =
            |held: &&PendingHold| reply.fault().is_some() || held.hold.kind != Kind::FirstVisit;
        let mut held: Vec<_> = approvals.pending().iter().filter(is_listed).collect();
        held.sort_by_key(|held| (held.is_beacon(), held.is_background()));
        let held = held.into_iter().map(|held| Hold::clone(&held.hold));
        let unsent: Vec<_> = held.chain(approvals.withheld().into_iter().map(as_hold)).collect();
        let body = reply.body.get_or_insert_default();
        body.withheld = unsent.iter().take(MAX_WITHHELD).map(|hold| self.withheld(hold)).collect();
        if unsent.len() > MAX_WITHHELD {
            let count = unsent.len();
            body.remarks.add_cut(format!(
                "Only the {MAX_WITHHELD} first requests that were not sent are listed, of {count}."
            ));
        }
    }

    fn withheld(&self, hold: &Hold) -> WithheldRequest {
        let Hold { id, kind, method, url, .. } = hold;
        let grant = grants::offer(&self.job.adapter, &self.run.info.policy(), hold);
        // A grant spells out its whole path, so none is offered for a path with a token.
        let without_query = url.split('?').next().unwrap_or_default();
        let grant = grant.filter(|_| mask_url(without_query, Keep::Names) == without_query);
        let hold = HoldSummary {
            id: id.clone(),
            kind: (*kind).into(),
            method: Some(method.as_str().into()),
            // It is not cut, because masking would not recognize half of a token.
            url: Some(url.as_str().into()),
        };
        WithheldRequest { hold, context: self.job.offering(grant) }
    }
}

fn as_hold(withheld: WithheldView) -> Hold {
    let mut hold = Hold::default();
    hold.id = withheld.id;
    hold.kind = if withheld.kind == HoldKind::WebSocket { Kind::WebSocket } else { Kind::Write };
    hold.method = withheld.method.into_data();
    hold.url = withheld.url.into_data();
    hold
}
