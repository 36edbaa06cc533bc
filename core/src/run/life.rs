//! A run from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Browser, Code, Fault, Result, merge};
use hb_control::{Client, Event};
use hb_records::State;
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::{sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::account::{Report, Writes};
use super::downloads::Downloads;
use super::holds::Question;
use super::sandbox::Sandbox;
use super::{Ending, Run, Stage, child_name};
use crate::audit::{self, AUDIT_LOG};
use crate::daemon::{report, stop};
use crate::home::unrecorded;
use crate::notice::Feature;
use crate::project::Project;
use crate::stop_marks::name_key;
use crate::supervisors::STOP_GRACE;
use crate::wire::{Environment, VERSION};

/// The supervisor gives a write two seconds to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(4);

/// How long an orderly end waits for the replies to writes that are under way.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// How long it waits for downloads, if they keep moving.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// How long a stop waits for the names of a desktop's files.
const LISTING_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) const START_TIME: Duration = Duration::from_secs(120);

impl Run {
    pub(super) async fn live_out(self: Arc<Self>, env: Environment) {
        let (mut sandbox, mut slot, mut refusal) = (None, None, None);
        let downloads = Downloads::new(self.clone());
        let saving = AbortOnDropHandle::new(tokio::spawn(downloads.clone().follow()));
        let working = async {
            self.await_consent().await?;
            let serving = async {
                self.until(|live| (self.pilot.is_none() || live.pilot.wants_browser).then_some(()))
                    .await;
                slot = match &self.job {
                    Some(job) => self.admit(job).await?,
                    None => self.daemon.slots.acquire().await.ok(),
                };
                self.change(|live| live.stage = Stage::Preparing);
                self.work(&env, &mut sandbox).await
            };
            // It has a task of its own, so that nothing it does keeps the sandbox unserved.
            let run = self.clone();
            let _flight = AbortOnDropHandle::new(tokio::spawn(async move { run.fly().await }));
            serving.await
        };
        let ending = tokio::select! {
            biased;
            ending = self.until(|live| live.ending.clone()) => ending,
            failure = working => match failure {
                Err(fault) if fault.code == Code::Refused => {
                    refusal = Some(fault);
                    Ending::Stopped
                }
                failure => Ending::Failed(failure.err().unwrap_or_else(|| self.sandbox_failure())),
            },
            () = self.await_idleness() => Ending::Idle,
            () = self.await_abandonment() => Ending::Idle,
            fault = self.await_flood() => Ending::Failed(fault),
            () = self.record_states() => Ending::Stopped,
        };
        self.change(|live| live.ending = live.ending.take().or(Some(ending.clone())));
        let ending_own = async {
            if let Some(sandbox) = &mut sandbox {
                self.end_sandbox(sandbox, &ending, &downloads).await;
            }
        };
        tokio::join!(ending_own, stop(self.children()));
        saving.abort();
        let _ = saving.await;
        // The sandbox may have gone because a client stopped it while this daemon did not answer.
        block_in_place(|| self.daemon.heed_stop_marks());
        let asked = self.live.borrow().ending.clone();
        let ending = match asked.unwrap_or(ending) {
            // Only now has the sandbox said all that it has to say.
            Ending::Failed(fault) if fault.code == Code::Browser => {
                Ending::Failed(self.sandbox_failure())
            }
            Ending::Closed if !self.live.borrow().has_opened => Ending::Unused,
            other => other,
        };
        let (progress, was_watched) = {
            let live = self.live.borrow();
            (self.progress(&live), live.was_watched)
        };
        let summary = block_in_place(|| {
            let summary = self.daemon.record_end(Report {
                run: self.id.clone(),
                ending: Some(ending.clone()),
                progress: progress + &self.pictures_left_out().unwrap_or_default(),
                was_watched,
                lost: downloads.lost(),
                repeated: downloads.repeated(),
                writes: Writes::read(&self.folder(), self.routine().is_some()),
            });
            self.daemon.unstored.note_end(&self.id, &summary);
            self.review_schedule(&ending, &summary);
            summary
        });
        let fault = match (ending, refusal) {
            (Ending::Failed(fault), _) | (_, Some(fault)) => fault,
            _ if sandbox.is_none() && !self.has_consent().unwrap_or(true) => {
                not_agreed(self.feature())
            }
            _ => Fault::new(
                Code::NoRun,
                format!("The run has ended. {summary}"),
                "See `hb op status`. If the person stopped it, ask them before you start another.",
            ),
        };
        if let Some(job) = &self.job {
            block_in_place(|| self.keep_reply(job, &fault));
        }
        self.change(|live| {
            live.holds.clear();
            live.unfinished.clear();
            live.pilot.last_step = None;
            live.handover = None;
            live.stage = Stage::Over(fault);
        });
    }

