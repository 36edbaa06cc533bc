//! The times that a run was the person's. Nothing that they did there is recorded.

use jiff::Timestamp;

use crate::{Records, Result, now, written};

impl Records {
    /// Records that the person is asked to take over.
    pub fn ask_handover(&self, run: &str, id: &str, reason: &str) -> Result<()> {
        let sql = "INSERT INTO handovers (run, id, reason, asked) VALUES (?, ?, ?, ?)";
        self.execute(sql, [run, id, reason, &now()])
    }

    /// Records that they have.
    pub fn start_handover(&self, run: &str) -> Result<()> {
        let sql = "UPDATE handovers SET started = ? WHERE run = ? AND ended IS NULL";
        self.execute(sql, [&now(), run])
    }

    /// Whether the person had the run at that time.
    pub fn was_taken_over(&self, run: &str, time: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM handovers WHERE run = ?1 AND started <= ?2 AND (ended IS NULL OR ?2 <= ended)";
        Ok(!self.rows(sql, [run, &written(time)])?.is_empty())
    }

    /// Records how the run's open handover ended, if it has one.
    pub fn end_handover(&self, run: &str, outcome: &str) -> Result<()> {
        let sql = "UPDATE handovers SET ended = ?, outcome = ? WHERE run = ? AND ended IS NULL";
        self.execute(sql, [&now(), outcome, run])
    }
}
