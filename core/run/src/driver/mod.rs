//! Takes a run from its start to its end: consent, the workflow and its sandbox, shutdown, the final record.

mod consent;
mod serve;
mod shutdown;
#[cfg(test)]
mod tests;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use hb_api::request::Environment;
use hb_api::{Code, Fault, Result};
use hb_store::stop_marks::StopMark;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub use self::shutdown::stop;
use crate::finalize::{FinalReport, Writes};
use crate::info::Shape;
use crate::lifecycle::{Ending, Stage};
use crate::run::Run;
use crate::supervisor::Supervisor;
use crate::transfers::Downloads;
use crate::workflow::{RunEnd, Workflow};

/// Each file of the audit log has up to 64 MiB.
const MAX_FULL_AUDIT_FILES: usize = 4;
const AUDIT_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// What the run has acquired so far. It outlives the work, so that it can be released in order.
#[derive(Default)]
struct Resources {
    workflow_task: Option<AbortOnDropHandle<Result<Ending>>>,
    supervisor: Option<Supervisor>,
    slot: Option<OwnedSemaphorePermit>,
}

pub(crate) async fn drive(run: Arc<Run>, workflow: Arc<dyn Workflow>, env: Environment) {
    let downloads = Downloads::new(&run.info, &run.lifecycle, &run.approvals);
    let saving_downloads = AbortOnDropHandle::new(tokio::spawn(downloads.clone().follow()));
    let taking_pictures = AbortOnDropHandle::new(tokio::spawn(run.pictures.clone().follow()));
    let mut resources = Resources::default();
    let mut refusal = None;
    let ending = tokio::select! {
        biased;
        ending = run.lifecycle.ending() => ending,
        result = work(&run, &workflow, &env, &mut resources) => match result {
            Ok(ending) => ending,
            Err(fault) if fault.code == Code::Refused => {
                refusal = Some(fault);
                Ending::Stopped
            }
            Err(fault) => Ending::Failed(fault),
        },
        ending = watch_over(&run) => ending,
    };
    run.lifecycle.conclude(ending.clone());

    let had_sandbox = resources.supervisor.is_some();
    let ending_sandbox = async {
        if let Some(supervisor) = &mut resources.supervisor {
            shutdown::end_sandbox(&run, supervisor, &ending, &downloads).await;
        }
    };
    let ending_workflow = async {
        if let Some(task) = resources.workflow_task.take().filter(|task| !task.is_finished()) {
            task.abort();
            let _ = task.await;
        }
    };
    tokio::join!(biased; ending_workflow, ending_sandbox, stop(run.open_children()));
    // The workflow may have started one just before it was dropped.
    stop(run.open_children()).await;
    saving_downloads.abort();
    let _ = saving_downloads.await;
    drop(taking_pictures);

    // It may have to wait for the database.
    let finishing = spawn_blocking({
        let run = run.clone();
        move || {
            let ending = final_ending(&run, ending);
            let summary = record_end(&run, &ending, &downloads);
            let fault = match (&ending, refusal) {
                (Ending::Failed(fault), _) => fault.clone(),
                (_, Some(fault)) => fault,
                _ if !had_sandbox && !consent::is_given(&run, &*workflow).unwrap_or(true) => {
                    consent::not_given(run.info.profile.feature)
                }
                _ => has_ended(&summary),
            };
            workflow.ended(&run, &RunEnd { ending: &ending, summary: &summary, fault: &fault });
            fault
        }
    });
    let fault = finishing.await.unwrap_or_else(|error| Fault::system("end the run", error));
    run.steps.cancel_deferred();
    run.lifecycle.set_stage(Stage::Over(fault));
    // This lifts a takeover, so it comes last: no step may find the browser unguarded in between.
    run.approvals.note_run_ended();
}

