//! The table of steps. Their texts are masked here, as they are stored.

use std::sync::Arc;

use hb_api::Code;
use hb_api::record::{StepRecord, StepStatus};
use hb_policy::Keep;
use rusqlite::params;
use serde::Serialize;
use serde_json::{Map, Value};

use super::column::{Columns, Json, Text, now};
use super::database::Database;
use super::error::Result;
use crate::mask::{mask_arguments, mask_text};

/// What is known about a step before it is carried out.
pub struct NewStep<'a> {
    /// The step's number in its run, from 1.
    pub step: u32,
    /// The name of the command.
    pub action: &'a str,
    /// The element or the URL that the step acts on.
    pub target: Option<&'a str>,
    /// The path of the latest screenshot.
    pub before: Option<&'a str>,
    /// Why the model or the routine makes the step.
    pub reason: Option<&'a str>,
}

pub struct StepTable(pub(super) Arc<Database>);

impl StepTable {
    pub fn begin(&self, run: &str, new: &NewStep<'_>) -> Result<()> {
        let [target, reason] =
            [new.target, new.reason].map(|text| text.map(|text| mask_text(text, Keep::Names)));
        self.0.execute(
            "INSERT INTO steps (run, step, action, target, arguments, before, reason, started)
             VALUES (?, ?, ?, ?, '{}', ?, ?, ?)",
            params![run, new.step, new.action, target, new.before, reason, now()],
        )
    }

    /// Records how a step ended, and its arguments.
    pub fn end(
        &self,
        run: &str,
        step: u32,
        status: StepStatus,
        error: Option<Code>,
        arguments: Map<String, Value>,
    ) -> Result<()> {
        self.0.execute(
            "UPDATE steps SET status = ?, error = ?, arguments = ? WHERE run = ? AND step = ?",
            params![Text(status), error.map(Text), Json(mask_arguments(arguments)), run, step],
        )
    }

    /// Records how a routine would replay a step. The caller must have removed any secret from `replay`.
    pub fn set_replay(&self, run: &str, step: u32, replay: &impl Serialize) -> Result<()> {
        let sql = "UPDATE steps SET replay = ? WHERE run = ? AND step = ?";
        self.0.execute(sql, params![Json(replay), run, step])
    }

    /// Records the element that a step turned out to act on, as after a click at coordinates.
    pub fn set_target(&self, run: &str, step: u32, target: &str) -> Result<()> {
        let sql = "UPDATE steps SET target = ? WHERE run = ? AND step = ?";
        self.0.execute(sql, params![mask_text(target, Keep::Names), run, step])
    }

    /// Records the path of the screenshot that was taken after a step.
    pub fn set_screenshot(&self, run: &str, step: u32, path: &str) -> Result<()> {
        let sql = "UPDATE steps SET after = ? WHERE run = ? AND step = ?";
        self.0.execute(sql, params![path, run, step])
    }

    /// The steps of a run, in the order in which they began.
    pub fn of_run(&self, run: &str) -> Result<Vec<StepRecord>> {
        self.select("ORDER BY rowid", run, None)
    }

    /// The steps of a run whose number is above `step`, by number.
    pub fn after(&self, run: &str, step: u32) -> Result<Vec<StepRecord>> {
        self.select("ORDER BY step", run, Some(step))
    }

    fn select(&self, order: &str, run: &str, after: Option<u32>) -> Result<Vec<StepRecord>> {
        let sql = format!(
            "SELECT step, action, target, arguments, status, error, before, after, started, reason, replay
             FROM steps WHERE run = ? AND step > coalesce(?, -1) {order}"
        );
        self.0.all(&sql, params![run, after], |row| {
            Ok(StepRecord {
                step: row.get("step")?,
                action: row.get("action")?,
                target: row.optional("target")?,
                arguments: row.json("arguments")?.unwrap_or_default(),
                status: row.optional("status")?,
                error: row.optional("error")?,
                before: row.get("before")?,
                after: row.get("after")?,
                started: row.parsed("started")?,
                reason: row.optional("reason")?,
                replay: row.json("replay")?,
            })
        })
    }
}
