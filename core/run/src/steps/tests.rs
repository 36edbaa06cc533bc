//! Steps in a run whose browser never comes up, so that only holds and time can end them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::{Command, Need};
use hb_api::record::{HoldKind, StepStatus};
use hb_api::step::{HoldView, StepBody, StepReply};
use hb_api::{Code, Fault, Feature, Reply, Status};
use hb_control::Outcome;
use tokio::time::{Instant, sleep};

use super::HANDED_OVER;
use super::deferred::DeferredSteps;
use super::reporter::Reporter;
use super::step::Step;
use crate::approvals::Answer;
use crate::testing::{TestHome, held_write};
use crate::{Run, Stage, UserTime};

const SECOND: Duration = Duration::from_secs(1);
const WAIT: Command = Command::Wait { text: None, gone: None, url: None };

async fn perform(run: &Run, command: Command, seconds: u32) -> StepReply {
    run.steps.perform(command, Some(seconds * SECOND), None, Path::new("/")).await
}

fn hold_of(reply: StepReply) -> HoldView {
    assert!(matches!(reply.status, Status::Held { .. }), "{reply:?}");
    reply.body.unwrap().hold.unwrap()
}

#[tokio::test(start_paused = true)]
async fn step_that_times_out_in_the_queue_ends_its_run() {
    let home = TestHome::new();
    let run = home.interactive();
    let reply = perform(&run, Command::Back {}, 10).await;
    assert!(reply.fault().unwrap().message.contains("max_runs"), "{reply:?}");
    assert!(run.lifecycle.is_ending());
}

#[tokio::test(start_paused = true)]
async fn answer_restarts_the_time_of_a_step() {
    let home = TestHome::new();
    let run = home.interactive();
    run.approvals.add_proxy_hold(held_write("a")).unwrap();
    let began = Instant::now();
    let answering = async {
        sleep(7 * SECOND).await;
        run.approvals.settle("a".into(), Outcome::Sent);
    };
    let (reply, ()) = tokio::join!(perform(&run, WAIT, 10), answering);
    assert_eq!((reply.fault().unwrap().code, began.elapsed()), (Code::Timeout, 17 * SECOND));
    assert_eq!(reply.body.unwrap().settled[0].hold.id, "a");
}

#[tokio::test(start_paused = true)]
async fn wait_is_held_at_once_by_a_new_hold_and_at_its_time_limit_by_a_known_one() {
    let home = TestHome::new();
    let run = home.interactive();
    let began = Instant::now();
    let holding = async {
        sleep(SECOND).await;
        run.approvals.add_proxy_hold(held_write("a")).unwrap();
    };
    let (reply, ()) = tokio::join!(perform(&run, WAIT, 30), holding);
    assert_eq!((&*hold_of(reply).id, began.elapsed()), ("a", SECOND));
    let reply = perform(&run, WAIT, 30).await;
    assert_eq!((&*hold_of(reply).id, began.elapsed()), ("a", 31 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn deferred_step_is_not_repeated_and_its_clock_runs_only_after_the_answer() {
    let home = TestHome::without_consent();
    let run = home.interactive();
    assert_eq!(hold_of(perform(&run, Command::Back {}, 8).await).kind, HoldKind::Notice);
    sleep(100 * SECOND).await;
    hold_of(perform(&run, Command::Back {}, 8).await);
    assert_eq!(run.step_log.count(), 1);

    run.answer_notice(Feature::Browse, Answer::Approve);
    let answered = Instant::now();
    let error = || run.records().steps.of_run(run.id()).unwrap()[0].error;
    run.until(|| error().is_some()).await;
    assert_eq!((error(), answered.elapsed()), (Some(Code::Timeout), 10 * SECOND));

    let earlier = perform(&run, WAIT, 1).await.body.unwrap().earlier;
    assert_eq!(earlier[0].command, "back");
}

#[tokio::test(start_paused = true)]
async fn takeover_cancels_a_deferred_step_and_hides_everything_else() {
    let home = TestHome::without_consent();
    let run = home.interactive();
    hold_of(perform(&run, Command::Back {}, 8).await);
    run.takeover.take_over().await.unwrap();
    let reply = perform(&run, Command::Tabs {}, 8).await;
    assert!(reply.body.as_ref().unwrap().waiting.is_empty());
    assert_eq!(hold_of(reply).taken, Some(true));

    run.takeover.give_back().await.unwrap();
    run.answer_notice(Feature::Browse, Answer::Approve);
    sleep(100 * SECOND).await;
    assert!(perform(&run, WAIT, 1).await.body.unwrap().earlier.is_empty());
}

#[tokio::test(start_paused = true)]
async fn workflows_command_is_dropped_after_a_handover_whose_time_is_the_users() {
    let home = TestHome::new();
    let run = home.interactive();
    run.lifecycle.set_stage(Stage::Starting);
    run.approvals.request_handover(Need::Login, "").unwrap();
    let declining = async {
        sleep(40 * SECOND).await;
        run.answer(&run.approvals.state().handover().unwrap().id, Answer::Deny);
    };
    let user_time = UserTime::default();
    let performing = run.steps.perform_through_holds(Command::Back {}, Path::new("/"), &user_time);
    let (reply, ()) = tokio::join!(performing, declining);
    assert_eq!(reply.fault().unwrap().reason.as_deref(), Some(HANDED_OVER));
    assert_eq!((user_time.total(), run.step_log.count()), (40 * SECOND, 0));
}

#[tokio::test(start_paused = true)]
async fn deferred_step_has_no_result_while_its_write_is_held_but_does_not_wait_for_a_beacon() {
    let home = TestHome::without_consent();
    let run = home.interactive();
    hold_of(perform(&run, Command::Back {}, 8).await);
    let mut beacon = held_write("beacon");
    beacon.beacon = true;
    beacon.group = Some("beacons".into());
    run.approvals.add_proxy_hold(beacon).unwrap();
    run.approvals.add_proxy_hold(held_write("order")).unwrap();
    run.answer_notice(Feature::Browse, Answer::Approve);
    let status = || run.records().steps.of_run(run.id()).unwrap()[0].status;
    sleep(2 * run.info.settings.run_idle()).await;
    assert_eq!(status(), Some(StepStatus::Held));
    assert!(!run.lifecycle.is_ending(), "a deferred step keeps its run from going idle");

    run.approvals.settle("order".into(), Outcome::Denied);
    sleep(SECOND).await;
    assert_eq!(status(), Some(StepStatus::Error));
}

#[tokio::test(start_paused = true)]
async fn result_of_a_step_that_is_answered_at_once_is_not_lost_in_its_own_held_reply() {
    let home = TestHome::new();
    let run = home.interactive();
    let reporter = Reporter {
        info: run.info.clone(),
        lifecycle: run.lifecycle.clone(),
        approvals: run.approvals.clone(),
        status: run.status.clone(),
        deferred: DeferredSteps::new(&run.info.changes),
    };
    let step = Arc::new(Step::new(1, Command::Back {}, 0, None));
    let denial = async { Fault::refused("denied", "No.", "").into() };
    reporter.deferred.add(step.clone(), || true, denial);
    run.until(|| reporter.deferred.unfinished().is_empty()).await;
    let held = reporter.complete(&step, Reply::held("", "", StepBody::default())).await;
    assert!(held.body.unwrap().earlier.is_empty());

    let wait = Step::new(2, WAIT, 0, None);
    let reply = reporter.complete(&wait, Reply::ok(StepBody::default())).await;
    assert_eq!(reply.fault().unwrap().message, "No.");
}
