//! The times that a run was the person's. Nothing that they did there is recorded.

use crate::{Records, Result, now};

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

    /// Records how the run's open handover ended, if it has one.
    pub fn end_handover(&self, run: &str, outcome: &str) -> Result<()> {
        let sql = "UPDATE handovers SET ended = ?, outcome = ? WHERE run = ? AND ended IS NULL";
        self.execute(sql, [&now(), outcome, run])
    }
}
