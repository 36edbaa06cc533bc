//! `hb site run` and `hb site wait`.
//!
//! An agent that was told `held`, or that timed out, often repeats its command. Running the adapter
//! again could repeat a write, so a result that no client has fetched stays *pending*, and the same
//! command then gets that result.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_api::adapter::AdapterReply;
use hb_api::record::RunKind;
use hb_api::request::AdapterRequest;
use hb_api::request::site::{AdapterCommand, AdapterOptions};
use hb_api::{Code, Fault, Reply, Result, Source, Status, clip};
use hb_run::{Run, RunSpec, Services, log};
use hb_store::adapter::{Adapter, Arguments, Fingerprint, Library, review};
use hb_store::home::check_name;
use hb_store::project;
use hb_store::records::Records;
use hb_store::settings::Settings;
use hb_workflows::adapter::{AdapterJob, AdapterWorkflow, recorded_reply};
use jiff::Timestamp;
use tokio::task::block_in_place;

use super::approvals;
use crate::registry::Registry;
use crate::{history, timeout};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a repeated command waits, in case the user has only just answered its hold.
const REPEAT_TIMEOUT: Duration = Duration::from_secs(1);

const REPEAT_NOTE: &str =
    "This is the result of the same command, which was not fetched. Nothing was run again.";

/// `parent` is the task whose model calls the adapter, if it is not a client that does.
pub(crate) async fn execute(
    registry: &Arc<Registry>,
    request: AdapterRequest,
    parent: Option<&Run>,
) -> Result<Reply<AdapterReply>> {
    let AdapterRequest { call, mut options, folder, through, env } = request;
    let services = registry.services();
    let policy = project::governing(folder.as_ref(), &services.records)?;
    let policy = policy.as_deref();
    let AdapterCommand::Run { name, args, mut account, mut at } = call else {
        return wait(registry, &options, policy).await;
    };
    let library = block_in_place(|| Library::read(&services.home));
    let (entry, adapter) = match library.find(&name) {
        Ok(found) => found,
        // The error about a broken file quotes that file.
        Err(fault) if fault.code == Code::Adapter => {
            return Ok(Reply::from(fault).quoting(Source::AdapterFiles));
        }
        Err(fault) => return Err(fault),
    };
    let Arguments { values, options: trailing_options } = match adapter.read_arguments(args) {
        Ok(arguments) => arguments,
        Err(fault) => return Ok(usage_error(adapter, fault)),
    };
    for (name, value) in trailing_options {
        match &*name {
            "account" => account = Some(value),
            "at" => at = Some(value),
            "run" => options.run = value,
            _ => options.timeout = Some(timeout::parse_seconds(&value)?),
        }
    }
    check_name(&options.run, "a run")?;
    if let Some(name) = &account {
        services.accounts().read(name)?;
    }
    let timeout = timeout_of(&options)?;
    let at = at.map(|url| adapter.page_at(&url)).transpose()?;

    let policy_name = policy.map(Path::to_string_lossy);
    let context = (policy_name, &options.run, (&adapter.name, &adapter.sha256), &account);
    // A URL may have a secret in it. No argument's name has a `=`.
    let mut inputs = values.clone();
    inputs.extend(at.clone().map(|url| ("=secret".into(), url)));
    let fingerprint = Fingerprint::of(&context, &inputs)?;
    if let Some(earlier) = pending_run(services, &fingerprint)? {
        let mut reply = result_of(registry, &earlier, Some(REPEAT_TIMEOUT)).await?;
        if !matches!(reply.status, Status::Held { .. }) {
            reply.body.get_or_insert_default().remarks.add_note(REPEAT_NOTE);
        }
        return Ok(reply);
    }

    let approved = services.records.adapters.approved_source(&adapter.name)?;
    let is_approved = approved.as_ref() == Some(&adapter.text);
    let job = AdapterJob {
        review: (!is_approved).then(|| review(entry, adapter, approved.as_deref())),
        approved,
        adapter: adapter.clone(),
        at,
        args: values,
        account,
        timeout,
        call: fingerprint.stored(),
    };
    let workflow = AdapterWorkflow::new(job, approvals::notifier(registry));
    let spec = RunSpec { name: &options.run, through: &through, env, policy, parent };
    let run = registry.start(spec, Arc::new(workflow))?;
    result_of(registry, run.id(), None).await
}

