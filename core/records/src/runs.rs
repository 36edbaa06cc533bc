//! A run: what was asked, by whom, and what became of it.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use hb_policy::Keep;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Records, Result, lock, mask_strings, mask_text, now, written};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It waits for another run to end.
    Queued,
    /// Its sandbox is starting.
    Preparing,
    /// The agent is operating.
    Running,
    /// It waits for the person.
    Waiting,
    /// The person is operating.
    Takeover,
    /// It came to its end.
    Done,
    /// It could not start or go on.
    Failed,
    /// It was told to stop, or was left idle.
    Stopped,
    /// A write may or may not have done what was meant.
    Unknown,
}

/// What is known of a run before it starts.
pub struct NewRun<'a> {
    /// Its id.
    pub run: &'a str,
    /// What the agent calls it.
    pub name: &'a str,
    /// Such as `browse`.
    pub feature: &'a str,
    /// The task.
    pub asked: &'a str,
    /// The user, and the program that they asked through.
    pub asked_by: &'a str,
    /// The folder of its policy.
    pub project: Option<&'a Path>,
    /// The one that it repeats.
    pub routine: Option<&'a str>,
}

/// The head of a run's record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Run {
    pub run: String,
    pub name: String,
    pub feature: String,
    pub state: State,
    pub summary: String,
    pub project: Option<String>,
    pub cost_usd: f64,
    pub started: String,
    pub ended: Option<String>,
}

/// The columns that a run's end sets.
#[derive(Serialize)]
pub(crate) struct End {
    state: State,
    summary: String,
    ended: String,
}

/// A task and a model's answer mean little without the plain values of their links.
fn mask_prose(text: &str) -> String {
    mask_text(text, Keep::PlainValues)
}

impl State {
    fn word(self) -> String {
        json!(self).as_str().unwrap_or_default().into()
    }
}

impl Records {
    /// Records a run as queued, and makes its folder.
    pub fn begin(&self, new: &NewRun<'_>) -> Result<()> {
        let project = new.project.map(Path::to_string_lossy);
        self.execute(
            "INSERT INTO runs (run, name, feature, asked, asked_by, project, routine, state, started)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'queued', ?)",
            params![new.run, new.name, new.feature, mask_prose(new.asked), new.asked_by, project, new.routine, now()],
        )?;
        Ok(DirBuilder::new().recursive(true).mode(0o700).create(self.folder(new.run))?)
    }

    /// Changes the state of a run that has not ended.
    pub fn set_state(&self, run: &str, state: State, summary: &str) -> Result<()> {
        let sql = "UPDATE runs SET state = ?, summary = ? WHERE run = ? AND ended IS NULL";
        self.execute(sql, params![state.word(), mask_prose(summary), run])
    }

    /// Notes what the run was made with.
    pub fn set_versions(&self, run: &str, versions: &Value) -> Result<()> {
        self.execute("UPDATE runs SET versions = ? WHERE run = ?", [&versions.to_string(), run])
    }

    /// Notes what its model calls have cost so far.
    pub fn set_cost(&self, run: &str, usd: f64) -> Result<()> {
        self.execute("UPDATE runs SET cost_usd = ? WHERE run = ?", params![usd, run])
    }

    /// What the model calls have cost of the runs that are open, or have ended after `since`.
    pub fn cost_since(&self, since: jiff::Timestamp) -> Result<f64> {
        let sql = "SELECT total(cost_usd) FROM runs WHERE ended IS NULL OR ended > ?";
        Ok(self.database().query_row(sql, [written(since)], |row| row.get(0))?)
    }

    /// The latest run of a routine that has this file.
    pub fn last_with_file(&self, routine: &str, path: &str) -> Result<Option<Run>> {
        let filter = "routine = ? AND run IN (SELECT run FROM files WHERE path = ?) ORDER BY started DESC LIMIT 1";
        Ok(self.heads(filter, [routine, path])?.pop())
    }

