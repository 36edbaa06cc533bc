//! The workflow of an adapter's run, and what the daemon can ask of it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hb_api::adapter::AdapterReply;
use hb_api::browser::Command;
use hb_api::record::{RunKind, Versions};
use hb_api::request::site::Grant;
use hb_api::step::{AdapterContext, HoldView};
use hb_api::{Code, Fault, Feature, Reply, Result, Status};
use hb_run::approvals::{PendingHold, QuestionKind};
use hb_run::{
    Ending, LastPage, Profile, Run, RunEnd, SandboxNeeds, Shape, StepStart, Workflow, Workload,
    log, site_of,
};
use hb_store::lock;
use hb_store::records::Records;
use tokio::time::timeout;

use super::access::SiteAccess;
use super::approval::AdapterApproval;
use super::execution::{Execution, STEP};
use super::job::AdapterJob;
use super::progress::AdapterProgress;
use super::record::store_reply;

pub struct AdapterWorkflow {
    job: AdapterJob,
    /// Called after the user has approved the source here, because other runs may wait for the same.
    on_approval: Box<dyn Fn() + Send + Sync>,
    access: SiteAccess,
    progress: AdapterProgress,
    /// The number of the latest hold that a client has been told about.
    last_reported_hold: AtomicU64,
    /// Set when the execution has ended, and stored once the run has.
    reply: Mutex<Option<Reply<AdapterReply>>>,
}

impl AdapterWorkflow {
    pub fn new(job: AdapterJob, on_approval: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            access: SiteAccess::new(&job),
            job,
            on_approval,
            progress: AdapterProgress::default(),
            last_reported_hold: AtomicU64::new(0),
            reply: Mutex::default(),
        }
    }

    pub fn job(&self) -> &AdapterJob {
        &self.job
    }

    /// Waits until the adapter is blocked by a hold that no client has been told about, and returns
    /// the `held` reply. After `new_hold_timeout`, a known hold will do. `None` means that the run has ended.
    pub async fn next_hold(
        &self,
        run: &Run,
        new_hold_timeout: Option<Duration>,
    ) -> Option<Reply<AdapterReply>> {
        let new_hold =
            self.blocking_hold(run, |hold| hold.number > self.last_reported_hold.load(Relaxed));
        let hold = match timeout(new_hold_timeout.unwrap_or(Duration::MAX), new_hold).await {
            Ok(hold) => hold?,
            Err(_) => self.blocking_hold(run, |_| true).await?,
        };
        self.last_reported_hold.fetch_max(hold.number, Relaxed);
        run.status.record();
        Some(self.held_reply(run, &hold))
    }

    /// Takes into account that the user has approved, granted or revoked something.
    pub fn reconsider(&self, run: &Run) {
        AdapterApproval { job: &self.job, run }.answer_from_records();
        run.info.changes.notify();
    }

    /// The grants that are offered with these holds. It fails if there is none.
    pub fn offered_grants(&self, run: &Run, ids: &[String]) -> Result<Vec<Grant>> {
        let approvals = run.approvals.state();
        let holds = approvals.pending().iter().filter(|pending| ids.contains(&pending.hold.id));
        let grants: Vec<_> =
            holds.filter_map(|hold| self.job.grant_for(&run.info.policy(), hold)).collect();
        if grants.is_empty() {
            return Err(Fault::new(
                Code::NoRun,
                "The question was gone before your answer.",
                "See what waits now.",
            ));
        }
        Ok(grants)
    }

    /// `None` once the run is over.
    async fn blocking_hold(
        &self,
        run: &Run,
        is_wanted: impl Fn(&PendingHold) -> bool,
    ) -> Option<PendingHold> {
        let find = || match run.lifecycle.is_ending() {
            true => run.lifecycle.is_over().then_some(None),
            false => self.progress.blocking_hold(run).filter(&is_wanted).map(Some),
        };
        run.info.changes.until_some(find).await
    }

    fn held_reply(&self, run: &Run, hold: &PendingHold) -> Reply<AdapterReply> {
        let cause = match hold.question {
            Some(QuestionKind::Notice(_)) => {
                "the user has not yet agreed to the use of the browser"
            }
            Some(QuestionKind::Adapter) => {
                "the user has not yet approved this version of the adapter"
            }
            _ => "the adapter is waiting for the user's answer",
        };
        let next = format!(
            "Tell the user to answer on the page of `hb ui`, or with `hb op holds` at a terminal. \
            Then get the result with `hb site wait --run {}`, or site_wait.",
            run.id()
        );
        let body = AdapterReply {
            run: Some(run.id().into()),
            adapter: Some(self.job.adapter.name.clone()),
            // The review is left out: the source is for the user, and would fill an agent's context.
            hold: Some(HoldView {
                adapter: self.job.context(&run.info.policy(), hold),
                ..hold.view_for_agent()
            }),
            screenshot: Some(run.approvals.screenshot_file(hold)),
            ..AdapterReply::default()
        };
        Reply::held(format!("{cause}. It continues by itself once they approve."), next, body)
    }

    async fn run_adapter(&self, run: &Run) -> Result<Ending> {
        let job = &self.job;
        run.step_log.begin(&StepStart {
            action: "adapter",
            target: Some(&job.adapter.name),
            picture_before: None,
        })?;
        let approval = AdapterApproval { job, run };
        if !approval.is_source_approved()? {
            approval.ask_about_source().await?;
            (self.on_approval)();
        }
        let account = approval.account().await?;
        if account.is_some() {
            self.access.note_account();
        }
        run.lifecycle.request_sandbox();
        timeout(job.timeout, run.until(|| !run.lifecycle.is_queued())).await.map_err(|_| {
            let message = "As many runs are open as `max_runs` allows, so the adapter did not run.";
            let next = "`hb op runs` shows which wait for the user, and `hb op stop RUN` ends one.";
            Fault::new(Code::Timeout, message, next)
        })?;
        let browser = run.lifecycle.browser().await?;
        let execution = Execution {
            job,
            run,
            browser: &browser,
            attempt: browser.attempt(Some(STEP), &Command::Refresh {}, Duration::ZERO),
            access: &self.access,
            progress: &self.progress,
        };
        let (reply, ending) = execution.run(account.as_deref()).await;
        *lock(&self.reply) = Some(reply);
        Ok(ending)
    }
}

