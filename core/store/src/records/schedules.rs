//! The table of schedules. A routine has at most one.

use std::sync::Arc;

use hb_api::request::schedule::Terms;
use jiff::Timestamp;
use rusqlite::params;

use super::column::{Columns, Json, now, with_milliseconds};
use super::database::Database;
use super::error::Result;
use crate::user::current_user;

pub struct ScheduleRecord {
    pub routine: String,
    /// What the user approved. `None` if the stored terms are malformed.
    pub terms: Option<Terms>,
    /// The next occurrence.
    pub due: Timestamp,
    /// Why the schedule is paused, if it is.
    pub paused: Option<String>,
    pub last_run: Option<String>,
    /// The latest occurrence that started no run, and why.
    pub skipped: Option<String>,
}

pub struct ScheduleTable(pub(super) Arc<Database>);

impl ScheduleTable {
    /// Records that the user approves `terms`, in place of any earlier schedule of that routine.
    pub fn approve(&self, terms: &Terms, due: Timestamp) -> Result<()> {
        self.0.execute(
            "INSERT OR REPLACE INTO schedules (routine, terms, person, approved, due) VALUES (?, ?, ?, ?, ?)",
            params![terms.routine, Json(terms), current_user(), now(), with_milliseconds(due)],
        )
    }

    /// All schedules, sorted by the routine's name.
    pub fn all(&self) -> Result<Vec<ScheduleRecord>> {
        let sql =
            "SELECT routine, terms, due, paused, last_run, skipped FROM schedules ORDER BY routine";
        self.0.all(sql, [], |row| {
            Ok(ScheduleRecord {
                routine: row.get("routine")?,
                terms: row.json("terms")?,
                due: row.parsed("due")?,
                paused: row.get("paused")?,
                last_run: row.get("last_run")?,
                skipped: row.get("skipped")?,
            })
        })
    }

    pub fn get(&self, routine: &str) -> Result<Option<ScheduleRecord>> {
        Ok(self.all()?.into_iter().find(|schedule| schedule.routine == routine))
    }

    /// Advances a schedule from `due` to `next`. Returns false if it is paused or was advanced already.
    ///
    /// The change is synced to disk before this returns, so no occurrence runs twice even after a power cut.
    pub fn claim(&self, routine: &str, due: Timestamp, next: Timestamp) -> Result<bool> {
        let sql = "UPDATE schedules SET due = ? WHERE routine = ? AND due = ? AND paused IS NULL";
        let connection = self.0.connection();
        let usual: u32 = connection.pragma_query_value(None, "synchronous", |row| row.get(0))?;
        connection.pragma_update(None, "synchronous", "full")?;
        let count =
            connection.execute(sql, [&with_milliseconds(next), routine, &with_milliseconds(due)]);
        connection.pragma_update(None, "synchronous", usual)?;
        Ok(count? == 1)
    }

    pub fn set_last_run(&self, routine: &str, run: &str) -> Result<()> {
        self.0.execute("UPDATE schedules SET last_run = ? WHERE routine = ?", [run, routine])
    }

    /// Records that an occurrence started no run.
    pub fn set_skipped(&self, routine: &str, reason: &str) -> Result<()> {
        self.0.execute("UPDATE schedules SET skipped = ? WHERE routine = ?", [reason, routine])
    }

    /// Pauses a schedule until the user approves it again. If it is paused already, the first reason is kept.
    pub fn pause(&self, routine: &str, reason: &str) -> Result<()> {
        let sql = "UPDATE schedules SET paused = coalesce(paused, ?) WHERE routine = ?";
        self.0.execute(sql, [reason, routine])
    }

    pub fn remove(&self, routine: &str) -> Result<()> {
        self.0.execute("DELETE FROM schedules WHERE routine = ?", [routine])
    }
}
