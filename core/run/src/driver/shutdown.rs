//! Ends a run's sandbox. An orderly end first lets downloads and writes finish, and a stop does not.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::join_all;
use hb_audit::{Request, Requests};
use hb_store::supervisors::{self, STOP_GRACE};
use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::lifecycle::Ending;
use crate::run::Run;
use crate::supervisor::Supervisor;
use crate::transfers::Downloads;

/// The supervisor itself gives a write two seconds to finish.
const CLOSE_GRACE: Duration = Duration::from_secs(4);

/// How long an orderly end waits for the replies to writes that are in flight.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How long it waits for downloads, if they keep making progress.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// How long a stop waits for the names of a desktop's files.
const LISTING_TIMEOUT: Duration = Duration::from_millis(300);

/// Stops these runs, and waits until their ends are recorded.
pub async fn stop(runs: Vec<Arc<Run>>) {
    let Some(runs_folder) = runs.first().map(|run| run.info.services.home.runs()) else { return };
    let ids: Vec<_> = runs.iter().map(|run| run.id().to_owned()).collect();
    // A run's task may be blocked on the database, so a thread makes sure that the sandboxes end.
    let (_still_waiting, done) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        if done.recv_timeout(2 * STOP_GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
            let mut found = supervisors::find(&runs_folder);
            found.retain(|supervisor| ids.contains(&supervisor.run));
            supervisors::end(&found);
        }
    });
    join_all(runs.iter().map(|run| run.lifecycle.end(Ending::Stopped))).await;
}

pub(super) async fn end_sandbox(
    run: &Run,
    supervisor: &mut Supervisor,
    ending: &Ending,
    downloads: &Downloads,
) {
    // A task that has reached a limit ends as stopped too, but its desktop's files are still saved.
    let has_desktop = run.lifecycle.current_desktop().is_some();
    if has_desktop || *ending != Ending::Stopped {
        let finishing = finish_work(run, supervisor, ending, downloads);
        let was_cut_short = run.lifecycle.unless_stopped(finishing).await.is_none();
        if was_cut_short && has_desktop && *ending == Ending::Stopped {
            let _ = timeout(LISTING_TIMEOUT, downloads.note_desktop_files()).await;
        }
    }
    supervisor.end(STOP_GRACE).await;
}

async fn finish_work(
    run: &Run,
    supervisor: &mut Supervisor,
    ending: &Ending,
    downloads: &Downloads,
) {
    if let Some(desktop) = run.lifecycle.current_desktop() {
        let saving = async {
            run.pictures.caught_up().await;
            let _ = desktop.finish_downloads().await;
            downloads.save_desktop_files().await;
        };
        let _ = timeout(DOWNLOAD_TIMEOUT, saving).await;
    }
    if !ending.is_orderly() {
        // A sandbox that has failed is about to say why.
        let _ = timeout(STOP_GRACE, supervisor.exited()).await;
        return;
    }
    if let Some(browser) = run.lifecycle.current_browser() {
        let _ = timeout(DOWNLOAD_TIMEOUT, downloads.finish(&browser)).await;
    }
    let _ = timeout(REPLY_TIMEOUT, replies_to_writes(&run.info.audit_log())).await;
    if !matches!(ending, Ending::Failed(_)) {
        // A frozen sandbox never delivers a picture.
        let pictures = timeout(CLOSE_GRACE, run.pictures.caught_up());
        let _ = tokio::join!(pictures, run.steps.save_last_page());
    }
    supervisor.end(CLOSE_GRACE).await;
}

/// Waits until the writes that are in flight now have their replies.
async fn replies_to_writes(audit_log: &Path) {
    let mut writes = Requests::new(audit_log, usize::MAX);
    let now = Timestamp::now();
    let is_earlier_write = |request: &Request| request.outcome().is_some() && request.time() <= now;
    while block_in_place(|| writes.catch_up(is_earlier_write)).is_ok()
        && writes.iter().any(Request::is_in_flight)
    {
        sleep(REPLY_POLL_INTERVAL).await;
    }
}
