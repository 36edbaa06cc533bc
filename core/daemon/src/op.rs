//! `hb op status`, `hb op runs` and `hb op stop`, and following a run to its end.

use std::path::Path;
use std::time::Duration;

use hb_api::daemon::{OpReply, OpResult, RunNews, RunUpdate};
use hb_api::record::RunList;
use hb_api::request::op::Op;
use hb_api::{Fault, Reply, Result, Source, Status};
use hb_store::records::Records;
use hb_store::settings::Settings;
use tokio::time::{sleep, timeout};

use crate::history;
use crate::registry::Registry;
use crate::stops::{AllStopped, Stops};

const DEFAULT_LIST_LIMIT: u32 = 20;

/// How long a client that follows a run waits for a change, before it asks again.
const FOLLOW_TIMEOUT: Duration = Duration::from_secs(1);

/// Changes that come closer together than this are reported as one.
const FOLLOW_DEBOUNCE: Duration = Duration::from_millis(20);

/// These commands work with invalid settings, and then warn about them.
pub(crate) async fn execute(
    registry: &Registry,
    stops: &Stops,
    op: Op,
    project: Option<&Path>,
) -> Reply<OpReply> {
    let services = registry.services();
    let wants_details = matches!(op, Op::Status { details: true, .. });
    let (status, result) = match result_of(&services.records, stops, op, project).await {
        Ok(result) => (Status::Ok, Some(result)),
        Err(fault) => (Status::Error(fault), None),
    };
    let warning = Settings::load(&services.home).err().map(|Fault { message, next, .. }| {
        format!("{message} Until that is fixed, no run starts, and no record expires. {next}")
    });
    let has_details = wants_details && status == Status::Ok;
    let reply = Reply::new(status, OpReply { result, stopped: None, warning });
    // The warning about page text stays even while a takeover hides the details.
    if has_details { reply.quoting(Source::Page) } else { reply }
}

async fn result_of(
    records: &Records,
    stops: &Stops,
    op: Op,
    project: Option<&Path>,
) -> Result<OpResult> {
    Ok(match op {
        Op::Status { run, details } => {
            let record = history::find(records, run.as_deref(), project)?;
            OpResult::Status(Box::new(match details {
                true => history::status_with_details(records, record)?,
                false => history::status(records, record),
            }))
        }
        Op::Runs { limit } => {
            let limit = limit.unwrap_or(DEFAULT_LIST_LIMIT).min(history::MAX_LISTED);
            let runs = records.runs.list(None, limit)?;
            OpResult::List(history::list(records, runs, "There are no runs yet."))
        }
        Op::Stop { run: Some(id_or_name) } => {
            let stopped = stops.stop_named(id_or_name.trim(), project).await;
            let id_or_name = stopped.as_ref().map_or(&*id_or_name, |run| run.id());
            let record = history::find(records, Some(id_or_name.trim()), project)?;
            OpResult::Status(history::status(records, record).into())
        }
        Op::Stop { run: None } => OpResult::List(stop_all(records, stops).await?),
    })
}

async fn stop_all(records: &Records, stops: &Stops) -> Result<RunList> {
    let AllStopped { runs, pause_recorded } = stops.stop_all().await;
    let ended = runs.iter().map(|run| history::find(records, Some(run.id()), None));
    let mut list = history::list(records, ended.collect::<Result<_>>()?, "No run is open.");
    let paused = stops.paused_schedules()?;
    if paused > 0 {
        let mut message =
            format!("Schedules that are now paused: {paused}. See `hb op schedule list`.");
        if let Err(Fault { message: cause, next, .. }) = pause_recorded {
            message += &format!(" None fires, though that is not recorded yet. {cause} {next}");
        }
        list.message = Some(message);
    }
    Ok(list)
}

/// Waits briefly for a change, and returns the run's outcome so far with its steps after `after`.
pub(crate) async fn follow(registry: &Registry, id: &str, after: u32) -> Result<Reply<RunUpdate>> {
    let services = registry.services();
    let mut changes = services.changed.subscribe();
    if registry.get(id).is_some() {
        let _ = timeout(FOLLOW_TIMEOUT, changes.changed()).await;
        sleep(FOLLOW_DEBOUNCE).await;
    }
    // This is read before the records, so that a reply that says "ended" has every step.
    let is_open = registry.get(id).is_some();
    let plan = services.records.runs.setup(id)?.and_then(|setup| setup.plan?.said);
    let news = RunNews { is_open, plan, steps: services.records.steps.after(id, after)? };
    Ok(history::outcome(services, id)?.map(|status| RunUpdate { status, news }))
}