fn usage_error(adapter: &Adapter, fault: Fault) -> Reply<AdapterReply> {
    let usage = adapter.how_to_call();
    Reply::new(Status::Error(fault), AdapterReply { usage: Some(usage), ..AdapterReply::default() })
}

fn timeout_of(options: &AdapterOptions) -> Result<Duration> {
    options.timeout.map_or(Ok(DEFAULT_TIMEOUT), timeout::from_seconds)
}

/// The run of the same command whose result is pending. It fails if one may or may not be the same.
fn pending_run(services: &Services, fingerprint: &Fingerprint) -> Result<Option<String>> {
    let since = Timestamp::now().saturating_sub(Settings::load(&services.home)?.run_idle());
    let pending =
        services.records.pending_results.matching(&fingerprint.plain, since.unwrap_or_default())?;
    let stored = fingerprint.stored();
    if let Some(same) = pending.iter().find(|result| result.fingerprint == stored) {
        return Ok(Some(same.run.clone()));
    }
    let similar = pending.iter().find(|result| fingerprint.cannot_tell_from(&result.fingerprint));
    let Some(run) = similar.map(|result| &result.run) else { return Ok(None) };
    Err(Fault::new(
        Code::NotReady,
        format!(
            "Nothing was run: {run} may have been this very command, and nobody has fetched its result."
        ),
        format!("Fetch it with `hb site wait --run {run}`. After that, this command runs."),
    ))
}

async fn wait(
    registry: &Registry,
    options: &AdapterOptions,
    policy: Option<&Path>,
) -> Result<Reply<AdapterReply>> {
    let timeout = timeout_of(options)?;
    let runs = &registry.services().records.runs;
    let run =
        runs.find_of_kind(RunKind::Adapter, options.run.trim(), policy.and_then(Path::parent))?;
    let run = run.ok_or_else(|| {
        let message =
            format!("No adapter has run as \"{}\" in this project.", clip(&options.run, 70));
        Fault::new(Code::NoRun, message, "Give the --run that `run` had, or the run's id.")
    })?;
    result_of(registry, &run.id, Some(timeout)).await
}

/// Waits for the run's next hold, or for its result.
async fn result_of(
    registry: &Registry,
    id: &str,
    timeout: Option<Duration>,
) -> Result<Reply<AdapterReply>> {
    let records = &registry.services().records;
    if let Some(run) = registry.get(id)
        && let Some(workflow) = run.workflow::<AdapterWorkflow>()
    {
        let job = workflow.job();
        let guard = KeepPending { records, run: id, fingerprint: Some(&job.call) };
        if let Some(mut held) = workflow.next_hold(&run, timeout).await {
            held.body.get_or_insert_default().adapter = Some(job.adapter.name.clone());
            return Ok(held);
        }
        guard.cancel();
    }
    let reply = recorded_reply(records, &history::find(records, Some(id), None)?);
    records.pending_results.remove(id)?;
    Ok(reply)
}

/// Records a run's result as pending when it is dropped: its client was told `held`, or disconnected.
struct KeepPending<'a> {
    records: &'a Records,
    run: &'a str,
    fingerprint: Option<&'a str>,
}

impl KeepPending<'_> {
    fn cancel(mut self) {
        self.fingerprint = None;
    }
}

impl Drop for KeepPending<'_> {
    fn drop(&mut self) {
        if let Some(fingerprint) = self.fingerprint {
            log::if_unrecorded(self.records.pending_results.add(self.run, fingerprint));
        }
    }
}
