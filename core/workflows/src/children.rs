//! Runs that a workflow starts: a task's adapters and routines, and a mend's test runs.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::adapter::AdapterReply;
use hb_api::record::{RunState, RunStatus};
use hb_api::request::AdapterRequest;
use hb_api::{Code, Fault, Reply, Result, clip};
use hb_routine::Inputs;
use hb_run::{OUTCOME_UNKNOWN, Run, StepStart, Workflow};

use crate::caller::Caller;
use crate::conclusion::fit_in_summary;
use crate::driver::StepDriver;

/// Starts runs on behalf of a workflow. Each is a child of `parent`, and stops when that ends.
pub trait Launcher: Send + Sync {
    /// Does what `hb site run` or `hb site wait` does.
    fn call_adapter<'a>(
        &'a self,
        parent: &'a Run,
        request: AdapterRequest,
    ) -> BoxFuture<'a, Result<Reply<AdapterReply>>>;

    fn start_routine(
        &self,
        parent: &Run,
        name: &str,
        inputs: Inputs,
        caller: &Caller,
    ) -> Result<Arc<Run>>;

    fn start_child(
        &self,
        parent: &Run,
        workflow: Arc<dyn Workflow>,
        caller: &Caller,
    ) -> Result<Arc<Run>>;

    /// The status of a run. It is an error if the run has ended without being done.
    fn outcome(&self, run: &str) -> Result<Reply<RunStatus>>;
}

/// The body of a reply about a child run.
pub(crate) trait ChildReport {
    fn state(&self) -> Option<RunState>;
}

impl ChildReport for AdapterReply {
    fn state(&self) -> Option<RunState> {
        self.state
    }
}

impl ChildReport for RunStatus {
    fn state(&self) -> Option<RunState> {
        Some(self.record.state)
    }
}

/// Records each child run as a step of its parent, and remembers those whose outcome is unknown.
pub(crate) struct ChildRuns<'a> {
    driver: &'a StepDriver<'a>,
    /// Each is described like "the routine tea".
    with_unknown_outcome: Vec<String>,
}

impl<'a> ChildRuns<'a> {
    pub(crate) fn new(driver: &'a StepDriver<'a>) -> Self {
        Self { driver, with_unknown_outcome: Vec::new() }
    }

    /// Awaits `child` as a step, unless the last child of this `kind` and `name` had an unknown outcome.
    ///
    /// Returns the step's number too. It fails only if the step cannot be recorded.
    pub(crate) async fn step<T: ChildReport>(
        &mut self,
        kind: &str,
        name: &str,
        child: impl Future<Output = Result<Reply<T>>>,
    ) -> Result<(u32, Reply<T>)> {
        let step_log = &self.driver.run.step_log;
        let target = clip(name, 100);
        let step = step_log.begin(&StepStart {
            action: kind,
            target: Some(&target),
            picture_before: None,
        })?;
        let description = format!("the {kind} {}", clip(name.trim(), 100));
        let reply = if self.with_unknown_outcome.contains(&description) {
            let message = "It is not known what its last run changed, so it is not run again.";
            Fault::refused(OUTCOME_UNKNOWN, message, "Tell the user.").into()
        } else {
            let reply = child.await.unwrap_or_else(Reply::from);
            self.with_unknown_outcome.extend(has_unknown_outcome(&reply).then_some(description));
            reply
        };
        step_log.end(step, &reply.status, Default::default());
        Ok((step, reply))
    }

    /// Turns any result into a failure if a child's write may or may not have happened, whatever the model says.
    pub(crate) fn check_outcomes(&self, result: Result<String>) -> Result<String> {
        if self.with_unknown_outcome.is_empty() {
            return result;
        }
        let children = self.with_unknown_outcome.join(", ");
        let answer = fit_in_summary(self.driver.run, result.unwrap_or_else(|fault| fault.message));
        let message = format!("It is not known what {children} changed. {answer}");
        Err(Fault { code: Code::Model, ..Fault::refused(OUTCOME_UNKNOWN, message, "") })
    }
}

pub(crate) fn has_unknown_outcome<T: ChildReport>(reply: &Reply<T>) -> bool {
    reply.fault().is_some_and(|fault| fault.reason.as_deref() == Some(OUTCOME_UNKNOWN))
        || reply.body.as_ref().and_then(T::state) == Some(RunState::Unknown)
}

/// Waits until `child` has ended. While it waits for the user, so does its parent.
pub(crate) async fn wait_for_child(parent: &StepDriver<'_>, child: &Run) {
    let needs_user = || {
        let approvals = child.approvals.state();
        let has_hold = approvals.pending().iter().any(|hold| !hold.is_beacon());
        !child.lifecycle.is_over() && (has_hold || approvals.has_handover())
    };
    while !child.lifecycle.is_over() {
        child.until(|| child.lifecycle.is_over() || needs_user()).await;
        if needs_user() {
            while_child_waits(parent, child.until(|| !needs_user())).await;
        }
    }
}

/// Shows the parent as waiting for the user during `waiting`, and stops its clock.
pub(crate) async fn while_child_waits<T>(
    parent: &StepDriver<'_>,
    waiting: impl Future<Output = T>,
) -> T {
    parent.run.status.start_waiting();
    let value = parent.user_time.count(waiting).await;
    parent.run.status.stop_waiting();
    value
}
