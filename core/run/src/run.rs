//! The parts of one run, put together.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use hb_api::Feature;
use hb_store::lock;
use hb_store::project::Project;
use hb_store::records::Records;
use hb_store::stop_marks::name_key;

use crate::approvals::{Answer, ApprovalQueue, QuestionKind};
use crate::attribution::Attributor;
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::login::LoginGuard;
use crate::recording::{Pictures, PlanRecorder, Screencast, StatusRecorder};
use crate::step_log::StepLog;
use crate::steps::{StepDependencies, StepObserver, Steps};
use crate::supervisor::{Control, Sandbox};
use crate::takeover::Takeover;

/// The context in which a workflow runs. Each part may use those above it, and none below.
pub struct Run {
    pub info: Arc<RunInfo>,
    pub lifecycle: Arc<Lifecycle>,
    pub control: Control,
    pub sandbox: Sandbox,
    pub step_log: Arc<StepLog>,
    pub approvals: Arc<ApprovalQueue>,
    pub attributor: Arc<Attributor>,
    pub login: Arc<LoginGuard>,
    pub status: Arc<StatusRecorder>,
    pub plan: Arc<PlanRecorder>,
    pub pictures: Arc<Pictures>,
    pub screencast: Arc<Screencast>,
    pub steps: Arc<Steps>,
    pub takeover: Arc<Takeover>,
    /// The stop keys of the run that started this one.
    parent_keys: Vec<String>,
    children: Mutex<Vec<Weak<Run>>>,
}

impl Run {
    pub(crate) fn new(
        info: RunInfo,
        parent: Option<&Self>,
        observer: Option<StepObserver>,
    ) -> Arc<Self> {
        let info = Arc::new(info);
        let lifecycle = Lifecycle::new(&info.changes);
        let step_log = StepLog::new(&info);
        let approvals = ApprovalQueue::new(&info, &lifecycle, &step_log);
        let attributor = Attributor::new(&lifecycle, &step_log, &approvals);
        let login = LoginGuard::new(&info, &approvals, parent.map(|parent| &*parent.login));
        let status = StatusRecorder::new(&info, &lifecycle, &step_log, &approvals);
        let plan = PlanRecorder::new(&info);
        let pictures = Pictures::new(&info, &lifecycle, &approvals, &attributor, &login);
        let steps = Steps::new(StepDependencies {
            info: &info,
            lifecycle: &lifecycle,
            approvals: &approvals,
            login: &login,
            step_log: &step_log,
            status: &status,
            plan: &plan,
            pictures: &pictures,
            observer,
        });
        let run = Arc::new(Self {
            control: Control::of(&info),
            sandbox: Sandbox::new(&info, &lifecycle),
            screencast: Screencast::new(&info, &approvals),
            takeover: Takeover::new(&info, &lifecycle, &approvals, &login, &status, &steps),
            parent_keys: parent.map(Self::own_stop_keys).unwrap_or_default(),
            children: Mutex::default(),
            info,
            lifecycle,
            step_log,
            approvals,
            attributor,
            login,
            status,
            plan,
            pictures,
            steps,
        });
        if let Some(parent) = parent {
            lock(&parent.children).push(Arc::downgrade(&run));
        }
        run
    }

    pub fn id(&self) -> &str {
        &self.info.id
    }

    pub fn folder(&self) -> PathBuf {
        self.info.folder()
    }

    pub fn records(&self) -> &Records {
        self.info.records()
    }

    /// Waits until `condition` is true. It is checked again after each change in any part.
    pub async fn until(&self, condition: impl FnMut() -> bool) {
        self.info.changes.until(condition).await;
    }

    /// Answers one of hb's own questions or declines a handover, and returns whether it was pending.
    pub fn answer(&self, id: &str, answer: Answer) -> bool {
        let was_pending = self.approvals.answer_by_id(id, answer);
        if was_pending {
            self.status.record();
        }
        was_pending
    }

    pub fn answer_notice(&self, feature: Feature, answer: Answer) {
        self.approvals.answer_by_kind(QuestionKind::Notice(feature), answer);
    }

    /// The keys by which a stop can name this run without the records. Stopping a parent stops it too.
    pub fn stop_keys(&self) -> Vec<String> {
        [self.parent_keys.clone(), self.own_stop_keys()].concat()
    }

    /// The runs that it has started, and that are still open.
    pub(crate) fn open_children(&self) -> Vec<Arc<Self>> {
        let children = lock(&self.children);
        children.iter().filter_map(Weak::upgrade).filter(|run| !run.lifecycle.is_over()).collect()
    }

    fn own_stop_keys(&self) -> Vec<String> {
        let project = self.info.project.as_ref().map(Project::folder);
        vec![self.info.id.clone(), name_key(project, &self.info.name)]
    }
}