/// Runs the workflow and serves its sandbox, until either ends.
async fn work(
    run: &Arc<Run>,
    workflow: &Arc<dyn Workflow>,
    env: &Environment,
    Resources { workflow_task, supervisor, slot }: &mut Resources,
) -> Result<Ending> {
    consent::obtain(run, &**workflow).await?;
    // It has a task of its own, so that nothing it does keeps the sandbox from being served.
    let task = tokio::spawn(run_workflow(run.clone(), workflow.clone()));
    let task = workflow_task.insert(AbortOnDropHandle::new(task));
    let serving = async {
        run.until(|| matches!(run.lifecycle.stage(), Stage::Queued)).await;
        *slot = run.info.services.slots.clone().acquire_owned().await.ok();
        run.lifecycle.set_stage(Stage::Starting);
        let needs = workflow.sandbox(run)?;
        let (started, stdio) = run.sandbox.start(&needs, env, &run.stop_keys()).await?;
        serve::serve(run, &needs.workload, supervisor.insert(started), stdio).await?;
        Err(run.sandbox.failure())
    };
    tokio::select! {
        biased;
        result = task => result.map_err(|error| Fault::system("finish the run", error))?,
        failure = serving => failure,
    }
}

/// Sets the ending in the workflow's own task. The driver may be waiting for the database, and a stop
/// that came meanwhile would otherwise replace the report of a write in doubt.
async fn run_workflow(run: Arc<Run>, workflow: Arc<dyn Workflow>) -> Result<Ending> {
    let ending = workflow.run(run.clone()).await?;
    run.lifecycle.note_work_done();
    run.lifecycle.conclude(ending.clone());
    Ok(ending)
}

/// Keeps the run's timers and its recorded state going. It returns if the run must end.
async fn watch_over(run: &Run) -> Ending {
    let idleness = async {
        match run.info.profile.shape {
            Shape::ClientCommands => run.lifecycle.idle_for(run.info.settings.run_idle()).await,
            Shape::OwnSteps | Shape::OneScript => pending().await,
        }
    };
    tokio::select! {
        biased;
        () = idleness => Ending::Idle,
        never = run.approvals.keep_time() => never,
        fault = full_audit_log(run) => Ending::Failed(fault),
        never = run.status.follow() => never,
    }
}

/// Waits until pages have filled the audit log. No line may be dropped, so the run must then end.
async fn full_audit_log(run: &Run) -> Fault {
    while hb_audit::rotated_files(&run.info.audit_log()).len() < MAX_FULL_AUDIT_FILES {
        sleep(AUDIT_CHECK_INTERVAL).await;
    }
    Fault::new(
        Code::System,
        "Its pages made so many requests that the audit log reached 256 MiB.",
        "Start a new run, and close the tabs that you are done with.",
    )
}

/// The ending to record, now that the sandbox is gone.
fn final_ending(run: &Run, first: Ending) -> Ending {
    // A client may have killed the sandbox because the daemon did not answer its stop.
    let marks = StopMark::all(&run.info.services.home);
    if marks.iter().any(|mark| mark.stops(&run.stop_keys())) {
        run.lifecycle.note_external_stop();
    }
    match run.lifecycle.current_ending().unwrap_or(first) {
        // Only now is the sandbox's log complete.
        Ending::Failed(fault) if fault.code == Code::Browser => {
            Ending::Failed(run.sandbox.failure())
        }
        ending => ending,
    }
}

/// Returns the summary.
fn record_end(run: &Run, ending: &Ending, downloads: &Downloads) -> String {
    let services = &run.info.services;
    let report = FinalReport {
        run: run.id().into(),
        ending: Some(ending.clone()),
        progress: run.status.progress() + &run.pictures.overflow_notice().unwrap_or_default(),
        was_watched: run.screencast.was_watched(),
        lost_downloads: downloads.lost(),
        retried_downloads: downloads.retried(),
        writes: Writes::read(&run.folder(), run.info.profile.kind),
    };
    let summary = services.finalizer.record(&services.records, report);
    services.unmasked.run_ended(run.id(), &summary);
    summary
}

fn has_ended(summary: &str) -> Fault {
    let next = "See `hb op status`. If the user stopped it, ask them before you start another.";
    Fault::new(Code::NoRun, format!("The run has ended. {summary}"), next)
}