    /// What a stop can name it by without the records: its id and its name, and those of the run that started it.
    pub(crate) fn stop_keys(&self) -> Vec<String> {
        let runs = self.daemon.open_runs();
        let parent = runs.iter().find(|run| child_name(&run.id) == self.name);
        let keys = |run: &Self| {
            [run.id.clone(), name_key(run.project.as_ref().map(Project::folder), &run.name)]
        };
        parent.map(|run| &**run).into_iter().chain([self]).flat_map(keys).collect()
    }

    /// Ends it as stopped, without waiting. A failure that came first may be only the stop's effect.
    pub(crate) fn note_stop(&self) {
        self.change(|live| {
            live.is_cut_short = true;
            live.ending = live.ending.take().filter(Ending::is_in_doubt).or(Some(Ending::Stopped));
        });
    }

    fn has_consent(&self) -> Result<bool> {
        let notice = self.feature().notice_id();
        let is_in_settings =
            self.suite().is_some() && self.settings.ci.test_notice == Some(notice.1);
        Ok(self.records().consent(notice).map_err(unrecorded)?.unwrap_or(is_in_settings))
    }

    async fn await_consent(&self) -> Result<()> {
        if self.has_consent()? {
            return Ok(());
        }
        let is_ci = |it: &super::Pilot| {
            !it.is_attended && it.env.iter().any(|(name, value)| name == "CI" && !value.is_empty())
        };
        if self.suite().is_some() && self.pilot.as_ref().is_some_and(is_ci) {
            let message = format!(
                "Nobody has agreed to the notice of screen tests. For CI, the person reads it with \
                `hb op consent test`, and puts `test_notice = {}` under [ci] in settings.toml.",
                self.feature().notice_id().1
            );
            return Err(Fault::new(Code::Tests, message, ""));
        }
        let asked = self.ask(Question::Notice(self.feature()), "", self.feature().notice())?;
        // The answer may have come just before the question.
        if self.has_consent()? {
            self.answer_notice(self.feature(), true);
        }
        asked.await.map_err(|_| not_agreed(self.feature()))
    }

    /// Starts the sandbox and the browser, and serves them until either goes.
    async fn work(self: &Arc<Self>, env: &Environment, kept: &mut Option<Sandbox>) -> Result<()> {
        let (sandbox, input, output) = self.start_sandbox(env).await?;
        let (kind, sandbox) = (sandbox.kind.clone(), kept.insert(sandbox));
        if let Some(suite) = self.suite() {
            return self.serve_tests(suite, &kind, input, output).await;
        }
        if self.feature() == Feature::Desktop {
            sandbox.input = Some(input);
            return tokio::select! {
                failure = self.serve_desktop(&kind, output) => failure,
                () = sandbox.ended() => Ok(()),
            };
        }
        let serving = async {
            let starting = Browser::start(input, output, self.policy().tools().console);
            let started =
                async { tokio::try_join!(starting, async { Ok(self.await_control().await) }) };
            let ((browser, version), control) =
                timeout(START_TIME, started).await.map_err(|_| {
                    let next = "Run `hb-supervisor doctor`.";
                    Fault::new(Code::Timeout, "The browser did not start in two minutes.", next)
                })??;
            self.record_versions(&kind, json!({ "browser": version }))?;
            self.change(|live| live.stage = Stage::Up(browser.clone()));
            tokio::select! {
                failure = self.follow(control) => failure,
                () = self.film(&browser) => Ok(()),
                () = self.run_adapter(&browser) => Ok(()),
                () = browser.ended() => Ok(()),
            }
        };
        tokio::select! {
            failure = serving => failure,
            () = sandbox.ended() => Ok(()),
        }
    }