impl Workflow for AdapterWorkflow {
    fn profile(&self, records: &Records) -> Profile {
        let adapter = &self.job.adapter;
        let progress = format!("The adapter {}, at {}.", adapter.name, site_of(&adapter.url()));
        Profile {
            start_url: Some(self.job.masked_url()),
            versions: Versions { adapter: Some(adapter.sha256.clone()), ..Versions::default() },
            progress: Box::new(move |_| progress.clone()),
            shape: Shape::OneScript,
            takeover_refusal: Some(Fault::new(
                Code::Usage,
                "An adapter's code is in that page, and would see what you type.",
                "Start a new run, and log in there.",
            )),
            last_page: LastPage::Skip,
            unasked_writes: self.job.granted_writes(records),
            ..Profile::new(Feature::Browse, RunKind::Adapter, format!("site run {}", adapter.name))
        }
    }

    fn sandbox(&self, run: &Run) -> Result<SandboxNeeds> {
        Ok(SandboxNeeds {
            workload: Workload::Browser,
            narrowing: self.access.policy(&self.job, run)?,
        })
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { self.run_adapter(&run).await })
    }

    fn ended(&self, run: &Run, end: &RunEnd<'_>) {
        let reply = lock(&self.reply).take().unwrap_or_else(|| end.fault.clone().into());
        let status = store_reply(&self.job, run, reply);
        let was_stopped = matches!(status, Status::Error(Fault { code: Code::NoRun, .. }));
        let cannot_write =
            self.job.granted_writes(run.records()).is_some_and(|writes| writes.is_empty());
        // A repeated command normally gets this result. If nothing can have been written, it runs again instead.
        if self.progress.holds_before_call().is_none() || was_stopped && cannot_write {
            log::if_unrecorded(run.records().pending_results.remove(run.id()));
        }
    }

    fn hold_context(&self, run: &Run, hold: &PendingHold) -> AdapterContext {
        let review =
            self.job.review.as_ref().filter(|_| hold.question == Some(QuestionKind::Adapter));
        AdapterContext { review: review.cloned(), ..self.job.context(&run.info.policy(), hold) }
    }
}
