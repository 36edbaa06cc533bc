//! Turns a command such as `hb op browse` into its workflow, and starts the run.

use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hb_api::adapter::AdapterReply;
use hb_api::record::{RunState, RunStatus};
use hb_api::request::op::WorkflowCommand;
use hb_api::request::{AdapterRequest, StartRun};
use hb_api::workflow::child_name;
use hb_api::{Code, Fault, Reply, Result};
use hb_routine::Inputs;
use hb_run::{Run, RunHandle, RunSpec, Services, Workflow};
use hb_store::playwright::{TestResults, TestSuite};
use hb_store::project;
use hb_store::routines::SavedRoutine;
use hb_store::settings::Settings;
use hb_workflows::playwright::{Failure, Mend, TestRun};
use hb_workflows::routine::{Repair, Replay};
use hb_workflows::task::{BrowserTask, DesktopTask};
use hb_workflows::{Caller, Launcher, ModelAccess};

use crate::registry::Registry;
use crate::{adapters, history};

#[derive(Clone)]
pub(crate) struct WorkflowLauncher {
    registry: Arc<Registry>,
}

impl WorkflowLauncher {
    pub(crate) fn new(registry: Arc<Registry>) -> Self {
        Self { registry }
    }

    pub(crate) fn start(&self, request: StartRun) -> Result<RunHandle> {
        let StartRun { workflow: command, folder, through, env, is_attended } = request;
        let mut caller = Caller { folder: folder.into(), env, is_attended };
        let (name, workflow) = self.workflow_for(command, &mut caller)?;
        self.start_run(&name, &through, None, workflow, &caller)
    }

    /// The run's name and its workflow. For Playwright tests, the caller's folder becomes theirs.
    fn workflow_for(
        &self,
        command: WorkflowCommand,
        caller: &mut Caller,
    ) -> Result<(String, Arc<dyn Workflow>)> {
        let Services { home, records, .. } = &**self.registry.services();
        // Tests look for their own folder, which must not get around a deleted policy.
        let policy = project::governing(&caller.folder, records)?;
        policy.as_deref().map(project::check_present).transpose()?;
        let model =
            |caller: &Caller| ModelAccess::from_settings(&Settings::load(home)?, &caller.env);
        let launcher = Arc::new(self.clone());
        Ok(match command {
            WorkflowCommand::Browse { task, .. } => {
                let task = BrowserTask::new(&task, model(caller)?, caller.clone(), launcher)?;
                ("task".into(), Arc::new(task))
            }
            WorkflowCommand::Desktop { task, .. } => {
                let task = DesktopTask::new(&task, None, model(caller)?, caller.clone())?;
                ("desktop".into(), Arc::new(task))
            }
            WorkflowCommand::RoutineRun { name, inputs, at, .. } => {
                let saved = SavedRoutine::read_any(home, &name, at)?;
                let name = saved.name.clone();
                if saved.routine.plan.is_empty() {
                    return Ok((name, self.replay(saved, inputs, caller)?));
                }
                saved.routine.check_inputs(&inputs)?;
                let task = saved.routine.task.clone();
                (
                    name,
                    Arc::new(DesktopTask::new(&task, Some(saved), model(caller)?, caller.clone())?),
                )
            }
            WorkflowCommand::RoutineRepair { name, .. } => {
                let saved = SavedRoutine::read(home, &name, None)?;
                let name = saved.name.clone();
                (name, Arc::new(Repair::new(records, saved, model(caller)?, caller.clone())?))
            }
            WorkflowCommand::TestRun { dir, args, .. } => {
                let suite = TestSuite::find(home, &caller.folder, dir.as_deref(), args)?;
                caller.folder.clone_from(&suite.folder);
                ("test".into(), Arc::new(TestRun::new(suite, caller.clone())))
            }
            WorkflowCommand::TestMend { run, pull_request: wants_pull_request, .. } => {
                let (run, results) =
                    self.failed_tests(&run, policy.as_deref().and_then(Path::parent))?;
                let arguments = results.words.clone();
                let suite =
                    TestSuite::find(home, &caller.folder, results.folder.to_str(), arguments)?;
                caller.folder.clone_from(&suite.folder);
                let failure = Failure { run, results, suite, wants_pull_request };
                (
                    "mend".into(),
                    Arc::new(Mend::new(failure, model(caller)?, caller.clone(), launcher)),
                )
            }
        })
    }

    fn replay(&self, saved: SavedRoutine, inputs: Inputs, caller: &Caller) -> Result<Arc<Replay>> {
        saved.routine.check_inputs(&inputs)?;
        let is_scheduled_run = |run: &RunHandle| {
            let replay = run.workflow::<Replay>();
            replay.is_some_and(|replay| replay.is_scheduled() && replay.saved().name == saved.name)
        };
        if let Some(run) = self.registry.find(is_scheduled_run) {
            let message = format!("Its schedule is running it now, as {}.", run.id());
            return Err(Fault::new(Code::NotReady, message, "Wait until that run has ended."));
        }
        Ok(Arc::new(Replay::new(saved, inputs, caller.clone())))
    }

    /// The id and the results of a failed test run that is not itself part of a mend.
    fn failed_tests(
        &self,
        id_or_name: &str,
        project: Option<&Path>,
    ) -> Result<(String, TestResults)> {
        let records = &self.registry.services().records;
        let record = history::find(records, Some(id_or_name), project)?;
        match TestResults::read(&records.folder(&record.id)) {
            Some(results) if record.state == RunState::Failed && !results.is_trial => {
                Ok((record.id, results))
            }
            _ => Err(Fault::new(
                Code::Usage,
                format!("The run {} has no failed tests to mend.", record.id),
                "Name another, or run the tests again.",
            )),
        }
    }

    fn start_run(
        &self,
        name: &str,
        through: &str,
        parent: Option<&Run>,
        workflow: Arc<dyn Workflow>,
        caller: &Caller,
    ) -> Result<RunHandle> {
        let policy = project::governing(&caller.folder, &self.registry.services().records)?;
        let spec =
            RunSpec { name, through, env: caller.env.clone(), policy: policy.as_deref(), parent };
        self.registry.start(spec, workflow)
    }
}

impl Launcher for WorkflowLauncher {
    fn call_adapter<'a>(
        &'a self,
        parent: &'a Run,
        request: AdapterRequest,
    ) -> BoxFuture<'a, Result<Reply<AdapterReply>>> {
        adapters::calls::execute(&self.registry, request, Some(parent)).boxed()
    }

    /// A desktop plan is refused, because its model would spend a second budget.
    fn start_routine(
        &self,
        parent: &Run,
        name: &str,
        inputs: Inputs,
        caller: &Caller,
    ) -> Result<Arc<Run>> {
        let saved = SavedRoutine::read(&self.registry.services().home, name, None)?;
        self.start_child(parent, self.replay(saved, inputs, caller)?, caller)
    }

    fn start_child(
        &self,
        parent: &Run,
        workflow: Arc<dyn Workflow>,
        caller: &Caller,
    ) -> Result<Arc<Run>> {
        let name = child_name(parent.id());
        let through = format!("the run {}", parent.id());
        Ok(self.start_run(&name, &through, Some(parent), workflow, caller)?.run)
    }

    fn outcome(&self, run: &str) -> Result<Reply<RunStatus>> {
        history::outcome(self.registry.services(), run)
    }
}
