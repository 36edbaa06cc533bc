//! The table of runs: what was asked, by whom, and how it ended.

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hb_api::record::{Plan, RunKind, RunRecord, RunSetup, RunState, Versions};
use hb_policy::Keep;
use jiff::Timestamp;
use rusqlite::{Params, Row, params};

use super::column::{Columns, Json, Text, now, with_milliseconds};
use super::database::Database;
use super::error::Result;
use super::expiry::Expiry;
use crate::mask::mask_text;
use crate::sync::lock;

const RECORD_COLUMNS: &str =
    "run, name, feature, state, summary, project, cost_usd, started, ended";
const SETUP_COLUMNS: &str = "asked, asked_by, routine, versions, plan";
const NEWEST_FIRST: &str = "ORDER BY started DESC, rowid DESC";

/// What is known about a run before it starts.
pub struct NewRun<'a> {
    pub id: &'a str,
    /// The name by which the agent refers to the run.
    pub name: &'a str,
    pub kind: RunKind,
    /// The task or the command.
    pub asked: &'a str,
    /// The user, and the program through which they asked.
    pub asked_by: &'a str,
    /// The folder that holds the run's policy file.
    pub project: Option<&'a Path>,
    /// The routine that the run replays.
    pub routine: Option<&'a str>,
}

pub struct RunTable {
    database: Arc<Database>,
    expiry: Arc<Expiry>,
    /// Ends that could not be written, by run id. Reads in this process show them as if they had been.
    unwritten_ends: Mutex<HashMap<String, UnwrittenEnd>>,
}

struct UnwrittenEnd {
    state: RunState,
    summary: String,
    time: Timestamp,
}

impl RunTable {
    pub(super) fn new(database: Arc<Database>, expiry: Arc<Expiry>) -> Self {
        Self { database, expiry, unwritten_ends: Mutex::default() }
    }

    /// Records a run as queued, and creates its folder.
    pub fn begin(&self, new: &NewRun<'_>) -> Result<()> {
        let project = new.project.map(Path::to_string_lossy);
        self.database.execute(
            "INSERT INTO runs (run, name, feature, asked, asked_by, project, routine, state, started)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'queued', ?)",
            params![
                new.id,
                new.name,
                Text(new.kind),
                mask_prose(new.asked),
                new.asked_by,
                project,
                new.routine,
                now()
            ],
        )?;
        let folder = self.database.run_folder(new.id);
        Ok(DirBuilder::new().recursive(true).mode(0o700).create(folder)?)
    }

    /// Changes the state of a run that has not ended.
    pub fn set_state(&self, run: &str, state: RunState, summary: &str) -> Result<()> {
        let sql = "UPDATE runs SET state = ?, summary = ? WHERE run = ? AND ended IS NULL";
        self.database.execute(sql, params![Text(state), mask_prose(summary), run])
    }

    pub fn set_versions(&self, run: &str, versions: &Versions) -> Result<()> {
        let sql = "UPDATE runs SET versions = ? WHERE run = ?";
        self.database.execute(sql, params![Json(versions), run])
    }

    /// Records what the run's model calls have cost so far.
    pub fn set_cost(&self, run: &str, usd: f64) -> Result<()> {
        self.database.execute("UPDATE runs SET cost_usd = ? WHERE run = ?", params![usd, run])
    }

    pub fn set_plan(&self, run: &str, mut plan: Plan) -> Result<()> {
        let lists = [&mut plan.sites, &mut plan.apps, &mut plan.unasked];
        for text in lists.into_iter().flatten() {
            *text = mask_text(text, Keep::Names);
        }
        plan.said = plan.said.map(|said| said.map(|text| mask_text(&text, Keep::Names)));
        self.database.execute("UPDATE runs SET plan = ? WHERE run = ?", params![Json(plan), run])
    }

    /// Records a run's final state. Its retention period starts now.
    pub fn end(&self, run: &str, state: RunState, summary: &str) -> Result<()> {
        let first_attempt = lock(&self.unwritten_ends).get(run).map(|end| end.time);
        let time = with_milliseconds(first_attempt.unwrap_or_else(Timestamp::now));
        let sql = "UPDATE runs SET state = ?, summary = ?, ended = ? WHERE run = ?";
        self.database.execute(sql, params![Text(state), mask_prose(summary), time, run])?;
        lock(&self.unwritten_ends).remove(run);
        self.expiry.set_dates_after_end(run)
    }

    /// Keeps an end that cannot be written now in memory, so that reads show it until [`end`](Self::end) succeeds.
    pub fn remember_end(&self, run: &str, state: RunState, summary: &str) {
        let mut ends = lock(&self.unwritten_ends);
        let time = ends.get(run).map_or_else(Timestamp::now, |end| end.time);
        ends.insert(run.into(), UnwrittenEnd { state, summary: mask_prose(summary), time });
    }

    pub fn get(&self, run: &str) -> Result<Option<RunRecord>> {
        Ok(self.select("run = ?", [run])?.pop())
    }

