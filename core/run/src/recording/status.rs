//! Keeps the recorded state and summary of an open run up to date.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::record::RunState;
use hb_store::lock;
use tokio::time::sleep;

use crate::approvals::ApprovalQueue;
use crate::changes::Observed;
use crate::info::{RunInfo, Shape};
use crate::lifecycle::{Lifecycle, Stage};
use crate::log;
use crate::step_log::StepLog;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct StatusRecorder {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    step_log: Arc<StepLog>,
    approvals: Arc<ApprovalQueue>,
    reported: Observed<Reported>,
    /// The latest status in the records. It is locked during a write, so an older one never wins.
    recorded: Mutex<Option<(RunState, String)>>,
}

/// What the workflow has said about itself.
#[derive(Clone, Default)]
struct Reported {
    progress: Option<String>,
    is_waiting: bool,
    has_waited: bool,
}

impl StatusRecorder {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        step_log: &Arc<StepLog>,
        approvals: &Arc<ApprovalQueue>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            step_log: step_log.clone(),
            approvals: approvals.clone(),
            reported: Observed::new(Reported::default(), &info.changes),
            recorded: Mutex::default(),
        })
    }

    /// Replaces the start of the run's summary, for example by a model's answer.
    pub fn set_progress(&self, progress: String) {
        self.reported.update(|reported| reported.progress = Some(progress));
    }

    /// Says that the workflow waits for the user, as it does while a child run waits.
    pub fn start_waiting(&self) {
        self.reported.update(|reported| {
            reported.is_waiting = true;
            reported.has_waited = true;
        });
    }

    pub fn stop_waiting(&self) {
        self.reported.update(|reported| reported.is_waiting = false);
    }

    /// The start of the run's summary.
    pub(crate) fn progress(&self) -> String {
        let reported = self.reported.get().progress.clone();
        reported.unwrap_or_else(|| (self.info.profile.progress)(self.step_log.count()))
    }

    pub(crate) fn shows_proxy_holds(&self) -> bool {
        self.info.profile.shape != Shape::OneScript || self.reported.get().has_waited
    }

    /// Records the status now, so that it is true by the time that a command returns.
    pub fn record(&self) {
        let mut recorded = lock(&self.recorded);
        let current = self.current();
        if recorded.as_ref() != Some(&current) {
            let written = self.info.records().runs.set_state(&self.info.id, current.0, &current.1);
            *recorded = log::if_unrecorded(written).map(|()| current);
            self.info.services.changed.send_replace(());
        }
    }

    /// Records the status after each change. It never returns.
    pub(crate) async fn follow<Never>(&self) -> Never {
        let mut changes = self.info.changes.subscribe();
        loop {
            self.record();
            if lock(&self.recorded).is_none() {
                sleep(RETRY_INTERVAL).await;
            }
            let _ = changes.changed().await;
        }
    }

    fn current(&self) -> (RunState, String) {
        let approvals = self.approvals.state();
        let shape = self.info.profile.shape;
        let progress = self.progress();
        let is_waiting = self.reported.get().is_waiting
            || approvals.has_question()
            || shape != Shape::OneScript && !approvals.pending().is_empty();
        match self.lifecycle.stage() {
            _ if approvals.is_taken_over() => (RunState::Takeover, progress + " You have control."),
            _ if approvals.has_handover() => {
                (RunState::Waiting, progress + " It asks you to take over: run `hb ui`.")
            }
            _ if is_waiting => {
                (RunState::Waiting, progress + " It waits for you: run `hb ui` or `hb op holds`.")
            }
            Stage::NotRequested if shape == Shape::OwnSteps => (RunState::Running, progress),
            Stage::NotRequested | Stage::Queued => {
                (RunState::Queued, "It waits for another run to end.".into())
            }
            Stage::Starting => (RunState::Preparing, "Its sandbox is starting.".into()),
            Stage::Browser(_) | Stage::Desktop(_) | Stage::Command | Stage::Over(_) => {
                (RunState::Running, progress)
            }
        }
    }
}
