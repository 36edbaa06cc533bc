//! What the daemon does for `hb site`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use hb_records::{Grant, Records};
use serde_json::{Value, json};

use super::runs::check_timeout;
use super::{Daemon, report};
use crate::home::{check_name, person, unrecorded};
use crate::reply::Reply;
use crate::run::{Job, Order, recorded_reply};
use crate::settings::Settings;
use crate::site::{self, Arguments, Call, Fingerprint, Library, Options, review};
use crate::wire::{Decision, SiteCall};
use crate::{lock, project};

const USUAL_TIME: Duration = Duration::from_secs(30);

/// How long a repeated command waits for an answer that may just have been given.
const AFTER_ANSWER: Duration = Duration::from_secs(1);

const REPEATED: &str =
    "This is the result of the same command, which was not fetched. Nothing was run again.";

/// Keeps a run's result for whoever repeats the command, if this client is told `held` or leaves.
struct Debt<'a> {
    records: &'a Records,
    run: &'a str,
    call: Option<&'a str>,
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        self.call.and_then(|call| report(self.records.owe_result(self.run, call)));
    }
}

impl Daemon {
    pub(crate) async fn site(self: &Arc<Self>, asked: SiteCall) -> Result<Reply> {
        let SiteCall { call, mut options, folder, through, env } = asked;
        let policy = project::governing(folder.as_ref(), &self.records)?;
        let Call::Run { name, args, mut account } = call else {
            return self.await_site(&options, policy.as_deref()).await;
        };
        let library = tokio::task::block_in_place(|| Library::read(&self.home));
        let (entry, adapter) = match library.find(&name) {
            Ok(found) => found,
            Err(fault) => return Ok(site::quoting_files(fault)),
        };
        let Arguments { values, options: typed } = match adapter.read_arguments(args) {
            Ok(arguments) => arguments,
            Err(fault) => {
                return Ok(Reply::from(fault).with(site::how_to_call(adapter)).marked_as_files());
            }
        };
        for (name, value) in typed {
            match &*name {
                "account" => account = Some(value),
                "run" => options.run = value,
                _ => options.timeout = Some(seconds(&value)?),
            }
        }
        check_name(&options.run, "a run")?;
        account.iter().try_for_each(|name| self.accounts().read(name).map(drop))?;
        let before = self.records.approved_adapter(&adapter.name).map_err(unrecorded)?;
        let place = policy.as_deref().map(Path::to_string_lossy);
        let call = Fingerprint::of(&json!([place, options.run, adapter.id(), account]), &values)?;
        let job = Job {
            review: (before.as_ref() != Some(&adapter.text))
                .then(|| review::of(entry, adapter, before.as_deref())),
            approved: before,
            adapter: adapter.clone(),
            args: values,
            account,
            time: options.timeout.map_or(Ok(USUAL_TIME), check_timeout)?,
            call: call.stored(),
        };
        let since = jiff::Timestamp::now().saturating_sub(Settings::load(&self.home)?.run_idle());
        let owed = self
            .records
            .owed_results(&call.plain, since.unwrap_or_default())
            .map_err(unrecorded)?;
        if let Some((run, _)) = owed.iter().find(|(_, stored)| *stored == job.call) {
            let reply = self.result_of(run, Some(AFTER_ANSWER)).await?;
            return Ok(if reply.text("status") == "held" {
                reply
            } else {
                reply.or(json!({ "note": REPEATED }))
            });
        }
        if let Some((run, _)) = owed.iter().find(|(_, stored)| call.cannot_tell_from(stored)) {
            let message = format!(
                "Nothing was run: {run} may have been this very command, and nobody has fetched its result."
            );
            let next =
                format!("See that with `hb site wait --run {run}`. After that, this command runs.");
            return Err(Fault::new(Code::NotReady, message, next));
        }
        let url = adapter.url();
        let order = Order {
            name: &options.run,
            url: &url,
            through: &through,
            env,
            job: Some(job),
            pilot: None,
        };
        let run = self.start(&mut lock(&self.runs), order, policy.as_deref())?;
        self.result_of(&run.id, None).await
    }

    pub(crate) fn decide(&self, decision: Decision) -> Result<Value> {
        match decision {
            Decision::Approve { name, content } => {
                self.records.approve_adapter(&name, &content, &person()).map_err(unrecorded)?;
            }
            Decision::Grant { name, sha256, grant } => self.grant((&name, &sha256), &grant)?,
            Decision::Revoke { name, grant } => {
                if !self.records.revoke(&name, grant.as_ref()).map_err(unrecorded)? {
                    let what = if grant.is_some() { "such grant" } else { "approval" };
                    let message = format!("\"{}\" has no {what}.", clip(&name, 100));
                    return Err(Fault::new(Code::Usage, message, "See `hb site info`."));
                }
            }
        }
        self.reconsider();
        Ok(json!({}))
    }

    pub(crate) fn grant(&self, adapter: (&str, &str), grant: &Grant) -> Result<()> {
        if !self.records.grant(adapter, grant, &person()).map_err(unrecorded)? {
            let message =
                "That content of the adapter is no longer approved, so nothing was granted.";
            return Err(Fault::new(Code::NotReady, message, "See `hb site info`."));
        }
        self.reconsider();
        Ok(())
    }

    /// Tells the open runs that an approval or a grant has changed.
    pub(crate) fn reconsider(&self) {
        self.open_runs().iter().for_each(|run| run.reconsider());
    }

    /// Each adapter that is approved, with its grants.
    pub(crate) fn approvals(&self) -> Result<Vec<Value>> {
        let describe = |(name, hash): (String, String)| {
            Ok(json!({ "grants": self.records.grants((&name, &hash))?, "name": name }))
        };
        let all =
            self.records.approved_adapters().and_then(|it| it.into_iter().map(describe).collect());
        all.map_err(unrecorded)
    }

    async fn await_site(&self, options: &Options, policy: Option<&Path>) -> Result<Reply> {
        let patience = options.timeout.map_or(Ok(USUAL_TIME), check_timeout)?;
        let run = self.records.awaited_run(
            site::FEATURE,
            options.run.trim(),
            policy.and_then(Path::parent),
        );
        let run = run.map_err(unrecorded)?.ok_or_else(|| {
            let message =
                format!("No adapter has run as \"{}\" in this project.", clip(&options.run, 70));
            Fault::new(Code::NoRun, message, "Give the --run that `run` had, or the run's id.")
        })?;
        self.result_of(&run, Some(patience)).await
    }

    async fn result_of(&self, id: &str, patience: Option<Duration>) -> Result<Reply> {
        if let Some(run) = self.open_runs().into_iter().find(|run| run.id == id)
            && let Some(job) = &run.job
        {
            let mut debt = Debt { records: &self.records, run: id, call: Some(&job.call) };
            if let Some(held) = run.await_adapter(patience).await {
                return Ok(held.with(json!({ "adapter": job.adapter.name })));
            }
            debt.call = None;
        }
        let reply = recorded_reply(&self.records, &self.find_record(Some(id), None)?);
        self.records.settle_result(id).map_err(unrecorded).map(|()| reply)
    }
}

fn seconds(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| {
        Fault::new(
            Code::Usage,
            format!("\"{}\" is no timeout.", clip(text, 40)),
            "Give a number of seconds.",
        )
    })
}