    /// `own` has those of the programs in the sandbox.
    pub(super) fn record_versions(&self, kind: &str, own: serde_json::Value) -> Result<()> {
        let policy = self.project.as_ref().map(|it| hb_records::sha256(&it.content));
        let mut versions = merge(own, json!({ "hb": VERSION, "sandbox": kind, "policy": policy }));
        if let Some(saved) = self.routine() {
            versions = merge(versions, json!({ "routine": saved.version }));
        }
        if let Some(job) = &self.job {
            versions = merge(versions, json!({ "adapter": job.adapter.sha256 }));
        }
        self.records().set_versions(&self.id, &versions).map_err(unrecorded)
    }

    /// Takes in the proxy's holds. Without them the agent could not be told, so their end is the run's.
    pub(super) async fn follow(self: &Arc<Self>, mut control: Client) -> Result<()> {
        while let Ok(Some(event)) = control.next_event().await {
            match event {
                Event::Hold(hold) => self.add_hold(*hold)?,
                Event::Settled { id, outcome } => self.settle_hold(&id, &json!(outcome)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Lets what is under way finish, unless the run is stopped. Then ends the sandbox.
    async fn end_sandbox(&self, sandbox: &mut Sandbox, ending: &Ending, downloads: &Downloads) {
        let finishing = async {
            if let Some(desktop) = self.desktop_now() {
                let saving = async {
                    self.await_pictures().await;
                    let _ = desktop.finish_downloads().await;
                    downloads.save_desktop().await;
                };
                let _ = timeout(DOWNLOAD_TIMEOUT, saving).await;
            }
            if !ending.is_orderly() {
                // A sandbox that has failed is about to say why.
                let _ = timeout(STOP_GRACE, sandbox.ended()).await;
                return;
            }
            if let Some(browser) = self.browser_now() {
                let _ = timeout(DOWNLOAD_TIMEOUT, downloads.finish(&browser)).await;
            }
            let _ = timeout(REPLY_TIMEOUT, self.await_replies()).await;
            if !matches!(ending, Ending::Failed(_)) {
                // A frozen sandbox gives no picture.
                let _ = tokio::join!(timeout(CLOSE_GRACE, self.await_pictures()), self.keep_page());
            }
            sandbox.end(CLOSE_GRACE).await;
        };
        // A task that has reached a limit counts as stopped too, but it still keeps its desktop's files.
        let has_files = self.desktop_now().is_some();
        let is_stopped = |live: &super::Live| {
            live.is_cut_short || !has_files && matches!(ending, Ending::Stopped)
        };
        tokio::select! {
            biased;
            () = self.until(|live| is_stopped(live).then_some(())) => {
                if has_files && matches!(ending, Ending::Stopped) {
                    let _ = timeout(LISTING_TIMEOUT, downloads.note_desktop()).await;
                }
            }
            () = finishing => {}
        }
        sandbox.end(STOP_GRACE).await;
    }

    /// Waits until the writes that are under way now have their replies.
    async fn await_replies(&self) {
        let (mut log, began) =
            (audit::Reader::new(&self.folder(), usize::MAX), jiff::Timestamp::now());
        let is_under_way = |request: &audit::Request| {
            request.outcome.as_deref() == Some("unknown") && !request.has_failed()
        };
        let is_earlier = |request: &audit::Request| {
            request.outcome.is_some() && request.time().is_some_and(|time| time <= began)
        };
        while block_in_place(|| log.catch_up(is_earlier)).is_ok()
            && log.requests().any(is_under_way)
        {
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until nobody has used the run for long. A command that waits for the person is a use.
    async fn await_idleness(&self) {
        loop {
            let since = self.until(|live| {
                let is_idle = live.busy == 0
                    && live.handover.is_none()
                    && live.unfinished.iter().all(|it| it.result.is_some());
                is_idle.then_some(live.last_used)
            });
            let deadline = since.await + self.settings.run_idle();
            if deadline <= tokio::time::Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }

    /// Waits until pages have filled four files of the audit log, 256 MiB. None may be dropped, so the run must end.
    async fn await_flood(&self) -> Fault {
        while !self.folder().join(format!("{AUDIT_LOG}.000004")).exists() {
            sleep(Duration::from_secs(5)).await;
        }
        let message = "Its pages made so many requests that the audit log reached 256 MiB.";
        Fault::new(
            Code::System,
            message,
            "Start a new run, and close the tabs that you are done with.",
        )
    }

    /// Keeps the recorded state and summary up with the run. It never returns.
    async fn record_states(&self) {
        let mut recorded = None;
        loop {
            let now = self
                .until(|live| {
                    Some(self.standing(live)).filter(|now| Some(now) != recorded.as_ref())
                })
                .await;
            if report(self.records().set_state(&self.id, now.0, &now.1)).is_none() {
                sleep(Duration::from_secs(1)).await;
            }
            self.daemon.changed.send_replace(());
            recorded = Some(now);
        }
    }

    /// Records the state at once, so that it is true by the time that a command returns.
    pub(super) fn record_state(&self) {
        let (state, summary) = self.standing(&self.live.borrow());
        report(self.records().set_state(&self.id, state, &summary));
    }

    fn standing(&self, live: &super::Live) -> (State, String) {
        let progress = self.progress(live);
        match live.stage {
            _ if live.is_taken_over() => (State::Takeover, progress + " You are operating."),
            _ if live.handover.is_some() => {
                (State::Waiting, progress + " It asks you to take over: run `hb ui`.")
            }
            _ if live.is_kept_back()
                || live.pilot.child_waits
                || self.job.is_none() && !live.holds.is_empty() =>
            {
                (State::Waiting, progress + " It waits for you: run `hb ui` or `hb op holds`.")
            }
            Stage::Queued if self.pilot.is_some() && !live.pilot.wants_browser => {
                (State::Running, progress)
            }
            Stage::Queued => (State::Queued, "It waits for another run to end.".into()),
            Stage::Preparing => (State::Preparing, "Its sandbox is starting.".into()),
            Stage::Up(_) | Stage::Desktop(_) | Stage::Testing | Stage::Over(_) => {
                (State::Running, progress)
            }
        }
    }

    pub(super) fn progress(&self, live: &super::Live) -> String {
        if self.pilot.is_some() {
            return live.pilot.answer.clone().unwrap_or(format!("Steps made: {}.", live.steps));
        }
        match (&self.job, live.steps, &self.site) {
            (Some(job), _, site) => format!("The adapter {}, at {site}.", job.adapter.name),
            (None, 1, site) => format!("1 step, starting at {site}."),
            (None, steps, site) => format!("{steps} steps, starting at {site}."),
        }
    }
}

fn not_agreed(feature: Feature) -> Fault {
    let next = format!(
        "Ask the person to run `hb op consent {}` at a terminal, and try again.",
        feature.notice_id().0
    );
    Fault::refused(
        "denied",
        format!("The person has not agreed to the use of {}.", feature.noun()),
        next,
    )
}