    /// Notes what the run may do.
    pub fn set_plan(&self, run: &str, plan: &Value) -> Result<()> {
        let mut plan = plan.clone();
        mask_strings(&mut plan, &|text| mask_text(text, Keep::Names));
        self.execute("UPDATE runs SET plan = ? WHERE run = ?", [&plan.to_string(), run])
    }

    /// The runs that are open and the latest `most` others, newest first, without their steps and files.
    pub fn latest(&self, most: u32) -> Result<Vec<Value>> {
        let sql = "SELECT * FROM runs WHERE ended IS NULL OR run IN (
            SELECT run FROM runs WHERE ended IS NOT NULL ORDER BY started DESC LIMIT ?)
            ORDER BY started DESC, rowid DESC";
        self.run_rows(sql, [most])
    }

    /// The last run that had the same task as this one, and has ended.
    pub fn previous(&self, run: &str) -> Result<Option<Run>> {
        let filter = "run = (SELECT that.run FROM runs AS that, runs AS this WHERE this.run = ?
            AND that.asked = this.asked AND that.feature = this.feature
            AND that.project IS this.project AND that.started < this.started
            AND that.ended IS NOT NULL ORDER BY that.started DESC LIMIT 1)";
        Ok(self.heads(filter, [run])?.pop())
    }

    /// Gives a run its last state. From now on its files age.
    pub fn end(&self, run: &str, state: State, summary: &str) -> Result<()> {
        let earlier = lock(&self.unwritten_ends).get(run).map(|end| end.ended.clone());
        let sql = "UPDATE runs SET state = ?, summary = ?, ended = ? WHERE run = ?";
        self.execute(
            sql,
            params![state.word(), mask_prose(summary), earlier.unwrap_or_else(now), run],
        )?;
        lock(&self.unwritten_ends).remove(run);
        self.date_files_after(run)
    }

    /// Has this process's reads show an end that cannot be written now, until [`end`](Self::end) succeeds.
    pub fn remember_end(&self, run: &str, state: State, summary: &str) {
        let mut ends = lock(&self.unwritten_ends);
        let ended = ends.remove(run).map_or_else(now, |end| end.ended);
        ends.insert(run.into(), End { state, summary: mask_prose(summary), ended });
    }

    /// The latest `most` runs, newest first, of all or of those with this id or name.
    pub fn runs(&self, called: Option<&str>, most: u32) -> Result<Vec<Run>> {
        let filter =
            "?1 IS NULL OR run = ?1 OR name = ?1 ORDER BY started DESC, rowid DESC LIMIT ?2";
        self.heads(filter, params![called, most])
    }

    /// The runs that have no end.
    pub fn unended(&self) -> Result<Vec<Run>> {
        self.heads("ended IS NULL", [])
    }

    /// All that is recorded of a run.
    pub fn details(&self, run: &str) -> Result<Value> {
        let mut all =
            self.run_rows("SELECT * FROM runs WHERE run = ?", [run])?.pop().unwrap_or(json!({}));
        for table in ["steps", "holds", "handovers", "files"] {
            let mut rows =
                self.rows(&format!("SELECT * FROM {table} WHERE run = ? ORDER BY rowid"), [run])?;
            rows.iter_mut()
                .filter_map(Value::as_object_mut)
                .for_each(|row| drop(row.remove("run")));
            all.as_object_mut().map(|all| all.insert(table.into(), rows.into()));
        }
        Ok(all)
    }

    /// Whole rows of `runs`, with the ends that are not written yet.
    fn run_rows(&self, sql: &str, params: impl rusqlite::Params) -> Result<Vec<Value>> {
        let ends = lock(&self.unwritten_ends);
        let mut rows = self.rows(sql, params)?;
        for row in rows.iter_mut().filter_map(Value::as_object_mut) {
            let end = row.get("run").and_then(Value::as_str).and_then(|run| ends.get(run));
            if let Value::Object(columns) = json!(end) {
                row.extend(columns);
            }
        }
        Ok(rows)
    }

    fn heads(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<Run>> {
        let rows = self.run_rows(&format!("SELECT * FROM runs WHERE {filter}"), params)?;
        Ok(serde_json::from_value(rows.into()).map_err(std::io::Error::from)?)
    }
}
