//! Races each step against the holds and its time limit, and decides what becomes of it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::Command;
use hb_api::record::HoldKind;
use hb_api::step::{HoldView, StepBody, StepReply};
use hb_api::{Code, Fault, Reply, Result, Status};
use hb_policy::Keep;
use hb_store::mask::mask_text;
use tokio::sync::Mutex;
use tokio::task::JoinError;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::blocking::{Block, BlockDetector};
use super::deferred::DeferredSteps;
use super::executor::Executor;
use super::permissions::Permissions;
use super::recorder::{StepObserver, StepRecorder};
use super::reporter::Reporter;
use super::step::{Step, action_result, is_wait};
use crate::approvals::{ApprovalQueue, Approvals, PendingHold};
use crate::info::{LastPage, RunInfo};
use crate::lifecycle::{Ending, Lifecycle};
use crate::log;
use crate::login::LoginGuard;
use crate::recording::{Pictures, PlanRecorder, StatusRecorder};
use crate::step_log::StepLog;
use crate::timers::UserTime;

/// The `reason` of a command that was not done because the user had control.
pub const HANDED_OVER: &str = "handed-over";

/// How long a failure of the browser waits to see whether the whole run is ending.
const ENDING_MARGIN: Duration = Duration::from_millis(20);

type Execution = AbortOnDropHandle<Result<StepBody>>;

pub struct Steps {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    approvals: Arc<ApprovalQueue>,
    blocks: BlockDetector,
    deferred: Arc<DeferredSteps>,
    executor: Arc<Executor>,
    recorder: StepRecorder,
    reporter: Reporter,
    /// Commands run one at a time, except `wait`.
    turn: Mutex<()>,
}

/// The other parts of the run that steps use.
pub(crate) struct StepDependencies<'a> {
    pub(crate) info: &'a Arc<RunInfo>,
    pub(crate) lifecycle: &'a Arc<Lifecycle>,
    pub(crate) approvals: &'a Arc<ApprovalQueue>,
    pub(crate) login: &'a Arc<LoginGuard>,
    pub(crate) step_log: &'a Arc<StepLog>,
    pub(crate) status: &'a Arc<StatusRecorder>,
    pub(crate) plan: &'a Arc<PlanRecorder>,
    pub(crate) pictures: &'a Arc<Pictures>,
    pub(crate) observer: Option<StepObserver>,
}

