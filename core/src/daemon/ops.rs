//! What the daemon does for `hb op`.

use std::path::Path;
use std::sync::Arc;

use hb_browser::{Code, Fault, Result, clip, merge};
use serde_json::{Value, json};

use super::stops::ALL_STOPPED;
use super::{Daemon, stop};
use crate::home::{person, unrecorded};
use crate::notice::Feature;
use crate::op::Op;
use crate::reply::Reply;
use crate::run::{Run, quotes_pages};
use crate::{project, screen};

const MAX_LISTED: u32 = 1000;

/// Marks a status or a list that has a model's answer, what a routine found, or a name that a page chose.
pub(super) fn marked_if_quoting(reply: Reply) -> Reply {
    let is_quoting = |run: &Value| {
        run.get("feature")
            .is_some_and(|feature| feature != "browse" && feature != crate::site::FEATURE)
            || ["summary", "error"]
                .iter()
                .filter_map(|key| run.get(key)?.as_str())
                .any(quotes_pages)
    };
    let runs = reply.get("runs").as_array().into_iter().flatten();
    if runs.chain([reply.json()]).any(is_quoting) { reply.marked_as_data() } else { reply }
}

impl Daemon {
    pub(super) async fn op(&self, op: Op, folder: &Path) -> Result<Value> {
        let project = project::find(folder);
        let project = project.as_deref().and_then(Path::parent);
        match op {
            Op::Status { run, details } => {
                let record = self.find_record(run.as_deref(), project)?;
                // They would tell an agent what the person is doing.
                let details = details && record.state != hb_records::State::Takeover;
                let all = details.then(|| self.records.details(&record.run)).transpose();
                Ok(merge(all.map_err(unrecorded)?.unwrap_or(json!({})), self.status(&record)?))
            }
            Op::Runs { limit } => {
                let records = self.records.runs(None, limit.unwrap_or(20).min(MAX_LISTED));
                self.list(&records.map_err(unrecorded)?, "There has been no run.")
            }
            Op::Stop { run: Some(called) } => {
                let called = called.trim();
                let folder_of = |run: &Run| run.project.as_ref().map(|own| own.folder().to_owned());
                // The records are not asked, since they may be locked or damaged.
                let mut runs = self.open_runs();
                runs.retain(|run| run.id == called || run.name == called);
                // This project's, or else the latest. A browser and adapters may be open under one name.
                let first =
                    runs.iter().max_by_key(|run| folder_of(run).as_deref() == project).cloned();
                runs.retain(|run| {
                    first.as_ref().is_some_and(|first| folder_of(first) == folder_of(run))
                });
                stop(runs).await;
                self.status(
                    &self
                        .find_record(Some(first.as_ref().map_or(called, |run| &run.id)), project)?,
                )
            }
            Op::Stop { run: None } => {
                let (runs, paused) = self.stop_everything().await;
                let records = runs.iter().map(|run| self.find_record(Some(&run.id), None));
                let stopped =
                    self.list(&records.collect::<Result<Vec<_>>>()?, "No run is open.")?;
                let schedules = self.records.schedules().map_err(unrecorded)?;
                let is_stopped = |paused: &Option<String>| {
                    paused.as_deref().is_none_or(|why| why == ALL_STOPPED)
                };
                let count =
                    schedules.iter().filter(|schedule| is_stopped(&schedule.paused)).count();
                let unwritten = paused.err().map(|fault| {
                    format!(
                        " None fires, though that is not recorded yet. {} {}",
                        fault.message, fault.next
                    )
                });
                let message = format!(
                    "Schedules that are now paused: {count}. See `hb op schedule list`.{}",
                    unwritten.unwrap_or_default()
                );
                Ok(if count == 0 { stopped } else { merge(stopped, json!({ "message": message })) })
            }
        }
    }

    /// Of the runs with this id or name, or of all: an open one before one that has ended, then this project's.
    pub(crate) fn find_record(
        &self,
        called: Option<&str>,
        project: Option<&Path>,
    ) -> Result<hb_records::Run> {
        let project = project.map(Path::to_string_lossy);
        let records = self.records.runs(called.map(str::trim), MAX_LISTED).map_err(unrecorded)?;
        let rank = |run: &hb_records::Run| {
            (run.ended.is_some(), run.project.as_deref() != project.as_deref())
        };
        records.into_iter().min_by_key(rank).ok_or_else(|| {
            let which =
                called.map(|called| format!(" \"{}\"", clip(called, 70))).unwrap_or_default();
            Fault::new(
                Code::NoRun,
                format!("There is no run{which}."),
                "List them with `hb op runs`.",
            )
        })
    }

    pub(super) fn status(&self, record: &hb_records::Run) -> Result<Value> {
        let folder = self.records.folder(&record.run);
        let counts =
            (record.feature == screen::FEATURE).then(|| screen::counts_in(&folder)).flatten();
        Ok(merge(
            merge(json!(record), counts.unwrap_or(json!({}))),
            json!({ "folder": folder.to_string_lossy() }),
        ))
    }

    fn list(&self, records: &[hb_records::Run], if_none: &str) -> Result<Value> {
        let runs = records.iter().map(|record| self.status(record)).collect::<Result<Vec<_>>>()?;
        Ok(if runs.is_empty() {
            json!({ "runs": [], "message": if_none })
        } else {
            json!({ "runs": runs })
        })
    }

    pub(super) fn waiting(&self) -> Value {
        let of_run = |run: &Arc<Run>| {
            let place = json!({ "name": run.name, "folder": run.folder().to_string_lossy() });
            run.waiting().into_iter().map(move |hold| merge(hold, place.clone()))
        };
        json!({ "holds": self.open_runs().iter().flat_map(of_run).collect::<Vec<_>>() })
    }

    pub(crate) fn answer_question(&self, id: &str, allow: bool) -> Result<Value> {
        match self.open_runs().iter().any(|run| run.answer(id, allow)) {
            true => Ok(json!({})),
            false => Err(Fault::new(
                Code::NoRun,
                "The question was gone before your answer, which did not count.",
                "See what waits now with `hb op holds`.",
            )),
        }
    }

    pub(crate) fn consent(&self, feature: Feature, agreed: bool) -> Result<Value> {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        self.records
            .add_consent(feature.notice_id(), agreed, &person(), &machine)
            .map_err(unrecorded)?;
        self.open_runs().iter().for_each(|run| run.answer_notice(feature, agreed));
        Ok(json!({}))
    }
}
