//! The schedules of routines, one for each.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Records, Result, now, written};

/// A schedule, and how it stands.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Schedule {
    pub routine: String,
    pub terms: Value,
    pub due: Timestamp,
    pub paused: Option<String>,
    pub last_run: Option<String>,
    pub skipped: Option<String>,
}

impl Records {
    /// Records that `person` approves these terms, in place of any others.
    pub fn approve_schedule(
        &self,
        routine: &str,
        terms: &Value,
        due: Timestamp,
        person: &str,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO schedules (routine, terms, person, approved, due) VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, params![routine, terms.to_string(), person, now(), written(due)])
    }

    /// All of them, by name.
    pub fn schedules(&self) -> Result<Vec<Schedule>> {
        let rows = self.rows("SELECT * FROM schedules ORDER BY routine", [])?;
        Ok(serde_json::from_value(rows.into()).map_err(std::io::Error::from)?)
    }

    /// Moves a schedule on from `due`, and says whether this call did. That is on disk before it returns.
    pub fn claim(&self, routine: &str, due: Timestamp, next: Timestamp) -> Result<bool> {
        let (database, sql) = (
            self.database(),
            "UPDATE schedules SET due = ? WHERE routine = ? AND due = ? AND paused IS NULL",
        );
        let usual: u32 = database.pragma_query_value(None, "synchronous", |row| row.get(0))?;
        database.pragma_update(None, "synchronous", "full")?;
        let count = database.execute(sql, [&written(next), routine, &written(due)]);
        database.pragma_update(None, "synchronous", usual)?;
        Ok(count? == 1)
    }

    /// Notes the run that a schedule has started.
    pub fn note_fired(&self, routine: &str, run: &str) -> Result<()> {
        self.execute("UPDATE schedules SET last_run = ? WHERE routine = ?", [run, routine])
    }

    /// Notes that it has started none.
    pub fn note_skipped(&self, routine: &str, why: &str) -> Result<()> {
        self.execute("UPDATE schedules SET skipped = ? WHERE routine = ?", [why, routine])
    }

    /// The first reason stays, until the person approves again.
    pub fn pause_schedule(&self, routine: &str, why: &str) -> Result<()> {
        self.execute(
            "UPDATE schedules SET paused = coalesce(paused, ?) WHERE routine = ?",
            [why, routine],
        )
    }

    /// Forgets a schedule and its approval.
    pub fn remove_schedule(&self, routine: &str) -> Result<()> {
        self.execute("DELETE FROM schedules WHERE routine = ?", [routine])
    }
}
