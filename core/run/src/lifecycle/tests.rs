use std::future::pending;

use tokio::sync::watch;
use tokio::time::sleep;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn lifecycle() -> Arc<Lifecycle> {
    let lifecycle = Lifecycle::new(&Changes::new(watch::Sender::default()));
    lifecycle.note_work_done();
    lifecycle
}

fn failure() -> Ending {
    Ending::Failed(Fault::new(Code::Browser, "It crashed.", ""))
}

#[tokio::test(start_paused = true)]
async fn idle_time_counts_from_the_end_of_the_last_use() {
    let lifecycle = lifecycle();
    let began = Instant::now();
    let using = async {
        sleep(9 * MINUTE).await;
        let _long_use = lifecycle.in_use();
        drop(lifecycle.in_use());
        sleep(60 * MINUTE).await;
    };
    let idle = async {
        lifecycle.idle_for(10 * MINUTE).await;
        began.elapsed()
    };
    assert_eq!(tokio::join!(idle, using).0, 79 * MINUTE);
}

#[tokio::test]
async fn first_ending_counts_unless_a_stop_follows_a_close_or_idleness() {
    for (first, second, expected) in [
        (Ending::Closed, Ending::Stopped, Ending::Stopped),
        (Ending::Idle, Ending::Stopped, Ending::Stopped),
        (failure(), Ending::Stopped, failure()),
        (Ending::Stopped, Ending::Closed, Ending::Stopped),
        (Ending::Idle, Ending::Closed, Ending::Idle),
    ] {
        let lifecycle = lifecycle();
        lifecycle.begin_ending(first);
        lifecycle.begin_ending(second);
        assert_eq!(lifecycle.ending().await, expected);
    }
}

#[tokio::test]
async fn external_stop_replaces_a_failure_but_not_a_write_in_doubt() {
    let in_doubt = Ending::Failed(Fault::refused(OUTCOME_UNKNOWN, "No reply.", ""));
    for (before, expected) in [(failure(), Ending::Stopped), (in_doubt.clone(), in_doubt)] {
        let lifecycle = lifecycle();
        lifecycle.conclude(before);
        lifecycle.note_external_stop();
        assert_eq!(lifecycle.ending().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_cuts_a_close_short_at_once() {
    let lifecycle = lifecycle();
    let began = Instant::now();
    lifecycle.begin_ending(Ending::Closed);
    let stopping = async {
        sleep(MINUTE).await;
        lifecycle.begin_ending(Ending::Stopped);
    };
    let (finished, ()) = tokio::join!(lifecycle.unless_stopped(pending::<()>()), stopping);
    assert_eq!((finished, began.elapsed()), (None, MINUTE));
}

#[tokio::test(start_paused = true)]
async fn workflow_that_stops_itself_still_finishes_its_work() {
    let lifecycle = lifecycle();
    lifecycle.conclude(Ending::Stopped);
    assert_eq!(lifecycle.unless_stopped(sleep(MINUTE)).await, Some(()));
}