impl Steps {
    pub(crate) fn new(parts: StepDependencies<'_>) -> Arc<Self> {
        let StepDependencies { info, lifecycle, approvals, login, .. } = parts;
        let deferred = DeferredSteps::new(&info.changes);
        let blocks = BlockDetector {
            changes: info.changes.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
        };
        let executor = Executor {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            login: login.clone(),
            permissions: Permissions {
                info: info.clone(),
                approvals: approvals.clone(),
                login: login.clone(),
            },
            blocks: blocks.clone(),
            deferred: deferred.clone(),
        };
        let recorder = StepRecorder {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            step_log: parts.step_log.clone(),
            plan: parts.plan.clone(),
            pictures: parts.pictures.clone(),
            observer: parts.observer,
        };
        let reporter = Reporter {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            status: parts.status.clone(),
            deferred: deferred.clone(),
        };
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            blocks,
            deferred,
            executor: Arc::new(executor),
            recorder,
            reporter,
            turn: Mutex::default(),
        })
    }

    /// Makes one step for a client, and replies `held` as soon as a hold blocks it. `why` is the agent's purpose.
    pub async fn perform(
        self: &Arc<Self>,
        command: Command,
        timeout: Option<Duration>,
        why: Option<&str>,
        client_folder: &Path,
    ) -> StepReply {
        self.perform_step(command, timeout, why, client_folder).await.0
    }

    /// Makes one step for a workflow, and waits through its holds. That wait counts as `user_time`.
    ///
    /// A command that may have reached the page is never made again.
    pub async fn perform_through_holds(
        self: &Arc<Self>,
        command: Command,
        client_folder: &Path,
        user_time: &UserTime,
    ) -> StepReply {
        loop {
            let (reply, step) = self.perform_step(command.clone(), None, None, client_folder).await;
            let Some(hold) = reply.body.as_ref().and_then(|body| body.hold.as_ref()) else {
                return reply;
            };
            // No page waits for a beacon, so a `wait` that only beacons outlast has timed out.
            if let Some(step) = step.as_ref().filter(|step| step.is_wait())
                && let Some(pending) = find_pending(&self.approvals.state(), hold)
                && pending.is_beacon()
            {
                return self.blocks.timed_out(step).into();
            }
            let result = user_time.count(self.outlast(hold, step.as_deref(), &command)).await;
            match (result, &step) {
                (Some(result), Some(step)) => {
                    let completed = self.reporter.complete(step, result.clone()).await;
                    let is_held = matches!(completed.status, Status::Held { .. });
                    return if is_held { result } else { completed };
                }
                (_, Some(step)) if step.has_acted() => {
                    let mut body = StepBody::default();
                    body.remarks.add_note(
                        "The user took the page over after this was done. Read the page before you go on.",
                    );
                    return Reply::ok(body);
                }
                _ if hold.kind == HoldKind::Handover => {
                    let message = "The user was asked to take the page over, or had control, so this was not done.";
                    let next = "Read the page before you go on.";
                    return Fault::refused(HANDED_OVER, message, next).into();
                }
                // The page was frozen, so nothing was done, and the command can be made again.
                _ => {}
            }
        }
    }

    /// The only reply that an agent gets while the user has control.
    pub fn held_by_takeover(&self) -> Option<StepReply> {
        self.reporter.held_by_takeover()
    }

    pub(crate) fn cancel_deferred(&self) {
        self.deferred.cancel_all();
    }

    /// The text of the current page, if the run keeps that and the agent may see it.
    pub async fn page_text(&self) -> Option<String> {
        let limit = match self.info.profile.last_page {
            LastPage::Skip => return None,
            LastPage::IfQuick => Duration::from_secs(1),
            LastPage::Result => Duration::from_secs(10),
        };
        let browser = self.lifecycle.current_browser();
        let browser = browser.filter(|_| !self.approvals.state().is_taken_over())?;
        timeout(limit, browser.elements().page_text()).await.ok()?.ok()
    }

    /// Saves that text, so that the next run of the same kind can be compared with this one.
    pub(crate) async fn save_last_page(&self) {
        if let Some(text) = self.page_text().await {
            let text = mask_text(&text, Keep::Names);
            let files = &self.info.records().files;
            log::if_unrecorded(files.save(&self.info.id, "results", "page.txt", text.as_bytes()));
        }
    }

    /// Also returns the step, if a new one was begun.
    async fn perform_step(
        self: &Arc<Self>,
        command: Command,
        timeout: Option<Duration>,
        why: Option<&str>,
        client_folder: &Path,
    ) -> (StepReply, Option<Arc<Step>>) {
        let _in_use = self.lifecycle.in_use();
        let _turn = if is_wait(&command) { None } else { Some(self.turn.lock().await) };
        if let Some(reply) = self.reply_without_step(&command).await {
            return (reply, None);
        }
        let holds_before = self.approvals.state().count();
        let step = match self.recorder.begin(&command, why) {
            Ok(number) => Arc::new(Step::new(number, command, holds_before, timeout)),
            Err(fault) => return (fault.into(), None),
        };
        let execution = self.executor.clone().execute(step.clone(), client_folder.into());
        let mut execution = AbortOnDropHandle::new(tokio::spawn(execution));
        let (reply, is_deferred) = match self.race(&step, &mut execution).await {
            Ok(result) => (self.unless_run_is_ending(result).await.into(), false),
            Err(block) => {
                let is_deferred = block.defers_step();
                (self.reporter.held(block).await, is_deferred)
            }
        };
        self.recorder.end(&step, &reply);
        if is_deferred {
            self.defer(step.clone(), execution);
        }
        // Nobody waits for a run that never got a slot, so it must not take the next free one.
        let has_timed_out = reply.fault().is_some_and(|fault| fault.code == Code::Timeout);
        if has_timed_out && self.lifecycle.is_queued() {
            self.lifecycle.conclude(Ending::Idle);
        }
        if step.command.is_action() {
            self.approvals.note_action(action_result(&reply));
        }
        (self.reporter.complete(&step, reply).await, Some(step))
    }

    /// The reply to a command that is blocked by a handover, asks for one, or repeats a held one.
    async fn reply_without_step(&self, command: &Command) -> Option<StepReply> {
        if let Some(view) = self.approvals.handover_blocking(command).filter(|_| !is_wait(command))
        {
            return Some(self.reporter.held_for_handover(view));
        }
        if let Command::Handover { reason, note } = command {
            let view =
                self.approvals.request_handover(*reason, note.as_deref().unwrap_or_default());
            self.reporter.status.record();
            return Some(
                view.map_or_else(Reply::from, |view| self.reporter.held_for_handover(view)),
            );
        }
        // An agent that repeats a held command must not have it done twice.
        let same = self.deferred.unfinished().into_iter().find(|step| step.command == *command)?;
        let held = self.reporter.held(self.blocks.block_of(&same)?).await;
        Some(self.reporter.complete(&same, held).await)
    }

    /// The step's result, or else what blocks it. Only a deferred step is still executing after this.
    async fn race(
        &self,
        step: &Step,
        execution: &mut Execution,
    ) -> Result<Result<StepBody>, Block> {
        let block = tokio::select! {
            biased;
            block = self.blocks.next_unanswered_block(step) => Some(block),
            result = &mut *execution => return Ok(joined(result)),
            () = self.blocks.time_limit(step) => self.blocks.block_at_time_limit(step).await,
        };
        match block {
            Some(block) if block.defers_step() => {
                self.blocks.gather_writes(step).await;
                Err(self.blocks.block_of(step).filter(Block::defers_step).unwrap_or(block))
            }
            // What the agent is told was not done must not happen after all.
            block => {
                execution.abort();
                match (execution.await, block) {
                    (Ok(result), _) => Ok(result),
                    (Err(_), Some(block)) if !step.has_acted() => Err(block),
                    (Err(_), _) => Ok(Err(self.blocks.timed_out(step))),
                }
            }
        }
    }

    /// Lets a held step finish in the background. The run counts as in use meanwhile.
    fn defer(self: &Arc<Self>, step: Arc<Step>, mut execution: Execution) {
        let this = self.clone();
        let own = step.clone();
        let in_use = self.lifecycle.in_use();
        let finishing = async move {
            let _in_use = in_use;
            let result = tokio::select! {
                result = &mut execution => joined(result),
                () = this.blocks.deferred_time_limit(&own) => Err(this.blocks.timed_out(&own)),
            };
            drop(execution);
            this.wait_for_own_holds(&own).await;
            let reply = result.into();
            this.recorder.end(&own, &reply);
            reply
        };
        self.deferred.add(step, || !self.approvals.state().is_taken_over(), finishing);
    }

    /// A script's write may be pending long after the page has gone quiet. Beacons do not count.
    async fn wait_for_own_holds(&self, step: &Step) {
        let is_awaited =
            |hold: &PendingHold| hold.follows_from(step.number) && !hold.is_background();
        self.approvals.until(|state| !state.pending().iter().any(is_awaited)).await;
    }

    /// Waits until `hold` no longer keeps a command back, and returns the result of its deferred step.
    async fn outlast(
        &self,
        hold: &HoldView,
        step: Option<&Step>,
        command: &Command,
    ) -> Option<StepReply> {
        let is_own = |other: &Step| step.is_some_and(|step| step.number == other.number);
        let find = || {
            let state = self.approvals.state();
            if state.is_taken_over() || step.is_some_and(|step| self.deferred.is_unfinished(step)) {
                return None;
            }
            let result = self.deferred.take_finished(is_own).pop().map(|(_, result)| result);
            let is_unblocked = || {
                find_pending(&state, hold).is_none()
                    && self.approvals.handover_blocking(command).is_none()
            };
            (result.is_some() || is_unblocked()).then_some(result)
        };
        self.info.changes.until_some(find).await
    }

    /// If the browser has failed because its run is ending, the reason for that is the better error.
    async fn unless_run_is_ending(&self, result: Result<StepBody>) -> Result<StepBody> {
        if result.as_ref().is_err_and(|fault| fault.code == Code::Browser) {
            sleep(ENDING_MARGIN).await;
            if self.lifecycle.is_ending() {
                return Err(self.lifecycle.over().await);
            }
        }
        result
    }
}

fn find_pending<'a>(state: &'a Approvals, hold: &HoldView) -> Option<&'a PendingHold> {
    state.pending().iter().find(|pending| pending.hold.id == hold.id)
}

fn joined(result: Result<Result<StepBody>, JoinError>) -> Result<StepBody> {
    result.map_err(|error| Fault::system("carry the command out", error))?
}
