//! The table of handovers: when the user was asked to take a run over, and when they had control.
//! What they did in that time is not recorded.

use std::sync::Arc;

use hb_api::record::{HandoverOutcome, HandoverReason, HandoverRecord};
use jiff::Timestamp;
use rusqlite::params;

use super::column::{Columns, Text, now, with_milliseconds};
use super::database::Database;
use super::error::Result;

pub struct HandoverTable(pub(super) Arc<Database>);

impl HandoverTable {
    /// Records that the user is asked to take over.
    pub fn ask(&self, run: &str, id: &str, reason: HandoverReason) -> Result<()> {
        let sql = "INSERT INTO handovers (run, id, reason, asked) VALUES (?, ?, ?, ?)";
        self.0.execute(sql, params![run, id, Text(reason), now()])
    }

    /// Records that the user has taken over.
    pub fn start(&self, run: &str) -> Result<()> {
        let sql = "UPDATE handovers SET started = ? WHERE run = ? AND ended IS NULL";
        self.0.execute(sql, [&now(), run])
    }

    /// Records how the run's open handover ended, if there is one.
    pub fn end(&self, run: &str, outcome: HandoverOutcome) -> Result<()> {
        let sql = "UPDATE handovers SET ended = ?, outcome = ? WHERE run = ? AND ended IS NULL";
        self.0.execute(sql, params![now(), Text(outcome), run])
    }

    /// Whether the user had control of the run at `time`.
    pub fn was_taken_over(&self, run: &str, time: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM handovers
            WHERE run = ?1 AND started <= ?2 AND (ended IS NULL OR ?2 <= ended)";
        self.0.has_row(sql, [run, &with_milliseconds(time)])
    }

    /// The handovers of a run, oldest first.
    pub fn of_run(&self, run: &str) -> Result<Vec<HandoverRecord>> {
        let sql = "SELECT id, reason, asked, started, ended, outcome
            FROM handovers WHERE run = ? ORDER BY rowid";
        self.0.all(sql, [run], |row| {
            Ok(HandoverRecord {
                id: row.get("id")?,
                reason: row.parsed("reason")?,
                asked: row.parsed("asked")?,
                started: row.optional("started")?,
                ended: row.optional("ended")?,
                outcome: row.optional("outcome")?,
            })
        })
    }
}
