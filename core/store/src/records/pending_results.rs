//! The table of adapter runs whose result no client has received.
//!
//! A client that was told `held`, or that disconnected, may repeat its command. It then gets the result of the first
//! run, so that a write is not sent twice.

use std::sync::Arc;

use jiff::Timestamp;

use super::column::with_milliseconds;
use super::database::Database;
use super::error::Result;

pub struct PendingResult {
    pub run: String,
    /// The fingerprint of the command that started the run.
    pub fingerprint: String,
}

pub struct PendingResultTable(pub(super) Arc<Database>);

impl PendingResultTable {
    pub fn add(&self, run: &str, fingerprint: &str) -> Result<()> {
        self.0.execute("INSERT OR IGNORE INTO untold (run, call) VALUES (?, ?)", [run, fingerprint])
    }

    /// Records that a client has received the result of `run`.
    pub fn remove(&self, run: &str) -> Result<()> {
        self.0.execute("DELETE FROM untold WHERE run = ?", [run])
    }

    /// The results whose fingerprint starts with `prefix`, of runs that are open or ended after `since`. Oldest first.
    pub fn matching(&self, prefix: &str, since: Timestamp) -> Result<Vec<PendingResult>> {
        let sql = "SELECT run, call FROM untold JOIN runs USING (run)
            WHERE instr(call, ?) = 1 AND (ended IS NULL OR ended > ?) ORDER BY started";
        self.0.all(sql, [prefix, &with_milliseconds(since)], |row| {
            Ok(PendingResult { run: row.get("run")?, fingerprint: row.get("call")? })
        })
    }
}
