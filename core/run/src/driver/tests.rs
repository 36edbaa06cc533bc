//! Whole runs that never start a sandbox.

use std::sync::Mutex;

use hb_api::Feature;
use hb_api::browser::Need;
use hb_api::record::RunState;
use hb_control::Outcome;
use hb_store::lock;
use tokio::time::Instant;

use super::*;
use crate::OUTCOME_UNKNOWN;
use crate::approvals::{Answer, Question, QuestionKind};
use crate::testing::{TestHome, held_write, record_of};

fn question() -> Question {
    Question::new(QuestionKind::Limit, "", "More steps?")
}

fn hold_outcomes(run: &Run) -> Vec<Option<Outcome>> {
    run.records().holds.of_run(run.id()).unwrap().iter().map(|hold| hold.outcome).collect()
}

#[tokio::test(start_paused = true)]
async fn only_a_run_that_takes_commands_ends_when_idle() {
    let home = TestHome::new();
    let began = Instant::now();
    let interactive = home.interactive();
    let task = home.start(Shape::OwnSteps, None, |_| pending());
    let fault = interactive.lifecycle.over().await;
    assert_eq!(began.elapsed(), interactive.info.settings.run_idle());
    assert!(fault.message.contains("idle"), "{fault}");
    assert_eq!(record_of(&interactive).state, RunState::Stopped);
    sleep(began.elapsed()).await;
    assert_eq!(record_of(&task).state, RunState::Running);
}

#[tokio::test(start_paused = true)]
async fn run_is_not_idle_during_a_handover() {
    let home = TestHome::new();
    let run = home.interactive();
    let idle_time = run.info.settings.run_idle();
    sleep(idle_time - Duration::from_secs(1)).await;
    run.approvals.request_handover(Need::Login, "").unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(record_of(&run).state, RunState::Waiting);
    assert!(run.answer(&run.approvals.state().handover().unwrap().id, Answer::Deny));
    let declined = Instant::now();
    run.lifecycle.over().await;
    assert_eq!(declined.elapsed(), idle_time);
}

#[tokio::test(start_paused = true)]
async fn workflows_result_decides_the_recorded_state() {
    let home = TestHome::new();
    for (result, state) in [
        (Ok(Ending::Closed), RunState::Done),
        (Err(Fault::new(Code::Model, "It gave up.", "")), RunState::Failed),
        (Err(Fault::refused("denied", "No.", "")), RunState::Stopped),
    ] {
        let error = result.clone().err();
        let run = home.start(Shape::OwnSteps, None, |_| async { result });
        let fault = run.lifecycle.over().await;
        assert_eq!(record_of(&run).state, state);
        assert_eq!(Some(fault).filter(|fault| fault.code != Code::NoRun), error);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_just_after_the_workflow_returns_does_not_hide_a_write_in_doubt() {
    let home = TestHome::new();
    let run = home.start(Shape::OwnSteps, None, |run| async move {
        // This task runs before the driver wakes up.
        tokio::spawn(async move { run.lifecycle.end(Ending::Stopped).await });
        Ok(Ending::Failed(Fault::refused(OUTCOME_UNKNOWN, "No reply.", "")))
    });
    run.lifecycle.over().await;
    assert_eq!(record_of(&run).state, RunState::Unknown);
}

#[tokio::test(start_paused = true)]
async fn close_before_any_page_has_opened_is_not_success() {
    let home = TestHome::new();
    let run = home.interactive();
    run.lifecycle.end(Ending::Closed).await;
    assert_eq!(record_of(&run).state, RunState::Stopped);
}

#[tokio::test(start_paused = true)]
async fn workflow_does_not_start_without_consent() {
    let home = TestHome::without_consent();
    let has_started = Arc::new(Mutex::new(false));
    let start = || {
        let has_started = has_started.clone();
        home.start(Shape::OwnSteps, None, |_| async move {
            *lock(&has_started) = true;
            Ok(Ending::Closed)
        })
    };
    let ignored = start();
    assert_eq!(ignored.lifecycle.over().await, consent::not_given(Feature::Browse));
    assert_eq!(hold_outcomes(&ignored), [Some(Outcome::Expired)]);

    let run = start();
    run.approvals.until(|state| state.has_question()).await;
    let notice = run.approvals.state().pending()[0].hold.id.clone();
    assert!(!run.answer(&notice, Answer::Approve), "consent is not given like any other answer");
    assert!(!*lock(&has_started));
    run.answer_notice(Feature::Browse, Answer::Approve);
    run.lifecycle.over().await;
    assert!(*lock(&has_started));
}

#[tokio::test(start_paused = true)]
async fn question_expires_after_the_hold_time_however_busy_the_run_is() {
    let home = TestHome::new();
    let run = home.interactive();
    let began = Instant::now();
    let busy = async {
        loop {
            sleep(Duration::from_millis(700)).await;
            run.info.changes.notify();
        }
    };
    let answer = run.approvals.ask(question()).unwrap();
    let fault = tokio::select! { answer = answer => answer.unwrap_err(), never = busy => never };
    assert_eq!(fault.reason.as_deref(), Some("hold-expired"));
    assert_eq!(began.elapsed(), run.info.hold_time());
}

#[tokio::test(start_paused = true)]
async fn question_is_withdrawn_when_its_asker_goes() {
    let home = TestHome::new();
    let run = home.interactive();
    drop(run.approvals.ask(question()).unwrap());
    assert!(run.holds_for_user().is_empty());
    assert_eq!(hold_outcomes(&run), [Some(Outcome::Withdrawn)]);
}

#[tokio::test(start_paused = true)]
async fn stop_drops_the_workflow_before_the_end_is_recorded_and_stops_its_children() {
    struct ReportOnDrop(Arc<Run>);
    impl Drop for ReportOnDrop {
        fn drop(&mut self) {
            self.0.status.set_progress("3 passed.".into());
        }
    }
    let home = TestHome::new();
    let parent = home.start(Shape::OwnSteps, None, |run| async move {
        let report = ReportOnDrop(run);
        report.0.approvals.ask(question())?.await.map(|()| Ending::Closed)
    });
    let child = home.start(Shape::OwnSteps, Some(&parent), |_| pending());
    parent.approvals.until(|state| state.has_question()).await;
    stop(vec![parent.run.clone()]).await;
    assert_eq!(record_of(&parent).summary.as_data(), "3 passed. It was stopped.");
    assert_eq!(record_of(&child).state, RunState::Stopped);
}

#[tokio::test(start_paused = true)]
async fn sandbox_waits_for_a_free_slot() {
    let home = TestHome::new();
    let slots = &home.services.slots;
    let all = slots.acquire_many(slots.available_permits().try_into().unwrap()).await.unwrap();
    let run = home.start(Shape::OwnSteps, None, |run| async move {
        run.lifecycle.request_sandbox();
        pending().await
    });
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(record_of(&run).state, RunState::Queued);
    drop(all);
    assert_eq!(run.lifecycle.over().await.message, "No sandbox.");
}

#[tokio::test(start_paused = true)]
async fn agents_see_no_hold_of_the_proxy_during_a_takeover() {
    let home = TestHome::new();
    let run = home.interactive();
    run.approvals.add_proxy_hold(held_write("a")).unwrap();
    assert_eq!(run.holds_for_agents().len(), 1);
    run.takeover.take_over().await.unwrap();
    assert_eq!((run.holds_for_agents().len(), run.holds_for_user().len()), (0, 1));
    assert!(run.takeover.admit_input().is_err(), "the proxy still logs whole URLs");
}