    /// The latest `limit` runs, newest first. With `id_or_name`, only the runs that have that id or name.
    pub fn list(&self, id_or_name: Option<&str>, limit: u32) -> Result<Vec<RunRecord>> {
        let filter = format!("?1 IS NULL OR run = ?1 OR name = ?1 {NEWEST_FIRST} LIMIT ?2");
        self.select(&filter, params![id_or_name, limit])
    }

    /// The runs for which no end is stored.
    pub fn without_end(&self) -> Result<Vec<RunRecord>> {
        self.select("ended IS NULL", [])
    }

    /// All open runs and the latest `ended_limit` others, newest first.
    pub fn open_and_recent(&self, ended_limit: u32) -> Result<Vec<(RunRecord, RunSetup)>> {
        let sql = format!(
            "SELECT {RECORD_COLUMNS}, {SETUP_COLUMNS} FROM runs WHERE ended IS NULL OR run IN (
               SELECT run FROM runs WHERE ended IS NOT NULL ORDER BY started DESC LIMIT ?) {NEWEST_FIRST}"
        );
        let ends = lock(&self.unwritten_ends);
        self.database
            .all(&sql, [ended_limit], |row| Ok((read_record(row, &ends)?, read_setup(row)?)))
    }

    /// The latest ended run that had the same task as `run`, and started before it.
    pub fn previous(&self, run: &str) -> Result<Option<RunRecord>> {
        let filter = "run = (SELECT that.run FROM runs AS that, runs AS this WHERE this.run = ?
            AND that.asked = this.asked AND that.feature = this.feature
            AND that.project IS this.project AND that.started < this.started
            AND that.ended IS NOT NULL ORDER BY that.started DESC LIMIT 1)";
        Ok(self.select(filter, [run])?.pop())
    }

    /// The latest run of `routine` that has a file at `path`.
    pub fn last_with_file(&self, routine: &str, path: &str) -> Result<Option<RunRecord>> {
        let filter = "routine = ? AND run IN (SELECT run FROM files WHERE path = ?)
            ORDER BY started DESC LIMIT 1";
        Ok(self.select(filter, [routine, path])?.pop())
    }

    /// The run of this kind with this id, or else the latest with this name in `project`.
    pub fn find_of_kind(
        &self,
        kind: RunKind,
        id_or_name: &str,
        project: Option<&Path>,
    ) -> Result<Option<RunRecord>> {
        let filter = format!(
            "feature = ?1 AND (run = ?2 OR name = ?2 AND project IS ?3) {NEWEST_FIRST} LIMIT 1"
        );
        let project = project.map(Path::to_string_lossy);
        Ok(self.select(&filter, params![Text(kind), id_or_name, project])?.pop())
    }

    pub fn setup(&self, run: &str) -> Result<Option<RunSetup>> {
        let sql = format!("SELECT {SETUP_COLUMNS} FROM runs WHERE run = ?");
        self.database.first(&sql, [run], read_setup)
    }

    /// The cost of the model calls of all runs that are open, or ended after `since`.
    pub fn cost_since(&self, since: Timestamp) -> Result<f64> {
        let sql = "SELECT total(cost_usd) FROM runs WHERE ended IS NULL OR ended > ?";
        Ok(self
            .database
            .first(sql, [with_milliseconds(since)], |row| row.get(0))?
            .unwrap_or_default())
    }

    /// Each site that runs were told to open, with the number of those runs. The most used comes first.
    pub fn opened_sites(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT value, count(*) FROM runs, json_each(plan, '$.sites')
            GROUP BY 1 ORDER BY 2 DESC, 1";
        self.database.all(sql, [], |row| row.try_into())
    }

    fn select(&self, filter: &str, params: impl Params) -> Result<Vec<RunRecord>> {
        let sql = format!("SELECT {RECORD_COLUMNS} FROM runs WHERE {filter}");
        let ends = lock(&self.unwritten_ends);
        self.database.all(&sql, params, |row| read_record(row, &ends))
    }
}

fn read_record(
    row: &Row<'_>,
    unwritten_ends: &HashMap<String, UnwrittenEnd>,
) -> rusqlite::Result<RunRecord> {
    let mut record = RunRecord {
        id: row.get("run")?,
        name: row.get("name")?,
        kind: row.parsed("feature")?,
        state: row.parsed("state")?,
        summary: row.parsed("summary")?,
        project: row.optional("project")?,
        cost_usd: row.get("cost_usd")?,
        started: row.parsed("started")?,
        ended: row.optional("ended")?,
    };
    if let Some(end) = unwritten_ends.get(&record.id) {
        record.state = end.state;
        record.summary = end.summary.clone().into();
        record.ended = Some(end.time);
    }
    Ok(record)
}

fn read_setup(row: &Row<'_>) -> rusqlite::Result<RunSetup> {
    Ok(RunSetup {
        asked: row.get("asked")?,
        asked_by: row.get("asked_by")?,
        routine: row.get("routine")?,
        versions: row.json("versions")?,
        plan: row.json("plan")?,
    })
}

/// Masks a task or a summary. Query values that do not look secret stay, since the text means little without them.
fn mask_prose(text: &str) -> String {
    mask_text(text, Keep::PlainValues)
}
